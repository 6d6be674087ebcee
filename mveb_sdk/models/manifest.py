"""The code and the files that a model is made of, as far as its revision does not cover them."""

import os
import site
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from mveb_sdk.media.digests import file_digests
from mveb_sdk.media.hashing import stamp_of
from mveb_sdk.models.checkpoints import Stamps, model_files

_CORE = Path(__file__).parents[1]
_INSTALLED = tuple(
    f"{folder}{os.sep}"
    for folder in (_CORE, sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
)
_SYSTEM = ("/proc/", "/sys/", "/etc/", "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/", "/usr/share/")
_NO_MODEL_DATA = (".py", ".pyc", ".lock", ".netrc", ".pem")
_SOURCE_SUFFIXES = (".py", ".json", ".yaml", ".yml", ".toml", ".txt", ".cfg", ".ini")


@dataclass
class Reads:
    """What some code imported and opened."""

    modules: set[str] = field(default_factory=set)
    stamps: Stamps = field(default_factory=dict)
    """Of the files, as they were when they were opened."""
    digests: dict[Path, str] = field(default_factory=dict)


@dataclass
class _Remembered:
    """A process runs a module once, so a later load must be told what that first run read."""

    spec: object
    """Another after a reload."""
    source: str | None
    at_import: Reads = field(default_factory=Reads)
    by_model: dict[str, Reads] = field(default_factory=dict)


_remembered: WeakKeyDictionary[ModuleType, _Remembered] = WeakKeyDictionary()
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
    reads.digests = file_digests(reads.stamps)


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
            stamps[path] = stamp_of(path)


def _not_of_the_model() -> tuple[str, ...]:
    """The system's folders, and the Hub's, where libraries choose among the files of a commit."""
    hub = sys.modules.get("huggingface_hub.constants")
    if hub is None:
        return _SYSTEM
    return (*_SYSTEM, hub.HF_HUB_CACHE, hub.HF_TOKEN_PATH, f"{hub.HF_HOME}/modules", f"{hub.HF_HOME}/.")


def _is_model_data(path: Path) -> bool:
    name = str(path)
    if name.startswith(_not_of_the_model()) or name.endswith(_NO_MODEL_DATA):
        return False
    return path.parent.suffix not in (".dist-info", ".egg-info") and os.path.isfile(path)  # noqa: PTH113


def remember_import(module: ModuleType, reads: Reads) -> None:
    _memory_of(module).at_import = reads
    local_modules(reads.modules)


def all_reads(module: ModuleType, model: str, latest: Reads) -> Reads:
    """What the loader's module read at its import, and all of this process's loads of the model."""
    memory = _memory_of(module)
    loads = memory.by_model.setdefault(model, Reads())
    loads.modules |= latest.modules
    loads.digests |= latest.digests
    imported = memory.at_import
    return Reads(imported.modules | loads.modules, latest.stamps, imported.digests | loads.digests)


def _memory_of(module: ModuleType) -> _Remembered:
    if module not in _remembered or _remembered[module].spec is not module.__spec__:
        file = Path(module.__dict__.get("__file__") or "")
        _remembered[module] = _Remembered(module.__spec__, file_digests([file]).get(file))
    return _remembered[module]


def local_modules(names: Iterable[str]) -> set[str]:
    """The digests of those modules that are not installed, and of all such modules that they use.

    A module counts as it was when it was first seen, since an edit does not change the code that runs.
    """
    digests: dict[str, str | None] = {}
    pending = list(names)
    while pending:
        name = pending.pop()
        module = sys.modules.get(name)
        if name not in digests and module and _is_local(module):
            digests[name] = _memory_of(module).source
            pending += map(_home, list(vars(module).values()))
    return set(filter(None, digests.values()))


def _is_local(module: ModuleType) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and not is_installed(file) and not file.startswith(_not_of_the_model())


def _home(value: object) -> str:
    """The name of the module that a value is, or comes from."""
    if isinstance(value, ModuleType):
        return value.__name__
    return str((value if isinstance(value, type | FunctionType) else type(value)).__module__)


def package_sources(packages: Iterable[str]) -> set[str]:
    """The digests of the code and configuration files of these imported packages, or single modules."""
    files: list[Path] = []
    for module in filter(None, map(sys.modules.get, packages)):
        folders = [Path(folder) for folder in getattr(module, "__path__", ())]
        files += (file for folder in folders if folder != _CORE for file in model_files(folder))
        if not folders:
            files.append(Path(getattr(module, "__file__", None) or ""))
    return set(file_digests(file for file in files if file.suffix in _SOURCE_SUFFIXES).values())
