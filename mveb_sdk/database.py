"""An SQLite file of the cache: versioned, limited in size, and never the cause of a failed run."""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mveb_sdk.errors import StorageError

_QUIET_SECONDS, _BUSY_SECONDS = 3, 30
_KEYS_PER_QUERY = 500
_BYTES_IN_USE = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""

T = TypeVar("T")
logger = logging.getLogger(__name__)


class Layout(NamedTuple):
    format: int
    tables: str
    """Statements that add whatever an earlier format lacks."""
    ages: Mapping[str, str]
    """The tables in the order in which they give up rows, each with the column that tells the oldest."""
    cost_of_a_fault: str
    migrate: Callable[[sqlite3.Connection, int, str], None] | None = None
    """Told the file's format, and whether to put what it adds into `main` or into `temp`."""


def connect(path: Path, layout: Layout) -> sqlite3.Connection:
    # The rollback journal, unlike WAL, also works on network drives and in read-only folders.
    path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, timeout=_QUIET_SECONDS, isolation_level="IMMEDIATE")
    try:
        found = _format(database)
        if found > layout.format:
            raise StorageError(f"it has format {found}, which needs a newer mveb-sdk")
        if found < layout.format:
            _upgrade(database, layout)
    except BaseException:
        database.close()
        raise
    return database


def _is_locked(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def _format(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _upgrade(database: sqlite3.Connection, layout: Layout) -> None:
    try:
        with database:
            database.executescript(f"PRAGMA auto_vacuum = FULL; BEGIN IMMEDIATE; {layout.tables}")
            found = _format(database)  # another run may have been first
            if layout.migrate and 0 < found < layout.format:
                layout.migrate(database, found, "main")
            database.execute(f"PRAGMA user_version = {layout.format}")
    except sqlite3.OperationalError as error:
        if _is_locked(error) or not (layout.migrate and _format(database)):
            raise
        with database:  # one that takes no writes can still be read
            layout.migrate(database, _format(database), "temp")


class Database:
    """It opens at its first use. With no path, it holds nothing."""

    def __init__(self, path: Path | None, layout: Layout, limit_bytes: float) -> None:
        self._path, self._layout, self._limit_bytes = path, layout, limit_bytes
        self._connection: sqlite3.Connection | None = None
        self._can_write = True

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def rows(self, table: str, columns: str, keys: Sequence[bytes | str], by: str = "key") -> Iterator[Any]:
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            query = f"SELECT {columns} FROM {table} WHERE {by} IN ({','.join('?' * len(some))})"
            yield from self._attempt(partial(_fetch, query, some)) or ()

    def write(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        def commit(connection: sqlite3.Connection) -> None:
            with connection:
                connection.executemany(statement, rows)
                self._trim(connection)

        if rows and self._can_write:
            self._attempt(commit)

    def _attempt(self, use: Callable[[sqlite3.Connection], T]) -> T | None:
        """It says when it has to wait, and does without a file that stays locked."""
        deadline = time.monotonic() + _BUSY_SECONDS
        for tries in count():
            try:
                connection = self._opened()
                return use(connection) if connection else None
            except (sqlite3.Error, OSError, StorageError, UnicodeError) as error:
                if not _is_locked(error) or time.monotonic() > deadline:
                    self._give_up(error)
                    break
                if not tries:
                    logger.warning(
                        "Waiting up to %d s for %s, which another run has locked.", _BUSY_SECONDS, self._path
                    )
                time.sleep(0.05)  # SQLite does not wait where that could deadlock
        return None

    def _opened(self) -> sqlite3.Connection | None:
        if self._path and self._can_write and not self._connection:
            self._connection = connect(self._path, self._layout)
        return self._connection

    def _trim(self, connection: sqlite3.Connection) -> None:
        for table, age in self._layout.ages.items():
            oldest = f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} ORDER BY {age} LIMIT 16)"
            while connection.execute(_BYTES_IN_USE).fetchone()[0] > self._limit_bytes:
                if not connection.execute(oldest).rowcount:
                    break

    def _give_up(self, error: Exception) -> None:
        if self._can_write:
            logger.warning(
                "The cache %s cannot be used fully (%s), so %s. Scores are not affected. Free some "
                "space, choose another --cache-dir, or run `mveb-sdk cache clear`.",
                self._path,
                error,
                self._layout.cost_of_a_fault,
            )
        self._can_write = False
        if _is_locked(error):  # each read would wait again
            self.close()
            self._connection = None


def _fetch(query: str, keys: Sequence[bytes | str], connection: sqlite3.Connection) -> list[Any]:
    return connection.execute(query, keys).fetchall()
