"""Cold runs against the tests' stand-in hub: how well the stages overlap, and what is fetched and kept.

Decoding alone is timed first. The hub's bandwidth and the model's wait are then set to multiples of it.
Imports are left out, for mteb too.
"""

import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks.harness import imports_done, in_fresh_process, timed
from benchmarks.hub_data import CLIPS, distinct_clips, publish, write_split
from benchmarks.hub_model import WaitingEncoder, seconds_of_mteb
from mveb_sdk import ModelEntry, evaluate, get_tasks, hookimpl
from mveb_sdk.media.decoder import PyAVDecoder
from mveb_sdk.media.source import Source
from mveb_sdk.plugins.registry import registry

SHARES = {"download": (2, 1), "decoding": (0.5, 0.5), "model": (1, 2), "equal": (1, 1)}
"""By the slowest stage, the times of download and model as multiples of decoding's."""
LARGE_TASK, LARGE_CLIPS = "Kinetics600V", 1000


def _decode(path: Path) -> None:
    """As a run does, which skips the frames that it can."""
    PyAVDecoder().decode(Source.of(path), [WaitingEncoder.spec.sampling])


def _seconds_of_decoding(folder: Path) -> float:
    from mveb_sdk.runner import pipeline

    with imports_done():
        workers, started = pipeline.Workers(0), time.perf_counter()  # those that have started
        for call in [workers.submit(Source.of(path), _decode, path) for path in folder.iterdir()]:
            call.result()
        return time.perf_counter() - started


def _cold_run(scratch: Path, tasks: list[str], wait: float, options: Any) -> tuple[float, dict[str, float]]:
    from datasets import load_dataset_builder  # noqa: F401

    class Plugin:
        @hookimpl
        def mveb_models(self) -> list[ModelEntry]:
            return [ModelEntry(WaitingEncoder.spec, lambda *_: WaitingEncoder(wait))]

    registry.cache_clear()
    registry().add(Plugin(), "benchmark")
    own = get_tasks(*tasks)
    with imports_done():
        seconds, run = timed(
            evaluate, WaitingEncoder.spec.name, own, device="cpu", cache_dir=scratch / "home" / "mveb",
            output=scratch / "home" / "out", **options,
        )  # fmt: skip
    return seconds, {phase: round(spent, 2) for phase, spent in run.seconds.items()}


def _disk_bytes(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += Path(parent, name).lstat().st_size
    return total


def measure() -> dict[str, Any]:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.hub import stand_in_hub

    with (
        tempfile.TemporaryDirectory() as name,
        stand_in_hub(scratch := Path(name)) as hub,
        ProcessPoolExecutor(1, get_context("spawn")) as ours,
    ):

        def start(tasks: list[str], bandwidth: float = float("inf"), wait: float = 0, **options: Any) -> Any:
            shutil.rmtree(scratch / "home", ignore_errors=True)
            hub.bytes_per_second, hub.sent_bytes = bandwidth, 0
            return ours.submit(_cold_run, scratch, tasks, wait, options)

        by_dataset = publish(hub)
        clips = [clip for own in by_dataset.values() for clip in own]
        size, largest = sum(map(len, clips)), max(sum(map(len, own)) for own in by_dataset.values())
        (scratch / "clips").mkdir()
        for number, clip in enumerate(clips):
            (scratch / "clips" / f"{number}.mp4").write_bytes(clip)
        figures: dict[str, Any] = {"clips": len(clips), "data_sets": len(by_dataset), "mb": round(size / 1e6)}

        peak, call = 0, start(list(CLIPS), disk_budget_gb=1.1 * largest / 1e9)
        while not call.done():
            peak = max(peak, _disk_bytes(scratch / "home"))
            time.sleep(0.05)
        call.result()
        figures["peak_disk_over_largest_data_set"] = round(peak / largest, 2)

        decoding = ours.submit(_seconds_of_decoding, scratch / "clips").result()
        for slowest, (download, model) in SHARES.items():
            bandwidth, wait = size / (download * decoding), model * decoding / len(clips)
            seconds, phases = start(list(CLIPS), bandwidth, wait).result()
            alone = max(download, model, 1) * decoding
            figures[slowest] = {"seconds": round(seconds, 1), "alone": round(alone, 1)}
            figures[slowest] |= {"times_alone": round(seconds / alone, 2), "phases": phases}
        shutil.rmtree(scratch / "home")
        theirs = in_fresh_process(seconds_of_mteb, list(CLIPS), wait, scratch / "home")  # at equal shares
        figures["equal"] |= {"mteb": round(theirs, 1), "times_mteb": round(theirs / seconds, 2)}

        (large,) = get_tasks(LARGE_TASK)
        folder = hub.folder(large.dataset_id, large.revision())
        write_split(folder, [large], list(islice(distinct_clips(), LARGE_CLIPS)), None)
        start([LARGE_TASK], limit=LARGE_CLIPS // 50).result()
        return figures | {"share_fetched_at_a_limit_of_2%": round(hub.sent_bytes / _disk_bytes(folder), 3)}
