"""A Parquet file of vectors as a model. docs/formats.md describes its columns."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mveb_sdk.data.cells import as_text, column_key, seconds
from mveb_sdk.data.paths import AUDIO_SUFFIXES, IMAGE_SUFFIXES, VIDEO_SUFFIXES, printable, suffix
from mveb_sdk.embedders.embedder import Embedder
from mveb_sdk.embedders.routing import EmbedderLoader, EmbedderTools, RecordedFacts
from mveb_sdk.encoders import MODALITIES, Context, Modality, ModelSpec
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.encoders.spec import ContextField
from mveb_sdk.errors import DataError, UsageError, unknown_name
from mveb_sdk.footage.tables.time_columns import BOUNDS, headers_of, unit_of
from mveb_sdk.media.digests import digest_of_values, file_digests
from mveb_sdk.media.hashing import stamp_of
from mveb_sdk.media.inspector import Inspector
from mveb_sdk.results.layout import without_paths
from mveb_sdk.rules import RULES, Rules
from mveb_sdk.wording import refuse, some

FORMAT = 1
SHAPED_FORMAT = 2
"""The format of a file whose vectors are centred or smaller. A new query must then be shaped to match."""
METADATA_KEY = "mveb_sdk"
CONTEXT_FIELDS: tuple[ContextField, ...] = get_args(ContextField)
COLUMNS = {
    "file_name": pa.string(), "start": pa.float64(), "end": pa.float64(), "text": pa.string(),
    "modality": pa.string(), **dict.fromkeys(CONTEXT_FIELDS, pa.string()),
    "model": pa.string(), "revision": pa.string(), "similarity": pa.string(), "fusion": pa.string(),
    "folder": pa.string(), "sha256": pa.string(), "file_seconds": pa.float64(),
    "same_footage": pa.string(), "same_footage_and_sound": pa.string(),
    "damaged": pa.string(), "no_audio": pa.bool_(), "checksums": pa.string(),
}  # fmt: skip
"""The columns besides `vector`. They hold what a score depends on, since pandas drops a file's metadata."""
_OTHER_HEADERS = {
    "file_name": ("file", "filepath", "path", "videopath", "video", "videoid", "clip"),
    "text": ("caption",),
}
_VECTOR_HEADERS = ("vector", "vectors", "embedding", "embeddings")
_PACKED = {"ubinary": 0, "binary": 128}
"""The names that sentence-transformers gives to packed bits, each with what it subtracts from each byte."""
_PRECISIONS = (*_PACKED, "int8", "uint8", "float32")
_SPREAD_OF_PACKED_BITS = 55
_ROWS_AT_ONCE = 1024
logger = logging.getLogger(__name__)
_SOUND_ALONE = AUDIO_SUFFIXES - VIDEO_SUFFIXES
_PLAIN_STEMS = ("vectors", "embeddings", "features")
_INHERITED = (
    "sampling",
    "paradigm",
    "n_parameters",
    "license",
    "release_date",
    "training_datasets",
    "train_split_only",
)


def context_cell(context: Context, field: ContextField) -> str:
    """Return one field of a context as the text of its cell, which is empty if the field is not set."""
    return "+".join(sorted(context.counterpart)) if field == "counterpart" else getattr(context, field) or ""


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    """Open a Parquet file. An error in opening or reading it becomes a `DataError`."""
    try:
        with path.open("rb") as file:
            yield pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{path}: no readable Parquet ({getattr(error, 'strerror', error)}).") from None


def _parts(path: Path) -> list[Path]:
    """Return the Parquet file itself, or the parts in a folder. Raise `DataError` for other content."""
    if not path.is_dir():
        return [path]
    parts = sorted(path.glob("[!._]*"))
    if not parts or any(part.is_dir() or suffix(part.name) != ".parquet" for part in parts):
        raise DataError(
            f"{path} must be a Parquet file, or a folder of only Parquet parts. Join partitions with "
            f"`pandas.read_parquet({path.name!r}).to_parquet('vectors.parquet')`."
        )
    return parts


