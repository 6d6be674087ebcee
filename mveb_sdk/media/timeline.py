"""When a video's frames are shown."""

from __future__ import annotations

from array import array
from dataclasses import dataclass
from math import nan

import av
import numpy as np
from numpy.typing import NDArray

_ASSUMED_FPS = 25
_MOST_REORDERING = 16
_MOST_BUFFERED = 3


@dataclass(frozen=True)
class Timeline:
    """Each frame's start and the last one's end, in seconds on the stream's own clock."""

    starts: NDArray[np.float64]
    end: float

    @property
    def fps(self) -> float:
        return len(self.starts) / (self.end - float(self.starts[0]))


class Stamps:
    """Timestamps of packets or frames. Files give them out of order, not at all, or restarting midway."""

    def __init__(self) -> None:
        self.starts, self.lengths = array("d"), array("d")

    def __len__(self) -> int:
        return len(self.starts)

    def add(self, start: int | None, length: int | None) -> None:
        self.starts.append(nan if start is None else start)
        self.lengths.append(length or 0)

    def timeline(self, stream: av.VideoStream, chosen: NDArray[np.intp] | slice = slice(None)) -> Timeline:
        assert stream.time_base is not None
        starts, lengths = np.array(self.starts)[chosen], np.array(self.lengths)[chosen]
        lengths[lengths <= 0] = float(1 / (stream.guessed_rate or _ASSUMED_FPS) / stream.time_base)
        order = starts.argsort(kind="stable")
        displacement = np.abs(order - np.arange(len(order))).max()
        if not np.isnan(starts).any() and displacement <= _MOST_REORDERING:
            starts, lengths = starts[order], lengths[order]
        steps = np.diff(starts)
        if np.isnan(starts[0]) or not (steps > 0).all():
            steps = np.where(steps > 0, steps, lengths[:-1])
            starts = np.cumsum([np.nan_to_num(starts[0]), *steps])
        end = float(starts[-1] + lengths[-1])
        # Stamps out of order only count an AVI's chunks, of which Xvid leaves a few empty while it buffers.
        if displacement and 0 < end - starts[0] - lengths.sum() <= _MOST_BUFFERED * lengths[0]:
            starts = end - lengths[::-1].cumsum()[::-1]
        ticks, per_second = stream.time_base.as_integer_ratio()
        return Timeline(starts * ticks / per_second, end * ticks / per_second)
