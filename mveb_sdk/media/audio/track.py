"""A file's sound as mono samples at the model's rate."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import itemgetter

import av
import numpy as np

from mveb_sdk.encoders import Waveform
from mveb_sdk.errors import MediaError
from mveb_sdk.media import limits
from mveb_sdk.media.audio.resample import Samples, resample
from mveb_sdk.media.container.opening import Media, open_media
from mveb_sdk.media.source import Source

_BLOCK_SAMPLES = 2**15


def decode_track(source: Source, sample_rate: int, max_seconds: float | None) -> Waveform:
    """Raises `NoAudioError` for a file without sound. Decoding stops at the cap."""
    cap = sample_cap(source.name, sample_rate, max_seconds)
    with open_media(source) as media:
        stream = media.audio()
        may_be_too_long = not 0 < (media.container.duration or 0) / av.time_base <= limits.MAX_AUDIO_SECONDS
        if may_be_too_long and (max_seconds or math.inf) > limits.MAX_AUDIO_SECONDS:
            _check_packet_durations(source)
        kept = bytearray()  # grows in place, where joining blocks would hold the track twice
        for block in resampled(media, decoded_frames(media, stream), sample_rate):
            kept += block.data
            if cap is not None and len(kept) // 4 >= cap:
                break
            limits.check_audio_length(source.name, len(kept) / 4 / sample_rate)
        if not kept:
            raise media.nothing_decoded(stream)
        samples = np.frombuffer(kept, np.float32)[:cap]
        return checked_waveform(source.name, samples, sample_rate, media.verdict())


def sample_cap(name: str, sample_rate: int, max_seconds: float | None) -> int | None:
    _check_rate(name, sample_rate)
    return None if max_seconds is None else max(1, int(min(max_seconds, 2**32) * sample_rate))


def checked_waveform(name: str, samples: Samples, sample_rate: int, damage: str | None) -> Waveform:
    if not np.isfinite(samples).all():
        raise MediaError(f"{name}: the audio is damaged: it holds NaN or infinity. Replace it.")
    return Waveform(samples, sample_rate, damage)


def _check_rate(name: str, rate: int) -> None:
    if not 0 < rate <= limits.MAX_SAMPLE_RATE:
        raise MediaError(
            f"{name}: a sample rate of {rate:,} Hz is outside the limit of {limits.MAX_SAMPLE_RATE:,} Hz. "
            "Use a lower one."
        )


def _check_packet_durations(source: Source) -> None:
    """Far cheaper than decoding, and truer than a header, which counts late starts and clock jumps."""
    with open_media(source) as media:
        stream, ticks = media.audio(), 0
        tick = float(stream.time_base or 0)
        for packet in media.packets(stream):
            ticks += packet.duration or 0
            limits.check_audio_length(source.name, ticks * tick)


def resampled(media: Media, frames: Iterable[av.AudioFrame], sample_rate: int) -> Iterator[Samples]:
    for rate, blocks in groupby(_mono_blocks(frames), key=itemgetter(0)):
        _check_rate(media.name, rate)
        yield from resample((samples for _, samples in blocks), rate, sample_rate)


def decoded_frames(media: Media, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    if stream.codec_context.name == "flac":
        stream.codec_context.options = {"err_detect": "crccheck+explode"}
    # Healthy MP3 often starts with part of a frame or ends with a tag, and neither decodes.
    ragged_ends = stream.codec_context.codec.canonical_name == "mp3"
    started = failed = False
    for packet in chain(media.packets(stream), [None]):
        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError:
            failed, frames = started or not ragged_ends, []
        if failed and (frames or not ragged_ends):
            media.note("some audio does not decode")
        started |= bool(frames)
        yield from frames


def _mono_blocks(frames: Iterable[av.AudioFrame]) -> Iterator[tuple[int, Samples]]:
    """Each block's rate and the mean of its channels. Broadcasts change rate and layout midstream."""
    for (rate, _, _), run in groupby(
        frames, lambda frame: (frame.rate, frame.layout.name, frame.format.name)
    ):
        to_float = av.AudioResampler("flt", frame_size=_BLOCK_SAMPLES, threads=1)
        for frame in chain(run, [None]):
            for block in to_float.resample(frame):
                channels = block.to_ndarray().reshape(block.samples, -1).T
                yield rate, np.ascontiguousarray(channels, np.float32).mean(axis=0)
