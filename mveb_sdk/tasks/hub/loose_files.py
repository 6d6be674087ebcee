"""Splits whose media are files of their own: CSV and JSON Lines tables, and bare clips."""

import csv
import json
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mveb_sdk.errors import DataError
from mveb_sdk.tasks.folder.table import column_key, read_table
from mveb_sdk.tasks.hub.card import suffix
from mveb_sdk.tasks.hub.repository import Repository
from mveb_sdk.tasks.hub.split import Split

Row = Mapping[str, Any]


class ListedSplit(Split):
    def __init__(self, rows: Sequence[Row], files: Sequence[str], places: Sequence[str]) -> None:
        self._rows, self._files, self._places = rows, files, places
        self.names = list(dict.fromkeys(name for row in rows for name in row))
        self.size, self.class_names = len(rows), {}

    def cells(self, name: str) -> Sequence[Any]:
        return [row.get(name) for row in self._rows]

    def file(self, row: int) -> str:
        return self._files[row]

    def place(self, row: int) -> str:
        return self._places[row]


def clip_split(files: Sequence[str], title: str) -> Split:
    """A clip's class is its folder."""
    rows = [
        {"file_name": name, "label": posixpath.basename(posixpath.dirname(name)) or None} for name in files
    ]
    return ListedSplit(rows, [""] * len(files), [f"{title}, {name}" for name in files])


def text_split(repository: Repository, files: Sequence[str], key: str | None) -> Split:
    """`key` is a column that tells a typed table's header from a title above it."""
    rows: list[Row] = []
    places: list[str] = []
    origins, layouts = [], set()
    for name, path in zip(files, repository.fetch(files), strict=True):
        found = _published(path, f"{repository.name}/{name}") if repository.commit else _typed(path, key)
        layouts.add(frozenset(column for row in found.values() for column in row))
        if len(layouts) > 1:
            raise DataError(
                f"{repository.name}: {name} and {files[0]} have different columns. Name the one to read as "
                "`config`, or in the card's `data_files`."
            )
        rows += found.values()
        places += found
        origins += [name] * len(found)
    return ListedSplit(rows, origins, places)


def _typed(path: Path, key: str | None) -> dict[str, Row]:
    table = read_table(path, key)
    keys = [column_key(header) for header in table.headers]
    if repeated := [header for header in table.headers if keys.count(column_key(header)) > 1]:
        raise DataError(f"{path}: two columns are named {repeated[0]!r}. Rename or remove one.")
    return {str(row): {name: row.cells.get(column_key(name)) for name in table.headers} for row in table.rows}


def _published(path: Path, name: str) -> dict[str, Row]:
    """Nothing is tidied, since mteb's models get the Hub's texts as they are."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            if suffix(name) in (".csv", ".tsv"):
                records = csv.DictReader(file, delimiter="\t" if suffix(name) == ".tsv" else ",", strict=True)
                rows = [{column: cell or None for column, cell in record.items()} for record in records]
            elif (text := file.read().strip()).startswith("["):
                rows = json.loads(text)
            else:
                rows = [json.loads(line) for line in text.split("\n") if line.strip()]
        if not all(isinstance(row, dict) and None not in row for row in rows):
            raise ValueError("a row does not match the columns")
    except (OSError, ValueError, csv.Error) as error:
        raise DataError(
            f"{name} is no readable table ({error}). Correct it, and pin the new revision."
        ) from None
    return {f"{name}, row {number}": row for number, row in enumerate(rows)}
