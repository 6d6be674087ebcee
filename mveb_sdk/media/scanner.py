"""Running one probe on many files: in workers, with progress, and only once while a file stays the same."""

import hashlib
import json
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from enum import Flag, auto
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from mveb_sdk.database import Database, Layout
from mveb_sdk.encoders import Modality
from mveb_sdk.errors import MediaError
from mveb_sdk.media.hashing import stamp_of
from mveb_sdk.media.source import Place, Source
from mveb_sdk.media.workers import Workers
from mveb_sdk.progress import Bar, Progress

FACTS_FILE = "file-facts.sqlite"
_LIMIT_BYTES = 2e9
_SCHEMA = Layout(
    format=1,
    tables="""
CREATE TABLE IF NOT EXISTS facts (key BLOB PRIMARY KEY, checksum INTEGER NOT NULL, fact BLOB NOT NULL);
""",
    ages={"facts": "rowid"},
    cost_of_a_fault="the next run will search the files for copies again",
)
_FILES_WORTH_A_BAR = 100
_FACTS_PER_SAVE = 2000
_HEADER_SECONDS = 30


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


Groups = list[list[Source]]


class Traits(Flag):
    """What sets a video apart from the ordinary."""

    VARIABLE_RATE = auto()
    HDR = auto()
    FURTHER_TRACKS = auto()


def shown_otherwise(traits: Mapping[Source, Traits]) -> set[Source]:
    """The videos of which a player shows other frames than a plain decoder gives."""
    return {file for file, own in traits.items() if own & (Traits.VARIABLE_RATE | Traits.HDR)}


class FileProbe(NamedTuple):
    name: str
    """What its answers are stored under. Raise its number with any change to them."""
    label: str
    reader: str
    """As `module:function`, so that only workers import the decoder. It takes a `Source` and returns
    what `bytes` accepts, or raises `MediaError` for a file that has no answer."""


class FileScanner:
    """Serves one run."""

    def __init__(self, workers: Workers, store: FactStore | None, progress: Progress | None) -> None:
        self._workers = workers
        self.store = store or FactStore(None)
        self._progress = progress or Progress(False)
        self.playable: set[Place] = set()
        """Of videos whose first packets a probe has read, so that they need no further check."""
        self._known: dict[bytes, bytes] = {}
        self._transient_errors: set[bytes] = set()
        """Answers that are missing for a cause that may pass, such as the time limit."""
        self._transient_errors_met = 0
        self._decoder_version = version("av")

    def ask(self, probe: FileProbe, files: Iterable[Source]) -> dict[Source, bytes]:
        """The answers of the files that have one, in the order given."""
        keys = {file: self._key(probe.name, file) for file in files}
        self._known |= self.store.read([key for key in keys.values() if key not in self._known])
        unknown = {key: file for file, key in keys.items() if key not in self._known}
        self._read(probe, list(unknown.values()), keys)
        self._transient_errors_met += not self._transient_errors.isdisjoint(keys.values())
        return {file: self._known[key] for file, key in keys.items() if self._known[key]}

    def groups(
        self, name: str, files: Iterable[Source], search: Callable[[Sequence[Source]], Groups]
    ) -> Groups:
        """What `search` finds among distinct files, whatever their order, put in the order given."""
        own_keys = {file: self._key(name, file) for file in files}
        files = list(own_keys)
        ordered = sorted(files, key=lambda file: (str(file.path), own_keys[file]))
        key = fact_key(name, b"".join(own_keys[file] for file in ordered).hex())
        self._transient_errors_met += key in self._transient_errors
        found = self._known.get(key) or self.store.read([key]).get(key)
        if found is None:
            errors_before = self._transient_errors_met
            numbers = {file: number for number, file in enumerate(ordered)}
            found = json.dumps([[numbers[file] for file in group] for group in search(ordered)]).encode()
            if errors_before == self._transient_errors_met and all(
                self._key(name, f) == own_keys[f] for f in files
            ):
                self.store.save({key: found})
            else:
                self._transient_errors.add(key)
        self._known[key] = found
        places = {file: place for place, file in enumerate(files)}
        groups = sorted(sorted(places[ordered[number]] for number in group) for group in json.loads(found))
        return [[files[place] for place in group] for group in groups]

    def bar(self, label: str, total: int) -> AbstractContextManager[Bar]:
        return self._progress.bar(label, total if total >= _FILES_WORTH_A_BAR else 0)

    def _key(self, name: str, file: Source) -> bytes:
        return fact_key(name, self._decoder_version, *file.place, file.span, stamp_of(file.path))

    def _read(self, probe: FileProbe, files: list[Source], keys: dict[Source, bytes]) -> None:
        unsaved: dict[bytes, bytes] = {}
        facts = self._workers.each(_answer, ((file, (probe.reader, file)) for file in files))
        try:
            with self.bar(probe.label, len(files)) as bar:
                for file, fact in zip(files, facts, strict=True):
                    if isinstance(fact, MediaError):  # the runner reports unreadable files
                        self._known[keys[file]] = b""
                        self._transient_errors.add(keys[file])
                    else:
                        self._known[keys[file]] = fact
                        if self._key(probe.name, file) == keys[file]:
                            unsaved[keys[file]] = fact
                    if len(unsaved) >= _FACTS_PER_SAVE:
                        self.store.save(unsaved)
                        unsaved.clear()
                    bar.advance(1)
        finally:
            self.store.save(unsaved)


def _answer(reader: str, file: Source) -> bytes:
    try:
        return bytes(resolve_name(reader)(file))
    except MediaError as error:
        cause = error.__context__
        if isinstance(cause, OSError | MemoryError) and not isinstance(cause, FileNotFoundError):
            raise
        return b""


def tracks_of_any(clips: Sequence[Source], wanted: Sequence[Modality]) -> list[Modality]:
    """Those of `wanted` that at least one clip has. It stops looking at the first that none has."""
    found: list[Modality] = []
    with Workers(1, _HEADER_SECONDS) as workers:
        for modality in wanted:
            if not any(_has(workers, clip, modality) for clip in clips if clip.length()):
                break
            found.append(modality)
    return found


def _has(workers: Workers, clip: Source, modality: Modality) -> bool:
    with suppress(MediaError):  # also a hang or a crash, which the run then lists among the bad files
        workers.submit(clip, _check, clip, modality).result()
        return True
    return False


def _check(clip: Source, modality: Modality) -> None:
    from mveb_sdk.media.read import check_media  # only the worker need import the decoder

    check_media(clip, modality)
