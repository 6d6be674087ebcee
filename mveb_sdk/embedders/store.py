"""Vectors and file hashes that outlive a run, in one SQLite file."""

import logging
import sqlite3
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from mveb_sdk.embedders.editions import Edition
from mveb_sdk.embedders.embedder import DecodeFacts, Embedding, Key
from mveb_sdk.encoders import MODALITIES
from mveb_sdk.errors import StorageError

STORE_FORMAT = 2
STORE_FILE = "vectors.sqlite"
_BUSY_SECONDS = 120
_KEYS_PER_QUERY = 500
_SECONDS_BETWEEN_COMMITS = 0.25
_BYTES_IN_USE = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS vectors (
    key BLOB PRIMARY KEY, model TEXT NOT NULL, used REAL NOT NULL, checksum INTEGER NOT NULL,
    dtype TEXT NOT NULL, notes TEXT NOT NULL, device TEXT NOT NULL,
    model_seconds REAL NOT NULL, feed_seconds REAL NOT NULL, data BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS vectors_by_use ON vectors (used);
CREATE TABLE IF NOT EXISTS digests (key TEXT PRIMARY KEY, digest TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS editions (salt TEXT PRIMARY KEY, model TEXT NOT NULL, footprint BLOB NOT NULL);
PRAGMA user_version = {STORE_FORMAT};
COMMIT;
"""

logger = logging.getLogger(__name__)


def connect(path: Path) -> sqlite3.Connection:
    # The rollback journal, unlike WAL, also works on network drives and in read-only folders.
    path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level="IMMEDIATE")
    try:
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found > STORE_FORMAT:
            raise StorageError(f"it has format {found}, which needs a newer mveb-sdk")
        if found == 0:
            database.executescript(_SCHEMA)
        elif found < STORE_FORMAT:
            with suppress(sqlite3.OperationalError):  # one that takes no writes can still be read
                database.executescript(_SCHEMA)
    except BaseException:
        database.close()
        raise
    return database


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
    """A fault of the cache costs time, never the run. With no folder, it holds nothing."""

    def __init__(self, folder: Path | None, limit_gb: float) -> None:
        self._path = folder and folder / STORE_FILE
        self._limit_bytes = limit_gb * 1e9
        self._database: sqlite3.Connection | None = None
        self._can_write = True
        self._unsaved: list[Sequence[Any]] = []
        self._committed = -inf
        if self._path:
            with self._surviving_faults():
                self._database = connect(self._path)

    def close(self) -> None:
        if self._database:
            self._commit_vectors()
            self._database.close()

    def reserve(self, keys: Sequence[Key]) -> set[Key]:
        """Those that it holds. They count as used, so that a run's new vectors do not push them out."""
        held = {key for (key,) in self._rows("vectors", "key", keys)}
        now = time.time()
        self._write("UPDATE vectors SET used = ? WHERE key = ?", [(now, key) for key in held])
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
            self._write("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            self._committed = time.monotonic()

    def forget(self, keys: Sequence[Key]) -> None:
        self._commit_vectors()
        self._write("DELETE FROM vectors WHERE key = ?", [(key,) for key in keys])

    def editions(self, model: str) -> list[Edition]:
        """Of the model with this identity, the latest first."""
        found = []
        for _, salt, packed in sorted(self._rows("editions", "rowid, salt, footprint", [model], "model")):
            with suppress(zlib.error, ValueError, TypeError):
                found.append(Edition.from_text(salt, zlib.decompress(packed).decode()))
        return found[::-1]

    def save_edition(self, model: str, edition: Edition) -> None:
        row = (edition.salt, model, zlib.compress(edition.as_text().encode(), 1))
        self._write("INSERT OR REPLACE INTO editions VALUES (?, ?, ?)", [row])

    def forget_edition(self, edition: Edition) -> None:
        self._write("DELETE FROM editions WHERE salt = ?", [(edition.salt,)])

    def digests(self, places: Sequence[str]) -> dict[str, str]:
        return dict(self._rows("digests", "key, digest", places))

    def remember_digests(self, digests: Mapping[str, str]) -> None:
        self._write("INSERT OR REPLACE INTO digests VALUES (?, ?)", list(digests.items()))

    def _rows(self, table: str, columns: str, keys: Sequence[Key | str], by: str = "key") -> Iterator[Any]:
        if not self._database:
            return
        self._commit_vectors()
        with self._surviving_faults():
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                some = keys[start : start + _KEYS_PER_QUERY]
                query = f"SELECT {columns} FROM {table} WHERE {by} IN ({','.join('?' * len(some))})"
                yield from self._database.execute(query, some).fetchall()

    def _write(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        if self._database and self._can_write and rows:
            with self._surviving_faults(), self._database as transaction:
                transaction.executemany(statement, rows)
                self._trim(transaction)

    def _trim(self, database: sqlite3.Connection) -> None:
        """Drop the vectors that went unused the longest, and last the rest, to fit the limit."""
        for table, age in (("vectors", "used"), ("digests", "rowid"), ("editions", "rowid")):
            oldest = f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} ORDER BY {age} LIMIT 16)"
            while database.execute(_BYTES_IN_USE).fetchone()[0] > self._limit_bytes:
                if not database.execute(oldest).rowcount:
                    break

    @contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, StorageError, UnicodeError) as error:
            if self._can_write:
                logger.warning(
                    "The cache %s cannot be used fully (%s), so new vectors are not saved. Scores are not "
                    "affected. Free some space, choose another --cache-dir, or run `mveb-sdk cache clear`.",
                    self._path,
                    error,
                )
            self._can_write = False
