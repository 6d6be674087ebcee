"""Chooses the frames that a sampling takes, and collects them in one pass over a video or a folder."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
import PIL.Image
from numpy.typing import NDArray
from pydantic import PositiveInt

from mveb_sdk.encoders import Clip, Sampling
from mveb_sdk.encoders.spec import checked
from mveb_sdk.errors import MediaError
from mveb_sdk.media import limits
from mveb_sdk.media.image import decode_image
from mveb_sdk.media.source import Source, Span
from mveb_sdk.media.video.picture import Converters, Pixels
from mveb_sdk.media.video.timeline import ASSUMED_FPS, Timeline

_STEADY_FPS = 30


def sample_size(sampling: Sampling, total_frames: int, end_time: float) -> int:
    """Return how many frames the sampling takes from a video of `total_frames`.

    `end_time` is the time in seconds at which the stream ends. A late start is not subtracted from it.
    """
    if sampling.num_frames is not None:
        return sampling.num_frames
    if sampling.fps is None:
        return total_frames
    by_rate = max(sampling.min_frames, int(min(end_time * sampling.fps, total_frames)))
    return min(by_rate, sampling.max_frames or total_frames, total_frames)


def sample_indices(sampling: Sampling, total_frames: int, end_time: float) -> list[int]:
    """Work out which frames a sampling takes from a video, without reading one.

    Parameters
    ----------
    sampling
        The sampling.
    total_frames
        The number of frames in the video.
    end_time
        The time in seconds at which the video ends. It matters only with `fps`.

    Returns
    -------
    list[int]
        The frames' positions, from 0. They repeat if the video has fewer frames than `num_frames`.

    Examples
    --------
    >>> from mveb_sdk import Sampling, sample_indices
    >>> sample_indices(Sampling(num_frames=4), 100, 4.0)
    [0, 33, 66, 99]
    >>> sample_indices(Sampling(num_frames=4, method="stride"), 100, 4.0)
    [0, 25, 50, 75]
    """
    sampling = checked("sampling", sampling, Sampling)
    total_frames = checked("total_frames", total_frames, PositiveInt)
    size = sample_size(sampling, total_frames, checked("end_time", end_time, float))
    if sampling.method == "stride":
        step = max(1, total_frames // size)
        return [i * step % total_frames for i in range(size)]
    if total_frames < size:
        return [i * total_frames // size for i in range(size)]
    return [int(index) for index in np.linspace(0, total_frames - 1, size).round()]


class FrameChoice(NamedTuple):
    """The frames that one sampling takes from a video."""

    in_file: list[int]
    """The index of each chosen frame in the file."""
    indices: list[int]
    """The index of each chosen frame in `timeline`."""
    timeline: Timeline
    """The timeline that the model is told of. It may be cut to a span, or put at a steady rate."""

    def clip(self, frames: Pixels, damage: str | None) -> Clip:
        """Return the `Clip` that holds these pixels, with the times and indices of the chosen frames."""
        starts = self.timeline.starts
        times = tuple((starts[self.indices] - starts[0]).tolist())
        return Clip(
            frames, times, tuple(self.indices), len(starts), self.timeline.fps, self.timeline.end, damage
        )


def choose(name: str, sampling: Sampling, timeline: Timeline, span: Span | None = None) -> FrameChoice:
    """Return the frames that a sampling takes from a video, or from a span of it.

    Raises a `MediaError` that starts with `name` if no frame starts in the span, or too many are taken.
    """
    in_file: Sequence[int] | NDArray[np.intp] = range(len(timeline.starts))
    clip_timeline = timeline
    if sampling.as_shown and timeline.rate_varies:
        fps = timeline.fps if _keeps_all(sampling) else max(timeline.fps, _STEADY_FPS)
        clip_timeline, in_file = timeline.at_steady_rate(span, fps)
    elif span:
        in_file = timeline.frames_in(span)
        clip_timeline = timeline.cut(in_file) if in_file else timeline
    if not len(in_file):
        length = timeline.end - timeline.starts[0]
        remedy = (
            "One frame lasts through it, so make it longer. For moments, raise the task's `window_seconds`."
            if span and span.start < length
            else "Correct its start and end, which are in seconds."
        )
        raise MediaError(
            f"{name}: no frame starts in this span; the video has {len(timeline.starts):,} frames in "
            f"{length:g} s. {remedy}"
        )
    limits.check_kept_frames(name, sample_size(sampling, len(in_file), clip_timeline.end))
    indices = sample_indices(sampling, len(in_file), clip_timeline.end)
    return FrameChoice([int(in_file[index]) for index in indices], indices, clip_timeline)


def _keeps_all(sampling: Sampling) -> bool:
    """Say whether the sampling takes every frame, since it sets neither a count nor a rate."""
    return sampling.num_frames is None and sampling.fps is None


def empty_frames(name: str, sampling: Sampling, count: int, height: int, width: int) -> Pixels:
    """Return an uninitialised array for `count` RGB frames. Raises `MediaError` if it would be too large."""
    limits.check_kept_frames(name, count, height * width, _keeps_all(sampling))
    return np.empty((count, height, width, 3), np.uint8)


class Selection:
    """Collects the frames that several samplings take from one video or span, as they are decoded.

    Each frame goes straight into its rows of the output arrays, of which there is one per sampling.
    """

    def __init__(
        self, name: str, samplings: Sequence[Sampling], timeline: Timeline, span: Span | None = None
    ) -> None:
        self._name, self._samplings = name, samplings
        self.choices = [choose(name, sampling, timeline, span) for sampling in samplings]
        self.wanted: dict[int, list[tuple[int, int]]] = {}
        """The frames still to come: for each index in the file, the `(output, row)` pairs that it fills."""
        for output, choice in enumerate(self.choices):
            for row, index in enumerate(choice.in_file):
                self.wanted.setdefault(index, []).append((output, row))
        self._outputs: list[Pixels] = []

    def keep(self, index: int, frame: av.VideoFrame, converters: Converters) -> None:
        """Convert the frame at `index`, write it to every row that wants it, and remove it from `wanted`."""
        output_converters = [converters.get(sampling) for sampling in self._samplings]
        self._outputs = self._outputs or [
            empty_frames(self._name, sampling, len(choice.indices), convert.height, convert.width)
            for sampling, choice, convert in zip(
                self._samplings, self.choices, output_converters, strict=True
            )
        ]
        for output, row in self.wanted.pop(index):
            self._outputs[output][row] = output_converters[output](frame)

    def clips(self, damage: str | None) -> list[Clip]:
        """Return one clip per sampling. Call it only after every wanted frame has been kept."""
        return [
            choice.clip(frames, damage) for choice, frames in zip(self.choices, self._outputs, strict=True)
        ]


def decode_folder(source: Source, samplings: Sequence[Sampling]) -> list[Clip]:
    """Return one clip per sampling from a folder of frames, which is taken to run at `ASSUMED_FPS`.

    Only the sampled images are read, and all get the size of the first. A span raises `MediaError`.
    """
    if source.span:
        raise MediaError(
            f"{source}: a folder of frames states no frame rate, so it has no spans in seconds. "
            "Use the video itself, or a folder for each span."
        )
    files = source.frames()
    timeline = Timeline(np.arange(len(files), dtype=float), len(files), Fraction(1, ASSUMED_FPS))
    choices = [choose(source.name, sampling, timeline) for sampling in samplings]
    indices = [choice.indices for choice in choices]
    outputs = []
    for index in sorted(set().union(*indices)):
        pixels = decode_image(files[index]).pixels
        if not index:
            height, width, _ = pixels.shape
            counts = zip(samplings, map(len, indices), strict=True)
            outputs = [
                empty_frames(source.name, sampling, count, height, width) for sampling, count in counts
            ]
        if pixels.shape[:2] != (height, width):
            pixels = np.asarray(PIL.Image.fromarray(pixels).resize((width, height)))
        for frames, chosen in zip(outputs, indices, strict=True):
            frames[np.equal(chosen, index)] = pixels
    return [choice.clip(frames, None) for choice, frames in zip(choices, outputs, strict=True)]
