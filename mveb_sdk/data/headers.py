"""Matching a column's header as loosely as people type it."""

import re
import unicodedata
from functools import lru_cache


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
