"""Which frames a sampling takes, and collecting them in one pass over a video or a folder of images."""

from collections.abc import Sequence
from fractions import Fraction

import av
import numpy as np
import PIL.Image

from mveb_sdk.encoders import Clip, Sampling
from mveb_sdk.errors import MediaError
from mveb_sdk.media import limits
from mveb_sdk.media.image import decode_image
from mveb_sdk.media.source import Source
from mveb_sdk.media.video.picture import Converters, Pixels
from mveb_sdk.media.video.timeline import ASSUMED_FPS, Timeline


def sample_size(sampling: Sampling, total_frames: int, end_time: float) -> int:
    """How many frames are taken. `end_time` is where the stream ends, with no late start subtracted."""
    if sampling.num_frames is not None:
        return sampling.num_frames
    if sampling.fps is None:
        return total_frames
    by_rate = max(sampling.min_frames, int(min(end_time * sampling.fps, total_frames)))
    return min(by_rate, sampling.max_frames or total_frames, total_frames)


def sample_indices(sampling: Sampling, total_frames: int, end_time: float) -> list[int]:
    size = sample_size(sampling, total_frames, end_time)
    if sampling.method == "stride":
        step = max(1, total_frames // size)
        return [i * step % total_frames for i in range(size)]
    if total_frames < size:
        return [i * total_frames // size for i in range(size)]
    return [int(index) for index in np.linspace(0, total_frames - 1, size).round()]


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


def decode_folder(source: Source, samplings: Sequence[Sampling]) -> list[Clip]:
    """Reads only the sampled images, and gives them the size of the first."""
    if source.span:
        raise MediaError(
            f"{source}: a folder of frames states no frame rate, so it has no spans in seconds. "
            "Use the video itself, or a folder for each span."
        )
    files = source.frames()
    timeline = Timeline(np.arange(len(files), dtype=float), len(files), Fraction(1, ASSUMED_FPS))
    indices = choose(source.name, samplings, timeline)
    outputs = []
    for index in sorted(set().union(*indices)):
        pixels = decode_image(files[index]).pixels
        if not index:
            height, width, _ = pixels.shape
            counts = zip(samplings, map(len, indices), strict=True)
            outputs = [empty_frames(source.name, sampling, n, height, width) for sampling, n in counts]
        if pixels.shape[:2] != (height, width):
            pixels = np.asarray(PIL.Image.fromarray(pixels).resize((width, height)))
        for frames, chosen in zip(outputs, indices, strict=True):
            frames[np.equal(chosen, index)] = pixels
    return [clip_of(frames, chosen, timeline, None) for frames, chosen in zip(outputs, indices, strict=True)]