def _stamps(path: Path) -> tuple[str | None, ...]:
    """Return values that change when any part of the file does."""
    return tuple(map(stamp_of, _parts(path)))


def written_facts(path: Path) -> dict[str, Any]:
    """Return the facts that `embed` stored in the file's metadata. Empty if another program wrote the file.

    Raises `DataError` if the file is unreadable or of another format.
    """
    with _opened(path) as file:
        text = (file.metadata.metadata or {}).get(METADATA_KEY.encode())
    facts: dict[str, Any] = json.loads(text) if text else {}
    if facts and facts.get("format") not in (FORMAT, SHAPED_FORMAT):
        raise DataError(f"{path} is of format {facts.get('format')}, which is unknown. Upgrade mveb-sdk.")
    return facts


class VectorTable:
    """The table in a file of vectors. It holds all columns but the vectors, which are read when needed.

    Raises `DataError` if the file has no rows, or its columns cannot be understood.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.parts, self._stamps = _parts(path), _stamps(path)
        self.facts = written_facts(self.parts[0])
        with _opened(self.parts[0]) as file:
            all_headers = file.schema_arrow.names
            self._vector_header = self._find_vectors(file.schema_arrow)
        headers = self._find_others([header for header in all_headers if header != self._vector_header])
        self.size = 0
        cells: dict[str, list[Any]] = {name: [] for name in headers}
        for part in self.parts:
            with _opened(part) as file:
                if set(file.schema_arrow.names) != set(all_headers):
                    raise DataError(f"{part} has other columns than {self.parts[0].name}. Keep one model's.")
                rows = file.metadata.num_rows
                for name, header in headers.items():
                    column = file.read([header], use_threads=False).column(0)
                    cells[name] += self._cells(name, column) or [None] * rows
                self.size += rows
        self._columns = {name: each for name, each in cells.items() if each.count(None) < self.size}
        for name in self._columns.keys() & {"start", "end"}:
            self._columns[name] = self._in_seconds(headers[name], self._columns[name])
        if not self.size:
            raise DataError(f"{path} has no rows.")
        self._blank = [None] * self.size
        self._precision = _only_value(self, "precision")
        self._check_precision()

    def _in_seconds(self, header: str, times: list[Any]) -> list[Any]:
        """Convert times to seconds from the unit in their header. Refuse a unit that is not of time."""
        unit = unit_of(header)
        if unit and not unit.in_a_second:
            raise DataError(f"{self.path}: {header!r} does not count time. Write seconds.")
        units_per_second = (unit and unit.in_a_second) or 1
        return [time and time / units_per_second for time in times]

    def _check_precision(self) -> None:
        """Refuse an unknown precision, one that the first rows contradict, or packed bits without one.

        Packed bits spread evenly over a byte's range, while quantised values crowd around its middle.
        """
        values = np.concatenate(_arrays(next(self._batches(np.arange(1)))[1]))
        if self._precision not in (None, *_PRECISIONS):
            raise unknown_name(
                "precision", self._precision, _PRECISIONS, f"Write one of {some(_PRECISIONS)}."
            )
        values = values[np.isfinite(values)]
        are_bytes = values.size and (values % 1 == 0).all() and np.ptp(values) < 256
        if self._precision in _PACKED and not are_bytes:
            raise DataError(f"{self.path}: its precision is {self._precision}, but its values are no bytes.")
        if are_bytes and not self._precision and values.std() > _SPREAD_OF_PACKED_BITS:
            packed, plain = ("binary", "int8") if values.min() < 0 else ("ubinary", "uint8")
            raise DataError(
                f"{self.path}: the vectors' values are bytes, each of which may hold eight packed bits. "
                f"Add a column `precision` that says `{packed}` if they do, or `{plain}` if they do not."
            )

    def _unpacked(self, vector: Matrix) -> Matrix:
        """Unpack a vector of packed bits to -1 and 1. Any other vector is returned unchanged.

        The cosine of such vectors ranks as the Hamming distance does.
        """
        if self._precision not in _PACKED or not np.isfinite(vector).all():
            return vector
        bits = np.unpackbits((vector + _PACKED[self._precision]).astype(np.uint8))
        return np.float32(2) * bits - 1

    def __getitem__(self, name: str) -> Sequence[Any]:
        """Return a column's cells, with `None` for an empty one. An absent column has only empty cells."""
        return self._columns.get(name) or self._blank

    def values(self, name: str) -> set[Any]:
        """Return the distinct values in a column, without `None`."""
        return set(self[name]) - {None}

    def _find_vectors(self, schema: pa.Schema) -> str:
        """Return the header of the column of vectors. Raises `DataError` unless exactly one fits."""
        list_headers = [field.name for field in schema if _holds_vectors(field.type)]
        matches = [name for name in list_headers if column_key(name) in _VECTOR_HEADERS] or list_headers
        if len(matches) != 1:
            raise DataError(
                f"{self.path} needs one column with a list of numbers in each row, and has {len(matches)} "
                f"among {some(schema.names)}. Put the vectors into one named `vector`."
            )
        return str(matches[0])

    def _find_others(self, headers: Sequence[str]) -> dict[str, str]:
        """Return the file's header for each known column that it has, and warn of unused headers.

        Raises `DataError` if two headers name one column, or if there is neither a file name nor a text.
        """
        header_by_column = {}
        for name in (*COLUMNS, "precision"):
            keys = (column_key(name), *_OTHER_HEADERS.get(name, ()))
            for matches in ([header for header in headers if column_key(header) == key] for key in keys):
                if name in ("start", "end"):
                    matches = headers_of(BOUNDS["start" if name == "start" else "end"], headers)
                if len(matches) > 1:
                    raise DataError(f"{self.path}: the headers {some(matches)} name one column twice.")
                if matches:
                    header_by_column[name] = matches[0]
                    break
        if not header_by_column.keys() & {"file_name", "text"}:
            raise DataError(f"{self.path} has no `file_name` or `text` column to say what each vector is of.")
        unused = [
            other
            for other in headers
            if other not in header_by_column.values() and not other.startswith("__index_level")
        ]
        if unused:
            logger.warning("%s: the columns %s are not used.", self.path, some(unused))
        return header_by_column

    def _cells(self, name: str, column: pa.ChunkedArray) -> list[Any] | None:
        """Return a column's cells as Python values, or `None` if all are empty. Times may be given as text.

        Raises `DataError` for a nested column, or a time that cannot be read.
        """
        if column.null_count == len(column):
            return None
        if pa.types.is_nested(column.type):
            raise DataError(f"{self.path}: the column {name!r} must hold one value a row.")
        cells = [None if cell != cell else cell for cell in column.to_pylist()]  # pandas writes NaN for blank
        if name == "precision" or COLUMNS[name] == pa.string():
            texts = {cell: as_text(cell) for cell in set(cells) - {None}}  # so that rows share a value
            return list(map(texts.get, cells))
        if COLUMNS[name] == pa.bool_() or pa.types.is_floating(column.type):
            return cells
        times = [None if cell in (None, "") else seconds(as_text(cell)) for cell in cells]
        refuse(
            f"{self.path}, row {row + 1}: {name!r} holds {cell!r}. Write seconds."
            for row, (cell, time) in enumerate(zip(cells, times, strict=True))
            if time is None and cell not in (None, "")
        )
        return times

    def vectors(self, rows: Iterable[int]) -> Iterator[dict[int, Matrix]]:
        """Read the vectors of these rows, and yield them a part at a time, by row number.

        A missing number is NaN, and a missing vector is empty. Raises `DataError` if the file has changed.
        """
        wanted = np.unique(np.fromiter(rows, int))
        if _stamps(self.path) != self._stamps:
            raise DataError(f"{self.path} changed during the run. Run again.")
        for start, batch in self._batches(wanted):
            batch_rows = _between(wanted, start, start + len(batch))
            vectors = map(self._unpacked, _arrays(batch.take(batch_rows - start)))
            yield dict(zip(batch_rows.tolist(), vectors, strict=True))
        pa.default_memory_pool().release_unused()

    def _batches(self, wanted: Any) -> Iterator[tuple[int, pa.Array]]:
        """Yield the vectors of each row group that has a wanted row, in batches, with their first rows."""
        group_end = 0
        for part in self.parts:
            with _opened(part) as file:
                for group in range(file.num_row_groups):
                    start = group_end
                    group_end += file.metadata.row_group(group).num_rows
                    if not len(_between(wanted, start, group_end)):
                        continue
                    for batch in file.iter_batches(_ROWS_AT_ONCE, [group], [self._vector_header], False):
                        yield start, batch.column(0)
                        start += len(batch)


