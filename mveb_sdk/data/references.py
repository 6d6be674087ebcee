"""Media that is not on this disk yet, in the pieces in which it can be fetched."""

from collections.abc import Callable, Collection, Iterable, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mveb_sdk.errors import DataError

PARALLEL_DOWNLOADS = 8
Reach = Literal["cache", "annotations", "media"]
"""How much a load may fetch from the Hub."""


def parallel_pieces() -> int:
    """Each holds several copies of a clip, so a small machine fetches fewer at once."""
    from joblib import cpu_count

    return min(PARALLEL_DOWNLOADS, max(2, int(cpu_count())))


@dataclass(frozen=True)
class Piece:
    """One column of one row group, or one media file."""

    key: str
    download_bytes: int = field(compare=False)
    disk_bytes: int = field(compare=False)
    rows: int = field(compare=False)
    fetch: Callable[[Set[int], bool], object] = field(compare=False, repr=False)
    """Takes the rows that are needed, and whether they are dropped again after their tasks."""
    has_pages: bool = field(default=False, compare=False)
    """Single rows can be read without the others."""
    folder: Path | None = field(default=None, compare=False)
    """Where it goes, if not into our cache."""


@dataclass
class Needs:
    """The rows that are needed of each piece."""

    rows: dict[Piece, set[int]] = field(default_factory=dict)

    @classmethod
    def whole(cls, pieces: Iterable[Piece]) -> "Needs":
        return cls({piece: set(range(piece.rows)) for piece in pieces})

    def __bool__(self) -> bool:
        return bool(self.rows)

    def add(self, rows: Mapping[Piece, Iterable[int]]) -> None:
        for piece, own in rows.items():
            self.rows.setdefault(piece, set()).update(own)

    def download_bytes(self, piece: Piece) -> int:
        is_by_page = piece.has_pages and are_few(self.rows[piece], piece.rows)
        return piece.download_bytes * (len(self.rows[piece]) if is_by_page else piece.rows) // piece.rows

    def disk_bytes(self, piece: Piece) -> int:
        """Rows count as equally large."""
        return piece.disk_bytes * len(self.rows[piece]) // piece.rows

    def fetch(self, is_temporary: bool = False) -> None:
        with ThreadPoolExecutor(parallel_pieces()) as pool:
            list(pool.map(lambda piece: piece.fetch(self.rows[piece], is_temporary), self.rows))


def are_few(rows: Collection[int], total: int) -> bool:
    """So few that a request for each is worth it, although the Hub rations requests."""
    return len(rows) * 5 <= total


class NotFetchedError(DataError):
    """A load cannot go on within its reach. Without `needs`, it lacks the annotations."""

    def __init__(self, name: str, needs: Needs | None = None) -> None:
        super().__init__(f"{name} is not in the cache.")
        self.needs = needs or Needs()
