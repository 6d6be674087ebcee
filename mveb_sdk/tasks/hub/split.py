"""One split as it is stored: its columns, read when asked for."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any


class Split(ABC):
    names: Sequence[str]
    size: int
    class_names: Mapping[str, Sequence[str]]
    """For the columns that are a ClassLabel."""

    @abstractmethod
    def cells(self, name: str) -> Sequence[Any]:
        """Embedded media comes as a `Source`."""

    @abstractmethod
    def file(self, row: int) -> str:
        """The repository file that holds the row."""

    @abstractmethod
    def place(self, row: int) -> str:
        """The row, for a message."""

    def folder(self, row: int) -> str:
        return posixpath.dirname(self.file(row))
