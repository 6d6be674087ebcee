"""What is known about the media of a run: each file's hash, and which files are bad."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from mveb_sdk.data.item import Item
from mveb_sdk.encoders import Modality
from mveb_sdk.errors import MediaError
from mveb_sdk.media.source import Source
from mveb_sdk.media.workers import Workers
from mveb_sdk.runner.content import digest_of, stamp_of
from mveb_sdk.runner.decoding import check
from mveb_sdk.runner.progress import Progress
from mveb_sdk.runner.store import Store

Track = tuple[Modality, Source]
T = TypeVar("T")
R = TypeVar("R")
_HASHING_THREADS = 8
_CALLS_AHEAD = 256


def _submitted(items: Iterable[T], submit: Callable[[T], Future[R]]) -> Iterator[tuple[T, Future[R]]]:
    """A future weighs more than all else that is kept of a clip, so only some exist at a time."""
    ahead: deque[tuple[T, Future[R]]] = deque()
    for item in items:
        ahead.append((item, submit(item)))
        if len(ahead) > _CALLS_AHEAD:
            yield ahead.popleft()
    yield from ahead


class Inventory:
    """Outlives a run in a training loop, where only files that changed are looked at again."""

    def __init__(self) -> None:
        self._digests: dict[str, str] = {}
        self._readable: set[tuple[Modality, str | None]] = set()
        self.begin_run()

    def begin_run(self) -> None:
        self.stamps: dict[Path, str | None] = {}
        self.hashed: dict[Source, Source] = {}
        """Each readable source, to its twin that carries the digest."""
        self.bad: dict[Track, str] = {}

    def identify(self, tracks: Iterable[Track], store: Store, progress: Progress) -> None:
        new = [track for track in tracks if track[1] not in self.hashed and track not in self.bad]
        places: dict[Source, str] = {}
        for _, source in new:
            if source.path not in self.stamps:
                self.stamps[source.path] = stamp_of(source.path)
            if source.digest:
                self.hashed[source] = source
            else:
                places[source] = ascii(
                    (str(source.path), source.offset, source.size, self.stamps[source.path])
                )
        self._digests |= store.digests([place for place in places.values() if place not in self._digests])
        unknown = [source for source, place in places.items() if place not in self._digests]
        errors = self._hash(unknown, places, store, progress)
        for source, place in places.items():
            if source not in errors:
                self.hashed[source] = replace(source, digest=self._digests[place])
        self.bad |= {track: errors[track[1]] for track in new if track[1] in errors}

    def _hash(
        self, sources: list[Source], places: dict[Source, str], store: Store, progress: Progress
    ) -> dict[Source, str]:
        errors: dict[Source, str] = {}
        fresh: dict[str, str] = {}
        threads = ThreadPoolExecutor(_HASHING_THREADS)
        try:
            with progress.bar("Hashing files", len(sources)) as advance:
                for source, future in _submitted(sources, lambda source: threads.submit(digest_of, source)):
                    try:
                        fresh[places[source]] = future.result()
                    except MediaError as error:
                        errors[source] = str(error)
                    advance(1)
        finally:
            threads.shutdown(cancel_futures=True)
            store.remember_digests(fresh)
        self._digests |= fresh
        return errors

    def check(self, tracks: Iterable[Track], workers: Workers, progress: Progress) -> None:
        """Open each identified track, so that bad files are all known before a model loads."""

        def submit(track: Track) -> Future[None]:
            modality, source = track
            return workers.submit(source, check, source, modality)

        unchecked = [
            (modality, source)
            for modality, source in tracks
            if (modality, source) not in self.bad
            and (modality, self.hashed[source].digest) not in self._readable
        ]
        with progress.bar("Checking files", len(unchecked)) as advance:
            for (modality, source), future in _submitted(unchecked, submit):
                try:
                    future.result()
                    self._readable.add((modality, self.hashed[source].digest))
                except MediaError as error:
                    self.bad[modality, source] = str(error)
                advance(1)

    def mark_bad(self, modality: Modality, digest: str | None, message: str) -> None:
        """For a track that passed the check but did not decode. Its copies are as bad."""
        for source, hashed in self.hashed.items():
            if hashed.digest == digest:
                named = message if source.name in message else f"{source.name}: a copy of {message}"
                self.bad[modality, source] = named

    def bad_tracks(self, item: Item) -> list[Track]:
        return [track for track in item.media.items() if track in self.bad] if self.bad else []
