"""CSV and JSON files as people save them. Every value stays text: `NA` and `007` are what they say."""

import csv
import io
import json
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

from mveb_sdk.data.faults import quoted, refuse, some
from mveb_sdk.data.headers import column_key
from mveb_sdk.errors import DataError

MAX_BYTES = 128 * 2**20
MAX_LINES = 2_000_000
MAX_LINE_LENGTH = 1_000_000
MAX_LINES_ABOVE_HEADER = 50
DELIMITERS = ",;\t|"
_PADDING = " \t\n\r\v\f\xa0\u2007\u202f\u3000\u200b\ufeff"

Tidy = Callable[[str], str | None]


@dataclass(frozen=True)
class Sheet:
    """What one file holds."""

    headers: Sequence[str]
    """As spelt in the file, repeats included."""
    rows: dict[int, Sequence[Any]]
    """By their number in the file. A cell is `None` where it is blank."""


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip(_PADDING))


def read_text_table(path: Path, keys: Sequence[str] = (), as_written: bool = False) -> Sheet:
    """Read a JSON or JSON Lines file, or any other as delimited text.

    One of `keys` must be a header. It tells the header from a title above it, and the delimiter from other
    punctuation. Without any, the header is the first row that has several cells. `as_written` leaves the
    spaces around texts, as mteb does.
    """
    text = _read_text(path)
    if path.suffix.casefold() in (".jsonl", ".ndjson", ".json"):
        sheet = _json(path, text, str if as_written else lambda cell: tidy(cell) or None)
    else:
        sheet = _delimited(path, text, keys, as_written)
    if not sheet.rows:
        raise DataError(f"{path}: there are no rows of data.")
    return sheet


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


def _delimited(path: Path, text: str, keys: Sequence[str], as_written: bool) -> Sheet:
    lines = io.StringIO(text)
    header_line, delimiter, headers = _find_header(path, lines, keys)
    while not headers[-1]:
        headers.pop()
    rows: dict[int, Sequence[Any]] = {}
    faults = []
    # Strict, or a quote that is never closed would swallow the rows below it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=not as_written, strict=True)
    number = header_line + 1
    try:
        for written in reader:
            values = written if as_written else [tidy(value) for value in written]
            if any(values[len(headers) :]):
                faults.append(
                    f"{path}, row {number}: more cells than the header's {len(headers)}. "
                    f"Put double quotes around a value that holds {delimiter!r}."
                )
            elif any(values) and values[: len(headers)] != headers:  # joined files repeat the header
                rows[number] = [value or None for value in values[: len(headers)]]
            number = header_line + reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{path}, row {number}: a quoted value is not closed where it ends, or is too long ({error}). "
            'Write a double quote inside a quoted value as "".'
        ) from None
    refuse(faults)
    return Sheet(headers, rows)


def _find_header(path: Path, lines: Iterator[str], keys: Sequence[str]) -> tuple[int, str, list[str]]:
    """Consumes `lines` up to the header, and gives its number, its delimiter and its cells."""
    widest: list[str] = []
    for number, line in enumerate(islice(lines, MAX_LINES_ABOVE_HEADER + 1), 1):
        readings = [(delimiter, _split(line, delimiter)) for delimiter in DELIMITERS]
        for delimiter, cells in sorted(readings, key=lambda reading: -len(reading[1])):
            named = [cell for cell in cells if column_key(cell)]
            if set(map(column_key, keys)) & set(map(column_key, named)) if keys else len(named) > 1:
                return number, delimiter, cells
            widest = max(widest, named, key=len)
    if not keys:
        raise DataError(f"{path}: no header with two or more columns was found.")
    near = get_close_matches(keys[0], widest, n=1)
    hint = f" Is it {quoted(near[0])}?" if near else ""
    raise DataError(
        f"{path}: no header names the column {keys[0]!r}; found {some(widest)}.{hint} "
        "Add or correct the header."
    )


def _split(line: str, delimiter: str) -> list[str]:
    line = line[: csv.field_size_limit()]
    return [tidy(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _json(path: Path, text: str, clean: Tidy) -> Sheet:
    # Objects arrive as tuples of pairs, which keep a repeated key.
    decoder = json.JSONDecoder(
        parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=tuple
    )
    is_array = text.lstrip().startswith("[")
    records: dict[int, Any] = {}
    faults = []
    for number, line in enumerate([text] if is_array else text.split("\n"), 1):
        try:
            if line := line.strip(_PADDING):
                value = decoder.decode(line)
                records |= dict(enumerate(value, 1)) if is_array else {number: value}
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "nested too deeply"
            faults.append(
                f"{path}, row {number + getattr(error, 'lineno', 1) - 1}: not valid JSON ({cause}). "
                "Write an array of objects, or one object on each line."
            )
    faults += [f"{path}, row {n}: not a JSON object." for n, r in records.items() if not isinstance(r, tuple)]
    refuse(faults)
    headers: dict[tuple[str, int], str] = {}
    rows: dict[int, dict[tuple[str, int], Any]] = {}
    for number, record in records.items():
        cells = rows[number] = {}
        for header, value in record:
            key = (column_key(header), int((column_key(header), 0) in cells))
            headers.setdefault(key, header)
            cells[key] = _json_cell(value, clean)
    filled = {n: [cells.get(key) for key in headers] for n, cells in rows.items() if any(cells.values())}
    return Sheet(list(headers.values()), dict(filled))


def _json_cell(value: Any, clean: Tidy) -> Any:
    if isinstance(value, list):
        return [_json_cell(member, clean) for member in value] or None
    if isinstance(value, tuple):
        return {key: _json_cell(member, clean) for key, member in value}
    if isinstance(value, bool):
        return str(value).lower()
    # JSON can escape half a surrogate pair, which no tokenizer or file could take.
    return None if value is None else clean(value.replace("\r\n", "\n").encode(errors="replace").decode())
