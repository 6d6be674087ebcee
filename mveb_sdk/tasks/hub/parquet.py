"""Parquet columns, copied once into the cache: values as JSON, embedded media as one pack file each.

A pack is a column's distinct media files end to end, so that the feed can open any of them as a byte
range. Parquet itself gives no access to a single row.
"""

import hashlib
import io
import json
import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from mveb_sdk.errors import DataError, StorageError
from mveb_sdk.media.source import Source
from mveb_sdk.tasks.hub.repository import Repository
from mveb_sdk.tasks.hub.split import Split
from mveb_sdk.tasks.hub.stored import recall, remember

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

_READ_BUFFER = 1 << 20


class ParquetSplit(Split):
    def __init__(self, repository: Repository, files: Sequence[str], title: str) -> None:
        self._repository, self._files, self._title = repository, files, title
        self._folder = (repository.cache / _key(repository.stamp(files))).absolute()
        outline = recall(self._folder / "split.json") or self._outline()
        self.names, self.class_names = outline["names"], outline["class_names"]
        self._media_names, self._ends = outline["media_names"], list(accumulate(outline["rows"]))
        self.size = self._ends[-1]

    def file(self, row: int) -> str:
        return self._files[bisect_right(self._ends, row)]

    def place(self, row: int) -> str:
        return f"{self._title}, row {row}"

    def cells(self, name: str) -> Sequence[Any]:
        index = self._folder / f"{_key(name)}.json"
        if name not in self._media_names:
            values: list[Any] = (recall(index) or remember(index, cells=list(self._stream(name))))["cells"]
            return values
        pack = index.with_suffix(".pack")
        cells = (_whole(index, pack) or self._pack(name, index, pack))["cells"]
        return [
            Source(pack, f"{self.place(row)}, {name}", *cell) if isinstance(cell, list) else cell
            for row, cell in enumerate(cells)
        ]

    def _outline(self) -> dict[str, Any]:
        schemas, rows = [], []
        for name, path in zip(self._files, self._repository.fetch(self._files), strict=True):
            with self._opened(name, path) as file:
                schemas.append(file.schema_arrow)
                rows.append(file.metadata.num_rows)
            if set(schemas[-1].names) != set(schemas[0].names):
                raise DataError(
                    f"{self._title}: {name} and {self._files[0]} have different columns. Name the one to "
                    "read as `config`, or in the card's `data_files`."
                )
        features = json.loads((schemas[0].metadata or {}).get(b"huggingface", "{}")).get("info", {})
        return remember(
            self._folder / "split.json",
            rows=rows,
            names=schemas[0].names,
            media_names=sorted(
                {field.name for schema in schemas for field in schema if _is_media(field.type)}
            ),
            class_names={
                name: feature["names"]
                for name, feature in features.get("features", {}).items()
                if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
            },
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
        for file_name, path in zip(self._files, self._repository.fetch(self._files), strict=True):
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
            remedy = (
                f"Delete {path.resolve()} to fetch it again" if self._repository.commit else "Save it again"
            )
            raise DataError(f"{self._title}: {name} is no readable Parquet ({error}). {remedy}.") from None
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
