"""The few small inputs that the checks use."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.encoders import Clip, Image, Modality, ModelSpec, Sampling, Waveform
from mveb_sdk.errors import UsageError
from mveb_sdk.media.indices import sample_indices
from mveb_sdk.media.read import read_audio, read_video

# In each modality the sizes run middle, large, small. Sorting them either way, in this order or the
# reverse, then needs a true inverse permutation to be undone.
_TEXTS = (
    "a dog runs along the beach",
    "two people are cooking noodles in a small kitchen while the radio plays",
    "rain",
)
_TEXT_TWIN = "she plays violin on stages"
_SIZES = ((120, 160), (176, 144), (96, 96))
_SECONDS = (2.0, 2.5, 1.5)
_COLOURS = ((230, 40, 30), (20, 190, 70), (40, 60, 240))
_PITCHES = (120.0, 210.0, 160.0)
_VOWELS = ("aiaia", "ouo", "ei")
_FORMANTS = {
    "a": (730, 1090, 2440),
    "e": (530, 1840, 2480),
    "i": (270, 2290, 3010),
    "o": (570, 840, 2410),
    "u": (300, 870, 2240),
}
_SOURCE_FPS = 10.0


class Samples:
    """For each declared modality, inputs that differ in content and size, and a twin of the first.

    A twin differs in content alone. It keeps the size, the times, and the values at the edges,
    which are all that an array's printed form shows.
    """

    def __init__(self, spec: ModelSpec, clips: Sequence[str | Path] = ()) -> None:
        if len(clips) not in (0, 2, 3):
            raise UsageError(
                f"The checks compare clips with each other. Give two or three, not {len(clips)}."
            )
        self.varied: dict[Modality, Sequence[Any]] = {"text": _TEXTS}
        self.twin: dict[Modality, Any] = {"text": _TEXT_TWIN}
        if "image" in spec.modalities:
            images = self.varied["image"] = [Image(_draw(n, [0.0])[0]) for n in range(3)]
            self.twin["image"] = Image(_swap_middle(images[0].pixels[None], images[1].pixels[None])[0])
        if "video" in spec.modalities:
            first, second, *_ = self.varied["video"] = _videos(spec.sampling, clips)
            self.twin["video"] = replace(first, frames=_swap_middle(first.frames, second.frames))
        if "audio" in spec.modalities:
            sound, other, *_ = self.varied["audio"] = _sounds(spec.sampling, clips)
            swapped, edge = sound.samples.copy(), len(sound.samples) // 50
            middle = swapped[edge : len(swapped) - edge]
            middle[:] = np.resize(other.samples, len(middle))
            self.twin["audio"] = replace(sound, samples=swapped)


def _videos(sampling: Sampling, paths: Sequence[str | Path]) -> list[Clip]:
    if paths:
        clips = [read_video(path, sampling) for path in paths]
        _require_unlike("video", paths, [clip.frames for clip in clips])
        return clips
    return [_clip(number, sampling) for number in range(3)]


def _sounds(sampling: Sampling, paths: Sequence[str | Path]) -> list[Waveform]:
    rate, cap = sampling.audio_rate, sampling.audio_max_seconds
    if paths:
        sounds = [read_audio(path, rate, cap) for path in paths]
        _require_unlike("audio", paths, [sound.samples for sound in sounds])
        return sounds
    length = None if cap is None else max(1, int(cap * rate))
    return [Waveform(_voice(number, rate)[:length], rate) for number in range(3)]


def _require_unlike(modality: Modality, paths: Sequence[str | Path], arrays: Sequence[NDArray[Any]]) -> None:
    for (path, array), (other_path, other) in combinations(zip(paths, arrays, strict=True), 2):
        if np.array_equal(array, other):
            raise UsageError(f"{path} and {other_path} hold the same {modality}. Give clips that differ.")


def _clip(number: int, sampling: Sampling) -> Clip:
    seconds = _SECONDS[number]
    total = int(seconds * _SOURCE_FPS)
    indices = tuple(sample_indices(sampling, total, seconds))
    times = tuple(index / _SOURCE_FPS for index in indices)
    return Clip(_draw(number, times), times, indices, total, _SOURCE_FPS, seconds)


def _draw(number: int, times: Sequence[float]) -> NDArray[np.uint8]:
    """A coloured disc that crosses drifting, grainy stripes."""
    height, width = _SIZES[number]
    t = np.array(times)[:, None, None]
    y, x = np.linspace(0, 1, height)[:, None], np.linspace(0, 1, width)
    stripes = np.sin((9 + 14 * number) * (x * np.cos(number) + y * np.sin(number) + t / 5))
    tint = np.roll(_COLOURS[number], 1) * (0.3 + 0.2 * number)
    grain = np.random.default_rng(number).uniform(0, 40, (height, width, 3))
    frames = 30 + (stripes[..., None] + 1) / 2 * tint + grain
    frames[np.hypot(x - 0.3 - t / 6, y - 0.5) < 0.18 + 0.06 * number] = _COLOURS[number]
    return np.asarray(frames, dtype=np.uint8)


def _voice(number: int, rate: int) -> NDArray[np.float32]:
    """Sung vowels rather than a plain tone, so that a model of speech has something to hear."""
    syllables = []
    for position, vowel in enumerate(_VOWELS[number]):
        count = int(_SECONDS[number] * rate / len(_VOWELS[number]))
        progress = np.linspace(0, 1, count)
        pitch = _PITCHES[number] * (1.15 - 0.06 * position - 0.15 * progress)
        orders = np.arange(1, max(2, int(min(4000, rate / 2) / pitch[0])))[:, None]
        gains = sum(1 / (1 + ((orders * pitch - formant) / 60) ** 2) for formant in _FORMANTS[vowel]) / orders
        wave = (gains * np.sin(2 * np.pi * orders * np.cumsum(pitch) / rate)).sum(axis=0)
        syllables.append(wave / np.abs(wave).max() * np.sin(np.pi * progress))
    return np.asarray(np.concatenate(syllables) * (0.5, 0.8, 0.3)[number], dtype=np.float32)


def _swap_middle(frames: NDArray[np.uint8], donor: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """`frames` with a band of `donor` across it, clear of the corners even after a centre crop."""
    nearest = (np.arange(size) * have // size for size, have in zip(frames.shape, donor.shape, strict=True))
    middle, reach = frames.shape[1] // 2, max(1, min(frames.shape[1:3]) // 4)
    band = slice(middle - reach, middle + reach)
    swapped = frames.copy()
    swapped[:, band] = donor[np.ix_(*nearest)][:, band]
    return swapped
