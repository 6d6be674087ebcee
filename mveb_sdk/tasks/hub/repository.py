"""The place where a data set's files lie: a local folder here, the Hub in `remote`."""

import os
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mveb_sdk.errors import DataError
from mveb_sdk.files import data_cache
from mveb_sdk.media.source import Source
from mveb_sdk.tasks.folder.paths import Locator, file_name_fault
from mveb_sdk.tasks.hub.card import TABLE_SUFFIXES, Card, Config, read_card, suffix

_OUTPUT = frozenset({"results", "predictions"})


class Repository(ABC):
    name: str
    commit: str | None
    """`None` for local data."""
    files: Sequence[str]
    card: Card
    cache: Path

    @property
    def configs(self) -> Mapping[str, Config]:
        return {config.config_name: config for config in self.card.configs or [Config()]}

    @property
    def default_config(self) -> Config | None:
        return self.configs.get(self.card.default_config or "") if self.card.configs else Config()

    @abstractmethod
    def fetch(self, files: Sequence[str]) -> list[Path]: ...

    @abstractmethod
    def stamp(self, files: Sequence[str]) -> Any:
        """JSON values that change whenever the files do."""

    @abstractmethod
    def sources(self, references: Sequence[tuple[str, str]]) -> list[Source]:
        """The media files that cells name, each given with the folder of its table."""


class LocalRepository(Repository):
    def __init__(self, path: Path, cache_dir: Path) -> None:
        self.name, self.commit, self.cache = str(path), None, data_cache(cache_dir) / "local"
        if path.is_dir():
            self._root, self.files, self.card = (
                path,
                _files_below(path, cache_dir),
                read_card(path, self.name),
            )
        elif suffix(path.name) in TABLE_SUFFIXES:
            self._root, self.files = path.parent, [path.name]
            self.card = Card(configs=[Config(data_files=path.name)])
        else:
            raise DataError(f"{path} is no folder and no table ({', '.join(TABLE_SUFFIXES)}).")

    @property
    def configs(self) -> Mapping[str, Config]:
        """Without a card, each table and each subfolder with tables is a config."""
        if self.card.configs:
            return super().configs
        found: dict[str, Config] = {}
        for name in self.files:
            if suffix(name) in TABLE_SUFFIXES and not name.startswith((".", "__")):
                top, nested, _ = name.partition("/")
                key = top if nested else posixpath.splitext(top)[0]
                config = (
                    Config(config_name=key, data_dir=top)
                    if nested
                    else Config(config_name=key, data_files=name)
                )
                if found.setdefault(key, config) != config:
                    raise DataError(f"{self.name} has two tables named {key!r}. Remove or rename one.")
        return found

    def fetch(self, files: Sequence[str]) -> list[Path]:
        return [self._root / name for name in files]

    def stamp(self, files: Sequence[str]) -> Any:
        states = {str(path): path.stat() for path in self.fetch(files)}
        return [[path, state.st_size, state.st_mtime_ns, state.st_ctime_ns] for path, state in states.items()]

    def sources(self, references: Sequence[tuple[str, str]]) -> list[Source]:
        locator, found = Locator(self._root, self._root.name), []
        for reference, folder in references:
            if fault := file_name_fault(reference):
                raise DataError(f"{self.name}: {fault}")
            candidates = [locator.source(posixpath.join(base, reference)) for base in (folder, "")]
            found.append(next((each for each in candidates if os.path.lexists(each.path)), candidates[0]))
        return found


def _files_below(root: Path, cache_dir: Path) -> list[str]:
    """Less what earlier runs wrote there, whose JSON files would pass for tables."""
    found = []
    for folder, subfolders, names in os.walk(root, followlinks=True):
        here = Path(folder)
        ours = {data_cache(cache_dir).name, *(_OUTPUT if _OUTPUT.issubset(subfolders) else ())}
        subfolders[:] = [
            name
            for name in subfolders
            if not (name in ours or name.startswith("."))
            and not here.resolve().is_relative_to((here / name).resolve())  # a link back up
        ]
        found += [(here / name).relative_to(root).as_posix() for name in names]
    return sorted(found)
