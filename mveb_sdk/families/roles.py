"""What a user's table holds, by the role that each column plays, and the tasks that a family makes of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mveb_sdk.data.headers import column_key
from mveb_sdk.data.patterns import pattern_fields
from mveb_sdk.data.spans import span_headers
from mveb_sdk.data.table import Table
from mveb_sdk.errors import DataError


@dataclass(frozen=True)
class Offer:
    """The task `<folder>.<name>.<variant>`."""

    name: str
    variant: str
    category: str
    keys: Mapping[str, Any] = field(default_factory=dict)
    """Those of a task file, beyond where the data lies."""


@dataclass(frozen=True)
class Roles:
    table: Table
    renamed: Mapping[str, str]
    """A role to the header that plays it, or to "" if none does."""
    media: Sequence[str]
    """The forms that a clip can take, such as `v` and `va`."""
    keys: Mapping[str, Any]
    """Those that all its tasks have, such as the user's `template`."""
    folder: Path | None = None

    def header(self, role: str) -> str:
        return self.renamed.get(role, role)

    @property
    def has_spans(self) -> bool:
        """Also where the columns are faulty, so that the tasks fail and say why."""
        start, end = self.renamed.get("start"), self.renamed.get("end")
        try:
            return bool(span_headers(self.table, start, end, pattern_fields(self.header("file_name"))))
        except DataError:
            return True

    def has(self, role: str) -> bool:
        """A near miss counts, so that the tasks that would use it fail and say why."""
        header = self.header(role)
        if not header or self.table.has(header):
            return bool(header) and self.table.is_filled(header)
        near = self.table.nearly(header)
        return near is not None and column_key(near) not in map(column_key, self.renamed.values())
