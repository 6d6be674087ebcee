"""Score by layer on the Kinetics clips, and what all outputs cost beside one, in CPU time."""

import csv
import time
from copy import copy
from pathlib import Path
from typing import Any

from benchmarks.harness import KINETICS
from mveb_sdk import Parts, embed, evaluate_many, load_model, read_video, table_tasks

NAME = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
TARGET = 1.1


def measure(timed_clips: int = 6, output: Path | None = None) -> dict[str, Any]:
    """One frame a clip. Loading the model is left out."""
    encoder: Any = load_model(NAME, device="cpu", dtype="float32")
    encoder.spec = encoder.spec.replace(sampling=encoder.spec.sampling.replace(num_frames=1))
    single = copy(encoder)
    single.spec = encoder.spec.replace(outputs=(), default_output=None)
    with (KINETICS / "metadata.csv").open() as file:
        rows = [{key: row[key] for key in ("file_name", "label", "split")} for row in csv.DictReader(file)]

    items = [
        Parts(video=read_video(KINETICS / r["file_name"], single.spec.sampling)) for r in rows[:timed_clips]
    ]
    embed(single, items[:1])
    passes = {"one": 0.0, "all": 0.0}
    for turn, item in enumerate(items):
        for name, model in [("one", single), ("all", encoder)][:: -1 if turn % 2 else 1]:
            started = time.process_time()
            embed(model, [item])
            passes[name] += time.process_time() - started

    in_model, encode = [], encoder.encode_joint

    def timed_encode(*arguments: Any) -> Any:
        started = time.process_time()
        vectors = encode(*arguments)
        in_model.append(time.process_time() - started)
        return vectors

    encoder.encode_joint = timed_encode
    tasks = table_tasks(rows, KINETICS, "kinetics", sound=False)
    chosen = [task for task in tasks if task.family in ("classification", "zero_shot")]
    started = time.process_time()
    runs = evaluate_many(
        [encoder], chosen, outputs="all", protocol="v1", workers=0, cache=False, output=output
    )
    total, ratio = time.process_time() - started, passes["all"] / passes["one"]
    # A run of one output would have the same decoding, cheaper passes, and its share of the scoring.
    scoring = sum(result.record.seconds["scoring"] for run in runs for result in run.results.values())
    of_one = total - sum(in_model) * (1 - 1 / ratio) - scoring * (1 - 1 / len(runs))
    return {
        "clips": len(rows),
        "outputs": len(runs),
        "pass_cpu_seconds": {name: round(seconds / len(items), 3) for name, seconds in passes.items()},
        "pass_ratio": round(ratio, 3),
        "run_cpu_seconds": round(total, 1),
        "of_which_in_the_model": round(sum(in_model), 1),
        "of_which_scoring": round(scoring, 1),
        "run_ratio_by_calculation": round(total / of_one, 3),
        "target": TARGET,
        "met": total / of_one <= TARGET,
        "scores": {run.experiment.get("output", "last"): run.scores for run in runs},
    }
