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


def measure(images: int = 100_000, queries: int = 1000) -> dict[str, Any]:
    """Each direction has its own process, whose peak includes the interpreter."""
    with tempfile.TemporaryDirectory() as place:
        (folder := Path(place, "images")).mkdir()
        for number in range(images):
            (folder / f"{number}.ppm").write_bytes(b"P6 1 1 255\n" + number.to_bytes(3))
        rows = (f"{number}.ppm,number {number},1\n" for number in range(queries))
        (folder / "metadata.csv").write_text("".join(["file_name,query,relevance\n", *rows]))
        figures = {step.__name__[1:]: in_fresh_process(step, folder) for step in (_out, _in)}
    is_met = all(each["peak_gb"] < TARGET_GB for each in figures.values())
    return {"dimensions": DIMENSIONS, **figures, "target_gb": TARGET_GB, "met": is_met}


def _out(folder: Path) -> dict[str, Any]:
    from mveb_sdk import export_vectors

    export = export_vectors(_Numbers(), folder, folder.with_suffix(".parquet"), workers=0, cache=False)
    return {"rows": export.rows, "file_gb": round(export.path.stat().st_size / 1e9, 2), **_cost()}


def _in(folder: Path) -> dict[str, Any]:
    from mveb_sdk import evaluate, folder_tasks

    file, output = str(folder.with_suffix(".parquet")), folder.with_name("out")
    [result] = evaluate(file, folder_tasks(folder), workers=0, cache=False, output=output).results.values()
    return {"items": result.record.items, "score": result.main_score, **_cost()}


def _cost() -> dict[str, float]:
    return {"cpu_seconds": round(time.process_time()), "peak_gb": round(peak_bytes() / 1e9, 2)}
