"""The code and the files that a model is made of, as far as its revision does not cover them."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from types import FunctionType, ModuleType
from weakref import WeakKeyDictionary

from mveb_sdk.media.digests import file_digests
from mveb_sdk.media.hashing import stamp_of
from mveb_sdk.models.checkpoints import model_files
from mveb_sdk.plugins.reads import CORE, Reads, is_installed, shared_folders

_SOURCE_SUFFIXES = (".py", ".json", ".yaml", ".yml", ".toml", ".txt", ".cfg", ".ini")


@dataclass
class Contents:
    """Modules by name, and the digests of files."""

    modules: set[str] = field(default_factory=set)
    digests: dict[Path, str] = field(default_factory=dict)

    def add(self, reads: Reads) -> None:
        """A file that has changed since it was read cannot be hashed as it was, so its stamp stands in."""
        self.modules |= reads.modules
        digests = file_digests(path for path, stamp in reads.stamps.items() if stamp == stamp_of(path))
        self.digests |= {path: digests.get(path, str(stamp)) for path, stamp in reads.stamps.items()}


@dataclass
class _Remembered:
    """A process runs a module once, so a later load must be told what that first run read."""

    spec: object
    """Another after a reload."""
    source: str | None
    at_import: Contents = field(default_factory=Contents)
    by_model: dict[str, Contents] = field(default_factory=dict)


_remembered: WeakKeyDictionary[ModuleType, _Remembered] = WeakKeyDictionary()


def remember_import(module: ModuleType, reads: Reads) -> None:
    _memory_of(module).at_import.add(reads)
    local_modules(reads.modules)


def all_reads(module: ModuleType, model: str, *latest: Reads) -> Contents:
    """What the loader's module read at its import, and all of this process's loads of the model."""
    memory = _memory_of(module)
    loads = memory.by_model.setdefault(model, Contents())
    for reads in latest:
        loads.add(reads)
    return Contents(memory.at_import.modules | loads.modules, memory.at_import.digests | loads.digests)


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
    return isinstance(file, str) and not is_installed(file) and not file.startswith(shared_folders())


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
        files += (file for folder in folders if folder != CORE for file in model_files(folder))
        if not folders:
            files.append(Path(getattr(module, "__file__", None) or ""))
    return set(file_digests(file for file in files if file.suffix in _SOURCE_SUFFIXES).values())
