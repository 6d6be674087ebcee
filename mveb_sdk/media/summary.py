"""What a file holds and what a model gets of it, in words."""

from mveb_sdk.encoders import Clip, Sampling, Waveform
from mveb_sdk.errors import MediaError, NoAudioError
from mveb_sdk.media.audio import decode_audio
from mveb_sdk.media.clips import decode_clip
from mveb_sdk.media.contact_sheet import contact_sheet
from mveb_sdk.media.container import Media, open_media
from mveb_sdk.media.decoders import PyAVDecoder
from mveb_sdk.media.picture import orientation
from mveb_sdk.media.source import Source
from mveb_sdk.media.timeline import ASSUMED_FPS
from mveb_sdk.media.video import decoded_frames

_ORIENTATIONS = {
    (): "upright",
    ("transpose", "hflip"): "turned 90° clockwise",
    ("hflip", "vflip"): "turned 180°",
    ("transpose", "vflip"): "turned 90° anticlockwise",
    ("hflip",): "mirrored",
    ("vflip",): "mirrored and turned 180°",
    ("transpose",): "mirrored and turned 90° anticlockwise",
    ("transpose", "hflip", "vflip"): "mirrored and turned 90° clockwise",
}
_HDR_TRANSFERS = {16: "PQ", 18: "HLG"}


def summarise(source: Source, sampling: Sampling) -> tuple[dict[str, str], bytes | None]:
    """Facts by name, from a full decode, and a contact sheet unless the file holds only sound."""
    facts, only_sound = {"container": f"a folder of frames, taken as {ASSUMED_FPS} a second"}, False
    if not source.is_folder:
        with open_media(source) as media:
            facts = {"container": media.container.format.long_name}
            only_sound = bool(media.container.streams.audio) and not media.moving_pictures()
            facts |= {"video": "no video stream"} if only_sound else _video_header(media)
    facts |= {"span": str(source.span)} if source.span else {}
    clip, damage = None, None
    if not only_sound:
        clip = decode_clip(PyAVDecoder(every_frame=True), source, sampling)
        facts |= _sampled(clip)
        damage = clip.damage
    try:
        waveform = decode_audio(source, sampling.audio_rate, sampling.audio_max_seconds)
    except MediaError as error:
        if only_sound:
            raise
        cause = str(error).removeprefix(f"{source.name}: ")
        facts["audio"] = "none" if isinstance(error, NoAudioError) else f"unreadable: {cause}"
    else:
        facts |= _audio(source, waveform)
        damage = damage or waveform.damage
    return facts | ({"damage": damage} if damage else {}), contact_sheet(clip) if clip else None


def _video_header(media: Media) -> dict[str, str]:
    stream = media.video()
    codec = stream.codec_context
    facts = {
        "video": f"{codec.codec.canonical_name}, {codec.pix_fmt}, stored as {codec.width}x{codec.height}"
    }
    if first := next(decoded_frames(media, stream), None):
        facts["shown"] = _ORIENTATIONS[tuple(orientation(first))]
    if (aspect := stream.sample_aspect_ratio) and aspect != 1:
        facts["pixel aspect"] = f"{aspect.numerator}:{aspect.denominator} (--display-aspect stretches it)"
    if codec.color_trc in _HDR_TRANSFERS:
        facts["HDR"] = f"{_HDR_TRANSFERS[codec.color_trc]}, not tone-mapped"
    return facts


def _sampled(clip: Clip) -> dict[str, str]:
    count, height, width, _ = clip.frames.shape
    indices = [str(index) for index in clip.indices]
    listed = indices if count <= 16 else [*indices[:12], "...", *indices[-3:]]
    return {
        "frames": f"{clip.total_frames} at {clip.fps:.4g} fps, ending at {clip.duration:.2f} s",
        "sampled frames": f"{count} of {width}x{height}: {' '.join(listed)}",
    }


def _audio(source: Source, waveform: Waveform) -> dict[str, str]:
    with open_media(source) as media:
        codec = media.audio().codec_context
        stored = f"{codec.codec.canonical_name}, {codec.sample_rate} Hz, {codec.layout.name}"
    seconds, peak = len(waveform.samples) / waveform.sample_rate, abs(waveform.samples).max()
    return {
        "audio": stored,
        "sampled audio": f"{seconds:.2f} s at {waveform.sample_rate} Hz, mono, peak {peak:.2f}",
    }
