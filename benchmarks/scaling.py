"""Time and memory of one task on ten times the clips, with an encoder that costs nothing."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.footage import footage
from benchmarks.harness import imports_done, in_fresh_process, peak_bytes, timed
from mveb_sdk import ModelSpec, Sampling, Task, evaluate, folder_tasks

CLIPS = 1000
DIMENSIONS = 2048


class Noise:
    spec = ModelSpec(name="benchmark/noise", modalities={"video", "text"}, sampling=Sampling(num_frames=8))

    def __init__(self, dimensions: int) -> None:
        self._dimensions, self._generator = dimensions, np.random.default_rng(0)

    def encode_video(self, inputs: list[Any], context: object) -> Any:
        return self._generator.random((len(inputs), self._dimensions), np.float32)

    encode_text = encode_video


def distinct_copies(clip: Path, count: int, folder: Path) -> list[Task]:
    """A zero-shot task on them."""
    video = clip.read_bytes()
    for number in range(count):
        path = folder / f"class {number % 10}" / f"{number}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(video + (12).to_bytes(4) + b"free" + number.to_bytes(4))  # so that all differ
    return [task for task in folder_tasks(folder, sound=False) if task.family == "zero_shot"]


def _run(clips: int, dimensions: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch, imports_done():
        tasks = distinct_copies(footage(4, 64, 1) / "0.mp4", clips, Path(scratch, "clips"))
        seconds, run = timed(
            evaluate,
            Noise(dimensions),
            tasks,
            output=scratch,
            cache_dir=scratch,
            fingerprint="noise",
            copies="exact",
        )
    return {"clips": run.encoded["video"], "seconds": seconds, "peak_mb": peak_bytes() / 1e6}


def measure() -> dict[str, Any]:
    """Runs with vectors of next to no size tell the rest of the memory from theirs."""
    small, large, small_bare, large_bare = (
        in_fresh_process(_run, clips, dimensions)
        for dimensions in (DIMENSIONS, 2)
        for clips in (CLIPS, 10 * CLIPS)
    )
    return {
        "runs": [small, large],
        "time_ratio": large["seconds"] / small["seconds"],
        "memory_growth_mb": large["peak_mb"] - small["peak_mb"],
        "memory_growth_without_vectors_mb": large_bare["peak_mb"] - small_bare["peak_mb"],
        "vector_growth_mb": 9 * CLIPS * DIMENSIONS * 4 / 1e6,
    }
