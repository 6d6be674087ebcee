"""What can be known of a file before a model loads."""

from mveb_sdk.encoders import Modality
from mveb_sdk.media.audio import require_file
from mveb_sdk.media.audio_spans import AudioSpans
from mveb_sdk.media.container import open_media
from mveb_sdk.media.image import open_image
from mveb_sdk.media.recent import recent_reader
from mveb_sdk.media.source import Source
from mveb_sdk.media.video_spans import VideoSpans


def check_media(source: Source, modality: Modality) -> None:
    """Reads little more than the header. Raises `MediaError`, or `NoAudioError` for a file without sound."""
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
    """Seconds from the first frame to the end of the last, or of the sound if there is no video.

    It comes from the packets, never from the header. A folder of frames has none.
    """
    if source.is_folder:
        return None
    with open_media(source, trust_header=True) as media:
        only_sound = media.container.streams.audio and not media.moving_pictures()
    return AudioSpans(source).duration() if only_sound else recent_reader(VideoSpans, source).duration()
