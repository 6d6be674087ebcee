"""Segments of one long video beside a bare decode of it, in CPU time and with a model that costs nothing."""

import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import av
import numpy as np

from benchmarks.footage import long_video
from benchmarks.harness import in_fresh_process, peak_bytes
from mveb_sdk import ALL_CONTEXT, Clip, Context, Matrix, ModelSpec, Sampling, evaluate, folder_tasks

HEIGHT = 256
SEGMENT_SECONDS = 7.2


class Free:
    spec = ModelSpec(
        name="bench/free", modalities={"video"}, sampling=Sampling(num_frames=8), ignores=ALL_CONTEXT
    )

    def encode_video(self, clips: Sequence[Clip], context: Context) -> Matrix:
        return np.stack([clip.frames[:, 0, 0, 0] for clip in clips]).astype(np.float32)


def _bare_decode(video: Path) -> float:
    """Every frame, on one thread, with no conversion to RGB."""
    started = time.process_time()
    with av.open(str(video)) as container:
        container.streams.video[0].thread_count = 1
        for _ in container.decode(video=0):
            pass
    return time.process_time() - started


def _run(video: Path, starts: Sequence[float]) -> float:
    """All of a cold run, in this process: measuring, hashing, checking, decoding and scoring."""
    with TemporaryDirectory() as scratch, TemporaryDirectory() as cache:
        Path(scratch, "video.mp4").symlink_to(video)
        rows = [f"video.mp4,{at:.1f},{at + SEGMENT_SECONDS:.1f},{n % 2}x" for n, at in enumerate(starts)]
        Path(scratch, "metadata.csv").write_text("\n".join(["file_name,start,end,label", *rows]))
        started = time.process_time()
        tasks = [task for task in folder_tasks(scratch, sound=False) if task.family == "clustering"]
        run = evaluate(Free(), tasks, workers=0, cache_dir=Path(cache))
        assert run.encoded == {"video": len(starts)}
        return time.process_time() - started


def _segments(minutes: int, count: int) -> tuple[float, int]:
    _run(long_video(1, HEIGHT), [0, 10, 20, 30])  # for what is imported on first use
    apart = (60 * minutes - SEGMENT_SECONDS) / (count - 1)
    seconds = _run(long_video(minutes, HEIGHT), [apart * n for n in range(count)])
    return seconds, peak_bytes()


def measure() -> dict[str, Any]:
    for minutes in (1, 6):
        long_video(minutes, HEIGHT)
    bare = _bare_decode(long_video(60, HEIGHT))
    cases = [(60, 500), (60, 10), (6, 50)]
    (whole, peak), (ten, _), (_, short_peak) = (in_fresh_process(_segments, *case) for case in cases)
    return {
        "one_decode": bare,
        "500 segments": {"seconds": whole, "times_one_decode": whole / bare},
        "10 segments": {"seconds": ten, "times_one_decode": ten / bare},
        "peak_mb": {"6 minutes": short_peak / 1e6, "60 minutes": peak / 1e6},
    }
