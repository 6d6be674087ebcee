"""Fresh processes that can be killed one by one.

They are started as programs of their own: a fork is unsafe after CUDA or PyAV has started, and
multiprocessing would import the user's `__main__` again. Each runs one call at a time, so a hang or
a crash has exactly one file to blame.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self, TypeVar

from mveb_sdk.errors import MediaError, MvebError
from mveb_sdk.media.source import Source

T = TypeVar("T")
R = TypeVar("R")

_CALLS_AHEAD = 256
_BASE_TIMEOUT_SECONDS = 120
_TIMEOUT_SECONDS_PER_MB = 5
_DECODING_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "",
}  # fmt: skip


def submit_ahead(items: Iterable[T], submit: Callable[[T], Future[R]]) -> Iterator[tuple[T, Future[R]]]:
    """A future weighs more than all else that is kept of a clip, so only some exist at a time."""
    ahead: deque[tuple[T, Future[R]]] = deque()
    for item in items:
        ahead.append((item, submit(item)))
        if len(ahead) > _CALLS_AHEAD:
            yield ahead.popleft()
    yield from ahead


class WorkerLostError(MvebError):
    """A worker crashed, or was ended for taking too long."""


class Worker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.timed_out = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "mveb_sdk.media.worker", str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **environment, "PYTHONPATH": os.pathsep.join(map(os.fspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent, which then ends its workers
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):  # only a speed-up, and the kernel rations it
                fcntl.fcntl(self._replies, fcntl.F_SETPIPE_SZ, 1 << 20)

    def call(self, function: Callable[..., T], *arguments: Any, timeout: float | None = None) -> T:
        alarm = threading.Timer(timeout or threading.TIMEOUT_MAX, self._time_out)
        alarm.daemon = True
        alarm.start()
        try:
            pickle.dump((function, arguments), self._requests, protocol=5)
            self._requests.flush()
            result: T
            result, error = pickle.load(self._replies)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.end()
            if self.timed_out:
                raise WorkerLostError(f"did not finish within {timeout:g} s") from None
            raise WorkerLostError(f"crashed (exit status {self._process.returncode})") from None
        finally:
            alarm.cancel()
        if error:
            raise error
        return result

    def _time_out(self) -> None:
        self.timed_out = True
        self._process.kill()

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        for pipe in (self._requests, self._replies):
            with suppress(OSError):
                pipe.close()


class Workers:
    """Up to `count` workers, started on demand. With a count of 0, calls run in this process."""

    def __init__(self, count: int, timeout: float | None = None) -> None:
        self.count, self._timeout = count, timeout
        self._threads: ThreadPoolExecutor | None = None
        self._by_thread: dict[int, Worker] = {}
        self._lock = threading.Lock()
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, source: Source, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """`source` sets the time limit. A hang or a crash is a `MediaError` that names it."""
        if self.count:
            self._threads = self._threads or ThreadPoolExecutor(self.count, "mveb-feed")
            return self._threads.submit(self._call, source, function, arguments)
        done: Future[T] = Future()
        try:
            done.set_result(function(*arguments))
        except MvebError as error:
            done.set_exception(error)
        return done

    def _call(self, source: Source, function: Callable[..., T], arguments: Any, retry: bool = True) -> T:
        timeout = self._timeout or _BASE_TIMEOUT_SECONDS + _TIMEOUT_SECONDS_PER_MB * (source.length() >> 20)
        worker = self._own_worker()
        try:
            return worker.call(function, *arguments, timeout=timeout)
        except WorkerLostError as error:
            with self._lock:
                del self._by_thread[threading.get_ident()]
            if worker.timed_out:
                remedy = "Re-encode the file, or raise --decode-timeout."
            elif retry:  # a single crash may have had an outside cause
                return self._call(source, function, arguments, retry=False)
            else:
                remedy = "Re-encode the file. If memory ran out in an evaluation, lower --workers."
            raise MediaError(f"{source.name}: the decoder {error}. {remedy}") from None

    def _own_worker(self) -> Worker:
        with self._lock:
            if self._closed:
                raise MvebError("The run has ended.")
            if (thread := threading.get_ident()) not in self._by_thread:
                self._by_thread[thread] = Worker(_DECODING_ENVIRONMENT)
            return self._by_thread[thread]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            workers = list(self._by_thread.values())
        for worker in workers:
            worker.end()
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
