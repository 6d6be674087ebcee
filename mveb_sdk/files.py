"""The cache's folders, stamps that show when a file changes, locks and atomic writes."""

import errno
import json
import os
import re
import stat
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_cache_path

from mveb_sdk.errors import StorageError, UsageError

if TYPE_CHECKING:
    from filelock import BaseFileLock

Stamps = dict[Path, str | None]
"""Each path's stamp, or `None` if it could not be read."""
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524}
"""The errors by which a file system says that it has no locks. The last is Linux's own ENOTSUPP."""
_RETRY_SECONDS = [0.01 * 2**attempt for attempt in range(8)]
"""The seconds between attempts to replace a file on Windows."""


def default_cache_dir() -> Path:
    """Return the folder that `MVEB_CACHE_DIR` names, or else this package's folder in the user's cache."""
    return local_path(os.environ.get("MVEB_CACHE_DIR") or user_cache_path("mveb-sdk"))


def local_path(name: str | Path) -> Path:
    """Return the path of this name. Raise `UsageError` for an address, which would become a folder `s3:`."""
    if not isinstance(name, str | os.PathLike):
        raise UsageError(f"A path is needed, not {name!r:.80}.")
    path = Path(name)
    if address := re.match(r"([A-Za-z][\w+.-]+):/(.*)", path.as_posix()):
        raise UsageError(
            f"{address[1]}://{address[2]} is an address, where a path on this machine is needed. Mount the "
            "storage, or use a local folder and copy it."
        )
    return path


def data_cache(cache_dir: Path) -> Path:
    """Return the folder in the cache that holds the tasks' data."""
    # `cache clear --data` deletes this folder, so its name must be one that a user's folder would not have.
    return cache_dir / "mveb-data-cache"


def baseline_cache(cache_dir: Path) -> Path:
    """Return the folder in the cache that holds the baseline scores."""
    return cache_dir / "mveb-chance"


def file_stamp(path: str | Path, status: os.stat_result) -> str:
    """Return a string that changes with the file, even if its size and modification time are restored."""
    return f"{status.st_size}:{status.st_mtime_ns}:{_change_time(path, status)}:{status.st_ino}"


def _change_time(path: str | Path, status: os.stat_result) -> int:
    """Return when the file last changed in any way. On Windows, `st_ctime` is when it was made instead."""
    if sys.platform == "win32" and stat.S_ISREG(status.st_mode):
        import ctypes
        import msvcrt

        times = (ctypes.c_int64 * 5)()  # FILE_BASIC_INFO: creation, access, write, change and attributes
        with suppress(OSError), Path(path).open("rb", buffering=0) as file:
            handle = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))
            if ctypes.windll.kernel32.GetFileInformationByHandleEx(handle, 0, times, ctypes.sizeof(times)):
                return int(times[3])
    return status.st_ctime_ns


def take_lock(path: Path, blocking: bool = True) -> "BaseFileLock | None":
    """Take the lock file `path` and return it, or return `None` if its file system has no locks.

    Without `blocking`, raise `TimeoutError` if another process holds it.
    """
    from filelock import FileLock

    lock = FileLock(path)
    try:
        lock.acquire(blocking=blocking)
    except NotImplementedError:
        return None
    except OSError as error:
        if error.errno in _NO_LOCKS:
            return None
        raise
    return lock


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock file `path`. Where there are no locks, go on without: all writes are atomic anyway."""
    lock = take_lock(path)
    try:
        yield
    finally:
        if lock:
            lock.release()


def write_atomically(path: Path, content: str | bytes) -> None:
    """Create or replace the file at `path` in one step, making its parent folders if need be.

    On failure it raises `StorageError`, and the old file stays as it was.
    """
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        move_into_place(draft, path)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def move_into_place(draft: Path, path: Path) -> None:
    """Rename `draft` to `path` in one step, replacing any file there.

    Windows refuses that while another thread, a reader or a virus scanner has either file open. So there
    it is tried again for a few seconds.
    """
    for pause in _RETRY_SECONDS if sys.platform == "win32" else ():
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(pause)
    draft.replace(path)


def parsed_object(text: bytes) -> dict[str, Any]:
    """Return the JSON object in `text`, or `{}` if it holds anything else. NaN and infinity become `None`."""
    try:
        value = json.loads(text, parse_constant=lambda _: None)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
