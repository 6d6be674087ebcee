"""Bringing a vector cache of an earlier format up to date, once."""

import json
import sqlite3
import zlib
from contextlib import suppress
from pathlib import Path

from mveb_sdk.media.digests import digests_kept_in, file_digests

GENERATIONS = "generations (model TEXT, salt TEXT, facts TEXT NOT NULL, PRIMARY KEY (model, salt))"


def migrate(database: sqlite3.Connection, found: int, place: str) -> None:
    """The vectors stay as they are. They become generations of unknown contents, for a model to claim."""
    database.execute(f"CREATE TABLE IF NOT EXISTS {place}.{GENERATIONS}")
    # Format 1 had no salt, and knew a model by its name alone. Format 2 may still hold such vectors.
    database.execute("INSERT OR IGNORE INTO generations SELECT DISTINCT model, '', '{}' FROM vectors")
    if found < 2:
        return
    for salt, model, footprint in database.execute("SELECT * FROM editions ORDER BY rowid").fetchall():
        with suppress(zlib.error, ValueError, LookupError):
            if not _is_outdated(json.loads(zlib.decompress(footprint))["contents"]):
                database.execute("INSERT OR IGNORE INTO generations VALUES (?, ?, '{}')", (model, salt))
    if place == "main":
        database.execute("DROP TABLE editions")


def _is_outdated(contents: dict[str, str]) -> bool:
    """Format 2 listed the files that a model had read. One of them has been edited since."""
    then = {Path(name.removeprefix("file:")): digest for name, digest in contents.items()}
    with digests_kept_in(None):  # the store is not open yet
        now = file_digests(filter(Path.is_absolute, then))
    return any(then[path] != digest for path, digest in now.items())
