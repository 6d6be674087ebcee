"""Keeping the starter clips in the cache, whole."""

import atexit
import hashlib
import json
import logging
import shutil
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock

from mveb_sdk.errors import StorageError
from mveb_sdk.files import write_atomically
from mveb_sdk.tasks.starter.scenes import VERSION, metadata_csv, scenes

logger = logging.getLogger(__name__)

_CHECKSUMS = "checksums.json"


def starter_folder(cache_dir: Path) -> Path:
    """A folder that holds the clips and their metadata.csv. They are rendered unless they are all there."""
    folder = cache_dir.absolute() / "starter" / f"v{VERSION}"
    try:
        _complete(folder)
    except (OSError, StorageError):
        folder = _temporary_stand_in(folder)
        _complete(folder)
    return folder


@cache
def _temporary_stand_in(folder: Path) -> Path:
    logger.warning("Cannot write to %s, so the starter clips are kept only until this run ends.", folder)
    temporary = tempfile.mkdtemp(prefix="mveb-starter-")
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    return Path(temporary)


def _complete(folder: Path) -> None:
    if _is_whole(folder):
        return
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if _is_whole(folder):  # another run rendered them meanwhile
            return
        from mveb_sdk.tasks.starter.render import render

        files = {scene.file_name: render(scene) for scene in scenes()} | {"metadata.csv": metadata_csv()}
        for name, content in files.items():
            write_atomically(folder / name, content)
        write_atomically(folder / _CHECKSUMS, _checksums(files))


def _is_whole(folder: Path) -> bool:
    names = [*(scene.file_name for scene in scenes()), "metadata.csv"]
    try:
        return (folder / _CHECKSUMS).read_bytes() == _checksums({n: (folder / n).read_bytes() for n in names})
    except OSError:
        return False


def _checksums(files: dict[str, bytes]) -> bytes:
    return json.dumps({name: hashlib.sha256(content).hexdigest() for name, content in files.items()}).encode()
