"""Finding one clip under several names, while reading as little as possible."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

from mveb_sdk.errors import MediaError
from mveb_sdk.media.source import Source

_SAMPLE_BYTES = 4096


def find_copies(sources: Sequence[Source]) -> dict[int, int]:
    """Maps the index of each byte-for-byte copy to that of the first file like it."""
    groups = [list(range(len(sources)))]
    for feature in (_size, _middle, _digest):
        groups = [alike for group in groups for alike in _alike(group, sources, feature)]
    return {copy: first for first, *copies in groups if _is_video(sources[first]) for copy in copies}


def _alike(
    group: list[int], sources: Sequence[Source], feature: Callable[[Source], Hashable]
) -> list[list[int]]:
    by_feature: dict[Hashable, list[int]] = {}
    for index in group:
        with suppress(OSError, MediaError):  # the runner reports unreadable files
            by_feature.setdefault(feature(sources[index]), []).append(index)
    return [alike for alike in by_feature.values() if len(alike) > 1]


def _size(source: Source) -> int:
    return source.path.stat().st_size


def _middle(source: Source) -> bytes:
    with source.open() as file:
        file.seek(_size(source) // 2)
        return hashlib.sha256(file.read(_SAMPLE_BYTES)).digest()


def _digest(source: Source) -> bytes:
    with source.path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _is_video(source: Source) -> bool:
    """Failed downloads are often identical, but they are bad files, not copies of a clip."""
    from mveb_sdk.media.probe import check_media

    try:
        check_media(source, "video")
    except MediaError:
        return False
    return True
