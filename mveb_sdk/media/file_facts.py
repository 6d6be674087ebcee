"""What was learnt about files, kept between runs for as long as a file's stamp stays the same."""

import hashlib
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from mveb_sdk.database import Database, Schema

FACTS_FILE = "file-facts.sqlite"
_LIMIT_BYTES = 2e9
_SCHEMA = Schema(
    format=1,
    tables="""
CREATE TABLE IF NOT EXISTS facts (key BLOB PRIMARY KEY, checksum INTEGER NOT NULL, fact BLOB NOT NULL);
""",
    ages={"facts": "rowid"},
    cost_of_a_fault="the next run will search the files for copies again",
)


def fact_key(*about: object) -> bytes:
    return hashlib.sha256(ascii(about).encode()).digest()[:16]


class FactStore:
    """With no folder, it holds nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._database = Database(folder and folder / FACTS_FILE, _SCHEMA, _LIMIT_BYTES)

    def close(self) -> None:
        self._database.close()

    def read(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return {
            key: fact
            for key, checksum, fact in self._database.rows("facts", "key, checksum, fact", keys)
            if isinstance(fact, bytes) and checksum == zlib.crc32(key + fact)
        }

    def save(self, facts: Mapping[bytes, bytes]) -> None:
        rows = [(key, zlib.crc32(key + fact), fact) for key, fact in facts.items()]
        self._database.write("INSERT OR REPLACE INTO facts VALUES (?, ?, ?)", rows)
