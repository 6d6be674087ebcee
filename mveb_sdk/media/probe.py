"""Checks that read little more than a file's header, to find bad files before a model loads."""

from mveb_sdk.encoders import Modality
from mveb_sdk.errors import MediaError
from mveb_sdk.media.container import open_media
from mveb_sdk.media.image import open_image
from mveb_sdk.media.source import Source


def check_media(source: Source, modality: Modality) -> None:
    """Raises `MediaError` with cause and remedy, or `NoAudioError` for a readable file without sound."""
    if modality == "image":
        with open_image(source):
            return
    with open_media(source, trust_header=True) as media:
        stream = media.audio() if modality == "audio" else media.video()
        if next(media.packets(stream), None) is None:
            raise media.nothing_decoded(stream)


def has_audio(source: Source) -> bool:
    try:
        check_media(source, "audio")
    except MediaError:
        return False
    return True


def duration_of(source: Source) -> float | None:
    """In seconds, as its header gives it."""
    with open_media(source, trust_header=True) as media:
        return media.container.duration and media.container.duration / 1e6
