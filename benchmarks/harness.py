"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

T = TypeVar("T")
MODEL = "microsoft/xclip-base-patch32"
SHARED = Path(os.environ.get("MVEB_TEST_DATA") or Path(__file__).resolve().parents[2] / "shared")
KINETICS, MSRVTT = SHARED / "data" / "kinetics400-mini", SHARED / "data" / "msrvtt-mini"


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def timed(function: Callable[..., T], *arguments: Any, **options: Any) -> tuple[float, T]:
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def timed_process(*arguments: object) -> tuple[float, str]:
    command = [sys.executable, *map(str, arguments)]
    seconds, done = timed(subprocess.run, command, check=True, capture_output=True, text=True)
    return seconds, done.stdout


def peak_bytes() -> int:
    if sys.platform == "linux":  # where ru_maxrss starts from the parent's peak
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _import_all(names: tuple[str, ...]) -> None:
    for name in names:
        import_module(name)
    time.sleep(0.5)  # so that every worker gets one of these calls


@contextmanager
def imports_done() -> Iterator[None]:
    """Leaves imports out of our side as they are of mteb's: the workers have started and imported."""
    from mveb_sdk.media.source import Source
    from mveb_sdk.media.workers import Workers
    from mveb_sdk.runner import pipeline
    from mveb_sdk.runner.settings import Settings

    _import_all(("sklearn.cluster", "sklearn.linear_model", "sklearn.metrics", "sklearn.model_selection"))
    needed = ("torch", "mveb_sdk.media.video.decode", "mveb_sdk.media.read", "mveb_sdk.embedders.decoding")
    with Workers(Settings().worker_count) as workers:
        for call in [workers.submit(Source.of(__file__), _import_all, needed) for _ in range(workers.count)]:
            call.result()
        with patch.object(pipeline, "Workers", return_value=workers), patch.object(workers, "close"):
            yield
