"""Parquet columns, copied once into the cache: values as JSON, embedded media as one pack file each.

A pack is a column's distinct media files end to end, so that the feed can open any of them as a byte
range. Parquet itself gives no access to a single row.
"""

import hashlib
import io
import json
import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from mveb_sdk.data.objects import declared_classes
from mveb_sdk.data.stored import recall, remember
from mveb_sdk.data.table import Column, Place
from mveb_sdk.errors import DataError, StorageError
from mveb_sdk.media.source import Source

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

_READ_BUFFER = 1 << 20


class ParquetFiles:
    """The files of one split. `stamp` changes whenever they do. What is cached is not fetched."""

    def __init__(
        self,
        title: str,
        files: Sequence[str],
        fetch: Callable[[Sequence[str]], list[Path]],
        cache: Path,
        stamp: Any,
    ) -> None:
        self._title, self._files, self._fetch = title, files, fetch
        self._folder = (cache / _key(stamp)).absolute()
        self._facts = recall(self._folder / "split.json") or self._outline()
        self._media_names = self._facts["media_names"]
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

    def _cells(self, name: str) -> Sequence[Any]:
        index = self._folder / f"{_key(name)}.json"
        if name not in self._media_names:
            values: list[Any] = (recall(index) or remember(index, cells=list(self._stream(name))))["cells"]
            return values
        pack = index.with_suffix(".pack")
        cells = (_whole(index, pack) or self._pack(name, index, pack))["cells"]
        return [
            Source(pack, f"{self.places[row]}, {name}", *cell) if isinstance(cell, list) else cell
            for row, cell in enumerate(cells)
        ]

    def _outline(self) -> dict[str, Any]:
        schemas, rows = [], []
        for name, path in zip(self._files, self._fetch(self._files), strict=True):
            with self._opened(name, path) as file:
                schemas.append(file.schema_arrow)
                rows.append(file.metadata.num_rows)
            if set(schemas[-1].names) != set(schemas[0].names):
                raise DataError(
                    f"{self._title}: {name} and {self._files[0]} have different columns. Name the one to "
                    "read as `config`, or in the card's `data_files`."
                )
        return remember(
            self._folder / "split.json",
            rows=rows,
            names=schemas[0].names,
            media_names=sorted(
                {field.name for schema in schemas for field in schema if _is_media(field.type)}
            ),
            class_names=declared_classes(schemas[0].metadata),
        )

    def _pack(self, name: str, index: Path, pack: Path) -> dict[str, Any]:
        draft = pack.with_suffix(".tmp")
        try:
            with FileLock(pack.with_suffix(".lock")):
                if made_meanwhile := _whole(index, pack):
                    return made_meanwhile
                try:
                    cells = _write_pack(self._stream(name), draft)
                    draft.replace(pack)
                finally:
                    draft.unlink(missing_ok=True)
                return remember(index, cells=cells, size=pack.stat().st_size)
        except OSError as error:
            raise StorageError(
                f"Cannot write {pack}: {error.strerror}. Make room there, or give another --cache-dir."
            ) from error

    def _stream(self, name: str) -> Iterator[Any]:
        rows_at_once = 1 if name in self._media_names else 4096
        for file_name, path in zip(self._files, self._fetch(self._files), strict=True):
            with self._opened(file_name, path) as file:
                for batch in file.iter_batches(rows_at_once, columns=[name], use_threads=False):
                    yield from batch.column(name).to_pylist()

    @contextmanager
    def _opened(self, name: str, path: Path) -> "Iterator[pq.ParquetFile]":
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            # With these two settings pyarrow holds one page at a time, not a whole row group.
            with pq.ParquetFile(path, pre_buffer=False, buffer_size=_READ_BUFFER) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            raise DataError(
                f"{self._title}: {name} is no readable Parquet ({error}). Save it again or, if it was "
                f"downloaded, delete {path.resolve()} to fetch it again."
            ) from None
        finally:
            pa.default_memory_pool().release_unused()


def _key(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


def _whole(index: Path, pack: Path) -> dict[str, Any] | None:
    content = recall(index)
    return content if content and pack.is_file() and pack.stat().st_size == content["size"] else None


def _is_media(kind: "pa.DataType") -> bool:
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return not {"bytes", "array"}.isdisjoint(kind.names)
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _write_pack(cells: Iterator[Any], path: Path) -> list[Any]:
    """Each cell becomes [offset, size, digest], or stays a path or `None` where nothing is embedded."""
    offsets: dict[str, int] = {}
    index: list[Any] = []
    with path.open("wb") as pack:
        for cell in cells:
            content = _content(cell)
            if not isinstance(content, bytes):
                index.append(content)
                continue
            digest = hashlib.sha256(content).hexdigest()
            if digest not in offsets:
                offsets[digest] = pack.tell()
                pack.write(content)
            index.append([offsets[digest], len(content), digest])
        pack.flush()
        os.fsync(pack.fileno())
    return index


def _content(cell: Any) -> Any:
    if not isinstance(cell, dict):
        return cell
    if cell.get("array") is None:
        return cell.get("bytes") or cell.get("path")
    import numpy as np
    from scipy.io import wavfile

    # Audio that was uploaded decoded, with its channels first.
    wav = io.BytesIO()
    wavfile.write(wav, cell["sampling_rate"], np.asarray(cell["array"], dtype=np.float32).T)
    return wav.getvalue()
