"""The cache: in front of any embedder, and as a folder to inspect and clear."""

import shutil
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from mveb_sdk.database import connect
from mveb_sdk.embedders.embedder import Answer, BadFile, Embedded, Embedder, Failure, Key, Request
from mveb_sdk.embedders.model_cache import ModelCache
from mveb_sdk.embedders.store import SCHEMA, STORE_FILE, Store
from mveb_sdk.errors import StorageError, unknown_name
from mveb_sdk.files import chance_cache, data_cache
from mveb_sdk.media.scanner import FACTS_FILE
from mveb_sdk.models.identity import ConfiguredModel
from mveb_sdk.progress import Progress


@dataclass
class CachedEmbedder:
    inner: Embedder
    store: Store
    models: Mapping[str, ConfiguredModel]
    """Those whose weights and code are known. The vectors of others are never stored."""
    progress: Progress

    def __post_init__(self) -> None:
        self._caches = {name: ModelCache(model, self.store) for name, model in self.models.items()}

    def check(self, requests: Sequence[Request]) -> Iterator[Failure | BadFile]:
        held: set[Key] = set()
        for name, cache in self._caches.items():
            held |= cache.expect([request for request in requests if request.kind.model == name])
        return self.inner.check([request for request in requests if request.key not in held])

    def holds(self, requests: Sequence[Request]) -> bool:
        """All their vectors, so that their media is not needed."""
        held: set[Key] = set()
        for name, cache in self._caches.items():
            held |= cache.held_without_test([request for request in requests if request.kind.model == name])
        return all(request.key in held for request in requests)

    def embed(self, requests: Sequence[Request]) -> Iterator[Answer]:
        for name, cache in sorted(self._caches.items()):
            if keys := [request.key for request in requests if request.kind.model == name]:
                cache.verify(self.inner)
                with self.progress.phase("reading vectors"):
                    found = cache.vectors(keys)
                requests = [request for request in requests if request.key not in found]
                yield Embedded(name, found, is_from_cache=True)
        for outcome in self.inner.embed(requests) if requests else ():
            if isinstance(outcome, Embedded) and outcome.model in self.models:
                with self.progress.phase("saving vectors"):
                    self._caches[outcome.model].save(outcome.embeddings)
            yield outcome


@dataclass(frozen=True)
class CachedModel:
    name: str
    vectors: int
    bytes: int


@contextmanager
def _opened(folder: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(connect(folder / STORE_FILE, SCHEMA)) as database, database:
            yield database
    except (sqlite3.Error, OSError, StorageError) as error:
        raise StorageError(
            f"The cache {folder / STORE_FILE} cannot be used: {error}. `mveb-sdk cache clear` starts it anew."
        ) from None


def cached_models(folder: Path) -> list[CachedModel]:
    if not (folder / STORE_FILE).exists():
        return []
    with _opened(folder) as database:
        query = "SELECT model, count(*), sum(length(data)) FROM vectors GROUP BY model ORDER BY model"
        return [CachedModel(*row) for row in database.execute(query)]


def data_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in data_cache(folder).rglob("*") if file.is_file())


def clear_model(folder: Path, model: str) -> None:
    if model not in (names := [cached.name for cached in cached_models(folder)]):
        raise unknown_name("cached model", model, names)
    with _opened(folder) as database:
        database.execute("DELETE FROM vectors WHERE model = ?", (model,))


def clear_data(folder: Path) -> None:
    try:
        if data_cache(folder).exists():
            shutil.rmtree(data_cache(folder))
    except OSError as error:
        raise StorageError(f"Cannot remove {data_cache(folder)}: {error}.") from None


def clear_vectors(folder: Path) -> None:
    """Removes the files, so it mends corrupt ones too. What is known about media files goes with them."""
    shutil.rmtree(chance_cache(folder), ignore_errors=True)
    for name in (STORE_FILE, f"{STORE_FILE}-journal", FACTS_FILE, f"{FACTS_FILE}-journal"):
        try:
            (folder / name).unlink(missing_ok=True)
        except OSError as error:
            raise StorageError(f"Cannot remove {folder / name}: {error.strerror}.") from None
