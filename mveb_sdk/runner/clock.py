"""Where a run's time went."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class Clock:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] += time.perf_counter() - started

    def timed(self, name: str, values: Iterator[T]) -> Iterator[T]:
        """Counts the time to produce each value, not what the caller then does with it."""
        while True:
            with self.phase(name):
                value = next(values, None)
            if value is None:
                return
            yield value
