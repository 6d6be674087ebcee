"""Progress bars on standard error, with rate and time left."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from importlib.util import find_spec

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bars

_SECONDS_BETWEEN_LOG_LINES = 30


class Progress:
    def __init__(self, is_shown: bool) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False) if is_shown else None
        self._bars: Bars | None = None

    @contextmanager
    def bar(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        """Yields the function that advances it. Bars may nest."""
        if self._console is None or total == 0:
            yield lambda _: None
            return
        console, is_outermost = self._console, self._bars is None
        is_live = bool(find_spec("ipywidgets")) if console.is_jupyter else console.is_terminal
        bars = self._bars = self._bars or Bars(
            TextColumn("{task.description:<15}"), BarColumn(), MofNCompleteColumn(),
            TextColumn("{task.fields[rate]}"), TimeRemainingColumn(elapsed_when_finished=True),
            console=console, redirect_stdout=False, speed_estimate_period=300, disable=not is_live,
        )  # fmt: skip
        task = bars.add_task(label, total=total, rate="")
        state = bars.tasks[-1]
        last_line = time.monotonic()

        def advance(count: int) -> None:
            nonlocal last_line
            if not count:
                return
            bars.advance(task, count)
            rate = f"{state.speed:.1f}/s" if state.speed else ""
            bars.update(task, rate=rate)
            # A log file gets a plain line now and then.
            if not is_live and rate and time.monotonic() - last_line > _SECONDS_BETWEEN_LOG_LINES:
                left = timedelta(seconds=round(state.time_remaining or 0))
                console.print(f"{label}: {state.completed:.0f}/{total}, {rate}, {left} left")
                last_line = time.monotonic()

        if is_live:
            bars.start()
        try:
            yield advance
        finally:
            if is_outermost:
                self._bars = None
                if is_live:
                    bars.stop()
