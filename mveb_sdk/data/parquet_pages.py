"""Single values of a binary Parquet column, read by the page index, which pyarrow writes but cannot use.

Only plain pages without blanks are read. Rows on any other page are left to pyarrow. The numbers are
field ids of the format's parquet.thrift.
"""

import io
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    import pyarrow.parquet as pq

_CODECS = {"UNCOMPRESSED": None, "SNAPPY": "snappy", "ZSTD": "zstd", "GZIP": "gzip"}
_DATA_PAGE, _DATA_PAGE_V2, _PLAIN = 0, 3, 0
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _, _STRUCT = range(1, 13)


def can_read_pages(metadata: "pq.FileMetaData", group: int, leaf: int) -> bool:
    chunk = metadata.row_group(group).column(leaf)
    is_flat = not metadata.schema.column(leaf).max_repetition_level
    is_binary = chunk.physical_type == "BYTE_ARRAY"
    return bool(chunk.has_offset_index and chunk.compression in _CODECS and is_flat and is_binary)


def values_by_page(
    file: BinaryIO, metadata: "pq.FileMetaData", group: int, leaf: int, rows: Iterable[int]
) -> Iterator[tuple[int, bytes]]:
    """Those of `rows` that can be read so."""
    footer = io.BytesIO()
    metadata.write_metadata_file(footer)
    footer.seek(len(b"PAR1"))
    chunk = _struct(footer)[4][group][1][leaf]
    pages = _struct(_part(file, chunk[4], chunk[5]))[1]
    firsts = [*(page[3] for page in pages), metadata.row_group(group).num_rows]
    by_page: dict[int, list[int]] = {}
    for row in sorted(rows):
        by_page.setdefault(bisect_right(firsts, row) - 1, []).append(row)
    codec = _CODECS[metadata.row_group(group).column(leaf).compression]
    has_levels = metadata.schema.column(leaf).max_definition_level > 0
    for number, wanted in by_page.items():
        values = _values(_part(file, pages[number][1], pages[number][2]), codec, has_levels)
        if len(values) == firsts[number + 1] - firsts[number]:
            yield from ((row, values[row - firsts[number]]) for row in wanted)


def _part(file: BinaryIO, offset: int, size: int) -> io.BytesIO:
    file.seek(offset)
    return io.BytesIO(file.read(size))


def _values(page: io.BytesIO, codec: str | None, has_levels: bool) -> list[bytes]:
    import pyarrow as pa

    header = _struct(page)
    size = header[2]
    if header[1] == _DATA_PAGE_V2 and header[8][4] == _PLAIN:  # its levels stand before the body
        size -= len(page.read(header[8][5] + header[8][6]))
        codec, has_levels = codec if header[8].get(7, True) else None, False
    elif header[1] != _DATA_PAGE or header[5][2] != _PLAIN:
        return []
    body = io.BytesIO(pa.decompress(page.read(), size, codec, asbytes=True)) if codec else page
    # Each value starts with its length, and so do the levels in a body.
    parts = [body.read(int.from_bytes(length, "little")) for length in iter(lambda: body.read(4), b"")]
    return parts[has_levels:]


def _struct(source: io.BytesIO) -> dict[int, Any]:
    """In Thrift's compact protocol."""
    fields: dict[int, Any] = {}
    number = 0
    while head := source.read(1)[0]:
        step, kind = divmod(head, 16)
        number = number + step if step else _value(source, _I16)
        fields[number] = kind == _TRUE if kind in (_TRUE, _FALSE) else _value(source, kind)
    return fields


def _value(source: io.BytesIO, kind: int) -> Any:
    if kind == _STRUCT:
        return _struct(source)
    if kind in (_LIST, _SET):
        count, kind = divmod(source.read(1)[0], 16)
        return [_value(source, kind) for _ in range(_varint(source) if count == 15 else count)]
    if kind in (_I16, _I32, _I64):
        zigzag = _varint(source)
        return (zigzag >> 1) ^ -(zigzag & 1)
    return source.read(_varint(source) if kind == _BINARY else 8 if kind == _DOUBLE else 1)


def _varint(source: io.BytesIO) -> int:
    byte = source.read(1)[0]
    return byte if byte < 128 else byte - 128 + (_varint(source) << 7)
