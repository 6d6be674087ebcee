"""The columns that make a row a stretch of its file."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil, floor
from statistics import median
from typing import TYPE_CHECKING

from mveb_sdk.data.cells import column_key, seconds, whole_number
from mveb_sdk.data.table import Table
from mveb_sdk.errors import DataError
from mveb_sdk.media.source import Source, Span
from mveb_sdk.wording import quoted, refuse, some

if TYPE_CHECKING:
    from mveb_sdk.copies.inspector import Inspector

WINDOW = "window_seconds"
"""In a table of judgements: the search cut long clips into windows of this length."""
_BOUNDS = {"start": "start|begin|onset|from", "end": "end|stop|finish|offset|to"}
_AROUND = "(?:clip|segment|seg|event|time|timestamp|ts|t|in|at|s|secs?|seconds?|{other})*"
_MILLISECONDS, _FRAMES = "ms|msecs?|millis|milliseconds?", "frames?|idx|index|num|number|samples?"
_FRAMES_IN_A_SECOND = 24
_WHOLE_FILES = (
    "To take whole files, pass `--column start= --column end=`, or set both to '' in the task's file."
)


def windows_of(duration: float | None, window: float) -> list[Span | None]:
    """A clip of over three windows is cut into equal ones of at most that length, at whole milliseconds."""
    if not (duration and window) or duration <= 3 * window:
        return [None]
    count = ceil(duration / window)
    return [
        Span(*ends) for ends in pairwise(floor(1000 * duration * n / count) / 1000 for n in range(count + 1))
    ]


def span_headers(
    table: Table, start: str | None, end: str | None, taken: Collection[str] = (), suffix: str = ""
) -> tuple[str, str] | None:
    """A bound that is `None` is looked for among the headers that end in `suffix` and are not `taken`."""
    if start == "" or end == "":
        return None
    free = [header for header in table.headers if column_key(header) not in map(column_key, taken)]
    given = {"start": start, "end": end}

    def matching(bound: str, other: str) -> list[str]:
        around = _AROUND.format(other=other)
        pattern = f"{around}({_BOUNDS[bound]}){around}{suffix}"
        return [h for h in free if re.fullmatch(pattern, column_key(h)) and table.is_filled(h)]

    found = {
        bound: [header]
        if header
        else matching(bound, "s") or matching(bound, f"{_MILLISECONDS}") or matching(bound, _FRAMES)
        for bound, header in given.items()
    }
    if not (found["start"] and found["end"]):
        # Alone, these words often mean something else.
        lone = [
            h
            for h in found["start"] + found["end"]
            if not re.search("from|to$|offset", column_key(h)) or start or end
        ]
        if lone:
            lacking = "end" if found["start"] else "start"
            raise DataError(
                f"{table.title}: {some(lone)} has no {lacking} to go with it. Add the column, or name it "
                f"with "
                f"`--column {lacking}=HEADER`. {_WHOLE_FILES}"
            )
        return None
    for bound, headers in found.items():
        if len(headers) > 1:
            raise DataError(
                f"{table.title}: {some(headers)} could each be the {bound}. Choose with `--column "
                f"{bound}=HEADER`."
            )
        if re.search("frame|sample|idx|index", column_key(headers[0])):
            raise DataError(
                f"{table.title}: {quoted(headers[0])} does not count seconds. Give times. {_WHOLE_FILES}"
            )
    return found["start"][0], found["end"][0]


def with_spans(
    table: Table,
    headers: tuple[str, str],
    files: Sequence[Source],
    inspector: "Inspector",
    are_seconds: bool = False,
) -> list[Source]:
    """Each row's stretch of its file. With `are_seconds`, whole numbers cannot be frame numbers."""
    starts, ends = (_times(table, header) for header in headers)
    durations = inspector.durations(files)
    sources, faults, clipped = [], [], 0
    for place, file, start, end in zip(table.places, files, starts, ends, strict=True):
        duration = durations.get(file, end)  # the run lists a file that cannot be read
        if end <= start:
            faults.append(
                f"{place}: the span {Span(start, end)} is {'empty' if end == start else 'reversed'}. "
                f"Correct it."
            )
        elif start >= duration or end > duration + _leeway(duration):
            faults.append(
                f"{place}: the span {Span(start, end)} is not within {file.name}, which lasts "
                f"{duration:.2f} s. "
                "Times are seconds, not frame numbers or milliseconds. If the files are cut already, pass "
                "`--column start= --column end=`."
            )
        clipped += end > duration + 1e-3
        sources.append(replace(file, span=Span(start, min(end, duration))))
    refuse(faults)
    reach = max((end / durations.get(file, end) for file, end in zip(files, ends, strict=True)), default=1)
    if reach < 0.9 and not are_seconds and _may_count_frames(table, headers):
        raise DataError(
            f"{table.title}: {quoted(headers[0])} and {quoted(headers[1])} may count frames or seconds. They "
            f"are whole numbers, and as seconds they stay within the first {reach:.0%} of every file. "
            "If they are seconds, head them `start_s` and `end_s`. Otherwise divide them by the frame rate."
        )
    if clipped:
        table.warn(f"{clipped} spans end a little after their file does, and are cut to it.")
    return sources


def _may_count_frames(table: Table, headers: tuple[str, str]) -> bool:
    """No unit is stated, and read as frames most spans would last a second or more."""
    if any(re.search(r"time|sec|milli|(?<!pos)s\d?$", column_key(header)) for header in headers):
        return False
    starts, ends = ([whole_number(text) for text in table.texts(header)] for header in headers)
    lengths = [b - a for a, b in zip(starts, ends, strict=True) if a is not None and b is not None]
    return len(lengths) == len(table) and median(lengths) >= _FRAMES_IN_A_SECOND


def _leeway(duration: float) -> float:
    """Annotators round up, and their copy of a video may be a little longer."""
    return min(max(1.0, 0.05 * duration), 5.0)


def _times(table: Table, header: str) -> list[float]:
    texts = table.texts(header)
    times = [seconds(text) for text in texts]
    refuse(
        table.fault(header, row, f"holds {quoted(texts[row])}. Write seconds, such as 62.5, or 1:02.5.")
        for row, time in enumerate(times)
        if time is None or time < 0
    )
    is_in_milliseconds = re.search(r"(?i)(?:^|[\W_]|start|end|stop|time)ms(?:$|[\W_\d])|msec|milli", header)
    return [
        (time or 0) / (1000 if is_in_milliseconds and ":" not in text else 1)
        for time, text in zip(times, texts, strict=True)
    ]
