"""Peak memory of writing many vectors to Parquet, and of scoring a search on that file."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import in_fresh_process, peak_bytes
from mveb_sdk import ALL_CONTEXT, Context, Image, Matrix, ModelSpec

TARGET_GB = 1.0
DIMENSIONS = 512


class _Numbers:
    """An image's one pixel holds a number, and its caption spells it."""

    spec = ModelSpec(
        name="benchmark/numbers", modalities={"image", "text"}, ignores=ALL_CONTEXT, batch_size=64
    )

    def encode_image(self, images: Sequence[Image], context: Context) -> Matrix:
        return self.encode_text(
            [f"number {int.from_bytes(each.pixels.tobytes())}" for each in images], context
        )

    def encode_text(self, texts: Sequence[str], context: Context) -> Matrix:
        generators = (np.random.default_rng(int(text.split()[1])) for text in texts)
        return np.stack([each.standard_normal(DIMENSIONS, dtype=np.float32) for each in generators])


def measure(count: int = 100_000, queries: int = 1000) -> dict[str, Any]:
    """Each step has its own process, whose peak includes the interpreter. The right score is 1."""
    with tempfile.TemporaryDirectory() as place:
        (folder := Path(place, "images")).mkdir()
        for number in range(count):
            (folder / f"{number}.ppm").write_bytes(b"P6 1 1 255\n" + number.to_bytes(3))
        ours, own = Path(place, "ours.parquet"), Path(place, "own.parquet")
        in_fresh_process(_write_own, own, count, queries)
        figures = {
            "out": in_fresh_process(_out, folder, ours, queries),
            "in": in_fresh_process(_in, ours, count, queries),
            "own_in": in_fresh_process(_in, own, count, queries),
        }
    is_met = all(each["peak_gb"] < TARGET_GB for each in figures.values())
    return {"dimensions": DIMENSIONS, **figures, "target_gb": TARGET_GB, "met": is_met}


def _texts(queries: int) -> list[str]:
    return [f"number {number}" for number in range(queries)]


def _out(folder: Path, file: Path, queries: int) -> dict[str, Any]:
    from mveb_sdk import export_vectors

    export = export_vectors(_Numbers(), folder, file, texts=_texts(queries), workers=0, cache=False)
    return {"rows": export.rows, "file_gb": round(file.stat().st_size / 1e9, 2), **_cost()}


def _write_own(file: Path, count: int, queries: int) -> None:
    """As pyarrow writes by default, in one row group."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    vectors = np.random.default_rng(0).random((count + queries, DIMENSIONS), dtype=np.float32) - 0.5
    vectors[count:] = vectors[:queries]
    columns = {
        "file_name": [f"{number}.ppm" for number in range(count)] + [None] * queries,
        "text": [None] * count + _texts(queries),
        "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), DIMENSIONS),
    }
    pq.write_table(pa.table(columns), file)


def _in(file: Path, count: int, queries: int) -> dict[str, Any]:
    """The folder holds only its table."""
    from mveb_sdk import evaluate, folder_tasks

    (folder := file.with_suffix("")).mkdir()
    rows = (f"{n}.ppm,number {n % queries},{int(n < queries)}\n" for n in range(count))
    (folder / "metadata.csv").write_text("".join(["file_name,query,relevance\n", *rows]))
    run = evaluate(str(file), folder_tasks(folder), workers=0, cache=False, output=folder / "out")
    [result] = run.results.values()
    return {"items": result.record.items, "score": result.main_score, **_cost()}


def _cost() -> dict[str, float]:
    return {"cpu_seconds": round(time.process_time()), "peak_gb": round(peak_bytes() / 1e9, 2)}