def _holds_vectors(kind: pa.DataType) -> bool:
    """Say whether an Arrow type is a list of numbers, or an extension type that is stored as one."""
    kind = getattr(kind, "storage_type", kind)
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return bool(is_list and (pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)))


def _between(rows: Any, first: int, stop: int) -> Any:
    """Return those of the sorted row numbers that are at least `first` and below `stop`."""
    return rows[slice(*np.searchsorted(rows, [first, stop]))]


def _arrays(lists: pa.Array) -> list[Matrix]:
    """Return each list of an Arrow array as a vector, in float32 unless it is float64. A null is empty."""
    lists = getattr(lists, "storage", lists)
    dtype = np.float64 if pa.types.is_float64(lists.type.value_type) else np.float32
    values = lists.flatten().to_numpy(zero_copy_only=False).astype(dtype)
    ends = np.cumsum(lists.value_lengths().fill_null(0).to_numpy())
    return np.split(values, ends)[:-1]


@dataclass(frozen=True)
class VectorFile(EmbedderLoader):
    """A file of vectors that stands in for a model. Its embedder looks items up, and encodes nothing."""

    table: VectorTable
    modalities: Sequence[tuple[Modality, ...]]
    """The modalities of each row."""
    goes_by_name = True

    def open_embedder(self, tools: EmbedderTools) -> Embedder:
        """Return an embedder that answers requests by looking their vectors up in this file."""
        from mveb_sdk.external.vector_lookup import FileEmbedder

        return FileEmbedder(self, tools.inspector, tools.skip_bad)

    def recorded_facts(self, inspector: Inspector) -> RecordedFacts:
        """Return an inspector that answers from the file's columns, and asks `inspector` for the rest."""
        from mveb_sdk.external.recorded import RecordedInspector
        from mveb_sdk.external.vector_lookup import FileNames

        recorded = RecordedInspector(inspector, self.table, FileNames.of(self.table))
        return RecordedFacts(len(self.table.values("same_footage")), recorded)

    def check_experiment(self, experiment: Mapping[str, Any], rules: Rules) -> None:
        """Raise `UsageError` for a setting or a protocol that would need other vectors than the file has."""
        if unfit_settings := experiment.keys() - {"protocol", "limit", "seed", "step"}:
            raise UsageError(
                f"The vectors in {self.table.path.name} are made already, so the setting "
                f"{max(unfit_settings)} cannot apply."
            )
        protocol = self.table.facts.get("protocol", rules.name)
        file_rules = RULES.get(protocol, rules)
        # Reading frames as they are shown changes only the vectors of HDR and variable frame rates.
        has_other_frames = file_rules.reads_frames_as_shown != rules.reads_frames_as_shown
        if file_rules.samples_by_stride != rules.samples_by_stride or (
            has_other_frames and self.table.facts.get("depends_on_protocol")
        ):
            raise UsageError(f"{self.table.path.name} was embedded for --protocol {protocol}. Pass that.")


