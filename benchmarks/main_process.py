"""What a run costs for each clip besides decoding it and the model."""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import av
import numpy as np
from joblib import Parallel, delayed

from benchmarks.harness import imports_done, timed
from benchmarks.scaling import Noise
from mveb_sdk import Clip, Preprocessor, Task, evaluate, folder_tasks
from mveb_sdk.runner.settings import Settings
from tests.support.clips import moving_frames, write_clip


class ToModelSize(Preprocessor):
    def video(self, clip: Clip) -> Clip:
        return replace(clip, frames=np.full((8, 224, 224, 3), clip.frames[0, 0, 0, 0], np.uint8))


def _write(path: Path, seed: int) -> None:
    write_clip(path, moving_frames(30, 64, 112, seed), fps=30, options={"preset": "veryfast"})


def _tiny_clips(count: int, folder: Path) -> list[Task]:
    """A zero-shot task on clips of one second, which all differ."""
    Parallel(-1)(delayed(_write)(folder / f"class {n % 10}" / f"{n}.mp4", n) for n in range(count))
    return [task for task in folder_tasks(folder, sound=False) if task.family == "zero_shot"]


def _decode(paths: list[Path]) -> None:
    for path in paths:
        with av.open(str(path)) as container:
            container.streams.video[0].codec_context.thread_count = 1
            frames = list(container.decode(video=0))
            for nth in range(8):
                frames[nth * (len(frames) - 1) // 7].reformat(format="rgb24", threads=1).to_ndarray()


def _cpu_seconds(folder: Path, tasks: Any, model: Noise) -> float:
    """Of this process, in all its threads."""
    with imports_done(), tempfile.TemporaryDirectory(dir=folder) as scratch:
        before = time.process_time()
        evaluate(model, tasks, output=scratch, cache_dir=scratch, fingerprint="noise", copies="exact")
        return time.process_time() - before


def measure(clips: int = 6000) -> dict[str, Any]:
    cores = Settings().worker_count
    with tempfile.TemporaryDirectory() as scratch:
        tasks = _tiny_clips(clips, Path(scratch, "clips"))
        paths = list(Path(scratch).rglob("*.mp4"))
        with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
            list(pool.map(_decode, [paths[:20]] * cores))
            bare, _ = timed(lambda: list(pool.map(_decode, [paths[nth::cores] for nth in range(cores)])))
        seconds = {}
        for copies in ("exact", "near"):
            options: Any = dict.fromkeys(("output", "cache_dir"), f"{scratch}/{copies}") | {"copies": copies}
            seconds[copies], _ = timed(evaluate, Noise(512), tasks, fingerprint="noise", **options)
        large = Noise(512)
        large.preprocessor = ToModelSize()
        cpu_seconds = _cpu_seconds(Path(scratch), tasks, large)
    return {
        "bare_decode_seconds": bare,
        "seconds": seconds,
        "ratio": {copies: own / bare for copies, own in seconds.items()},
        "clips_per_main_process_second": clips / cpu_seconds,
    }
