"""The data cache: JSON files that can be made again from a data set, and its embedded media by hash."""

import hashlib
import json
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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


def hub_cache(dataset: str, cache_dir: Path) -> Path:
    """It has a folder for each commit."""
    return data_cache(cache_dir) / dataset.replace("/", "--")


@dataclass(frozen=True)
class ClipStore:
    """What a run with a disk budget fetches lies apart, so that it drops nothing else."""

    root: Path

    @classmethod
    def all_of(cls, dataset: str, cache_dir: Path) -> "list[ClipStore]":
        return [cls(commit) for commit in hub_cache(dataset, cache_dir).glob("*")]

    def folder(self, is_temporary: bool) -> Path:
        return self.root.absolute() / ("temporary-media" if is_temporary else "media")

    def find(self, digest: str, size: int, also_temporary: bool = True) -> Path | None:
        for is_temporary in (False, True) if also_temporary else (False,):
            path = self.folder(is_temporary) / digest
            with suppress(OSError):
                if path.stat().st_size == size:
                    return path
        return None

    def add(self, content: bytes, is_temporary: bool) -> str:
        digest = hashlib.sha256(content).hexdigest()
        if not self.find(digest, len(content), is_temporary):
            write_atomically(self.folder(is_temporary) / digest, content)
        return digest

    def temporary_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.folder(True).glob("*"))

    def drop_temporary(self) -> None:
        shutil.rmtree(self.folder(True), ignore_errors=True)
