"""The hashes of clips and of a model's files, remembered by stamp so that each file is read once."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Protocol

from mveb_sdk.media.hashing import digest_of, stamp_of
from mveb_sdk.media.source import Source
from mveb_sdk.media.workers import bundles, run_bundle, submit_ahead
from mveb_sdk.progress import Progress

_THREADS = 8
_HUB_BLOB = re.compile(r"models--[^/]+/blobs/([0-9a-f]{64})$")


class DigestStore(Protocol):
    def digests(self, places: Sequence[str]) -> dict[str, str]: ...

    def remember_digests(self, digests: Mapping[str, str]) -> None: ...


_known: dict[str, str] = {}
_store: ContextVar[DigestStore | None] = ContextVar("store", default=None)


@contextmanager
def digests_kept_in(store: DigestStore | None) -> Iterator[None]:
    """Without one, they last as long as this process."""
    earlier = _store.set(store)
    try:
        yield
    finally:
        _store.reset(earlier)


def source_digests(stamps: Mapping[Source, str | None], progress: Progress) -> dict[Source, str]:
    """Of those that can be read."""
    places = {s: ascii((str(s.path), s.offset, s.size, stamp)) for s, stamp in stamps.items() if stamp}
    store = _store.get()
    stored = store.digests(list(places.values())) if store else {}
    _known.update(stored)
    try:
        _read({place: source for source, place in places.items() if place not in _known}, progress)
    finally:
        if store:
            store.remember_digests({p: _known[p] for p in places.values() if p in _known and p not in stored})
    return {source: _known[place] for source, place in places.items() if place in _known}


def file_digests(paths: Iterable[Path]) -> dict[Path, str]:
    """Of those that are readable files."""
    stamps = {Source(path, path.name): stamp_of(path) for path in paths if path.is_file()}
    return {source.path: digest for source, digest in source_digests(stamps, Progress(False)).items()}


def _read(by_place: Mapping[str, Source], progress: Progress) -> None:
    threads = ThreadPoolExecutor(_THREADS)
    try:
        with progress.bar("Hashing files", len(by_place)) as bar:
            calls = bundles((source, (source,)) for source in by_place.values())
            futures = submit_ahead(calls, lambda bundle: threads.submit(run_bundle, _digest, bundle))
            digests = (digest for _, future in futures for digest in future.result())
            for place, digest in zip(by_place, digests, strict=True):
                if isinstance(digest, str):  # a fault is for whoever needs the file to report
                    _known[place] = digest
                bar.advance(1)
    finally:
        threads.shutdown(cancel_futures=True)


def _digest(source: Source) -> str:
    if "models--" in str(source.path) and (blob := _HUB_BLOB.search(source.path.resolve().as_posix())):
        return blob[1]  # the Hub's cache names large files by this very hash
    return digest_of(source)


def digest_of_values(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]
