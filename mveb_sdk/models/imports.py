"""The code that an adapter can reach through its imports, found without running any."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.machinery import all_suffixes
from importlib.util import find_spec, resolve_name
from pathlib import Path

from mveb_sdk.plugins.reads import is_library


def locations(package: str) -> list[str]:
    """The file or the folders that a top-level name would be imported from."""
    with suppress(ImportError, ValueError):
        if spec := find_spec(package):
            return list(map(str, spec.submodule_search_locations or filter(None, [spec.origin])))
    return list(filter(None, [getattr(sys.modules.get(package), "__file__", None)]))


def _files_of(module: str) -> Iterator[tuple[str, str]]:
    """The name and file of a module, and of each package above it."""
    top, *rest = module.split(".")
    for location in map(Path, locations(top)):
        if location.is_file():
            yield top, str(location)
        for depth in range(len(rest) + 1) if location.is_dir() else ():
            stem = location.joinpath(*rest[:depth])
            files = [stem / "__init__.py", *(Path(f"{stem}{suffix}") for suffix in all_suffixes() if depth)]
            yield from ((".".join([top, *rest[:depth]]), str(file)) for file in files if file.is_file())


@dataclass
class Imports:
    """Own code is that of the `roots`' packages, and any that is not installed."""

    roots: Iterable[str]
    files: dict[str, str] = field(default_factory=dict)
    """Of own code, each with its module's name."""
    libraries: set[str] = field(default_factory=set)
    """The installed packages that own code imports."""
    variables: set[str] = field(default_factory=set)
    """Of the environment, where own code names them."""
    strings: set[tuple[str, str]] = field(default_factory=set)
    """Own code's constants, each after its file."""

    def __post_init__(self) -> None:
        self._own = {root.partition(".")[0] for root in self.roots} - {"mveb_sdk"}
        self._seen: set[str] = set()
        for root in self.roots:
            self.add_module(root)

    def own_locations(self) -> tuple[str, ...]:
        return tuple(place for package in self._own for place in locations(package))

    def add_module(self, module: str) -> None:
        top = module.partition(".")[0]
        if module in self._seen or top in sys.stdlib_module_names or top in ("", "mveb_sdk"):
            return
        self._seen.add(module)
        if top not in self._own and any(map(is_library, locations(top))):
            self.libraries.add(top)
        else:
            for name, file in _files_of(module):
                self.add_file(file, name)

    def add_file(self, file: str, module: str = "") -> None:
        if file in self.files:
            return
        self.files[file] = module
        try:
            tree = ast.parse(Path(file).read_bytes())
        except (OSError, SyntaxError, ValueError):
            return
        package = module if Path(file).stem == "__init__" else module.rpartition(".")[0]
        for node in ast.walk(tree):
            match node:
                case ast.Import(names):
                    for alias in names:
                        self.add_module(alias.name)
                case ast.ImportFrom(name, names, level) if package or not level:
                    with suppress(ImportError):
                        base = resolve_name("." * level + (name or ""), package)
                        for alias in names:
                            self.add_module(f"{base}.{alias.name}")
                case ast.Call(owner, [ast.Constant(str(text)), *_]) | ast.Subscript(
                    owner, ast.Constant(str(text))
                ):
                    if (reader := ast.unparse(owner)).endswith(("environ", "environ.get", "getenv")):
                        self.variables.add(text)
                    elif reader.endswith("import_module"):
                        self.add_module(text)
                case ast.Constant(str(text)):
                    self.strings.add((file, text))
