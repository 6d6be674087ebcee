"""The data cache: JSON files that can be made again from a data set, and its embedded media by hash."""

import hashlib
import json
import shutil
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mveb_sdk.errors import StorageError
from mveb_sdk.files import data_cache, write_atomically

DATA_FORMAT = 1


def recall(path: Path) -> dict[str, Any] | None:
    """`None` if the file is missing or damaged."""
    try:
        content = json.loads(path.read_bytes())
        found = int(content["format"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if found > DATA_FORMAT:
        raise StorageError(
            f"{path} has format {found}, from a newer mveb-sdk. Upgrade, or use another --cache-dir."
        )
    return dict(content)


def remember(path: Path, **content: Any) -> dict[str, Any]:
    """Returns what `recall` will, so that a cold and a warm load see the same values."""
    text = json.dumps({"format": DATA_FORMAT, **content}, default=str)
    write_atomically(path, text)
    return dict(json.loads(text))


def is_listed(dataset: str, revision: str, cache_dir: Path) -> bool:
    """Whether an earlier run has reached this commit on the Hub."""
    return (hub_cache(dataset, cache_dir) / revision / "contents.json").is_file()


def hub_cache(dataset: str, cache_dir: Path) -> Path:
    """It has a folder for each commit."""
    return data_cache(cache_dir) / dataset.replace("/", "--")


@dataclass(frozen=True)
class ClipStore:
    """Each distinct clip once, named by its hash."""

    root: Path
    temporary: str | None = None
    """The folder of a run with a disk budget. What it fetches goes there, so that it drops nothing else."""

    def path(self, digest: str) -> Path:
        """Of a clip that is kept."""
        return self.root.absolute() / "media" / digest

    def _own_path(self, digest: str) -> Path:
        return self.root.absolute() / (self.temporary or "media") / digest

    def find(self, digest: str, size: int) -> Path | None:
        for path in {self.path(digest): None, self._own_path(digest): None}:
            with suppress(OSError):
                if path.stat().st_size == size:
                    return path
        return None

    def add(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        if not self.find(digest, len(content)):
            write_atomically(self._own_path(digest), content)
        return digest


class TemporaryMedia:
    """The folder, in each data set's cache, that one run with a disk budget fills and drops.

    A run takes the first that no other holds. So it inherits what a killed run left, and shares with none.
    """

    def __init__(self, cache_dir: Path) -> None:
        self._cache_dir = cache_dir
        for number in count():
            self.name = f"temporary-media-{number}" if number else "temporary-media"
            self._lock = FileLock(data_cache(cache_dir) / f"{self.name}.lock")
            try:
                self._lock.acquire(blocking=False)
            except Timeout:
                continue
            except OSError as error:
                raise StorageError(f"Cannot write to {cache_dir}: {error.strerror}.") from None
            break

    def close(self) -> None:
        self._lock.release()

    def bytes_of(self, dataset: str) -> int:
        return sum(
            file.stat().st_size for file in hub_cache(dataset, self._cache_dir).glob(f"*/{self.name}/*")
        )

    def drop(self, dataset: str) -> None:
        for folder in hub_cache(dataset, self._cache_dir).glob(f"*/{self.name}"):
            shutil.rmtree(folder, ignore_errors=True)
