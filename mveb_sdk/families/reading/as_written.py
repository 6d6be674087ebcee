"""Rows taken as mteb takes them, for the catalogue and for `untidy_rows: keep`.

Nothing is tidied, merged, sorted or validated. So no clip is opened, and media can stay a reference.
"""

import logging
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from mveb_sdk.data.cells import tidy
from mveb_sdk.data.clips import Clips
from mveb_sdk.data.item import Item
from mveb_sdk.data.table import Column, Place, Table
from mveb_sdk.data.text_tables import Reading
from mveb_sdk.families.definition import Columns
from mveb_sdk.families.reading.tables import TaskTables
from mveb_sdk.media.source import Source

logger = logging.getLogger(__name__)


def warn_of_rows(faults: Sequence[str]) -> None:
    if faults:
        logger.warning("%s Such rows: %d. The task is scored regardless, as in mteb.", faults[0], len(faults))


class _Table(Table):
    def _matching(self, name: str) -> list[Column]:
        return [self.columns[self.headers.index(name)]] if name in self.headers else super()._matching(name)

    def lists(self, name: str, as_written: bool = False, is_prose: bool = False) -> list[list[str]]:
        return super().lists(name, as_written=True)

    def reject_or_warn(self, faults: Iterable[str]) -> None:
        warn_of_rows(list(faults))

    def validate(self, check: Callable[..., None], *arguments: Any, **options: Any) -> None:
        pass

    def declares_classes(self, name: str) -> bool:
        return True

    def _note_use(self, items: Sequence[Item]) -> None:
        pass

    def _locate(self, names: Sequence[tuple[str, Place]]) -> list[Source]:
        return self.media.locate(names)


class _Rows(Clips):
    """Each row is a clip of its own."""

    @cached_property
    def items(self) -> list[Item]:
        return list(self.listed)

    @cached_property
    def recordings(self) -> list[Hashable]:
        return list(range(len(self)))

    def _files(self) -> Iterable[Source]:
        return ()

    def _firsts(self, first_files: Mapping[Source, Source]) -> list[int]:
        return list(range(len(self)))


@dataclass(frozen=True)
class TablesAsWritten(TaskTables):
    def located(self, table: Table, *sides: Columns, adds_unlisted: bool = False) -> Table:
        return table

    def labelled(self, column: str, split: str | None = None) -> Table:
        return self.rows(split)

    def _clips(self, table: Table, items: Sequence[Item]) -> Clips:
        return _Rows(
            table, items, [[row] for row in range(len(items))], self.inspector, finds_near_copies=False
        )

    def find_references(self) -> None:
        """Has the data set give out the media cells of the task's tables, without reading them as a task."""
        definition = self.definition
        for config, sides in definition.media_tables():
            names = {name for side in sides for modality, name in side.items() if modality != "text"}
            for split in filter(None, (definition.split, definition.train_split)):
                if config is None or self.has(config):
                    table = self.table(config, (), split)
                    for name in filter(table.has, names):
                        cells = zip(table.cells(name), table.places, strict=True)
                        self.dataset.locate([(tidy(cell), at) for cell, at in cells if isinstance(cell, str)])

    def _in_order(self, table: Table, sides: Iterable[Columns]) -> Table:
        return table

    def _reading(self, keys: Sequence[str]) -> Reading:
        return Reading.of(keys, self.definition.header, as_written=True)

    def _adopted(self, table: Table) -> Table:
        return _Table(**{field.name: getattr(table, field.name) for field in fields(table)})
