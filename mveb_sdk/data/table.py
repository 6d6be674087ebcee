"""A table of rows from any source, and the reading of its cells as texts and media."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from typing import Any, Protocol, Self, TypeVar

from mveb_sdk.data.cells import (
    as_text,
    column_key,
    fill_pattern,
    header_identities,
    one_slip_apart,
    pattern_fields,
    tidy,
    written_structure,
)
from mveb_sdk.data.item import Item
from mveb_sdk.encoders import Modality
from mveb_sdk.errors import DataError
from mveb_sdk.media.source import Source, at_declared_rate
from mveb_sdk.wording import quoted, refuse, some

T = TypeVar("T")
BLANK = "is blank. Fill it in, or remove the row."

logger = logging.getLogger(__name__)


def warn_of_rows(faults: Sequence[str]) -> None:
    """Log the first of these faults and their number, for rows that are scored regardless."""
    if faults:
        logger.warning("%s Such rows: %d. The task is scored regardless, as in mteb.", faults[0], len(faults))


@dataclass(frozen=True, slots=True)
class Place:
    """Where a row was written: its file and its row number, for use in messages."""

    file: str
    row: int | None = None
    """The row's number, or `None` for a row that stands for the file itself."""
    folder: str = ""
    """The folder, within the data set, to which the row's file names are relative."""

    def __str__(self) -> str:
        return self.file if self.row is None else f"{self.file}, row {self.row}"

    def seen_from(self, other: "Place") -> str:
        """Name this place for a message about `other`. The file is left out if both are in the same one."""
        return f"row {self.row}" if self.file == other.file and self.row is not None else str(self)


class RowFault(str):
    """The message of a fault that lies within some rows, so that the table is sound without them."""

    places: Sequence[Place]
    rows_checked: int
    """How many rows the check looked at, these included."""

    @classmethod
    def of(cls, message: str, places: Sequence[Place], rows_checked: int) -> Self:
        """Return the message as a fault of the rows at `places`."""
        fault = cls(message)
        fault.places, fault.rows_checked = places, rows_checked
        return fault


@dataclass(frozen=True)
class Column:
    """One column of a table, whose cells are read only when they are needed."""

    header: str
    places: Sequence[Place]
    read: Callable[[], Sequence[Any]]
    """Returns the cells, with `None` for a blank one. Embedded media is unpacked only by this call."""
    class_names: Sequence[str] = ()
    """The class names in the order of their numbers, if the cells are class numbers."""
    holds_media: bool = False
    separator: str = ""
    """The text that, according to the user, stands between several values in a cell."""
    sample_rate: int | None = None
    """The rate that the data set declares for the column's sound. `datasets`, and so mteb, converts to it."""


class MediaLocator(Protocol):
    """What a table needs from its `Dataset`, which above all finds the media files that its cells name."""

    chosen_headers: frozenset[str]

    def locate(self, names: Sequence[tuple[str, Place]]) -> list[Source]:
        """Return the media file for each pair of a file name and the place of the row that names it."""

    def checked(self, about: object, check: Callable[[], T]) -> T:
        """Return the answer of a check that looks at unused columns, as `Dataset.checked` does."""


