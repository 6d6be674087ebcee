"""Vectors and file hashes that outlive a run, in one SQLite file."""

import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from mveb_sdk.database import Database, Layout
from mveb_sdk.embedders.editions import Edition
from mveb_sdk.embedders.embedder import DecodeFacts, Embedding, Key
from mveb_sdk.encoders import MODALITIES

STORE_FILE = "vectors.sqlite"
_SECONDS_BETWEEN_COMMITS = 0.25
_TABLES = """
CREATE TABLE IF NOT EXISTS vectors (
    key BLOB PRIMARY KEY, model TEXT NOT NULL, used REAL NOT NULL, checksum INTEGER NOT NULL,
    dtype TEXT NOT NULL, notes TEXT NOT NULL, device TEXT NOT NULL,
    model_seconds REAL NOT NULL, feed_seconds REAL NOT NULL, data BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS vectors_by_use ON vectors (used);
CREATE TABLE IF NOT EXISTS digests (key TEXT PRIMARY KEY, digest TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS editions (salt TEXT PRIMARY KEY, model TEXT NOT NULL, footprint BLOB NOT NULL);
"""
SCHEMA = Layout(
    2, _TABLES, {"vectors": "used", "digests": "rowid", "editions": "rowid"}, "new vectors are not saved"
)


def _checksum(key: Key, dtype: str, notes: str, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(key + f"{dtype}{notes}".encode()))


def _to_notes(facts: DecodeFacts) -> str:
    """The `notes` column."""
    words = [f"content_{checksum}" for checksum in facts.checksums] + [f"damaged_{m}" for m in facts.damaged]
    return " ".join(words + ["no_audio"] * facts.no_audio)


def _from_notes(notes: str) -> DecodeFacts:
    words = notes.split()
    checksums = tuple(int(word.removeprefix("content_")) for word in words if word.startswith("content_"))
    return DecodeFacts(
        checksums, tuple(m for m in MODALITIES if f"damaged_{m}" in words), "no_audio" in words
    )


class Store:
    """With no folder, it holds nothing."""

    def __init__(self, folder: Path | None, limit_gb: float) -> None:
        self._database = Database(folder and folder / STORE_FILE, SCHEMA, limit_gb * 1e9)
        self._unsaved: list[Sequence[Any]] = []
        self._committed = -inf

    def close(self) -> None:
        self._commit_vectors()
        self._database.close()

    def reserve(self, keys: Sequence[Key]) -> set[Key]:
        """Those that it holds. They count as used, so that a run's new vectors do not push them out."""
        held = {key for (key,) in self._rows("vectors", "key", keys)}
        now = time.time()
        self._database.write("UPDATE vectors SET used = ? WHERE key = ?", [(now, key) for key in held])
        return held

    def vectors(self, keys: Sequence[Key]) -> dict[Key, Embedding]:
        columns = "key, checksum, dtype, notes, data, device, model_seconds, feed_seconds"
        return {
            key: Embedding(np.frombuffer(data, dtype), _from_notes(notes), *cost)
            for key, checksum, dtype, notes, data, *cost in self._rows("vectors", columns, keys)
            if isinstance(data, bytes) and checksum == _checksum(key, dtype, notes, data)
        }

    def save(self, model: str, embeddings: Mapping[Key, Embedding]) -> None:
        """Quick batches share a commit, which costs more than they do."""
        rows, now = self._unsaved, time.time()
        for key, new in embeddings.items():
            dtype, notes, data = new.vector.dtype.str, _to_notes(new.facts), new.vector.tobytes()
            cost = (new.device, new.model_seconds, new.feed_seconds)
            rows.append((key, model, now, _checksum(key, dtype, notes, data), dtype, notes, *cost, data))
        if time.monotonic() - self._committed >= _SECONDS_BETWEEN_COMMITS:
            self._commit_vectors()

    def _commit_vectors(self) -> None:
        rows, self._unsaved = self._unsaved, []
        if rows:
            self._database.write("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            self._committed = time.monotonic()

    def forget(self, keys: Sequence[Key]) -> None:
        self._commit_vectors()
        self._database.write("DELETE FROM vectors WHERE key = ?", [(key,) for key in keys])

    def editions(self, model: str) -> list[Edition]:
        """Of the model with this identity, the latest first."""
        found = []
        for _, salt, packed in sorted(self._rows("editions", "rowid, salt, footprint", [model], "model")):
            with suppress(zlib.error, ValueError, TypeError):
                found.append(Edition.from_text(salt, zlib.decompress(packed).decode()))
        return found[::-1]

    def save_edition(self, model: str, edition: Edition) -> None:
        row = (edition.salt, model, zlib.compress(edition.as_text().encode(), 1))
        self._database.write("INSERT OR REPLACE INTO editions VALUES (?, ?, ?)", [row])

    def forget_edition(self, edition: Edition) -> None:
        self._database.write("DELETE FROM editions WHERE salt = ?", [(edition.salt,)])

    def digests(self, places: Sequence[str]) -> dict[str, str]:
        return dict(self._rows("digests", "key, digest", places))

    def remember_digests(self, digests: Mapping[str, str]) -> None:
        self._database.write("INSERT OR REPLACE INTO digests VALUES (?, ?)", list(digests.items()))

    def _rows(self, table: str, columns: str, keys: Sequence[Key | str], by: str = "key") -> Iterator[Any]:
        self._commit_vectors()
        return self._database.rows(table, columns, keys, by)
