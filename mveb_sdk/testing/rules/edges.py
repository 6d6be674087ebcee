"""The odd inputs that real data sets hold give a vector too."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mveb_sdk.encoders import Clip, Modality, ModelSpec, Waveform
from mveb_sdk.testing.probe import Mix, Probe
from mveb_sdk.testing.rules.rule import Rule, encoded_mixes

# Over a thousand tokens in any vocabulary: beyond the usual tables of 77, 512 and 1024 positions.
_LONG_TEXT = "a man in a red hat is on a bus " * 110


def _one_frame(probe: Probe) -> list[Clip]:
    """A fixed count repeats a lone frame. Sampling by rate and `--frames 1` hand it over alone."""
    clip: Clip = probe.samples.varied["video"][0]
    counts = {probe.spec.sampling.num_frames or 1} | (set() if probe.spec.fixed_frames else {1})
    return [
        Clip(clip.frames[:1].repeat(count, axis=0), (0.0,) * count, (0,) * count, 1, clip.fps, 1 / clip.fps)
        for count in sorted(counts)
    ]


def _ten_milliseconds(probe: Probe) -> list[Waveform]:
    sound: Waveform = probe.samples.varied["audio"][0]
    return [replace(sound, samples=sound.samples[len(sound.samples) // 2 :][: sound.sample_rate // 100 or 1])]


def _silence(probe: Probe) -> list[Waveform]:
    sampling = probe.spec.sampling
    count = int(sampling.audio_rate * min(1, sampling.audio_max_seconds or 1))
    return [Waveform(np.zeros(count or 1, np.float32), sampling.audio_rate)]


def _alone_and_widest(modality: Modality, spec: ModelSpec) -> list[Mix]:
    mixes = [mix for mix in encoded_mixes(spec) if modality in mix]
    return mixes[:1] + sorted(mixes[1:], key=len)[-1:]


def _no_vector(modality: Modality, make: Callable[[Probe], list[Any]], probe: Probe, mix: Mix) -> str | None:
    usual = len(probe.alone(mix)[0])
    for value in make(probe):
        vector = probe.vector(probe.first_with(mix, modality, value))
        if len(vector) != usual:
            return f"The vector has {len(vector)} dimensions instead of {usual}"
        if not np.isfinite(vector).all():
            return "The vector holds NaN or infinity"
    return None


def _edge(name: str, what: str, cause: str, modality: Modality, make: Callable[[Probe], list[Any]]) -> Rule:
    statement = f"{what} gives a finite vector of the usual size."
    return Rule(
        name, statement, cause, partial(_alone_and_widest, modality), partial(_no_vector, modality, make)
    )


RULES = (
    _edge(
        "one_frame",
        "A video of one frame",
        "the model needs more frames (repeat the last, or declare fixed_frames=True), or it divides by "
        "the time or the difference between frames",
        "video",
        _one_frame,
    ),
    _edge(
        "short_audio",
        "A sound of 10 ms",
        "it is shorter than one analysis window: pad it with zeros",
        "audio",
        _ten_milliseconds,
    ),
    _edge(
        "silence",
        "Silence, which stands in for a missing sound track,",
        "a logarithm of zero, or a division by the peak or the norm",
        "audio",
        _silence,
    ),
    _edge(
        "long_text",
        "A text of 1,100 words",
        "the text is not truncated, or truncation cuts into the media placeholders",
        "text",
        lambda _: [_LONG_TEXT],
    ),
    _edge(
        "empty_text",
        "An empty text",
        "a mean over no tokens, or a test for truth in place of `is None`",
        "text",
        lambda _: [""],
    ),
)
