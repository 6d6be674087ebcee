"""Writing vectors to Parquet, a part at a time."""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mveb_sdk.embedders.embedder import Embedding, Request
from mveb_sdk.encoders import ModelSpec
from mveb_sdk.errors import DataError, StorageError, UsageError
from mveb_sdk.external.export_rows import Row
from mveb_sdk.external.vector_file import (
    COLUMNS,
    CONTEXT_FIELDS,
    METADATA_KEY,
    context_cell,
    written_facts,
)
from mveb_sdk.external.vector_lookup import BETWEEN_FILES, folder_and_name
from mveb_sdk.files import move_into_place
from mveb_sdk.media.source import Source


class VectorWriter:
    """A writer of a Parquet file of vectors. The file appears whole at `finish`, or not at all.

    It replaces only a file that `embed` wrote, and raises `UsageError` for any other.
    """

    def __init__(self, path: Path) -> None:
        if path.suffix.casefold() != ".parquet":
            raise UsageError(f"Name the output as in vectors.parquet, not '{path}'.")
        if path.exists() and not _is_ours(path):
            raise UsageError(f"{path} is not from `embed`, so it will not be replaced. Choose another name.")
        self._path = path
        self._draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
        self._writer: pq.ParquetWriter | None = None
        self.rows = 0
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._draft.open("wb")
        except OSError as error:
            raise self._failed(error) from None

    def write(
        self,
        embedded: Sequence[Row],
        spec: ModelSpec,
        cells_of: Callable[[Source], Mapping[str, Any]],
    ) -> None:
        """Append these rows to the draft. `cells_of` gives a file's recorded facts."""
        if not embedded:
            return
        rows = [{**_row(each.request, each.embedding, spec, cells_of), **each.cells} for each in embedded]
        vectors = [each.embedding.vector for each in embedded]
        columns = COLUMNS | ({"precision": pa.string()} if "precision" in rows[0] else {})
        offsets = np.cumsum([0, *map(len, vectors)], dtype=np.int32)
        column = pa.ListArray.from_arrays(offsets, np.concatenate(vectors))
        table = pa.Table.from_pylist(rows, pa.schema(columns)).add_column(4, "vector", column)
        try:
            self._writer = self._writer or pq.ParquetWriter(
                self._file, table.schema, use_dictionary=[*columns]
            )
            self._writer.write_table(table.cast(self._writer.schema))
        except OSError as error:
            raise self._failed(error) from None
        self.rows += len(rows)

    def finish(self, facts: Mapping[str, Any], version: int) -> None:
        """Store `facts` as metadata and move the draft into place. Raises `DataError` if there is no row."""
        if not self._writer:
            raise DataError("There is nothing to embed.")
        text = json.dumps({"format": version, **facts}, sort_keys=True, default=sorted)
        try:
            self._writer.add_key_value_metadata({METADATA_KEY: text})
            self._writer.close()
            self._file.close()
            move_into_place(self._draft, self._path)
        except OSError as error:
            raise self._failed(error) from None

    def close(self) -> None:
        """Close the file, and delete the draft if it was not finished. System errors are ignored."""
        writer_steps = [self._writer.close] if self._writer else []
        for step in (*writer_steps, self._file.close, self._draft.unlink):
            with suppress(OSError):
                step()

    def _failed(self, error: OSError) -> StorageError:
        """Return the `StorageError` to raise for an error in writing."""
        return StorageError(f"Cannot write {self._path}: {error.strerror or error}.")


def _is_ours(path: Path) -> bool:
    """Say whether the file is one that `embed` wrote, in a known format."""
    with suppress(DataError):
        return bool(written_facts(path))
    return False


def _row(
    request: Request, embedding: Embedding, spec: ModelSpec, cells_of: Callable[[Source], Mapping[str, Any]]
) -> dict[str, Any]:
    """Return all cells of a request's row but the vector. Context that the model ignores is left out."""
    kind, facts = request.kind, embedding.facts
    ignored = spec.ignored_for(set(kind.modalities))
    row: dict[str, Any] = {
        "text": request.item.text,
        "modality": "+".join(kind.modalities),
        **{field: context_cell(kind.context, field) for field in CONTEXT_FIELDS if field not in ignored},
        "model": spec.name,
        "revision": spec.revision,
        "similarity": spec.similarity,
        "fusion": spec.fusion,
    }
    if sources := list(dict.fromkeys(request.item.media.values())):
        row["start"], row["end"] = sources[0].span or (None, None)
        row |= {
            "folder": folder_and_name(sources[0])[0],
            "file_name": BETWEEN_FILES.join(folder_and_name(source)[1] for source in sources),
            "sha256": BETWEEN_FILES.join(source.digest or "" for source in sources),
            "checksums": " ".join(map(str, facts.checksums)),
            "damaged": "+".join(facts.damaged) or None,
            "no_audio": facts.no_audio,
            **cells_of(sources[0]),
        }
    return row
