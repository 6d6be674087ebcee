"""A split's Parquet columns, copied into the cache as they are needed: values as JSON, media as files.

Parquet gives the feed no access to a single row. Each row group of a media column has an index of the
rows that were ever fetched. It outlives their media, as it holds the hashes by which vectors are found.
"""

import hashlib
import json
import posixpath
from collections.abc import Callable, Iterable, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeVar

from filelock import FileLock

from mveb_sdk.data.cache import ClipStore, recall, remember
from mveb_sdk.data.parquet.file import ParquetFile
from mveb_sdk.data.references import PARALLEL_DOWNLOADS, Needs, NotFetchedError, Piece, Reach
from mveb_sdk.data.table import Column, Place
from mveb_sdk.errors import DataError, StorageError
from mveb_sdk.media.source import Source

T = TypeVar("T")
R = TypeVar("R")


class Origin(Protocol):
    cache: Path
    reach: Reach
    absent: dict[Source, tuple[Piece, int]]

    def stamp(self, files: Sequence[str]) -> Any: ...
    def open(self, file: str) -> BinaryIO: ...
    def is_remote(self, file: str) -> bool: ...


class _Group(NamedTuple):
    file: ParquetFile
    number: int
    first_row: int
    rows: int
    media: dict[str, list[Any]]