@dataclass(frozen=True)
class Table:
    """Rows as they are written, which is how mteb takes them. No cell is tidied, and no clip is opened.

    Where a method takes a column's `name`, that may also be its header in another case or spacing, or a
    pattern such as `{id}.mp4`. `len(table)` is the number of rows.

    Attributes
    ----------
    title
        The name that messages use for the table.
    columns
        The columns, each with its `header`.
    places
        Where each row was written, for messages.
    media
        The means to find the file that a cell names.
    files
        The files on this machine that it was read from.
    notes
        Messages for the user about how the file was read, such as which sheet was taken.
    """

    title: str
    columns: Sequence[Column]
    places: Sequence[Place]
    media: MediaLocator
    files: frozenset[Path] = field(default=frozenset(), repr=False)
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        title: str,
        columns: Iterable[tuple[str, Sequence[Any]]],
        places: Sequence[Place],
        media: MediaLocator,
    ) -> Self:
        """Build a table from pairs of a header and its cells."""
        return cls(
            title, [Column(name, places, partial(list, cells)) for name, cells in columns], places, media
        )

    def __len__(self) -> int:
        return len(self.places)

    @property
    def headers(self) -> list[str]:
        """The columns' headers, as they are written."""
        return [column.header for column in self.columns]

    def take(self, rows: Sequence[int]) -> Self:
        """Return a table of only these rows, in the order given."""
        columns = [
            replace(column, places=pick(column.places, rows), read=partial(_read_rows, column, rows))
            for column in self.columns
        ]
        return replace(self, columns=columns, places=pick(self.places, rows))

    def with_columns(self, columns: Sequence[Column]) -> Self:
        """Return the table with these columns at its end. They replace any that have the same header."""
        replaced = {column.header for column in columns}
        return replace(self, columns=[*(old for old in self.columns if old.header not in replaced), *columns])

    def followed_by(self, *others: "Table") -> Self:
        """Return one table with this table's rows, and then those of `others`.

        A column that one of the tables lacks is blank in that table's rows.
        """
        if not others:
            return self
        tables: list[Table] = [self, *others]
        identities = header_identities([table.headers for table in tables])
        by_key = [
            dict(zip(keys, table.columns, strict=True))
            for keys, table in zip(identities, tables, strict=True)
        ]
        places = [place for table in tables for place in table.places]
        columns = []
        first_columns = {key: column for keyed in reversed(by_key) for key, column in keyed.items()}
        for key, first in first_columns.items():
            parts = [keyed.get(key) or len(table) for keyed, table in zip(by_key, tables, strict=True)]
            present = [part for part in parts if isinstance(part, Column)]
            names = list(dict.fromkeys(name for part in present for name in part.class_names))
            read, holds_media = partial(_read_parts, parts, names), any(part.holds_media for part in present)
            columns.append(
                replace(first, places=places, read=read, class_names=names, holds_media=holds_media)
            )
        files = frozenset(file for table in tables for file in table.files)
        notes = tuple(note for table in tables for note in table.notes)
        return replace(self, columns=columns, places=places, files=files, notes=notes)

    def _matching(self, name: str) -> list[Column]:
        """Return the column with this very header, or else those whose header is spelt like it."""
        return [self.columns[self.headers.index(name)]] if name in self.headers else self._spelt_like(name)

    def _spelt_like(self, name: str) -> list[Column]:
        """Return the columns that `name` means in any case and spacing, or that its pattern builds."""
        if pattern_fields(name):
            cells = partial(fill_pattern, name, partial(self.texts, as_written=True))
            return [Column(name, self.places, cells)]
        # A media folder's metadata calls its media columns `file_name` and `<column>_file_name`.
        stand_ins = [f"{name}_file_name", *(["file_name"] if name in ("video", "audio", "image") else [])]
        for wanted in (name, *stand_ins):
            matches = [column for column in self.columns if column_key(column.header) == column_key(wanted)]
            if matches:
                return matches
        return []

    def has(self, name: str) -> bool:
        """Say whether the table has a column that a name matches. This is always true of a pattern.

        Parameters
        ----------
        name
            The column's name.
        """
        return bool(self._matching(name))

    def is_filled(self, name: str) -> bool:
        """Say whether the table has this column, with at least one cell that is not blank."""
        return any(cell is not None for column in self._matching(name) for cell in column.read())

    def numbered(self, stem: str) -> dict[int, str]:
        """Return the headers that are `stem` and a number or letter, by their number.

        For the stem `option`, they may start at `option_0`, `option_1` or `option_a`. Letters count from 0.
        """
        key = column_key(stem)
        with_stem = [header for header in self.headers if key and column_key(header).startswith(key)]
        ends = {column_key(header).removeprefix(key): header for header in with_stem}
        by_digit = {int(end): header for end, header in ends.items() if re.fullmatch("[0-9]{1,3}", end)}
        if by_digit or "a" not in ends:
            return by_digit
        return {number: ends[end] for number, end in enumerate(ascii_lowercase) if end in ends}

    def nearly(self, name: str) -> str | None:
        """Return a header that is probably a misspelling of `name`, or `None` if there is none."""
        return next((header for header in self.headers if one_slip_apart(header, name)), None)

    def column(self, name: str) -> Column:
        """Return the column that `name` matches. Raises `DataError` if there is none, or more than one."""
        matches = self._matching(name)
        if len(matches) > 1:
            twice = some(column.header for column in matches)
            choose = len({column.header for column in matches}) > 1
            raise DataError(
                f"{self.title}: the headers {twice} name one column twice. Keep one"
                + (", or give its exact spelling to `--column` or in the task's file." if choose else ".")
            )
        if matches:
            return matches[0]
        if near := self.nearly(name):
            raise DataError(
                f"{self.title}: the header {quoted(near)} is nearly {name!r}. Correct it, or name it in the "
                f"task's file. For a folder, `--column {name}={near}` uses it and "
                f"`--column {name}=` does without."
            )
        raise DataError(
            f"{self.title} has no column {name!r}, only {some(self.headers)}. Name the right one in the "
            f"task's file, or for a folder with `--column {name}=HEADER`."
        )

    def cells(self, name: str) -> Sequence[Any]:
        """Return the column's cells, with `None` for a blank one."""
        return self.column(name).read()

    def fault(self, name: str, row: int, message: str) -> str:
        """Return a message about one cell: its place, its header, and then `message`. Nothing is raised."""
        column = self.column(name)
        return RowFault.of(
            f"{column.places[row]}: {column.header!r} {message}", [self.places[row]], len(self)
        )

    def row_fault(self, row: int, message: str) -> str:
        """Return a message about one row: its place, and then `message`. Nothing is raised."""
        return RowFault.of(f"{self.places[row]}: {message}", [self.places[row]], len(self))

    def reject_or_warn(self, faults: Iterable[str]) -> None:
        """Warn of rows that are probably a mistake, and that mteb would score all the same.

        The subclass for a user's table raises `DataError` instead.
        """
        warn_of_rows(list(faults))

    def declares_classes(self, name: str) -> bool:
        """Say whether the column holds class numbers, among which -1 marks a row without a label."""
        return True

    def warn(self, message: str) -> None:
        """Tell the user something about this table."""
        logger.warning("%s: %s", self.title, message)

    def use_all_rows(self) -> None:
        """Declare that the task uses every row, for a table that gives no items, such as one of links."""

    def with_notes(self, messages: Iterable[str]) -> Self:
        """Return the same table, with these messages for whoever reads it as a task."""
        return replace(self, notes=(*self.notes, *(f"{self.title}: {message}" for message in messages)))

    def lists(self, name: str, as_written: bool = False, is_prose: bool = False) -> list[list[str]]:
        """Return each cell's values as texts: none, one or several.

        Parameters
        ----------
        name
            The column's name.
        as_written
            Whether to take a text such as `[1, 2]` for one text. In a user's table it is otherwise a list.
        is_prose
            Whether to take such a text for one text unless its members are in quotes.
        """
        cells = self.cells(name) if as_written else self._unpacked(self.cells(name), is_prose)
        lists = [_members(cell) for cell in cells]
        for row, members in enumerate(lists):
            for kind in filter(None, map(_other_than_text, members)):
                fault = f"holds {kind}, not text. Name another column, or give text."
                raise DataError(self.fault(name, row, fault))
        texts = [[as_text(member) for member in members] for members in lists]
        if separator := self.column(name).separator:
            return [
                [part for text in cell_texts for part in map(tidy, text.split(separator)) if part]
                for cell_texts in texts
            ]
        return texts

    def _unpacked(self, cells: Sequence[Any], is_prose: bool) -> Sequence[Any]:
        """Return the cells unchanged.

        The subclass for a user's table unpacks lists that are written as text. There, `is_prose` makes a text
        a list only if its members are in quotes.
        """
        return cells

    def gathered(self, name: str) -> list[str]:
        """Return `name` and the headers that are numbered after it, such as `caption_1` and `caption_2`.

        `name` itself is left out if the table has only the numbered columns.
        """
        numbered = [header for _, header in sorted(self.numbered(name).items())]
        return ([name] if self.has(name) or not numbered else []) + numbered

    def separated(self, separators: Mapping[str, str]) -> Self:
        """Return the table with a separator set on each named column, and on those numbered after it."""
        by_header = {
            header: separator for name, separator in separators.items() for header in self.gathered(name)
        }
        columns = [
            replace(self.column(header), separator=separator) for header, separator in by_header.items()
        ]
        return self.with_columns(columns)

    def gathered_lists(self, name: str, is_prose: bool = False) -> list[list[str]]:
        """Return each row's non-empty texts from the column `name` and the columns numbered after it.

        In a user's table, a text such as `[a, b]` is a list. With `is_prose`, its members must be in quotes.
        """
        columns = [self.lists(header, is_prose=is_prose) for header in self.gathered(name)]
        return [[text for texts in row for text in texts if text] for row in zip(*columns, strict=True)]

    def written_lists(self, name: str) -> list[list[str]]:
        """Return each cell's texts, for a column that must hold lists, which a text table writes as JSON.

        A blank cell gives an empty list. Any other cell that is no list raises `DataError`.
        """
        cells = [written_structure(cell) if isinstance(cell, str) else cell for cell in self.cells(name)]
        refuse(
            self.fault(name, row, 'must hold a list, written as ["one", "two"].')
            for row, cell in enumerate(cells)
            if not isinstance(cell, list | None)
        )
        return self.with_columns([replace(self.column(name), read=partial(list, cells))]).lists(name)

    def optional_texts(self, name: str, as_written: bool = False, is_prose: bool = False) -> list[str | None]:
        """Return each cell's one text, or `None` if it is blank.

        Parameters
        ----------
        name
            The column's name.
        as_written
            Whether to take a text such as `[1, 2]` for one text. In a user's table it is otherwise a list.
        is_prose
            Whether to take such a text for one text unless its members are in quotes.

        Raises
        ------
        DataError
            If a cell has several values.
        """
        lists = self.lists(name, as_written, is_prose)
        refuse(
            self.fault(name, row, f"holds several values ({some(values)}). Give one.")
            for row, values in enumerate(lists)
            if len(values) > 1
        )
        return [values[0] if values else None for values in lists]

    def texts(self, name: str, as_written: bool = False, is_prose: bool = False) -> list[str]:
        """Return each cell's one text.

        Parameters
        ----------
        name
            The column's name.
        as_written
            Whether to take a text such as `[1, 2]` for one text. In a user's table it is otherwise a list.
        is_prose
            Whether to take such a text for one text unless its members are in quotes.

        Raises
        ------
        DataError
            If a cell is blank or has several values.
        """
        texts = self.optional_texts(name, as_written, is_prose)
        refuse([self.fault(name, row, BLANK) for row, text in enumerate(texts) if text is None])
        return [text or "" for text in texts]

    def items(self, columns: Mapping[Modality, str]) -> list[Item]:
        """Return one item for each row. `columns` names the column that holds each modality.

        Raises `DataError` for a row that has none of these parts.
        """
        for name in columns.values():
            self.column(name)  # refuse a missing column before any media is unpacked
        parts: dict[str, Sequence[Any]] = {
            modality: self._parts(modality, name, len(columns) > 1) for modality, name in columns.items()
        }
        items = [Item(**dict(zip(parts, row, strict=True))) for row in zip(*parts.values(), strict=True)]
        first = next(iter(columns.values()))
        refuse([self.fault(first, row, BLANK) for row, item in enumerate(items) if not item.modalities])
        return items

    def _parts(self, modality: Modality, name: str, is_one_of_several: bool) -> Sequence[Any]:
        """Return each row's text or media for one modality of an item.

        `is_one_of_several` says that the item has other parts too, so that blank media may be allowed.
        """
        return (
            self.texts(name, is_prose=True) if modality == "text" else self._sources(name, is_one_of_several)
        )

    def _sources(self, name: str, is_one_of_several: bool) -> list[Source | None]:
        """Return each row's media, whether it is embedded or named by a file name, or `None` if it is blank.

        A blank cell raises `DataError`. But if `is_one_of_several` says that the item has other parts too,
        and the column is not wholly blank, its blank cells go to `reject_or_warn`.
        """
        places = self.column(name).places
        cells = [cell.get("path") if isinstance(cell, dict) else cell for cell in self.cells(name)]
        numbers_are_ids = not self.column(
            name
        ).class_names  # then a number is a file's name without its extension
        cells = [
            as_text(cell) if numbers_are_ids and isinstance(cell, int | float) else cell or None
            for cell in cells
        ]
        refuse(
            self.fault(name, row, "holds neither media nor a file's name. Name another column.")
            for row, cell in enumerate(cells)
            if not isinstance(cell, str | Source | None)
        )
        blanks = [self.fault(name, row, BLANK) for row, cell in enumerate(cells) if cell is None]
        # mteb embeds a row of several parts without the one that it lacks.
        if is_one_of_several and any(cells):
            self.reject_or_warn(blanks)
        else:
            refuse(blanks)
        names = [(cell, place) for cell, place in zip(cells, places, strict=True) if isinstance(cell, str)]
        located = iter(self._locate(names, self.column(name).header))
        rate = self.column(name).sample_rate
        return [at_declared_rate(next(located) if isinstance(cell, str) else cell, rate) for cell in cells]

    def _locate(self, names: Sequence[tuple[str, Place]], header: str) -> list[Source]:
        """Return the media that a column's file names stand for. What is on the Hub stays a reference."""
        return self.media.locate(names)

    def rows_with(self, name: str, keys: Sequence[str]) -> Self:
        """Return a table with one row for each key, in the keys' order, matched by the column `name`.

        Raises `DataError` if a key has no row.
        """
        rows = {key: row for row, key in enumerate(self.distinct_texts(name))}
        missing = [key for key in keys if key not in rows]
        if missing:
            raise DataError(
                f"{self.title} has no row whose {name} is {missing[0]!r}, which another table needs."
            )
        return self.take([rows[key] for key in keys])

    def distinct_texts(self, name: str) -> list[str]:
        """Return each cell's one text, and pass any repeats to `reject_or_warn`. Repeats are not removed."""
        texts = self.texts(name)
        first_rows: dict[str, int] = {}
        # These are no `RowFault`s, since either row may be the wrong one.
        self.reject_or_warn(
            f"{self.fault(name, row, 'repeats')} {quoted(text)}."
            for row, text in enumerate(texts)
            if first_rows.setdefault(text, row) != row
        )
        return texts


