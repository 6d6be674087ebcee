"""CSV and JSON Lines files as people save them. Every value stays text: `NA` and `007` are what they say."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from mveb_sdk.errors import DataError
from mveb_sdk.tasks.folder.faults import quoted, refuse, some

MAX_BYTES = 128 * 2**20
MAX_LINES = 2_000_000
MAX_LINE_LENGTH = 1_000_000
MAX_LINES_ABOVE_HEADER = 50
DELIMITERS = ",;\t|"
_PADDING = " \t\n\r\v\f\xa0\u2007\u202f\u3000\u200b\ufeff"

Cell = str | list[Any] | tuple[Any, ...]
"""Only JSON Lines can hold a list, or an object (the tuple of its pairs)."""


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    number: int | None
    """Its line in the file, from 1. `None` for a row that stands for the file itself."""
    cells: Mapping[str, Cell]
    """By `column_key`. Blank cells are left out."""

    def __str__(self) -> str:
        return str(self.path) if self.number is None else f"{self.path}, row {self.number}"

    def seen_from(self, other: "Row") -> str:
        return f"row {self.number}" if self.path == other.path and self.number else str(self)


@dataclass(frozen=True)
class Table:
    path: Path
    headers: Sequence[str]
    """As spelt in the file, repeats included."""
    rows: Sequence[Row]

    def require(self, *names: str) -> None:
        for name in names:
            if column_key(name) not in map(column_key, self.headers):
                raise _no_key(self.path, name, self.headers)


@lru_cache(maxsize=1024)
def column_key(header: str) -> str:
    """The same for `file_name`, `File Name` and `FileName`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", header).casefold())


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip(_PADDING))


def whole_number(text: str) -> int | None:
    """Also as a spreadsheet may have formatted it: `2.0`, `2,00` or `2.00E+00`."""
    digits = re.fullmatch(r"(\d{1,9})(?:[.,]0*)?(?:[eE]\+?0+)?", text)
    return int(digits[1]) if digits else None


def read_table(path: str | Path, key: str | None = None) -> Table:
    """Read a `.jsonl` file, or any other as delimited text.

    `key` is a column that must be there. It tells the header from a title above it, and the delimiter from
    other punctuation. Without it, the header is the first row that has several cells.
    """
    path = Path(path)
    text = _read_text(path)
    is_json = path.suffix.casefold() in (".jsonl", ".ndjson", ".json")
    table = _json_lines(path, text) if is_json else _delimited(path, text, key)
    if not table.rows:
        raise DataError(f"{path}: there are no rows of data.")
    if key:
        table.require(key)
    return table


def _read_text(path: Path) -> str:
    try:
        if not path.is_file():
            raise DataError(f"{path}: there is no such file.")
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB. Split the data set.")
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror}).") from None
    except UnicodeDecodeError as error:
        raise _not_text(path, error.object.count(b"\n", 0, error.start)) from None
    if "\0" in text:
        raise _not_text(path, text.count("\n", 0, text.index("\0")))
    if text.count("\n") > MAX_LINES:
        raise DataError(f"{path}: longer than the limit of {MAX_LINES:,} lines. Split the data set.")
    for number, line in enumerate(text.split("\n"), 1):
        if len(line) > MAX_LINE_LENGTH:
            raise DataError(f"{path}, row {number}: longer than the limit of {MAX_LINE_LENGTH:,} characters.")
    if not text.strip():
        raise DataError(f"{path}: the file is empty.")
    if text.startswith("version https://git-lfs"):
        raise DataError(f"{path}: a Git LFS pointer, not the table itself. Run `git lfs pull`.")
    return text


def _not_text(path: Path, lines_before: int) -> DataError:
    return DataError(
        f'{path}, row {lines_before + 1}: not UTF-8 text. Save it as UTF-8 (in Excel: "CSV UTF-8").'
    )


def _no_key(path: Path, key: str, found: Sequence[str]) -> DataError:
    near = get_close_matches(key, found, n=1)
    hint = f" Is it {quoted(near[0])}?" if near else ""
    return DataError(
        f"{path}: no header names the column {key!r}; found {some(found)}.{hint} Add or correct the header."
    )