def vector_file(path: Path) -> VectorFile:
    """Return the file of vectors at `path` as a model. A recent reading is reused if the file is unchanged.

    Raises `UsageError` if there is no such file, and `DataError` if its content cannot be used.
    """
    if not path.exists():
        raise UsageError(f"There is no file of vectors '{path}'. `mveb-sdk embed` writes one.")
    return _read(path.absolute(), _stamps(path))


@lru_cache(maxsize=2)
def _read(path: Path, stamps: tuple[str | None, ...]) -> VectorFile:
    """Read a file of vectors, and derive its model's spec.

    `stamps` is only there so that a changed file misses the cache.
    """
    table = VectorTable(path)
    modalities = _modalities(table)
    mixes = set(modalities)
    model = _only_value(table, "model")
    _only_value(table, "revision")
    by_part = file_digests(table.parts)
    digests = [by_part.get(part, "") for part in table.parts]
    digest = (digest_of_values(digests) if path.is_dir() else digests[0])[:16]
    name = (model or table.path.parent.name) if path.stem.casefold() in _PLAIN_STEMS else path.stem
    inherited = {key: value for key, value in table.facts.get("spec", {}).items() if key in _INHERITED}
    spec = ModelSpec(
        **inherited,
        name=f"vectors/{without_paths(printable(name))}",
        revision=digest,
        adapted_from=without_paths(model),
        modalities={modality for mix in mixes for modality in mix},
        similarity=_only_value(table, "similarity") or "cosine",
        fusion=_only_value(table, "fusion") or ("joint" if max(map(len, mixes)) > 1 else "sum"),
        ignores={field for field in CONTEXT_FIELDS if not table.values(field)},
    )
    return VectorFile(spec, digest, table, modalities)