def pick(values: Sequence[T], rows: Iterable[int]) -> list[T]:
    """Return the values at these positions, in the order given."""
    return [values[row] for row in rows]


def _read_rows(column: Column, rows: Sequence[int]) -> list[Any]:
    """Read the column, and return the cells of these rows."""
    return pick(column.read(), rows)


def _read_parts(parts: Sequence[Column | int], class_names: list[str]) -> list[Any]:
    """Read several columns, and return their cells end to end. An integer part means so many blank cells.

    Each part's class numbers are changed to positions in `class_names`.
    """
    cells: list[Any] = []
    for part in parts:
        if isinstance(part, int):
            cells += [None] * part
        else:
            new_numbers = {
                old_number: class_names.index(name) for old_number, name in enumerate(part.class_names)
            }
            cells += [new_numbers.get(cell, cell) if isinstance(cell, int) else cell for cell in part.read()]
    return cells


def _members(cell: Any) -> list[Any]:
    """Return a cell as a list of its values, which is empty for a blank cell."""
    if isinstance(cell, list):
        return cell
    return [] if cell is None else [cell]


def _other_than_text(value: Any) -> str | None:
    """Return words for what the value is if it cannot be read as text, and otherwise `None`."""
    if isinstance(value, Source):
        return "media"
    return "an object, or a broken or nested list" if isinstance(value, dict | list) else None
