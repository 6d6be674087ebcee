"""Noting what a model's code imports and opens, which then counts toward its identity."""

import os
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from mveb_sdk.files import Stamps, file_stamp

CORE = Path(__file__).parents[1]


_INSTALLED = tuple(
    f"{folder}{os.sep}"
    for folder in (CORE, sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
)


_SYSTEM = ("/proc/", "/sys/", "/etc/", "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/share/")


_NO_MODEL_DATA = (".py", ".pyc", ".lock", ".netrc", ".pem")


@dataclass
class Reads:
    """What some code imported and opened."""

    modules: set[str] = field(default_factory=set)
    stamps: Stamps = field(default_factory=dict)
    """Of the files, as they were when they were opened."""


_watches: list[tuple[Stamps, set[int | None]]] = []


def is_installed(file: str) -> bool:
    """Part of Python, of this package, or of an installed one."""
    return file.startswith(_INSTALLED)


@contextmanager
def watching() -> Iterator[Reads]:
    """Notes what the block imports, and the files that it or a thread that it starts opens to read."""
    _listen()
    reads, before = Reads(), set(sys.modules)
    other_threads = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
    watch = (reads.stamps, other_threads)
    _watches.append(watch)
    try:
        yield reads
    finally:
        _watches[:] = [each for each in _watches if each is not watch]
    reads.modules = sys.modules.keys() - before
    reads.stamps = {path: stamp for path, stamp in reads.stamps.items() if _is_model_data(path)}


@cache
def _listen() -> None:
    """Python cannot remove an audit hook, so it waits until a model of unknown make-up runs."""
    sys.addaudithook(_note_opening)


def _note_opening(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watches or event != "open" or not isinstance(arguments[0], str | bytes | Path):
        return
    name, _, flags = arguments
    path = Path(os.fsdecode(name)).absolute()
    for stamps, other_threads in _watches:
        if threading.get_ident() in other_threads:
            continue
        if flags & (os.O_WRONLY | os.O_RDWR):
            stamps.pop(path, None)  # the model's output, such as a log
        elif path not in stamps and not is_installed(str(path)):
            with suppress(OSError, ValueError):
                stamps[path] = file_stamp(path.stat())


def shared_folders() -> tuple[str, ...]:
    """The system's folders, and the Hub's, where libraries choose among the files of a commit."""
    hub = sys.modules.get("huggingface_hub.constants")
    if hub is None:
        return _SYSTEM
    return (*_SYSTEM, hub.HF_HUB_CACHE, hub.HF_TOKEN_PATH, f"{hub.HF_HOME}/modules", f"{hub.HF_HOME}/.")


def _is_model_data(path: Path) -> bool:
    name = str(path)
    if name.startswith(shared_folders()) or name.endswith(_NO_MODEL_DATA):
        return False
    return path.parent.suffix not in (".dist-info", ".egg-info") and os.path.isfile(path)  # noqa: PTH113
