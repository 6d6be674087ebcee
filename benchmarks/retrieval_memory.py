"""Peak memory and time of scoring a large retrieval task, and of writing its result and predictions."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import peak_bytes
from mveb_sdk import ModelSpec, Sampling
from mveb_sdk.data.item import Item
from mveb_sdk.families.problem import Scored
from mveb_sdk.families.scoring.ranking import RankingProblem
from mveb_sdk.media.source import Source
from mveb_sdk.results.record import Entry, Record, TaskResult
from mveb_sdk.results.writing import write_result

TARGET_GB = 2.0


def measure(queries: int = 50_000, documents: int = 100_000, dimensions: int = 512) -> dict[str, Any]:
    """The peak includes the interpreter, the items and the vectors."""
    generator = np.random.default_rng(0)
    corpus = generator.standard_normal((documents, dimensions), dtype=np.float32)
    # Noisy enough that most queries miss, so that no short cut for easy ones could flatter the figures.
    captions = corpus[:queries] + 6 * generator.standard_normal((queries, dimensions), dtype=np.float32)
    problem = RankingProblem(
        queries={str(n): Item(text=f"caption {n}") for n in range(queries)},
        documents={str(n): Item(video=Source.of(f"clips/{n}.mp4")) for n in range(documents)},
        qrels={str(n): {str(n): 1} for n in range(queries)},
    )
    started = time.process_time()
    problem.sides()
    scored = problem.score({"query": captions, "document": corpus}, "cosine", "ndcg_at_10")
    with tempfile.TemporaryDirectory() as output:
        write_result(Path(output), _result(scored))
    peak_gb = peak_bytes() / 1e9
    return {
        "queries": len(scored.predictions),
        "documents": documents,
        "dimensions": dimensions,
        "ndcg_at_10": scored.metrics["ndcg_at_10"],
        "cpu_seconds": round(time.process_time() - started, 1),
        "vectors_gb": round((corpus.nbytes + captions.nbytes) / 1e9, 2),
        "peak_gb": round(peak_gb, 2),
        "target_gb": TARGET_GB,
        "met": peak_gb < TARGET_GB,
    }


def _result(scored: Scored) -> TaskResult:
    record = Record(
        protocol="v1", family="retrieval", category="t2v", main_score="ndcg_at_10", task_version=1,
        paradigm=None, sampling=Sampling(), decoder="none", dtype="float32", devices=["cpu"], batch_size=1,
        versions={}, items={}, seconds={},
    )  # fmt: skip
    spec = ModelSpec(name="benchmark/random", modalities={"text", "video"})
    return TaskResult("retrieval", spec, {}, "1", [Entry("test", "default", ["eng-Latn"], scored)], record, 0)
