"""FFmpeg's complaints. Demuxers skip over damage, and say so only in the log."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import av.logging

Log = list[tuple[int, str, str]]
"""Level, who logged it, and the text."""

_lock = threading.Lock()
_users_settings: list[tuple[int | None, bool]] = []


@contextmanager
def captured_log() -> Iterator[Log]:
    """This thread's warnings and errors. PyAV's settings are global, so the last reader restores them."""
    with _lock:
        _users_settings.append((av.logging.get_level(), av.logging.get_skip_repeated()))
        av.logging.set_level(av.logging.WARNING)
        av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as log:
            yield log
    finally:
        with _lock:
            level, skip_repeated = _users_settings.pop()
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skip_repeated)
