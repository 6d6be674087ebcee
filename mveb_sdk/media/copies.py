"""Finding one clip under several names, while reading as little as possible."""

import hashlib
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import cache

from mveb_sdk.errors import MediaError
from mveb_sdk.media.hashing import digest_of
from mveb_sdk.media.source import Source
from mveb_sdk.media.workers import Workers

_SAMPLE_BYTES = 4096


class CopyFinder:
    """Serves one run, and reads a file only once for all its tasks."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._features: list[Callable[[Source], Hashable]] = [Source.length, cache(_middle), cache(digest_of)]
        self._is_media = cache(self._opens)

    def groups(self, sources: Iterable[Source]) -> list[list[Source]]:
        """Each group holds two or more files with the same bytes, in the order given."""
        groups = [list(dict.fromkeys(sources))]
        for feature in self._features:
            groups = [alike for group in groups for alike in _alike(group, feature)]
        # Failed downloads are often identical, but they are bad files, not copies of a clip.
        return [group for group in groups if group[0].length() and self._is_media(group[0])]

    def _opens(self, source: Source) -> bool:
        try:
            return self._workers.submit(source, _holds_media, source).result()
        except MediaError:
            return False


def _alike(group: list[Source], feature: Callable[[Source], Hashable]) -> list[list[Source]]:
    by_feature: dict[Hashable, list[Source]] = {}
    for source in group:
        with suppress(OSError, MediaError):  # the runner reports unreadable files
            by_feature.setdefault(feature(source), []).append(source)
    return [alike for alike in by_feature.values() if len(alike) > 1]


def _middle(source: Source) -> bytes:
    with source.open() as file:
        file.seek(source.length() // 2)
        return hashlib.sha256(file.read(_SAMPLE_BYTES)).digest()


def _holds_media(source: Source) -> bool:
    from mveb_sdk.media.probe import check_media

    for modality in ("video", "audio", "image"):
        with suppress(MediaError):
            check_media(source, modality)
            return True
    return False
