"""Starting a process group for a run that has none: under torchrun, or on this machine's devices."""

import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle
import torch
import torch.distributed as dist

from mveb_sdk.errors import DistributedError, UsageError
from mveb_sdk.media.workers import Worker
from mveb_sdk.runner.team import SILENCE_LIMIT


@contextmanager
def _process_group(**where: Any) -> Iterator[None]:
    hook = sys.excepthook  # which torch replaces
    try:
        dist.init_process_group("gloo", timeout=SILENCE_LIMIT, **where)
    except (RuntimeError, ValueError) as error:
        raise DistributedError(f"The ranks could not meet: {error}") from None
    try:
        yield
    finally:
        dist.destroy_process_group()
        sys.excepthook = hook


@contextmanager
def torchrun_group(device: str | None) -> Iterator[str | None]:
    """Joins the ranks that torchrun started, and yields this rank's device."""
    if device in (None, "auto", "cuda") and torch.cuda.is_available():
        device = f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
    with _process_group():
        yield device


@contextmanager
def _local_group(meeting_file: Path, rank: int, size: int) -> Iterator[None]:
    with ExitStack() as undo:
        if "GLOO_SOCKET_IFNAME" not in os.environ:  # one machine has no cause to listen on the network
            os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
            undo.callback(os.environ.pop, "GLOO_SOCKET_IFNAME")
        undo.enter_context(_process_group(init_method=meeting_file.as_uri(), rank=rank, world_size=size))
        yield


@cache
def _restore(job: bytes) -> Any:
    return pickle.loads(job)


def _get_ready(job: bytes) -> None:
    _restore(job)


def _serve(job: bytes, meeting_file: Path, rank: int, size: int) -> None:
    with _local_group(meeting_file, rank, size):
        _restore(job)()


@contextmanager
def local_ranks(followers: Sequence[Callable[[], object]]) -> Iterator[None]:
    """Makes this process rank 0, and runs each of `followers` as a further rank in a process of its own."""
    if dist.is_initialized():
        raise UsageError("`devices` starts its own ranks. In a process group, pass distributed=True instead.")
    size, jobs = len(followers) + 1, [cloudpickle.dumps(follower) for follower in followers]
    with ExitStack() as undo:
        meeting_file = Path(undo.enter_context(tempfile.TemporaryDirectory()), "ranks")
        threads = undo.enter_context(ThreadPoolExecutor(size))
        workers = []
        for _ in jobs:
            workers.append(Worker({}))
            undo.callback(workers[-1].end)
        # A rank that cannot even start must not leave the others waiting to meet it.
        list(threads.map(lambda worker, job: worker.call(_get_ready, job), workers, jobs))
        for rank, (worker, job) in enumerate(zip(workers, jobs, strict=True), start=1):
            threads.submit(worker.call, _serve, job, meeting_file, rank, size)
        undo.enter_context(_local_group(meeting_file, 0, size))
        yield
