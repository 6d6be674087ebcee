"""Identifying media by its bytes."""

import hashlib
from io import BufferedReader
from pathlib import Path
from typing import cast

from mveb_sdk.errors import MediaError
from mveb_sdk.media.source import Source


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


def require_unchanged(source: Source, stamp: str | None) -> None:
    """Otherwise a vector would be stored under the hash of other bytes."""
    if stamp_of(source.path) != stamp and digest_of(source) != source.digest:
        raise MediaError(
            f"{source.name}: not the bytes that the run started with. It changed meanwhile, or differs "
            "between machines. Run again once it is the same."
        )
