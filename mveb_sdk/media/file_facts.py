"""What was learnt about files, kept between runs for as long as a file's stamp stays the same."""

import hashlib
import logging
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from mveb_sdk.errors import StorageError

FACTS_FORMAT = 1
FACTS_FILE = "file-facts.sqlite"
_LIMIT_BYTES = 2e9
_BUSY_SECONDS = 30
_KEYS_PER_QUERY = 500
_BYTES_IN_USE = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_DROP_OLDEST = "DELETE FROM facts WHERE rowid IN (SELECT rowid FROM facts ORDER BY rowid LIMIT 64)"
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS facts (key BLOB PRIMARY KEY, checksum INTEGER NOT NULL, fact BLOB NOT NULL);
PRAGMA user_version = {FACTS_FORMAT};
COMMIT;
"""

logger = logging.getLogger(__name__)


def fact_key(*about: object) -> bytes:
    return hashlib.sha256(ascii(about).encode()).digest()[:16]


class FactStore:
    """A fault of it costs time, never the run. With no folder, it holds nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder and folder / FACTS_FILE
        self._database: sqlite3.Connection | None = None
        self._can_write = True

    def close(self) -> None:
        if self._database:
            self._database.close()

    def read(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        with self._surviving_faults():
            remaining = iter(keys)
            while (some := list(islice(remaining, _KEYS_PER_QUERY))) and (database := self._opened()):
                query = f"SELECT key, checksum, fact FROM facts WHERE key IN ({','.join('?' * len(some))})"
                for key, checksum, fact in database.execute(query, some).fetchall():
                    if isinstance(fact, bytes) and checksum == zlib.crc32(key + fact):
                        found[key] = fact
        return found

    def save(self, facts: Mapping[bytes, bytes]) -> None:
        with self._surviving_faults():
            if facts and self._can_write and (database := self._opened()):
                rows = [(key, zlib.crc32(key + fact), fact) for key, fact in facts.items()]
                with database:
                    database.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", rows)
                    while database.execute(_BYTES_IN_USE).fetchone()[0] > _LIMIT_BYTES:
                        if not database.execute(_DROP_OLDEST).rowcount:
                            break

    def _opened(self) -> sqlite3.Connection | None:
        """At first use, so that a run which asks nothing about files leaves no store."""
        if self._path and self._can_write and not self._database:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, isolation_level="IMMEDIATE")
            try:
                (found,) = database.execute("PRAGMA user_version").fetchone()
                if found > FACTS_FORMAT:
                    raise StorageError(f"it has format {found}, which needs a newer mveb-sdk")
                if found == 0:
                    database.executescript(_SCHEMA)
            except BaseException:
                database.close()
                raise
            self._database = database
        return self._database

    @contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, StorageError) as error:
            if self._can_write:
                logger.warning(
                    "%s cannot be used fully (%s), so the next run will search the files for copies again. "
                    "Scores are not affected. Free some space, or run `mveb-sdk cache clear`.",
                    self._path,
                    error,
                )
            self._can_write = False
