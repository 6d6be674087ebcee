"""Which of a table's columns plays which role."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_lowercase
from typing import Any

from mveb_sdk.errors import DataError, unknown_name
from mveb_sdk.tasks.folder.faults import quoted, refuse, some
from mveb_sdk.tasks.folder.table import Cell, Table, column_key

ROLES = ("file_name", "label", "split", "caption", "question", "option", "answer")


def check_roles(renamed: Mapping[str, str]) -> None:
    for role in renamed:
        if role not in ROLES and not re.fullmatch(r"option_[0-9]{1,3}", role):
            hint = f"Write ROLE=HEADER, where ROLE is one of {', '.join(ROLES)}."
            raise unknown_name("column role", role, ROLES, hint)


class Columns:
    """A doubtful header is refused only when its column is read, so that it fails only the tasks that use it.

    `renamed` maps a role to the header that plays it, or to "" if none does.
    """

    def __init__(self, table: Table, renamed: Mapping[str, str]) -> None:
        self.table = table
        self._renamed = renamed
        self._headers: dict[str, list[str]] = {}
        for header in table.headers:
            self._headers.setdefault(column_key(header), []).append(header)
        self._filled = {key for row in table.rows for key in row.cells}
        self._taken = {column_key(header) for header in renamed.values()}
        for role, header in renamed.items():
            if (
                header
                and column_key(header) not in self._headers
                and not (role == "option" and self._numbered())
            ):
                raise unknown_name(
                    "column", header, table.headers, f"{table.path} has {some(table.headers)}."
                )

    def has(self, role: str) -> bool:
        if role == "option" and (numbered := self._numbered()):
            return not self._filled.isdisjoint(numbered.values())
        return self._key(role) in self._filled or self._misspelt(role) is not None

    def is_blank(self, role: str) -> bool:
        return self._key(role) in self._headers and not self.has(role)

    def texts(self, role: str) -> list[str]:
        """One value a row, "" where it is blank or there is no such column."""
        return self._texts(self._checked_key(role))

    def lists(self, role: str) -> list[list[str]]:
        """For a role of which JSON Lines may give several values in a row."""
        return self._lists(self._checked_key(role))

    def options(self) -> tuple[list[list[str]], int]:
        """Each row's options, blank ones included, and the number in the first option's header."""
        numbered = self._numbered()
        if not numbered:
            is_plural = self._misspelt("option") == "options"
            return self._lists("options") if is_plural else self.lists("option"), 0
        first, last = min(numbered), max(numbered)
        lacking = [number for number in range(min(first, 1), last) if number not in numbered]
        stem = self._key("option")
        odd = [
            headers[0]
            for key, headers in self._headers.items()
            if key not in numbered.values()
            and any(key.endswith(str(n)) and _one_slip(key, f"{stem}{n}") for n in (first - 1, last + 1))
        ]
        if lacking or odd:
            cause = f"{quoted(odd[0])} looks misspelt" if odd else f"number {lacking[0]} is missing"
            raise DataError(f"{self.table.path}: among the option columns, {cause}. Correct the header.")
        columns = [self._texts(numbered[number]) for number in range(first, last + 1)]
        return [list(options) for options in zip(*columns, strict=True)], first

    def _key(self, role: str) -> str | None:
        return column_key(self._renamed.get(role, role)) or None

    def _numbered(self) -> dict[int, str]:
        """Number to key, for `option_0`..., `option_1`... or `option_a`..."""
        named = {
            int(role.removeprefix("option_")): column_key(header)
            for role, header in self._renamed.items()
            if role.startswith("option_") and header
        }
        if (stem := self._key("option")) is None:
            return named
        suffixes = {key.removeprefix(stem): key for key in self._headers if key.startswith(stem)}
        by_digit = {int(end): key for end, key in suffixes.items() if re.fullmatch("[0-9]{1,3}", end)}
        if by_digit or named or "a" not in suffixes:
            return by_digit | named
        return {number: suffixes[end] for number, end in enumerate(ascii_lowercase) if end in suffixes}

    def _misspelt(self, role: str) -> str | None:
        wanted = self._key(role)
        if wanted is None or role in self._renamed or wanted in self._headers:
            return None
        return next((key for key in self._headers if key not in self._taken and _one_slip(key, wanted)), None)

    def _checked_key(self, role: str) -> str | None:
        if key := self._misspelt(role):
            header = self._headers[key][0]
            raise DataError(
                f"{self.table.path}: the header {quoted(header)} is nearly {role!r}. Correct it, or pass "
                f"`--column {role}={header}` to use the column, or `--column {role}=` to do without."
            )
        return self._key(role)

    def _cells(self, key: str | None) -> Sequence[Cell]:
        if key is None:
            return [""] * len(self.table.rows)
        if len(headers := self._headers.get(key, ())) > 1:
            raise DataError(
                f"{self.table.path}: the headers {some(headers)} name one column twice. Keep one."
            )
        return [row.cells.get(key, "") for row in self.table.rows]

    def _lists(self, key: str | None) -> list[list[str]]:
        lists: list[list[Any]] = [cell if isinstance(cell, list) else [cell] for cell in self._cells(key)]
        refuse([
            f"{row}: {key!r} holds an object or nested lists. Give text."
            for row, values in zip(self.table.rows, lists, strict=True)
            if not all(isinstance(value, str) for value in values)
        ])  # fmt: skip
        return lists

    def _texts(self, key: str | None) -> list[str]:
        lists = self._lists(key)
        refuse([
            f"{row}: {key!r} holds several values ({some(values)}). Give one."
            for row, values in zip(self.table.rows, lists, strict=True)
            if len(values) > 1
        ])  # fmt: skip
        return [values[0] for values in lists]


def _one_slip(typed: str, meant: str) -> bool:
    """Whether one letter was added, dropped, changed, or swapped with the next."""
    start = next((i for i, (a, b) in enumerate(zip(typed, meant, strict=False)) if a != b), None)
    if start is None:
        return abs(len(typed) - len(meant)) == 1
    a, b = typed[start:], meant[start:]
    return a[1:] in (b, b[1:]) or a == b[1:] or a == b[1::-1] + b[2:]
