"""Identifying media by its bytes."""

import hashlib
from dataclasses import dataclass, fields
from io import BufferedReader
from pathlib import Path
from typing import Any, cast

from mveb_sdk.errors import MediaError
from mveb_sdk.media.source import Source


@dataclass(frozen=True, slots=True)
class StampedSource(Source):
    """A source as it was when it was hashed. Its digest is `None` if it could not be read."""

    stamp: str | None = None

    @classmethod
    def at(cls, source: Source, stamp: str | None, digest: str | None) -> "StampedSource":
        values: dict[str, Any] = {field.name: getattr(source, field.name) for field in fields(Source)}
        values.update(stamp=stamp, digest=digest)
        return cls(**values)


def content_id(source: Source) -> str:
    """The same for copies. A file that has no digest is known by where it lies."""
    return source.digest or ascii((str(source.path), source.offset, source.size))


def stamp_of(path: Path) -> str | None:
    """Changes whenever the file does, even if its size and modification time are put back."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def digest_of(source: Source) -> str:
    try:
        with source.open() as file:
            return hashlib.file_digest(cast(BufferedReader, file), "sha256").hexdigest()
    except OSError as error:
        raise MediaError(f"{source.name}: cannot be read ({error.strerror}).") from None


def require_unchanged(source: Source) -> None:
    """Otherwise a vector would be stored under the hash of other bytes."""
    if isinstance(source, StampedSource) and source.digest and source.stamp == stamp_of(source.path):
        return
    if digest_of(source) != source.digest:
        raise MediaError(
            f"{source.name}: not the bytes that the run started with. It changed meanwhile, or differs "
            "between machines. Run again once it is the same."
        )
