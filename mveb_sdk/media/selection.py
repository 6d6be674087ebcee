"""Collecting the frames that several samplings want from one pass over a video."""

from collections.abc import Sequence

import av
import numpy as np

from mveb_sdk.encoders import Clip, Sampling
from mveb_sdk.media import limits
from mveb_sdk.media.indices import sample_indices, sample_size
from mveb_sdk.media.picture import Converters, Pixels
from mveb_sdk.media.timeline import Timeline


def choose(name: str, samplings: Sequence[Sampling], timeline: Timeline) -> list[list[int]]:
    total = len(timeline.starts)
    for sampling in samplings:
        limits.check_kept_frames(name, sample_size(sampling, total, timeline.end))
    return [sample_indices(sampling, total, timeline.end) for sampling in samplings]


def empty_frames(name: str, sampling: Sampling, count: int, height: int, width: int) -> Pixels:
    keeps_all = sampling.num_frames is None and sampling.fps is None
    limits.check_kept_frames(name, count, height * width, keeps_all)
    return np.empty((count, height, width, 3), np.uint8)


def clip_of(frames: Pixels, indices: list[int], timeline: Timeline, damage: str | None) -> Clip:
    times = tuple((timeline.starts[indices] - timeline.starts[0]).tolist())
    return Clip(frames, times, tuple(indices), len(timeline.starts), timeline.fps, timeline.end, damage)


class Selection:
    """Puts each wanted frame straight into its rows of the output arrays."""

    def __init__(self, name: str, samplings: Sequence[Sampling], indices: list[list[int]]) -> None:
        self._name, self._samplings, self.indices = name, samplings, indices
        self.wanted: dict[int, list[tuple[int, int]]] = {}
        """The frames still to come."""
        for output, chosen in enumerate(indices):
            for row, index in enumerate(chosen):
                self.wanted.setdefault(index, []).append((output, row))
        self._outputs: list[Pixels] = []

    def keep(self, index: int, frame: av.VideoFrame, converters: Converters) -> None:
        own = [converters.get(sampling.display_aspect) for sampling in self._samplings]
        self._outputs = self._outputs or [
            empty_frames(self._name, sampling, len(chosen), convert.height, convert.width)
            for sampling, chosen, convert in zip(self._samplings, self.indices, own, strict=True)
        ]
        for output, row in self.wanted.pop(index):
            self._outputs[output][row] = own[output](frame)

    def clips(self, timeline: Timeline, damage: str | None) -> list[Clip]:
        outputs = zip(self._outputs, self.indices, strict=True)
        return [clip_of(frames, chosen, timeline, damage) for frames, chosen in outputs]
