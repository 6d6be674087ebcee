"""Putting one question to many files: in workers, with progress, and only once for the same bytes."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version
from pkgutil import resolve_name
from typing import NamedTuple, Protocol

from mveb_sdk.errors import MediaError
from mveb_sdk.media.file_facts import FactStore, fact_key
from mveb_sdk.media.hashing import stamp_of
from mveb_sdk.media.source import Source
from mveb_sdk.media.workers import Workers

_FILES_WORTH_A_BAR = 100
_FACTS_PER_SAVE = 500


class Bar(Protocol):
    def advance(self, count: int) -> None: ...


ShowBar = Callable[[str, int], AbstractContextManager[Bar]]
Groups = list[list[Source]]


class Question(NamedTuple):
    name: str
    """What its answers are stored under. Raise its number with any change to them."""
    label: str
    reader: str
    """As `module:function`, so that only workers import the decoder. It takes a `Source` and returns
    what `bytes` accepts, or raises `MediaError` for a file that has no answer."""


class Survey:
    """Serves one run."""

    def __init__(self, workers: Workers, store: FactStore | None, show_bar: ShowBar | None) -> None:
        self._workers, self._store, self._show_bar = workers, store or FactStore(None), show_bar
        self._known: dict[bytes, bytes] = {}
        self._mishaps: set[bytes] = set()
        """Answers that are missing for a cause that may pass, such as the time limit."""
        self._mishaps_met = 0
        self._decoder_version = version("av")

    def ask(self, question: Question, files: Iterable[Source]) -> dict[Source, bytes]:
        """The answers of the files that have one, in the order given."""
        keys = {file: self._key(question.name, file) for file in files}
        self._known |= self._store.read([key for key in keys.values() if key not in self._known])
        unknown = {key: file for file, key in keys.items() if key not in self._known}
        self._read(question, list(unknown.values()), keys)
        self._mishaps_met += not self._mishaps.isdisjoint(keys.values())
        return {file: self._known[key] for file, key in keys.items() if self._known[key]}

    def groups(
        self, name: str, files: Iterable[Source], search: Callable[[Sequence[Source]], Groups]
    ) -> Groups:
        """What `search` finds among distinct files, whatever their order, put in the order given."""
        own_keys = {file: self._key(name, file) for file in files}
        files = list(own_keys)
        ordered = sorted(files, key=lambda file: (str(file.path), own_keys[file]))
        key = fact_key(name, b"".join(own_keys[file] for file in ordered).hex())
        self._mishaps_met += key in self._mishaps
        if (found := self._known.get(key) or self._store.read([key]).get(key)) is None:
            mishaps, numbers = self._mishaps_met, {file: number for number, file in enumerate(ordered)}
            found = json.dumps([[numbers[file] for file in group] for group in search(ordered)]).encode()
            if mishaps == self._mishaps_met and all(self._key(name, f) == own_keys[f] for f in files):
                self._store.save({key: found})
            else:
                self._mishaps.add(key)
        self._known[key] = found
        places = {file: place for place, file in enumerate(files)}
        groups = sorted(sorted(places[ordered[number]] for number in group) for group in json.loads(found))
        return [[files[place] for place in group] for group in groups]

    def bar(self, label: str, total: int) -> AbstractContextManager[Bar | None]:
        return (
            self._show_bar(label, total) if self._show_bar and total >= _FILES_WORTH_A_BAR else nullcontext()
        )

    def _key(self, name: str, file: Source) -> bytes:
        where = str(file.path), file.offset, file.size, file.span
        return fact_key(name, self._decoder_version, *where, stamp_of(file.path))

    def _read(self, question: Question, files: list[Source], keys: dict[Source, bytes]) -> None:
        unsaved: dict[bytes, bytes] = {}
        facts = self._workers.each(_answer, ((file, (question.reader, file)) for file in files))
        try:
            with self.bar(question.label, len(files)) as bar:
                for file, fact in zip(files, facts, strict=True):
                    if isinstance(fact, MediaError):  # the runner reports unreadable files
                        self._known[keys[file]] = b""
                        self._mishaps.add(keys[file])
                    else:
                        self._known[keys[file]] = fact
                        if self._key(question.name, file) == keys[file]:
                            unsaved[keys[file]] = fact
                    if len(unsaved) >= _FACTS_PER_SAVE:
                        self._store.save(unsaved)
                        unsaved.clear()
                    if bar:
                        bar.advance(1)
        finally:
            self._store.save(unsaved)


def _answer(reader: str, file: Source) -> bytes:
    try:
        return bytes(resolve_name(reader)(file))
    except MediaError as error:
        cause = error.__context__
        if isinstance(cause, OSError | MemoryError) and not isinstance(cause, FileNotFoundError):
            raise
        return b""
