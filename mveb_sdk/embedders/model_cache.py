"""One model's part of the cache: which stored vectors are of the model as it is now."""

import logging
from collections.abc import Mapping, Sequence

from mveb_sdk.embedders.editions import Edition, agree, sample_of
from mveb_sdk.embedders.embedder import Embedded, Embedder, Embedding, Failure, Key, Request
from mveb_sdk.embedders.store import Store
from mveb_sdk.models.file_digests import digest_of_values
from mveb_sdk.models.footprint import Footprint
from mveb_sdk.models.identity import ConfiguredModel
from mveb_sdk.models.model import Model

_MOST_EDITIONS = 8
_COMPARED, _COMPARED_WITHOUT_FOOTPRINT = 3, 8
_FORMAT_1 = Edition(Footprint(), salt="")
logger = logging.getLogger(__name__)


class ModelCache:
    def __init__(self, model: ConfiguredModel, store: Store) -> None:
        self._model, self._store, self._identity = model, store, digest_of_values(model.identity)
        self._is_live = not isinstance(model.model, Model)
        self._is_unwatched = self._is_live or bool(model.external)
        """It has vectors without a footprint."""
        self._editions = store.editions(self._identity)
        self._current = [edition for edition in self._editions if edition.footprint.is_current()]
        self._expected: list[Request] = []
        self._edition: Edition | None = None
        self._saved: Footprint | None = None
        self._has_passed = False
        self._vouched: set[Key] = set()
        """The keys whose vectors of format 1 hold."""
        self._fresh: dict[Key, Embedding] = {}
        self._failed: set[Key] = set()

    def expect(self, requests: Sequence[Request]) -> set[Key]:
        """Told all that the run will ask, or its next stage. Returns the keys that will probably be found."""
        if self._edition in self._editions and not self._has_passed:
            self._edition = None  # these requests may allow the test
        self._expected = list(requests)
        return max(({r.key for r in self._held(each)} for each in self._current), key=len, default=set())

    def held_without_test(self, requests: Sequence[Request]) -> set[Key]:
        return set() if self._is_live else self.expect(requests)

    def _held(self, edition: Edition) -> list[Request]:
        wanted = {edition.key(r.key): r for r in self._expected if not r.is_cancelled}
        held = self._store.reserve(list(wanted))
        return [request for key, request in wanted.items() if key in held]

    def verify(self, embedder: Embedder) -> None:
        """Settles on an edition before any vector is used. A model that must run anyway is put to a test."""
        if self._edition:
            return
        model, wanted = self._model, sum(not request.is_cancelled for request in self._expected)
        held = {edition.salt: self._held(edition) for edition in self._current}
        whole = next((each for each in self._current if len(held[each.salt]) == wanted), None)
        if whole and not (self._is_live or model.recorder):
            self._edition, model.footprint, self._saved = whole, whole.footprint, whole.footprint
            return
        held |= {each.salt: self._held(each) for each in self._editions if each.salt not in held}
        likely_first = sorted(
            self._editions, key=lambda each: (-len(held[each.salt]), each not in self._current)
        )
        new = Edition(Footprint())
        for edition in likely_first:
            verdict = self._holds(edition, held[edition.salt], embedder)
            if verdict or (verdict is None and edition in self._current):
                self._edition, model.footprint, self._has_passed = edition, edition.footprint, bool(verdict)
                break
            if verdict is False and not self._failed:  # a failure may pass, so it condemns nothing
                logger.warning(
                    "%s no longer gives its cached vectors, so they are made anew.", model.spec.name
                )
                new.footprint.unexplained = new.salt
                if edition in self._current:
                    self._store.forget_edition(edition)
        self._edition = self._edition or new
        self._vouch_for_format_1(embedder)
        if model.recorder and model.recorder.outdated:
            self._edition, model.footprint, self._vouched = new, None, set()
        self.save({})

    def _holds(self, edition: Edition, held: list[Request], embedder: Embedder) -> bool | None:
        """`None` where that cannot be told, or where the edition is plainly of other code or files."""
        if not held or (self._model.recorder and not self._is_covered(edition)):
            return None
        sample = sample_of(held, _COMPARED)
        self._encode(sample, embedder)
        if not (self._is_unwatched or self._model.recorder):  # it did not load
            return None
        if not self._is_covered(edition):
            self._current = [each for each in self._current if each is not edition]
            return None
        return self._agree(edition, sample)

    def _is_covered(self, edition: Edition) -> bool:
        recorder = self._model.recorder
        return not recorder or edition.footprint.covers(recorder.footprint)

    def _vouch_for_format_1(self, embedder: Embedder) -> None:
        held = self._held(_FORMAT_1)
        sample = sample_of(held, _COMPARED_WITHOUT_FOOTPRINT)
        self._encode(sample, embedder)
        for mix in {request.kind.modalities for request in held}:
            if self._agree(_FORMAT_1, [request for request in sample if request.kind.modalities == mix]):
                self._vouched |= {request.key for request in held if request.kind.modalities == mix}

    def _encode(self, sample: Sequence[Request], embedder: Embedder) -> None:
        new = [
            request
            for request in sample
            if request.key not in self._fresh and request.key not in self._failed
        ]
        for outcome in embedder.embed(new) if new else ():
            if isinstance(outcome, Embedded):
                self._fresh |= outcome.embeddings
            elif isinstance(outcome, Failure):
                self._failed.update(outcome.keys)

    def _agree(self, edition: Edition, sample: Sequence[Request]) -> bool | None:
        keys = [request.key for request in sample]
        stored = self._stored(edition, keys)
        if not self._failed.isdisjoint(keys):
            return False
        if stored.keys().isdisjoint(self._fresh):
            return None
        return agree(sample, stored, self._fresh, (self._model.dtype or self._model.spec.dtype) != "float32")

    def _stored(self, edition: Edition, keys: Sequence[Key]) -> dict[Key, Embedding]:
        own = {edition.key(key): key for key in keys}
        return {own[key]: embedding for key, embedding in self._store.vectors(list(own)).items()}

    def vectors(self, keys: Sequence[Key]) -> dict[Key, Embedding]:
        found = self._stored(self._edition, keys) if self._edition else {}
        if old := self._stored(_FORMAT_1, [key for key in keys if key in self._vouched]):
            self.save(old)
            self._store.forget(list(old))
        return old | found

    def save(self, embeddings: Mapping[Key, Embedding]) -> None:
        """The footprint goes first, as these vectors may have made it grow."""
        model, edition, recorder = self._model, self._edition, self._model.recorder
        if not edition or not (self._is_unwatched or (recorder and not recorder.outdated)):
            return
        if recorder:
            model.footprint = edition.footprint = edition.footprint.updated(recorder.footprint)
        if edition.footprint != self._saved and (embeddings or edition in self._editions):
            self._store.save_edition(self._identity, edition)
            self._saved = edition.footprint
            for oldest in [each for each in self._editions if each is not edition][_MOST_EDITIONS - 1 :]:
                self._store.forget_edition(oldest)
        self._store.save(model.spec.name, {edition.key(key): each for key, each in embeddings.items()})
