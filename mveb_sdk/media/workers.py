"""Fresh processes that can be killed one by one.

They are started as programs of their own: a fork is unsafe after CUDA or PyAV has started, and
multiprocessing would import the user's `__main__` again. Each runs one call at a time, so a hang or
a crash has exactly one file to blame. Small files share a call, and are tried one by one if it is lost.
"""

import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any, Self, TypeVar

from mveb_sdk.errors import MediaError, MvebError
from mveb_sdk.media.source import Source

T = TypeVar("T")
R = TypeVar("R")

_CALLS_AHEAD = 256
_FILES_IN_A_CALL, _BYTES_IN_A_CALL = 16, 2 << 20
_SECONDS_BETWEEN_LOOKS = 0.1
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


_Call = tuple[Source, tuple[Any, ...]]


def bundles(calls: Iterable[_Call]) -> Iterator[list[_Call]]:
    """Small files together, since handing a call to a thread or a worker costs more than they do."""
    bundle: list[_Call] = []
    size = 0
    for call in calls:
        own = call[0].length()
        size += own
        if bundle and (len(bundle) == _FILES_IN_A_CALL or size > _BYTES_IN_A_CALL):
            yield bundle
            bundle, size = [], own
        bundle.append(call)
    if bundle:
        yield bundle


def _result_or_fault(function: Callable[..., T], *arguments: Any) -> T | MediaError:
    try:
        return function(*arguments)
    except MediaError as error:
        return error


def run_bundle(function: Callable[..., T], bundle: Sequence[_Call]) -> list[T | MediaError]:
    return [_result_or_fault(function, *arguments) for _, arguments in bundle]


def _nth(future: Future[list[T]], nth: int) -> T:
    return future.result()[nth]


class WorkerLostError(MvebError):
    """A worker crashed, or was ended for taking too long."""


def _channel() -> tuple[int, int]:
    """Its reading and its writing end. On Linux, frames cost a third as much through a socket as a pipe."""
    if sys.platform != "linux":
        return os.pipe()
    ours, theirs = socket.socketpair()
    for end in (ours, theirs):
        end.setblocking(True)  # whatever default timeout the program has set
    theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 << 20)
    return ours.detach(), theirs.detach()


class Worker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.timed_out, self._deadline = False, inf
        reading, writing = _channel()
        self._replies = open(reading, "rb")  # noqa: PTH123, SIM115
        with open(writing, "wb") as theirs:  # noqa: PTH123
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "mveb_sdk.media.worker", str(os.getpid())],
                stdin=subprocess.PIPE,
                stdout=theirs,
                env={**os.environ, **environment, "PYTHONPATH": os.pathsep.join(map(os.fspath, sys.path))},
                start_new_session=True,  # Ctrl-C is for the parent, which then ends its workers
            )
        assert self._process.stdin
        self._requests = self._process.stdin
        threading.Thread(target=self._watch, daemon=True).start()

    def call(self, function: Callable[..., T], *arguments: Any, timeout: float | None = None) -> T:
        self._deadline = time.monotonic() + (timeout or inf)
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
            self._deadline = inf
        if error:
            raise error
        return result

    def _watch(self) -> None:
        """One thread for all calls: starting a timer costs more than a small file does."""
        while self._process.returncode is None:
            if time.monotonic() > self._deadline:
                self.timed_out = True
                self._process.kill()
            time.sleep(_SECONDS_BETWEEN_LOOKS)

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
            return self._pool().submit(self._call, source, function, arguments)
        done: Future[T] = Future()
        try:
            done.set_result(function(*arguments))
        except MvebError as error:
            done.set_exception(error)
        return done

    def submit_together(
        self, function: Callable[..., T], calls: Iterable[_Call]
    ) -> list[Callable[[], T | MediaError]]:
        """Starts them all now. Each of the returned functions waits for one's result."""
        if not self.count:
            return [partial(_nth, self.submit(call[0], run_bundle, function, [call]), 0) for call in calls]
        started = [
            (len(each), self._pool().submit(self._call_all, function, each)) for each in bundles(calls)
        ]
        return [partial(_nth, future, nth) for size, future in started for nth in range(size)]

    def each(self, function: Callable[..., T], calls: Iterable[_Call]) -> Iterator[T | MediaError]:
        """In order, for each source and its arguments. For quick calls with small answers."""
        if not self.count:
            yield from (_result_or_fault(function, *arguments) for _, arguments in calls)
            return
        for _, call in submit_ahead(
            bundles(calls), lambda b: self._pool().submit(self._call_all, function, b)
        ):
            yield from call.result()

    def _pool(self) -> ThreadPoolExecutor:
        self._threads = self._threads or ThreadPoolExecutor(self.count, "mveb-feed")
        return self._threads

    def _call_all(self, function: Callable[..., T], bundle: Sequence[_Call]) -> list[T | MediaError]:
        if len(bundle) > 1:
            try:
                timeout = self._timeout or _BASE_TIMEOUT_SECONDS
                return self._own_worker().call(run_bundle, function, bundle, timeout=timeout)
            except WorkerLostError:
                self._forget_own_worker()
        return [_result_or_fault(self._call, source, function, arguments) for source, arguments in bundle]

    def _forget_own_worker(self) -> None:
        with self._lock:
            del self._by_thread[threading.get_ident()]

    def _call(self, source: Source, function: Callable[..., T], arguments: Any, retry: bool = True) -> T:
        timeout = self._timeout or _BASE_TIMEOUT_SECONDS + _TIMEOUT_SECONDS_PER_MB * (source.length() >> 20)
        worker = self._own_worker()
        try:
            return worker.call(function, *arguments, timeout=timeout)
        except WorkerLostError as error:
            self._forget_own_worker()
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
            thread = threading.get_ident()
            if thread not in self._by_thread:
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
