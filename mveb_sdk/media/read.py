"""Reading one file, as a model would get it."""

import warnings
from pathlib import Path

from mveb_sdk.encoders import Clip, Sampling, Waveform
from mveb_sdk.errors import DamagedMediaWarning
from mveb_sdk.media.audio import decode_audio
from mveb_sdk.media.clips import decode_clip
from mveb_sdk.media.decoders import PyAVDecoder, get_decoder
from mveb_sdk.media.recent import forget_readers
from mveb_sdk.media.source import Source

_EVERY_FRAME = Sampling()


def read_video(
    path: str | Path | Source,
    sampling: Sampling = _EVERY_FRAME,
    decoder: str = "pyav",
    *,
    fast: bool = False,
    start: float | None = None,
    end: float | None = None,
) -> Clip:
    """The sampled frames, as a player shows them. Warns if the file is cut short or damaged.

    `start` and `end`, in seconds from the first frame, give what a clip that was cut to them would.
    With `fast`, only the packets that the sampled frames need are decoded, as in an evaluation. The frames
    are the same, but damage that lies wholly inside another packet can go unreported.
    """
    source = _as_source(path).cut(start, end)
    chosen = PyAVDecoder(every_frame=not fast) if decoder == PyAVDecoder.name else get_decoder(decoder)
    try:
        clip = decode_clip(chosen, source, sampling)
    finally:
        forget_readers()
    _warn(source, clip.damage, f"{clip.total_frames} frames")
    return clip


def read_audio(
    path: str | Path | Source,
    sample_rate: int = 16000,
    max_seconds: float | None = None,
    *,
    start: float | None = None,
    end: float | None = None,
) -> Waveform:
    """The first `max_seconds` of sound, as mono float32. Warns if the file is cut short or damaged.

    `start` and `end` give the sound that goes with those frames.
    """
    source = _as_source(path).cut(start, end)
    checked = Sampling(audio_rate=sample_rate, audio_max_seconds=max_seconds)
    try:
        waveform = decode_audio(source, checked.audio_rate, checked.audio_max_seconds)
    finally:
        forget_readers()
    _warn(source, waveform.damage, f"{len(waveform.samples) / waveform.sample_rate:.2f} s")
    return waveform


def _as_source(path: str | Path | Source) -> Source:
    return path if isinstance(path, Source) else Source.of(path)


def _warn(source: Source, damage: str | None, used: str) -> None:
    if damage:
        message = f"{source.name}: {damage}. Using the {used} that could be read; copy or download it again."
        warnings.warn(message, DamagedMediaWarning, stacklevel=3)
