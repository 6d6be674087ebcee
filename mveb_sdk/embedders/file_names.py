"""Which name in a file of vectors means a task's clip."""

import posixpath
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property

from mveb_sdk.data.paths import MEDIA_SUFFIXES, suffix
from mveb_sdk.media.source import Source
from mveb_sdk.models.vector_table import VectorTable

BETWEEN_FILES = " + "
"""In the cells of an item whose parts come from several files."""


def folder_and_name(source: Source) -> tuple[str, str]:
    """The data folder's name, and the file's within it."""
    folder, _, name = source.name.partition("/")
    return (folder, name) if folder and name else ("", source.name)


class FileNames:
    """A name may also be a longer path through the data folder, or lack its folders or its extension."""

    def __init__(self, table: VectorTable) -> None:
        has_several = len(table.values("folder")) > 1
        self.of_row = [
            name and _plain(posixpath.join(folder, name) if has_several and folder else name)
            for folder, name in zip(table["folder"], table["file_name"], strict=True)
        ]
        self._names = set(self.of_row) - {None}
        self._is_exact = bool(table.values("sha256"))

    def find(self, source: Source) -> str | None:
        whole, inner = _plain(source.name), _plain(folder_and_name(source)[1])
        for name in (inner, whole, _plain(str(source.path))):
            if name in self._names:
                return name
        if self._is_exact:
            has_extension = suffix(inner) in MEDIA_SUFFIXES  # an id gets one only from a clip that is there
            return None if has_extension else self._by_stem.get(inner) or self._by_stem.get(whole)
        found = [self._by_tail.get(_stem(whole)), *map(self._by_stem.get, _tails(_stem(inner)))]
        return next((name for name in found if name and _may_be_one_file(name, inner)), None)

    @cached_property
    def _by_stem(self) -> dict[str, str | None]:
        return _unambiguous((_stem(name), name) for name in self._names)

    @cached_property
    def _by_tail(self) -> dict[str, str | None]:
        return _unambiguous((tail, name) for name in self._names for tail in _tails(_stem(name)))


def _plain(name: str) -> str:
    plain = posixpath.normpath(unicodedata.normalize("NFC", name.strip()).replace("\\", "/"))
    return name if plain == name else plain


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0] if suffix(name) in MEDIA_SUFFIXES else name


def _may_be_one_file(one: str, other: str) -> bool:
    return len({suffix(one), suffix(other)} & MEDIA_SUFFIXES) < 2


def _tails(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.lstrip("/").partition("/")[2]


def _unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for key, name in pairs:
        found[key] = None if key in found else name
    return found
