"""From a config's and a split's name to a table, touching only that split's files."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from mveb_sdk.errors import DataError
from mveb_sdk.tasks.catalogue.definition import Definition
from mveb_sdk.tasks.folder.splits import SPLITS
from mveb_sdk.tasks.hub.card import TABLE_SUFFIXES, UNNAMED, Config, suffix
from mveb_sdk.tasks.hub.loose_files import clip_split, text_split
from mveb_sdk.tasks.hub.parquet import ParquetSplit
from mveb_sdk.tasks.hub.remote import HubRepository
from mveb_sdk.tasks.hub.repository import LocalRepository, Repository
from mveb_sdk.tasks.hub.split import Split
from mveb_sdk.tasks.hub.table import Table


def open_repository(definition: Definition, task_file: Path, cache_dir: Path) -> Repository:
    if definition.hub_location:
        return HubRepository(*definition.hub_location, cache_dir)
    path = task_file.parent / Path(definition.dataset.replace("\\", "/")).expanduser()
    if not path.exists():
        raise DataError(
            f"{task_file} names the data {definition.dataset!r}, but {path} does not exist. A path starts "
            "from the task file's folder, and a data set on the Hub is written owner/name@revision."
        )
    return LocalRepository(path, cache_dir)


@dataclass(frozen=True)
class Dataset:
    """A repository as one subset of one task reads it."""

    repository: Repository
    definition: Definition
    subset: str

    def has(self, config: str) -> bool:
        return config.replace("{subset}", self.subset) in self.repository.configs

    def table(self, config_name: str | None, split: str, key: str | None = None) -> Table:
        repository, config = self.repository, self._config(config_name)
        title = (
            repository.name
            if config.config_name == "default"
            else f"{repository.name} ({config.config_name})"
        )
        splits = config.splits(repository.files)
        stored = self._stored_split(splits, split, title)
        title += f", split {stored}" if stored else ""
        files = splits[stored]
        is_typed = not repository.commit and bool(files) and suffix(files[0]) != ".parquet"
        names = sorted({posixpath.basename(name) for name in files if suffix(name) in TABLE_SUFFIXES})
        if is_typed and stored == UNNAMED and not config.data_files and len(names) > 1:
            raise DataError(f"{title} has several tables: {', '.join(names)}. Name one as `dataset`.")
        class_names = repository.card.class_names(config.config_name)
        table = Table.of(repository, title, self._read(files, title, key), class_names)
        table = replace(table, is_typed=is_typed)
        if stored == UNNAMED:
            table = self._rows_of_split(table, split)
        if not table.size:
            raise DataError(f"{title} has no rows.")
        return table

    def _config(self, name: str | None) -> Config:
        repository = self.repository
        name = name and name.replace("{subset}", self.subset)
        if config := repository.configs.get(name) if name else repository.default_config:
            return config
        lack = f"no config {name!r}" if name else "no default config"
        raise DataError(
            f"{repository.name} has {lack}. It has: {', '.join(repository.configs) or 'none'}. "
            "Name the right one in the task's file."
        )

    def _stored_split(self, splits: Mapping[str, object], wanted: str, title: str) -> str:
        if wanted in splits:
            return wanted
        # Corpora, queries and the like often lie in a split named after themselves.
        is_linked = self.definition.shape in ("retrieval_tables", "linked_tables")
        if len(splits) == 1 and (is_linked or UNNAMED in splits):
            return next(iter(splits))
        raise DataError(
            f"{title} has no split {wanted!r}. It has: {', '.join(splits)}. "
            "Set `split` or `train_split` in the task's file."
        )

    def _read(self, files: list[str], title: str, key: str | None) -> Split:
        if not files:
            raise DataError(
                f"{title} has no Parquet, JSON Lines or CSV table, and no clips. Check the task's `dataset` "
                "and the card's `data_files`."
            )
        if suffix(files[0]) == ".parquet":
            return ParquetSplit(self.repository, files, title)
        if suffix(files[0]) in TABLE_SUFFIXES:
            return text_split(self.repository, files, key)
        return clip_split(files, title)

    def _rows_of_split(self, table: Table, wanted: str) -> Table:
        if self.repository.commit is None and table.find("split"):
            splits = [split.casefold() for split in table.texts("split")]
            wanted = wanted.casefold()
            for row, split in enumerate(splits):
                if split not in (*SPLITS, wanted, self.definition.split, self.definition.train_split):
                    table.irregular(str(table.fault("split", row, f"holds {split!r}, an unknown split.")))
                    break
            rows = [
                row for row, name in enumerate(splits) if SPLITS.get(name, name) == SPLITS.get(wanted, wanted)
            ]
            if not rows:
                raise DataError(
                    f"{table.title} has no row whose split is {wanted!r}, only "
                    f"{', '.join(sorted(set(splits)))}. Set `split` or `train_split` in the task's file."
                )
            return table.take(rows)
        if self.definition.train_split and self.definition.family == "classification":
            raise DataError(
                f"{table.title} is not divided into splits. Divide it, or leave `train_split` out to "
                "cross-validate."
            )
        return table
