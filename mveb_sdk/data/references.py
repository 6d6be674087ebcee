"""Media that is not on this disk yet, and the chunks in which it can be fetched."""

from collections.abc import Callable, Collection, Iterable, Mapping, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mveb_sdk.media.source import Source

PARALLEL_DOWNLOADS = 8
_BYTES_FOR_A_STREAM = 1 << 30


def parallel_chunks() -> int:
    """One stream is slow, whatever the cores. Each holds several copies of a clip, so memory is the limit."""
    import psutil

    return min(PARALLEL_DOWNLOADS, max(2, int(psutil.virtual_memory().available) // _BYTES_FOR_A_STREAM))


@dataclass(frozen=True)
class Chunk:
    """One column of one row group, or one media file."""

    key: str
    download_bytes: int = field(compare=False)
    disk_bytes: int = field(compare=False)
    rows: int = field(compare=False)
    fetch: Callable[[Set[int]], Mapping[int, Source | None]] = field(compare=False, repr=False)
    """From rows to their media, which is `None` where a cell is blank. It fetches only what is absent."""
    has_pages: bool = field(default=False, compare=False)
    """Single rows can be read without the others."""
    folder: Path | None = field(default=None, compare=False)
    """Where it goes, if not into our cache."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reference(Source):
    """A media cell that must be fetched before it is read. It has a digest if it was fetched once before."""

    chunk: Chunk
    row: int

    __hash__ = Source.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot fetch it, and learns only where it would lie."""
        return Source, (self.path, self.name, self.offset, self.size, self.digest)


class DownloadPlan:
    """The rows that are needed of each chunk."""

    def __init__(self, references: Iterable[Reference] = ()) -> None:
        self.rows: dict[Chunk, set[int]] = {}
        self.add(references)

    def add(self, references: Iterable[Reference]) -> None:
        for reference in sorted(references, key=lambda each: each.chunk.key):
            self.rows.setdefault(reference.chunk, set()).add(reference.row)

    def download_bytes(self, chunk: Chunk) -> int:
        is_by_page = chunk.has_pages and are_few(self.rows[chunk], chunk.rows)
        return chunk.download_bytes * (len(self.rows[chunk]) if is_by_page else chunk.rows) // chunk.rows

    def disk_bytes(self, chunk: Chunk) -> int:
        """Rows count as equally large."""
        return chunk.disk_bytes * len(self.rows[chunk]) // chunk.rows

    def total_bytes(self) -> tuple[int, int]:
        """To download, and to keep."""
        return sum(map(self.download_bytes, self.rows)), sum(map(self.disk_bytes, self.rows))


def are_few(rows: Collection[int], total: int) -> bool:
    """So few that a request for each is worth it, although the Hub rations requests."""
    return len(rows) * 5 <= total


def fetch(references: Collection[Reference]) -> dict[Source, Source | None]:
    """The media of each, on this disk."""
    rows = DownloadPlan(references).rows
    with ThreadPoolExecutor(parallel_chunks()) as pool:
        by_chunk = dict(zip(rows, pool.map(lambda chunk: chunk.fetch(rows[chunk]), rows), strict=True))
    return {reference: by_chunk[reference.chunk][reference.row] for reference in references}


def fetched(cells: Iterable[Any]) -> list[Any]:
    """The same cells, each reference replaced by its media."""
    cells = list(cells)
    references = [cell for cell in cells if isinstance(cell, Reference)]
    if not references:
        return cells
    media = fetch(references)
    return [media[cell] if isinstance(cell, Reference) else cell for cell in cells]
