"""A table's rows gathered by the clip that they are about."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from mveb_sdk.data.faults import quoted, refuse
from mveb_sdk.data.item import Item
from mveb_sdk.data.table import BLANK, Place, Table, number
from mveb_sdk.encoders import Modality
from mveb_sdk.media.inspector import Inspector
from mveb_sdk.media.source import Source


@dataclass(frozen=True)
class Clips:
    """Each clip once, however many rows name it. Where untidy rows are kept, each row is a clip."""

    table: Table
    items: Sequence[Item]
    rows: Sequence[Sequence[int]]
    inspector: Inspector

    @classmethod
    def of(cls, table: Table, columns: Mapping[Modality, str], inspector: Inspector) -> "Clips":
        items = table.items(columns)
        rows: dict[Hashable, list[int]] = {}
        for row, item in enumerate(items):
            rows.setdefault(row if table.keeps_untidy_rows else _identity(item, {}), []).append(row)
        return cls(table, [items[own[0]] for own in rows.values()], list(rows.values()), inspector)

    def __len__(self) -> int:
        return len(self.items)

    def place(self, clip: int) -> Place:
        return self.table.places[self.rows[clip][0]]

    @cached_property
    def of_row(self) -> list[int]:
        clip_of = {row: clip for clip, rows in enumerate(self.rows) for row in rows}
        return [clip_of[row] for row in range(len(self.table))]

    @cached_property
    def originals(self) -> list[int]:
        """For each clip, the first one that has the same bytes: itself, unless it is a copy."""
        if self.table.keeps_untidy_rows:
            return list(range(len(self)))
        files = (source for item in self.items for source in item.media.values() if not source.digest)
        first_files = {copy: group[0] for group in self.inspector.copies(files) for copy in group}
        firsts: dict[Hashable, int] = {}
        return [firsts.setdefault(_identity(item, first_files), clip) for clip, item in enumerate(self.items)]

    def values(self, name: str, by_row: Sequence[str | None] | None = None) -> list[str]:
        """The column's one value for each clip, which only one of a clip's rows needs to give."""
        by_row = self.table.optional_texts(name) if by_row is None else by_row
        chosen, faults = [], []
        first_rows: dict[int, int] = {}
        for clip, rows in enumerate(self.rows):
            given = [row for row in rows if by_row[row] is not None]
            chosen.append(by_row[given[0]] or "" if given else "")
            faults += [] if given else [self.table.fault(name, rows[0], BLANK)]
            for row in given:
                first = first_rows.setdefault(self.originals[clip], row)
                if by_row[row] != by_row[first]:
                    faults.append(self._contradiction(name, row, first, by_row))
        refuse(faults)
        return chosen

    def numbers(self, name: str) -> list[float]:
        texts = self.values(name)
        refuse([
            self.table.fault(name, rows[0], f"holds {quoted(text)}. Write a number such as 1234.5.")
            for rows, text in zip(self.rows, texts, strict=True)
            if number(text) is None
        ])  # fmt: skip
        return [float(text) for text in texts]

    def _contradiction(self, name: str, row: int, first: int, by_row: Sequence[str | None]) -> str:
        own, other = (self.items[self.of_row[each]] for each in (row, first))
        place, subject = self.table.places[row], "the same clip" if own is other else f"its copy {other}"
        remedy = "A clip cannot be in both splits" if name == "split" else f"A clip can have only one {name}"
        return (
            f"{place}: {own} has the {name} {quoted(by_row[row] or '')}, but {subject} has "
            f"{quoted(by_row[first] or '')} ({self.table.places[first].seen_from(place)}). "
            f"{remedy}: keep one."
        )


def _identity(item: Item, first_files: Mapping[Source, Source]) -> Hashable:
    return item.text, *(source.digest or first_files.get(source, source) for source in item.media.values())
