"""What people write into one cell."""

import ast
import json
import math
import re
import unicodedata
from contextlib import suppress
from datetime import date, time, timedelta
from pathlib import PurePath
from typing import Any

_PADDING = " \t\n\r\v\f\xa0\u2007\u202f\u3000\u200b\ufeff"
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)
_STARTS_A_STRUCTURE = re.compile(r"""\[\s*[\[{'"]|\{\s*(['"]|\w+\s*:)|\(\s*(['"]).*\2\s*,.*\)$""", re.DOTALL)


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


def written_structure(text: str) -> Any:
    """The list that a program wrote into a cell, a dict for any other structure, or else the text itself."""
    if text[:1] not in "[({":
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
