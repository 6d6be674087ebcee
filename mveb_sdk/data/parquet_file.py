"""One Parquet file, on this disk or on the Hub, read one column of one row group at a time."""

import io
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any, BinaryIO

from mveb_sdk.data.objects import declared_classes
from mveb_sdk.data.parquet_pages import can_read_pages, values_by_page
from mveb_sdk.data.pieces import are_few
from mveb_sdk.errors import DataError

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.parquet as pq

_READ_BUFFER = 1 << 16
_VALUES_AT_ONCE = 4096


class ParquetFile:
    def __init__(self, title: str, name: str, open_file: Callable[[str], BinaryIO]) -> None:
        self._title, self.name, self._open = title, name, open_file
        self._metadata: pq.FileMetaData | None = None

    def outline(self) -> dict[str, Any]:
        """For each row group, its rows, and of each media column the bytes as stored and unpacked."""
        with self._opened() as (_, file):
            schema, metadata, groups = file.schema_arrow, file.metadata, []
            media = {field.name: _leaves(file, field.name) for field in schema if _is_media(field.type)}
            for number in range(metadata.num_row_groups):
                group, sizes = metadata.row_group(number), {}
                for name, leaves in media.items():
                    chunks, leaf = [group.column(each) for each in leaves], _bytes_leaf(file, name)
                    sizes[name] = [
                        sum(chunk.total_compressed_size for chunk in chunks),
                        sum(chunk.total_uncompressed_size for chunk in chunks),
                        leaf is not None and can_read_pages(metadata, number, leaf),
                    ]
                groups.append({"rows": group.num_rows, "media": sizes})
        classes = declared_classes(schema.metadata)
        return {"names": schema.names, "media_names": list(media), "class_names": classes, "groups": groups}

    def values(self, column: str, group: int) -> list[Any]:
        with self._opened() as (source, file):
            _announce(source, file, column, group, 1)
            return list(_streamed(file, column, group, _VALUES_AT_ONCE))

    def media(self, column: str, group: int, rows: Set[int]) -> Iterator[tuple[int, Any]]:
        """For each of `rows`, the embedded bytes, else the path that the cell names, else `None`."""
        with self._opened() as (source, file):
            metadata, leaf, left = file.metadata, _bytes_leaf(file, column), set(rows)
            is_sparse = are_few(rows, metadata.row_group(group).num_rows)
            if is_sparse and leaf is not None and can_read_pages(metadata, group, leaf):
                for row, content in values_by_page(source, metadata, group, leaf, rows):
                    if content:
                        left.remove(row)
                        yield row, content
            count = max(left, default=-1) + 1
            _announce(source, file, column, group, count / metadata.row_group(group).num_rows)
            cells = islice(_streamed(file, column, group, 1), count)
            yield from ((row, _content(cell)) for row, cell in enumerate(cells) if row in left)

    @contextmanager
    def _opened(self) -> "Iterator[tuple[BinaryIO, pq.ParquetFile]]":
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with self._open(self.name) as source:
                # With the last two settings pyarrow holds one page at a time, not a whole row group.
                file = pq.ParquetFile(
                    source, metadata=self._metadata, pre_buffer=False, buffer_size=_READ_BUFFER
                )
                self._metadata = file.metadata
                yield source, file
        except (pa.ArrowException, OSError) as error:
            raise DataError(
                f"{self._title}: {self.name} is no readable Parquet ({error}). Save it again or, if it is in "
                "the Hub's cache, delete it there to fetch it again."
            ) from None
        finally:
            pa.default_memory_pool().release_unused()


def _leaves(file: "pq.ParquetFile", column: str) -> list[int]:
    return [number for number, path in enumerate(file.reader.column_paths) if path[0] == column]


def _bytes_leaf(file: "pq.ParquetFile", column: str) -> int | None:
    paths = file.reader.column_paths
    is_decoded = any(path[:2] == [column, "array"] for path in paths)
    found = [number for number, path in enumerate(paths) if path in ([column], [column, "bytes"])]
    return found[0] if found and not is_decoded else None


def _announce(source: Any, file: "pq.ParquetFile", column: str, group: int, share: float) -> None:
    """Tells a remote file what is about to be read: about that share of the column, from its start."""
    if hasattr(source, "announce"):
        chunks = [file.metadata.row_group(group).column(leaf) for leaf in _leaves(file, column)]
        starts = [chunk.dictionary_page_offset or chunk.data_page_offset for chunk in chunks]
        sizes = [round(chunk.total_compressed_size * share) for chunk in chunks]
        source.announce(range(at, at + size) for at, size in zip(starts, sizes, strict=True))


def _streamed(file: "pq.ParquetFile", column: str, group: int, at_once: int) -> Iterator[Any]:
    for batch in file.iter_batches(at_once, [group], columns=[column], use_threads=False):
        yield from batch.column(column).to_pylist()


def _is_media(kind: "pa.DataType") -> bool:
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return not {"bytes", "array"}.isdisjoint(kind.names)
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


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
