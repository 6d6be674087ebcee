"""What people write into a cell or a header."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from functools import lru_cache
from pathlib import PurePath
from typing import Any, NamedTuple

from mveb_sdk.errors import DataError

_PADDING = " \t\n\r\v\f\xa0\u2007\u202f\u3000\u200b\ufeff"
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)
_STARTS_A_STRUCTURE = re.compile(r"""\[\s*[\[{'"]|\{\s*(['"]|\w+\s*:)|\(\s*(['"]).*\2\s*,.*\)$""", re.DOTALL)
_FIELD = re.compile(r"\{([^{}:]+)(?::([^{}]*))?\}")


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip(_PADDING))


def tidy_cell(value: Any) -> Any:
    """A value of a spreadsheet, a data frame or the like, as a text table would hold it."""
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        value = value.tolist()
    if isinstance(value, list | tuple | set | frozenset):
        members = sorted(value, key=str) if isinstance(value, set | frozenset) else value
        return [tidy_cell(member) for member in members] or None
    if isinstance(value, float) and math.isnan(value):
        return None
    if isinstance(value, timedelta):
        return value.total_seconds()
    return (tidy(str(value)) or None) if isinstance(value, str | PurePath | date | time) else value


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def written_structure(text: str, is_prose: bool = False) -> Any:
    """The list that a program wrote into a cell, a dict for any other structure, or else the text itself.

    In prose, only quoted members make a list, so that a subtitle's `[dog barks, door slams]` is one text.
    """
    if text[:1] not in "[({" or (is_prose and text != "[]" and not _STARTS_A_STRUCTURE.match(text)):
        return text
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_int=str, parse_float=str)
    between = _QUOTED.sub("", text)
    # NumPy prints no commas between the members, which Python would read as one text.
    if between != text and re.fullmatch(r"\[[\s,]*\]|\(\s*,[\s,]*\)", between):
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(member) for member in _QUOTED.findall(text)]
    if _STARTS_A_STRUCTURE.match(text):
        return {}
    if re.fullmatch(r"\[[^\[\]]*,[^\[\]]*\]", text):
        return text[1:-1].split(",")
    return text[1:-1].split() if re.fullmatch(r"\[[-\d.\s]+\]", text) else text


def number(text: str) -> float | None:
    """`None` unless it is finite and can be read in one way only: `1,500` cannot."""
    if re.fullmatch(r"-?\d+,(\d\d?|\d{4,})|-?0,\d+", text):
        text = text.replace(",", ".")
    return float(text) if re.fullmatch(r"[-+]?(\d{1,30}(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?", text) else None


def whole_number(text: str) -> int | None:
    """Also as a spreadsheet may have formatted it: `2.0`, `2,00` or `2.00E+00`."""
    digits = re.fullmatch(r"(-?\d{1,9})(?:[.,]0*)?(?:[eE]\+?0+)?", text)
    return int(digits[1]) if digits else None


def seconds(text: str) -> float | None:
    """From a number, or from `[h:]m:s[.f]`."""
    clock = re.fullmatch(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,5}):([0-5]?\d(?:[.,]\d+)?)", text)
    if not clock:
        return number(text)
    return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3].replace(",", "."))


class Timecode(NamedTuple):
    seconds: int
    frames: int
    drops_frames: bool

    def at(self, rate: float) -> float:
        """In seconds, for a video of this frame rate. At 29.97 a second of timecode has 30 frames."""
        nominal = max(1, round(rate))
        if self.frames >= nominal:
            raise ValueError(f"a timecode names frame {self.frames} of a second, and the file has {nominal}.")
        minutes = self.seconds // 60
        dropped = nominal // 15 * (minutes - minutes // 10) if self.drops_frames and nominal % 30 == 0 else 0
        return (self.seconds * nominal + self.frames - dropped) / rate


def timecode(text: str) -> Timecode | None:
    """From `hh:mm:ss:ff`, or with a semicolon before the frames in drop-frame counting."""
    code = re.fullmatch(r"(\d{1,2})[:;]([0-5]\d)[:;]([0-5]\d)([:;])(\d{1,3})", text)
    return code and Timecode(
        3600 * int(code[1]) + 60 * int(code[2]) + int(code[3]), int(code[5]), code[4] == ";"
    )


@lru_cache(maxsize=1024)
def column_key(header: str) -> str:
    """The same for `file_name`, `File Name` and `FileName`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", header).casefold())


def one_slip_apart(typed: str, meant: str) -> bool:
    """Whether one letter was added, dropped, changed, or swapped with the next."""
    typed, meant = column_key(typed), column_key(meant)
    start = next((i for i, (a, b) in enumerate(zip(typed, meant, strict=False)) if a != b), None)
    if start is None:
        return abs(len(typed) - len(meant)) == 1
    a, b = typed[start:], meant[start:]
    return a[1:] in (b, b[1:]) or a == b[1:] or a == b[1::-1] + b[2:]


def path_parts(written: str) -> list[str]:
    """Of a path from any system, or of a URL less its query."""
    return re.split(r"[\\/]", re.sub(r"(://[^?]*)\?(?!d=).*", r"\1", written).replace("?d=", ""))


def pattern_fields(name: str) -> list[str]:
    """The headers that a pattern names. Empty for a plain header."""
    return [field[1] for field in _FIELD.finditer(name)]


def fill_pattern(pattern: str, texts_of: Callable[[str], Sequence[str]]) -> list[str]:
    columns = {header: texts_of(header) for header in pattern_fields(pattern)}

    def filled(field: re.Match[str], row: int) -> str:
        text = columns[field[1]][row]
        if not field[2]:
            return text
        if parts := re.fullmatch(r"last([1-9])", field[2]):
            return "/".join(path_parts(text)[-int(parts[1]) :])
        width = re.fullmatch(r"0(\d\d?)d?", field[2])
        if not width:
            raise DataError(
                f"In the pattern {pattern!r}, write a field as {{header}}, padded as {{header:06d}}, or as "
                "{header:last2} for the last two parts of a path."
            )
        whole = whole_number(text)
        return (text if whole is None else str(whole)).zfill(int(width[1]))

    size = len(next(iter(columns.values())))
    return [_FIELD.sub(lambda field, row=row: filled(field, row), pattern) for row in range(size)]  # type: ignore[misc]
