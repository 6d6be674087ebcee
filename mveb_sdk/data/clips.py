"""A table's clips, each with the rows that are about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from mveb_sdk.data.cells import number
from mveb_sdk.data.item import Item
from mveb_sdk.data.table import BLANK, Place, RowFault, Table, pick
from mveb_sdk.wording import quoted, refuse


@dataclass(frozen=True)
class Clips:
    """The clips of a table. A clip is known by its position in `items`.

    Attributes
    ----------
    table
        The table.
    items
        The item of each clip.
    rows
        For each clip, the rows that name it.
    originals
        For each clip, the first clip with the same bytes. That is the clip itself, unless it is a copy.
    """

    table: Table
    items: Sequence[Item]
    rows: Sequence[Sequence[int]]
    originals: Sequence[int]

    @classmethod
    def one_a_row(cls, table: Table, items: Sequence[Item]) -> "Clips":
        """Take each row for a clip of its own, as mteb does."""
        return cls(table, items, [[row] for row in range(len(items))], range(len(items)))

    def __len__(self) -> int:
        return len(self.items)

    def place(self, clip: int) -> Place:
        """Return where the clip's first row was written."""
        return self.table.places[self.rows[clip][0]]

    @cached_property
    def of_row(self) -> list[int]:
        """The clip that each row is about."""
        clip_of = {row: clip for clip, rows in enumerate(self.rows) for row in rows}
        return [clip_of[row] for row in range(len(clip_of))]

    def values(self, name: str, by_row: Sequence[str | None] | None = None) -> list[str]:
        """Return a column's one value for each clip. Only one of a clip's rows needs to give it.

        Parameters
        ----------
        name
            The column's name.
        by_row
            A text for each row, in place of the column's own.

        Raises
        ------
        DataError
            If a clip has no value, or if its rows or its copies disagree. The message names the row.
        """
        by_row = self.table.optional_texts(name) if by_row is None else by_row
        chosen: list[str] = []
        faults: list[str] = []
        first_rows: dict[int, int] = {}
        for rows, original in zip(self.rows, self.originals, strict=True):
            filled_rows = sorted(
                (row for row in rows if by_row[row] is not None),
                key=lambda row: self.table.places[row].row or 0,
            )
            if filled_rows:
                chosen.append(by_row[filled_rows[0]] or "")
            else:
                chosen.append("")
                blank = self.table.fault(name, rows[0], BLANK)
                faults.append(RowFault.of(blank, pick(self.table.places, rows), len(self.table)))
            for row in filled_rows:
                first = first_rows.setdefault(original, row)
                if by_row[row] != by_row[first]:
                    faults.append(self._contradiction(name, row, first, by_row))
        refuse(faults)
        return chosen

    def numbers(self, name: str) -> list[float]:
        """Return a column's one number for each clip.

        Parameters
        ----------
        name
            The column's name.

        Raises
        ------
        DataError
            As for `values`, and for a value that is no number.
        """
        texts = self.values(name)
        refuse(
            self.table.fault(name, rows[0], f"holds {quoted(text)}. Write a number such as 1234.5.")
            for rows, text in zip(self.rows, texts, strict=True)
            if number(text) is None
        )
        return [number(text) or 0.0 for text in texts]

    def _contradiction(self, name: str, row: int, first: int, by_row: Sequence[str | None]) -> str:
        """Return the message for two rows that give different values to one clip, or to its copies."""
        item = self.items[self.of_row[row]]
        first_item = self.items[self.of_row[first]]
        place = self.table.places[row]
        subject = "the same clip" if item is first_item else f"its copy {first_item}"
        return (
            f"{place}: {item} has the {name} {quoted(by_row[row] or '')}, but {subject} has "
            f"{quoted(by_row[first] or '')} ({self.table.places[first].seen_from(place)}). "
            f"A clip can have only one {name}: keep one."
        )
