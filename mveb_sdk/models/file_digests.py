"""Hashes of a model's files, remembered by stamp so that each is read once."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol

from mveb_sdk.plugins.reads import stamp

_HUB_BLOB = re.compile(r"models--[^/]+/blobs/([0-9a-f]{64})$")


class Memory(Protocol):
    def digests(self, places: Sequence[str]) -> dict[str, str]: ...

    def remember_digests(self, digests: Mapping[str, str]) -> None: ...


_known: dict[str, str] = {}
_memory: ContextVar[Memory | None] = ContextVar("memory", default=None)


@contextmanager
def digests_kept_in(memory: Memory) -> Iterator[None]:
    earlier = _memory.set(memory)
    try:
        yield
    finally:
        _memory.reset(earlier)


def file_digests(paths: Iterable[str]) -> dict[str, str | None]:
    """`None` for what is no readable file."""
    places = {path: ascii((path, stamp(path))) for path in paths}
    if memory := _memory.get():
        _known.update(memory.digests([place for place in places.values() if place not in _known]))
    new = {}
    for path, place in places.items():
        with suppress(OSError, ValueError):
            if place not in _known and Path(path).is_file():
                new[place] = _digest(Path(path))
    _known.update(new)
    if memory:
        memory.remember_digests(new)
    return {path: _known.get(place) for path, place in places.items()}


def _digest(path: Path) -> str:
    if path.is_symlink() and (blob := _HUB_BLOB.search(path.resolve().as_posix())):
        return blob[1]  # the Hub's cache names large files by this very hash
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of_values(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]