class ParquetFiles:
    """With `can_wait`, media beyond the origin's reach is noted in its `absent`, and the load goes on."""

    def __init__(self, title: str, files: Sequence[str], origin: Origin, can_wait: bool) -> None:
        self._title, self._origin, self._can_wait = title, origin, can_wait
        self._files = [ParquetFile(title, name, origin.open) for name in files]
        self._folder = (origin.cache / _key(origin.stamp(files))).absolute()
        self._clips = ClipStore(origin.cache)
        self._facts = recall(self._folder / "split.json") or self._outline()
        self._media_names = self._facts["media_names"]
        self._read: dict[str, Sequence[Any]] = {}
        folders = [
            posixpath.dirname(name)
            for name, rows in zip(files, self._facts["rows"], strict=True)
            for _ in range(rows)
        ]
        self.places = [Place(title, row, folder) for row, folder in enumerate(folders)]

    def columns(self) -> list[Column]:
        class_names = self._facts["class_names"]
        return [
            Column(
                name,
                self.places,
                partial(self._cells, name),
                class_names.get(name, ()),
                name in self._media_names,
            )
            for name in self._facts["names"]
        ]

    def _outline(self) -> dict[str, Any]:
        outlines = _in_parallel(ParquetFile.outline, self._files)
        for file, outline in zip(self._files, outlines, strict=True):
            if set(outline["names"]) != set(outlines[0]["names"]):
                raise DataError(
                    f"{self._title}: {file.name} and {self._files[0].name} have different columns. Name the "
                    "one to read as `config`, or in the card's `data_files`."
                )
        return remember(
            self._folder / "split.json",
            rows=[sum(group["rows"] for group in outline["groups"]) for outline in outlines],
            groups=[outline["groups"] for outline in outlines],
            names=outlines[0]["names"],
            media_names=sorted({name for outline in outlines for name in outline["media_names"]}),
            class_names=outlines[0]["class_names"],
        )

    @cached_property
    def _groups(self) -> list[_Group]:
        by_file, groups, first_row = self._facts.get("groups") or self._outline()["groups"], [], 0
        for file, own in zip(self._files, by_file, strict=True):
            for number, group in enumerate(own):
                groups.append(_Group(file, number, first_row, group["rows"], group["media"]))
                first_row += group["rows"]
        return [group for group in groups if group.rows]

    def _cells(self, name: str) -> Sequence[Any]:
        index = self._folder / f"{_key(name)}.json"
        if name not in self._media_names:
            values: list[Any] = (recall(index) or remember(index, cells=self._values(name)))["cells"]
            return values
        if name not in self._read:
            self._read[name] = self._packed(name, index) or self._media(name)
        return self._read[name]

    def _values(self, name: str) -> list[Any]:
        parts = _in_parallel(lambda group: group.file.values(name, group.number), self._groups)
        return [value for part in parts for value in part]

    def _packed(self, name: str, index: Path) -> list[Any]:
        """A cache may hold a whole column as one pack: its distinct files end to end."""
        content, pack = recall(index), index.with_suffix(".pack")
        if not (content and pack.is_file() and pack.stat().st_size == content["size"]):
            return []
        return [
            Source(pack, f"{self.places[row]}, {name}", *cell) if isinstance(cell, list) else cell
            for row, cell in enumerate(content["cells"])
        ]

    def _media(self, name: str) -> list[Any]:
        cells, absent = self._stored(name)
        if self._origin.reach != "media" and self._can_wait:
            self._origin.absent |= absent
        elif absent:
            needs = Needs()
            for piece, row in absent.values():
                needs.add({piece: [row]})
            if self._origin.reach != "media":
                raise NotFetchedError(self._title, needs)
            needs.fetch()
            cells, _ = self._stored(name)
        return cells

    def _stored(self, name: str) -> tuple[list[Any], dict[Source, tuple[Piece, int]]]:
        """Absent media gets a source that cannot be read, with its hash where that is known."""
        cells, absent = [], {}
        for group in self._groups:
            index = self._folder / _key(name) / f"{group.first_row}.json"
            known, piece = _indexed(index), self._piece(name, group, index)
            for row in range(group.rows):
                cell = known.get(str(row), [0, None])
                if isinstance(cell, list):
                    (size, digest), place = cell, self.places[group.first_row + row]
                    path = self._clips.find(digest, size, self._origin.reach != "media") if digest else None
                    stand_in = self._clips.folder(True) / (digest or "absent")
                    cell = Source(path or stand_in, f"{place}, {name}", 0, size, digest)
                    if not path:
                        absent[cell] = piece, row
                cells.append(cell)
        return cells, absent

    def _piece(self, name: str, group: _Group, index: Path) -> Piece:
        stored, unpacked, has_pages = group.media.get(name, (0, 0, False))
        download = stored if self._origin.is_remote(group.file.name) else 0
        fetch = partial(self._fetch, name, group, index)
        return Piece(str(index), download, unpacked, group.rows, fetch, has_pages)

    def _fetch(self, name: str, group: _Group, index: Path, rows: Set[int], is_temporary: bool) -> None:
        try:
            with FileLock(index.with_suffix(".lock")):
                known = _indexed(index)  # another run may have fetched them meanwhile
                if not (rows := {row for row in rows if not self._has(known, row, is_temporary)}):
                    return
                for row, cell in group.file.media(name, group.number, rows):
                    is_embedded = isinstance(cell, bytes)
                    known[str(row)] = (
                        [len(cell), self._clips.add(cell, is_temporary)] if is_embedded else cell
                    )
                if not all(str(row) in known for row in rows):
                    raise DataError(f"{self._title}: {group.file.name} has fewer rows than it states.")
                remember(index, cells=known)
        except OSError as error:
            raise StorageError(
                f"Cannot write {index}: {error.strerror}. Make room there, or give another --cache-dir."
            ) from error

    def _has(self, known: dict[str, Any], row: int, is_temporary: bool) -> bool:
        cell = known.get(str(row))
        if isinstance(cell, list):
            return bool(self._clips.find(cell[1], cell[0], is_temporary))
        return str(row) in known


def _indexed(index: Path) -> dict[str, Any]:
    """By row: [size, digest], or a path or `None` where nothing is embedded."""
    return dict((recall(index) or {}).get("cells", {}))


def _in_parallel(function: Callable[[T], R], values: Iterable[T]) -> list[R]:
    with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
        return list(pool.map(function, values))


def _key(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]
