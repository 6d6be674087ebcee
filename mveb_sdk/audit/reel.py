"""A whole video as thumbnails, without its black bars."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.media.fingerprints import SIDE, Fingerprint, Levels
from mveb_sdk.media.source import Source

_MOST_FPS = 40
_READING_SIDE = 96
_FRAMES_PER_CROP = 1200
_BLACK, _BRIGHTEST_BAR, _BRIGHTEST_SPECK = 16, 20, 48
_MARGIN, _MOST_UNEVEN = 0.04, 2


@dataclass(frozen=True)
class Reel(Fingerprint):
    times: NDArray[np.float32]
    steps: Levels
    """Each thumbnail less the one before, which packs into half the space."""

    def thumbnails(self) -> Levels:
        return self.steps.cumsum(0, np.uint8)


def read_reel(source: Source) -> Reel:
    from mveb_sdk.media.container import open_media
    from mveb_sdk.media.fingerprinting import Shrinker, thumbnails_of, timed_frames

    times: list[float] = []
    with open_media(source, trust_header=True) as media:
        stream, shrink = media.video(), Shrinker(_READING_SIDE)

        def frames() -> Iterator[Levels]:
            for seconds, frame in timed_frames(media, stream):
                if not times or seconds - times[-1] >= 1 / _MOST_FPS:
                    times.append(seconds)
                    yield shrink(frame)

        remaining, parts = frames(), []
        while some := list(islice(remaining, _FRAMES_PER_CROP)):
            parts.append(thumbnails_of(_without_bars(np.stack(some))))
        if not parts:
            raise media.nothing_decoded(stream)
    steps = np.diff(np.vstack(parts), axis=0, prepend=np.uint8(0))
    return Reel(np.array(times, np.float32), np.asarray(steps, np.uint8))


def _without_bars(frames: Levels) -> Levels:
    mean, peak = frames[:, 0].mean(0), frames[:, 0].max(0)
    down, across = _weights(mean, peak), _weights(mean.T, peak.T)
    return np.stack([(down @ frame @ across.T).round().astype(np.uint8) for frame in frames])


def _weights(mean: NDArray[np.float64], peak: Levels) -> NDArray[np.float32]:
    """How much each row counts for each of `SIDE` equal bands of the picture between its bars."""
    first, last = _bar(mean, peak), _bar(mean[::-1], peak[::-1])
    if abs(first - last) > _MOST_UNEVEN:  # the rest of the wider one is a dark part of the picture
        first = last = min(first, last)
    margin = _MARGIN * (_READING_SIDE - first - last)  # the outermost rows are mixed with black
    edges = np.linspace(first + margin, _READING_SIDE - last - margin, SIDE + 1)
    covered = np.diff((edges[:, None] - np.arange(_READING_SIDE)).clip(0, 1), axis=0)
    weights: NDArray[np.float32] = (covered / covered.sum(1, keepdims=True)).astype(np.float32)
    return weights


def _bar(mean: NDArray[np.float64], peak: Levels) -> float:
    """How many rows at the top stay black, with the fraction of the next one that is black too."""
    levels = mean.mean(1)
    is_lit = (levels > _BRIGHTEST_BAR) | (peak.mean(1) > _BRIGHTEST_SPECK)
    if not is_lit[: _READING_SIDE * 2 // 5].any():
        return 0.0
    row = int(is_lit.argmax())
    lit = (levels[max(0, row - 1) : row + 1] - _BLACK).clip(0).sum() / max(1.0, levels[row + 1] - _BLACK)
    return max(0.0, row + 1 - min(2.0, float(lit)))