def _only_value(table: VectorTable, name: str) -> Any:
    """Return the one value of a column, or `None` if it is empty. Raises `DataError` if it has several."""
    values = table.values(name)
    if len(values) > 1:
        raise DataError(f"{table.path} mixes vectors of the {name} {some(sorted(values))}. Split the file.")
    return next(iter(values), None)


def _modalities(table: VectorTable) -> list[tuple[Modality, ...]]:
    """Return each row's modalities: those in its `modality` cell, or else what its file or text implies.

    Raises a `DataError` that lists the rows whose cells are unclear or incomplete.
    """
    mixes, faults = [], []
    cells = zip(table["modality"], table["file_name"], table["text"], strict=True)
    for row, (written, file, text) in enumerate(cells, start=1):
        mix = _mix(written or (modality_of_file(file) if file else "text"))
        mixes.append(mix)
        if not mix:
            fault = f"{written!r} is no modality. Write {', '.join(MODALITIES)}, or several joined by +."
        elif file and text and not written:
            fault = "it has a file and a text. Say in a `modality` column which of them its vector is of."
        elif ("text" in mix and text is None) or (mix != ("text",) and not file):
            fault = "its file name or text is blank. Fill it in, or remove the row."
        else:
            continue
        faults.append(f"{table.path}, row {row}: {fault}")
    refuse(faults)
    return mixes


def modality_of_file(file_name: str) -> Modality:
    """Return the modality that a file name's extension implies. The default is video."""
    ending = suffix(file_name)
    return "image" if ending in IMAGE_SUFFIXES else "audio" if ending in _SOUND_ALONE else "video"


@lru_cache(maxsize=64)
def _mix(written: str) -> tuple[Modality, ...]:
    """Parse a cell such as `video+audio` into modalities. The result is empty if it names anything else."""
    names = {name.strip() for name in written.casefold().split("+")}
    return tuple(name for name in MODALITIES if name in names) if names <= set(MODALITIES) else ()
