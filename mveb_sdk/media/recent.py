"""What was learnt of the last file, kept because the spans of a long one arrive in many calls."""

import threading
from collections.abc import Callable
from typing import TypeVar, cast

from mveb_sdk.media.hashing import stamp_of
from mveb_sdk.media.source import Source

T = TypeVar("T")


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