def _delimited(path: Path, text: str, key: str | None) -> Table:
    lines = io.StringIO(text)
    header_line, delimiter, headers = _find_header(path, lines, key)
    while not headers[-1]:
        headers.pop()
    keys = [column_key(header) for header in headers]
    rows, faults = [], []
    for number, values in _records(path, lines, delimiter, header_line):
        if any(values[len(keys) :]):
            faults.append(
                f"{path}, row {number}: more cells than the header's {len(keys)}. "
                f"Put double quotes around a value that holds {delimiter!r}."
            )
        elif any(values) and values[: len(keys)] != headers:  # joined files repeat the header
            cells = {name: value for name, value in zip(keys, values, strict=False) if name and value}
            rows.append(Row(path, number, cells))
    refuse(faults)
    return Table(path, [header for header in headers if column_key(header)], rows)


def _find_header(path: Path, lines: Iterator[str], key: str | None) -> tuple[int, str, list[str]]:
    """Consumes `lines` up to the header, and gives its number, its delimiter and its cells."""
    widest: list[str] = []
    for number, line in enumerate(islice(lines, MAX_LINES_ABOVE_HEADER + 1), 1):
        readings = [(delimiter, _split(line, delimiter)) for delimiter in DELIMITERS]
        for delimiter, cells in sorted(readings, key=lambda reading: -len(reading[1])):
            named = [cell for cell in cells if column_key(cell)]
            if column_key(key) in map(column_key, named) if key else len(named) > 1:
                return number, delimiter, cells
            widest = max(widest, named, key=len)
    if key:
        raise _no_key(path, key, widest)
    raise DataError(f"{path}: no header with two or more columns was found.")


def _split(line: str, delimiter: str) -> list[str]:
    line = line[: csv.field_size_limit()]
    return [tidy(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _records(path: Path, lines: Iterator[str], delimiter: str, above: int) -> Iterator[tuple[int, list[str]]]:
    # Strict, or a quote that is never closed would swallow the rows below it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = above + 1
    try:
        for values in reader:
            yield number, [tidy(value) for value in values]
            number = above + reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{path}, row {number}: a quoted value is not closed where it ends, or is too long ({error}). "
            'Write a double quote inside a quoted value as "".'
        ) from None


def _json_lines(path: Path, text: str) -> Table:
    if text.lstrip().startswith("["):
        raise DataError(f"{path}: a JSON array. Write one object on each line, with no brackets or commas.")
    # Objects arrive as tuples of pairs, which keep a repeated key.
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, parse_constant=lambda _: "", object_pairs_hook=tuple
    )
    headers: dict[str, str] = {}
    repeats: dict[str, str] = {}
    rows, faults = [], []
    for number, line in enumerate(text.split("\n"), 1):
        if not (line := line.strip(_PADDING)):
            continue
        try:
            record = decoder.decode(line)
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "nested too deeply"
            faults.append(f"{path}, row {number}: not valid JSON ({cause}). Write one object on each line.")
            continue
        if not isinstance(record, tuple):
            faults.append(f"{path}, row {number}: not a JSON object. Write one object on each line.")
            continue
        cells: dict[str, Cell] = {}
        for header, value in record:
            key = column_key(header)
            (repeats if key in cells else headers).setdefault(key, header)
            cells[key] = _json_cell(value)
        if filled := {key: cell for key, cell in cells.items() if cell}:
            rows.append(Row(path, number, filled))
    refuse(faults)
    return Table(path, [*headers.values(), *repeats.values()], rows)


def _json_cell(value: Any) -> Cell:
    if isinstance(value, list):
        return [part if isinstance(part, list) else _json_cell(part) for part in value]
    if isinstance(value, tuple):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    # JSON can escape half a surrogate pair, which no tokenizer or file could take.
    return tidy((value or "").replace("\r\n", "\n").encode(errors="replace").decode())
