"""Finding the same bytes under several names, while reading as little as possible."""

import hashlib
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress

from mveb_sdk.errors import MediaError
from mveb_sdk.media.hashing import digest_of
from mveb_sdk.media.source import Source
from mveb_sdk.media.survey import Groups, Question, Survey

_SAMPLE_BYTES = 4096
_MIDDLE = Question("middle 1", "Finding copies", f"{__name__}:_middle")
_DIGEST = Question("digest 1", "Hashing copies", f"{__name__}:_digest")
_IS_MEDIA = Question("is media 1", "Opening copies", f"{__name__}:_is_media")


def find_byte_copies(survey: Survey, files: Sequence[Source]) -> Groups:
    groups = _parted([list(files)], {file: length for file in files if (length := file.length())})
    for question in (_MIDDLE, _DIGEST):
        groups = _parted(groups, survey.ask(question, (file for group in groups for file in group)))
    # Failed downloads are often identical, but they are bad files, not copies of a clip.
    media = survey.ask(_IS_MEDIA, (group[0] for group in groups))
    return [group for group in groups if group[0] in media]


def _parted(groups: Groups, features: Mapping[Source, Hashable]) -> Groups:
    parts: dict[Hashable, list[Source]] = {}
    for number, group in enumerate(groups):
        for file in filter(features.__contains__, group):
            parts.setdefault((number, features[file]), []).append(file)
    return [part for part in parts.values() if len(part) > 1]


def _middle(source: Source) -> bytes:
    try:
        with source.open() as file:
            file.seek(source.length() // 2)
            return hashlib.sha256(file.read(_SAMPLE_BYTES)).digest()
    except OSError as error:
        raise MediaError(f"{source.name}: cannot be read ({error.strerror}).") from None


def _digest(source: Source) -> bytes:
    return digest_of(source).encode()


def _is_media(source: Source) -> bytes:
    from mveb_sdk.media.probe import check_media

    for modality in ("video", "audio", "image"):
        with suppress(MediaError):
            check_media(source, modality)
            return b"yes"
    return b""
