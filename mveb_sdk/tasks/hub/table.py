"""A choice of rows and columns, and the reading of its cells as texts, classes and items."""

import json
import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from mveb_sdk.data.item import Item
from mveb_sdk.encoders import Modality
from mveb_sdk.errors import DataError, unknown_name
from mveb_sdk.media.source import Source
from mveb_sdk.tasks.folder.table import column_key
from mveb_sdk.tasks.hub.repository import Repository
from mveb_sdk.tasks.hub.split import Split

logger = logging.getLogger(__name__)

UNLABELLED = "-1"
_EMPTY = "is empty. Fill it in, or remove the row."


@dataclass(frozen=True)
class Column:
    split: Split
    name: str
    rows: Sequence[int]
    class_names: Sequence[str] = ()
    """In the order of their numbers. Empty unless the column is a ClassLabel."""


@dataclass(frozen=True)
class Table:
    repository: Repository
    title: str
    columns: Mapping[str, Column]
    size: int
    is_typed: bool = False
    """A local CSV or JSON Lines file, which its user can correct."""

    @classmethod
    def of(
        cls, repository: Repository, title: str, split: Split, class_names: Mapping[str, Sequence[str]]
    ) -> Self:
        classes = {**split.class_names, **class_names}
        columns = {
            name: Column(split, name, range(split.size), classes.get(name, ())) for name in split.names
        }
        # A media folder's metadata calls its media columns `file_name` and `<column>_file_name`.
        for name, column in list(columns.items()):
            if match := re.fullmatch(r"(?:(.+)[-_ ])?file[-_ ]?name", name, re.IGNORECASE):
                for alias in [match[1]] if match[1] else ["video", "audio", "image"]:
                    columns.setdefault(alias, column)
        return cls(repository, title, columns, split.size)

    def take(self, rows: Sequence[int]) -> Self:
        columns = {
            name: replace(column, rows=[column.rows[row] for row in rows])
            for name, column in self.columns.items()
        }
        return replace(self, columns=columns, size=len(rows))

    def with_columns(self, columns: Mapping[str, Column]) -> Self:
        return replace(self, columns={**self.columns, **columns})

    def find(self, name: str) -> Column | None:
        alike = [key for key in self.columns if column_key(key) == column_key(name)]
        return self.columns.get(alike[0] if len(alike) == 1 else name)

    def column(self, name: str) -> Column:
        if column := self.find(name):
            return column
        remedy = "Name the right one in the task's file."
        if self.repository.commit:
            remedy += " For a built-in task, upgrade mveb-sdk or report this message."
        problem = unknown_name("column", name, self.columns, f"It has: {', '.join(self.columns)}. {remedy}")
        raise DataError(f"{self.title}: {problem}")

    def cells(self, name: str) -> list[Any]:
        column = self.column(name)
        stored = column.split.cells(column.name)
        return [stored[row] for row in column.rows]

    def fault(self, name: str, row: int, message: str) -> DataError:
        column = self.column(name)
        return DataError(f"{column.split.place(column.rows[row])}: the column {name!r} {message}")

    def irregular(self, message: str) -> None:
        """Report what mteb scores as it is, though it is probably a mistake."""
        if self.is_typed:
            raise DataError(f"{message} Correct or remove these rows.")
        logger.warning("%s The task is scored regardless, as in mteb.", message)

    def texts(self, name: str) -> list[str]:
        return [self._text(name, row, cell) for row, cell in enumerate(self.cells(name))]

    def optional_texts(self, name: str) -> list[str | None]:
        cells = self.cells(name)
        return [None if cell is None else self._text(name, row, cell) for row, cell in enumerate(cells)]

    def _text(self, name: str, row: int, cell: Any) -> str:
        if cell is None:
            raise self.fault(name, row, _EMPTY)
        if not isinstance(cell, str | int | float):
            kind = "media" if isinstance(cell, Source) else f"a {type(cell).__name__}"
            raise self.fault(name, row, f"holds {kind}, not one text or number. Name another column.")
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)

    def lists(self, name: str) -> list[list[str]]:
        found = []
        for row, cell in enumerate(self.cells(name)):
            try:
                members = json.loads(cell) if isinstance(cell, str) else [] if cell is None else cell
            except ValueError:
                members = None
            if not isinstance(members, list):
                raise self.fault(name, row, 'must hold a list, written as ["one", "two"].')
            found.append([self._text(name, row, member) for member in members])
        return found

    def integers(self, name: str) -> list[int]:
        found = []
        for row, text in enumerate(self.texts(name)):
            try:
                number = float({"true": "1", "false": "0"}.get(text.casefold(), text))
            except ValueError:
                number = float("nan")
            if not number.is_integer():
                raise self.fault(name, row, f"holds {text!r}, not a whole number.")
            found.append(int(number))
        return found

    def classes(self, name: str) -> list[str]:
        """Each row's class by name, or `UNLABELLED`."""
        declared, texts = self.column(name).class_names, self.texts(name)
        if not declared:
            self._check_spellings(name, texts)
            return texts
        names = {UNLABELLED: UNLABELLED, **{each: each for each in declared}}
        names |= {str(number): each for number, each in enumerate(declared)}
        for row, text in enumerate(texts):
            if text not in names:
                raise self.fault(name, row, f"holds {text!r}, which is none of its {len(declared)} classes.")
        return [names[text] for text in texts]

    def _check_spellings(self, name: str, texts: Sequence[str]) -> None:
        spellings: dict[str, str] = {}
        for row, text in enumerate(texts):
            words = unicodedata.normalize("NFKC", text).casefold().replace("_", " ").rstrip(".").split()
            if (first := spellings.setdefault(" ".join(words), text)) != text:
                self.irregular(str(self.fault(name, row, f"spells the class {first!r} as {text!r}.")))
                return

    def items(self, columns: Mapping[Modality, str]) -> list[Item]:
        for name in columns.values():
            self.column(name)  # before any media is copied
        parts: dict[str, Sequence[Any]] = {
            modality: self.texts(name) if modality == "text" else self._media(name, len(columns) > 1)
            for modality, name in columns.items()
        }
        items = [Item(**dict(zip(parts, row, strict=True))) for row in zip(*parts.values(), strict=True)]
        if Item() in items:
            raise self.fault(next(iter(columns.values())), items.index(Item()), _EMPTY)
        return items

    def _media(self, name: str, optional: bool) -> list[Source | None]:
        """As in mteb, a row of several parts may lack one, and is then embedded without it."""
        column, cells = self.column(name), self.cells(name)
        files, empty = {}, []
        for row, cell in enumerate(cells):
            reference = cell.get("path") if isinstance(cell, dict) else cell
            if not reference:
                empty.append(row)
                cells[row] = None
            elif isinstance(reference, str):
                files[row] = reference, column.split.folder(column.rows[row])
            elif not isinstance(reference, Source):
                raise self.fault(name, row, "holds neither media nor a file's name. Name another column.")
        if empty and (not optional or len(empty) == len(cells)):
            raise self.fault(name, empty[0], _EMPTY)
        if empty:
            first = self.fault(name, empty[0], "is empty.")
            self.irregular(f"{first} Rows that lack it: {len(empty)} of {len(cells)}.")
        for row, source in zip(files, self.repository.sources(list(files.values())), strict=True):
            cells[row] = source
        return cells

    def rows_with(self, name: str, keys: Sequence[str]) -> Self:
        """The row of each key, in the keys' order."""
        own = self.texts(name)
        self.check_distinct(name, own)
        rows = {key: row for row, key in enumerate(own)}
        if missing := [key for key in keys if key not in rows]:
            raise DataError(
                f"{self.title} has no row whose {name} is {missing[0]!r}, which another table needs."
            )
        return self.take([rows[key] for key in keys])

    def check_distinct(self, name: str, keys: Sequence[str]) -> None:
        seen = set()
        for row, key in enumerate(keys):
            if key in seen:
                self.irregular(str(self.fault(name, row, f"repeats {key!r}.")))
                return
            seen.add(key)
