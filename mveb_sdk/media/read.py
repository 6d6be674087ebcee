"""Reads one file as a model would get it, and finds what must be known about it before a model loads."""

import warnings
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray

from mveb_sdk.encoders import Clip, Modality, Sampling, Waveform
from mveb_sdk.encoders.spec import checked
from mveb_sdk.errors import DamagedMediaWarning
from mveb_sdk.media.audio.decode import AudioSpans, decode_audio, require_file
from mveb_sdk.media.container.opening import open_media
from mveb_sdk.media.decoder import PyAVDecoder, decode_clip, get_decoder
from mveb_sdk.media.hashing import forget_readers, recent_reader
from mveb_sdk.media.image import open_image
from mveb_sdk.media.scanner import Traits
from mveb_sdk.media.source import Source
from mveb_sdk.media.video.picture import HDR_TRANSFERS
from mveb_sdk.media.video.spans import VideoSpans
from mveb_sdk.media.video.timeline import Timestamps

_EVERY_FRAME = Sampling()
_EIGHT_BIT_H264 = (b"\x01\x42", b"\x01\x4d", b"\x01\x64")


def read_video(
    path: str | Path | Source,
    sampling: Sampling = _EVERY_FRAME,
    decoder: str = "pyav",
    *,
    fast: bool = False,
    start: float | None = None,
    end: float | None = None,
) -> Clip:
    """Decode a video in this process, and return the frames that a sampling takes.

    Parameters
    ----------
    path
        A video file, or a folder of frames.
    sampling
        Which frames to take. The default is all of them. A model's own is `spec.sampling`.
    decoder
        The decoder's name: `"pyav"`, `"decord"` or a plugin's.
    fast
        Whether to decode only the packets that the sampled frames need, as an evaluation does. The frames are
        the same, but damage that lies wholly inside another packet can go unreported.
    start
        The start of the span to read, in seconds from the first frame. The result is the same as for a file
        that was cut to the span.
    end
        The end of that span. The default is the end of the file.

    Returns
    -------
    Clip
        The frames, turned and colour-converted as a player shows them.

    Raises
    ------
    MediaError
        If the file cannot be read.

    Warns
    -----
    DamagedMediaWarning
        If the file is cut short or damaged, and only a part of it was used.

    Examples
    --------
    >>> from mveb_sdk import Sampling, read_video
    >>> read_video("clips/red/0.mp4", Sampling(num_frames=4)).frames.shape
    (4, ..., 3)
    """
    source = _as_source(path, start, end)
    sampling, decoder = checked("sampling", sampling, Sampling), checked("decoder", decoder, str)
    chosen_decoder = (
        PyAVDecoder(every_frame=not fast) if decoder == PyAVDecoder.name else get_decoder(decoder)
    )
    try:
        clip = decode_clip(chosen_decoder, source, sampling)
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
    """Decode the sound of an audio or video file in this process.

    Parameters
    ----------
    path
        The file.
    sample_rate
        The rate to resample the sound to, in samples a second.
    max_seconds
        The most seconds to return. By default there is no limit.
    start
        The start of the span to read, in seconds. In a video, the sound is that which goes with the span's
        frames.
    end
        The end of that span. The default is the end of the file.

    Returns
    -------
    Waveform
        The sound as mono float32 samples.

    Raises
    ------
    MediaError
        If the file cannot be read, or has no sound.

    Warns
    -----
    DamagedMediaWarning
        If the file is cut short or damaged, and only a part of it was used.
    """
    source = _as_source(path, start, end)
    sampling = Sampling(audio_rate=sample_rate, audio_max_seconds=max_seconds)
    try:
        waveform = decode_audio(source, sampling.audio_rate, sampling.audio_max_seconds)
    finally:
        forget_readers()
    _warn(source, waveform.damage, f"{len(waveform.samples) / waveform.sample_rate:.2f} s")
    return waveform


def _as_source(path: str | Path | Source, start: float | None, end: float | None) -> Source:
    """Return the source for a span of a file. Raise `UsageError` if an argument is wrong."""
    source = path if isinstance(path, Source) else Source.of(checked("path", path, str | Path))
    return source.cut(checked("start", start, float | None), checked("end", end, float | None))


def _warn(source: Source, damage: str | None, used: str) -> None:
    """Give a `DamagedMediaWarning` if there is damage. `used` says how much was read, such as "8 frames"."""
    if damage:
        message = f"{source.name}: {damage}. Using the {used} that could be read; copy or download it again."
        warnings.warn(message, DamagedMediaWarning, stacklevel=3)


def check_media(source: Source, modality: Modality) -> None:
    """Check that the source holds this modality, reading little more than its header.

    Raises `MediaError` if it does not, or `NoAudioError` for a file without sound.
    """
    if modality == "image":
        with open_image(source):
            return
    if modality == "audio":
        require_file(source)
    elif source.is_folder:
        return check_media(source.frames()[0], "image")
    with open_media(source, trust_header=True) as media:
        stream = media.audio() if modality == "audio" else media.video()
        if next(media.packets(stream), None) is None:
            raise media.nothing_decoded(stream)


def duration_of(source: Source) -> float | None:
    """Return the seconds from the first frame to the end of the last, or `None` for a folder of frames.

    A file without video gives the length of its sound. The length comes from the packets, never the header.
    """
    if source.is_folder:
        return None
    with open_media(source, trust_header=True) as media:
        only_sound = media.container.streams.audio and not media.moving_pictures()
    return AudioSpans(source).duration() if only_sound else recent_reader(VideoSpans, source).timeline().end


def frame_times_of(source: Source) -> NDArray[np.float64]:
    """Return the start of each frame and then the end of the last, in seconds from the first frame."""
    timeline = recent_reader(VideoSpans, source).timeline()
    return np.append(timeline.starts, timeline.end)


def start_timecode_of(source: Source) -> bytes:
    """Return the timecode that the file states for its first frame as text, or no bytes if it states none."""
    with open_media(source, trust_header=True) as media:
        # MOV and MP4 keep it with the video or in a track of its own, and MXF and DV with the file.
        holders = [media.video().metadata, media.container.metadata]
        holders += [stream.metadata for stream in media.container.streams]
        codes = (value for tags in holders for key, value in tags.items() if key.casefold() == "timecode")
        return next(codes, "").encode(errors="replace")


def traits_of(source: Source) -> bytes:
    """Return the video's `Traits` flags as one byte. It reads all packets, but decodes few or none."""
    with open_media(source, trust_header=True) as media:
        stream = media.video()
        stamps, first_frame = Timestamps(), None
        codec = stream.codec_context
        # Some files state their colours only in their frames, so one frame is decoded. That is not needed
        # for H.264 up to the High profile, which has too few bits for HDR.
        may_be_hdr = not (codec.name == "h264" and (codec.extradata or b"")[:2] in _EIGHT_BIT_H264)
        for packet in media.packets(stream):
            if not packet.is_discard:
                stamps.add(packet.pts, packet.duration)
            if may_be_hdr and first_frame is None:
                with suppress(av.FFmpegError):
                    first_frame = next(iter(codec.decode(packet)), None)
        if not stamps:
            raise media.nothing_decoded(stream)
        has_trait = {
            Traits.VARIABLE_RATE: stamps.timeline(stream).rate_varies,
            Traits.HDR: (first_frame or codec).color_trc in HDR_TRANSFERS,
            Traits.FURTHER_TRACKS: media.video_tracks() > 1,
        }
    return bytes([sum(trait.value for trait in has_trait if has_trait[trait])])
