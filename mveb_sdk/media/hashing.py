"""Identifying media by its bytes, and noticing when they change."""

import hashlib
import stat
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar, cast

from mveb_sdk.errors import MediaError
from mveb_sdk.files import file_stamp
from mveb_sdk.media.source import Source, frame_files

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class StampedSource(Source):
    """A source as it was when it was hashed. Its digest is `None` if it could not be read."""

    stamp: str | None = None
    __hash__ = Source.__hash__

    @classmethod
    def at(cls, source: Source, stamp: str | None, digest: str | None) -> "StampedSource":
        place = source.path, source.name, source.offset, source.size
        return cls(*place, digest, source.span, source.is_outside, stamp)


def file_id(source: Source) -> str:
    """The same for copies and for all spans. A file that has no digest is known by where it lies."""
    return source.digest or ascii(source.place)


def content_id(source: Source) -> str:
    """The same for the same span of copies."""
    if not source.span:
        return file_id(source)
    return f"{file_id(source)}@{float(source.span.start)!r}-{float(source.span.end)!r}"


def stamp_of(path: Path) -> str | None:
    """Of a file, or of a folder's frames. `None` if there is neither."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            stamps = [(file.name, stamp_of(file)) for file in frame_files(path)]
            return hashlib.sha256(ascii(stamps).encode()).hexdigest()
    except (OSError, ValueError):
        return None
    return file_stamp(status)


def digest_of(source: Source) -> str:
    """Of the whole file, whatever the span. A folder's is made of its frames' digests, in order."""
    if source.is_folder:
        return hashlib.sha256(" ".join(["frames", *map(digest_of, source.frames())]).encode()).hexdigest()
    try:
        with source.open() as file:
            digest = hashlib.sha256()  # `file_digest` clears a buffer that costs more than a small file
            while block := file.read(1 << 18):
                digest.update(block)
            return digest.hexdigest()
    except OSError as error:
        raise MediaError(f"{source.name}: cannot be read ({error.strerror}).") from None


@lru_cache(maxsize=1)
def _digest_at(file: Source, stamp: str | None) -> str:
    """On another machine the stamp differs, and a long file must not be hashed for each of its pieces."""
    return digest_of(file)


def require_unchanged(source: Source) -> None:
    """Otherwise a vector would be stored under the hash of other bytes."""
    stamp = stamp_of(source.path)
    if isinstance(source, StampedSource) and source.digest and source.stamp == stamp:
        return
    if _digest_at(source.whole, stamp) != source.digest:
        raise MediaError(
            f"{source.name}: not the bytes that the run started with. It changed meanwhile, or differs "
            "between machines. Run again once it is the same."
        )


class _Recent(threading.local):
    def __init__(self) -> None:
        self.readers: dict[object, tuple[object, object]] = {}


_recent = _Recent()


def recent_reader(kind: Callable[[Source], T], source: Source) -> T:
    file = Source(source.path, source.name, source.offset, source.size)
    key = file, stamp_of(file.path)
    if _recent.readers.get(kind, (None,))[0] != key:
        _recent.readers[kind] = key, kind(file)
    return cast(T, _recent.readers[kind][1])


def forget_readers() -> None:
    """They may hold a file open."""
    _recent.readers.clear()
