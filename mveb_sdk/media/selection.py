"""Collecting the frames that several samplings want from one pass over a video."""

from collections.abc import Sequence

import av
import numpy as np

from mveb_sdk.encoders import Clip, Sampling
from mveb_sdk.media import limits
from mveb_sdk.media.indices import sample_indices, sample_size
from mveb_sdk.media.picture import Converter, Pixels
from mveb_sdk.media.timeline import Timeline


def choose(name: str, samplings: Sequence[Sampling], timeline: Timeline) -> list[list[int]]:
    total = len(timeline.starts)
    for sampling in samplings:
        limits.check_kept_frames(name, sample_size(sampling, total, timeline.end))
    return [sample_indices(sampling, total, timeline.end) for sampling in samplings]


class Selection:
    """Converts each wanted frame once, straight into its rows of the output arrays."""

    def __init__(self, name: str, samplings: Sequence[Sampling], indices: list[list[int]]) -> None:
        self._name, self._samplings, self.indices = name, samplings, indices
        self.wanted: dict[int, list[tuple[int, int]]] = {}
        for output, chosen in enumerate(indices):
            for row, index in enumerate(chosen):
                self.wanted.setdefault(index, []).append((output, row))
        self._converters: list[Converter] = []
        self._outputs: list[Pixels] = []

    def keep(self, index: int, frame: av.VideoFrame, stream: av.VideoStream) -> None:
        if not self._outputs:
            self._allocate(frame, stream)
        converted: dict[Converter, Pixels] = {}
        for output, row in self.wanted[index]:
            convert = self._converters[output]
            if convert not in converted:
                converted[convert] = convert(frame)
            self._outputs[output][row] = converted[convert]

    def _allocate(self, first: av.VideoFrame, stream: av.VideoStream) -> None:
        aspect = stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio
        aspects = [aspect if sampling.display_aspect else None for sampling in self._samplings]
        converters = {aspect: Converter(self._name, first, aspect) for aspect in set(aspects)}
        self._converters = [converters[aspect] for aspect in aspects]
        for chosen, convert in zip(self.indices, self._converters, strict=True):
            limits.check_kept_frames(self._name, len(chosen), convert.height * convert.width)
            self._outputs.append(np.empty((len(chosen), convert.height, convert.width, 3), np.uint8))

    def clips(self, timeline: Timeline, damage: str | None) -> list[Clip]:
        times = timeline.starts - timeline.starts[0]
        return [
            Clip(
                frames,
                tuple(times[chosen].tolist()),
                tuple(chosen),
                len(times),
                timeline.fps,
                timeline.end,
                damage,
            )
            for frames, chosen in zip(self._outputs, self.indices, strict=True)
        ]
