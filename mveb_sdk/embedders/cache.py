"""The cache in front of any embedder: which stored vectors are of a model as it is now, and serving them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mveb_sdk.embedders.embedder import (
    Answer,
    BadFile,
    Computed,
    Embedded,
    Embedder,
    Embedding,
    Failure,
    Key,
    Request,
    by_model,
)
from mveb_sdk.embedders.store import Generation, Store
from mveb_sdk.encoders import Modality
from mveb_sdk.encoders.dispatch import Matrix, lengths
from mveb_sdk.media.digests import digest_of_values
from mveb_sdk.models.configured import ConfiguredModel
from mveb_sdk.progress import Progress

_INPUTS_COMPARED = 3
_GENERATIONS_TRIED = 8
# Shares of a vector's length. Another batch moves every vector by rounding, and some by their padding.
_ROUNDING, _COARSE_ROUNDING, _PADDING = 1e-3, 0.03, 0.05

logger = logging.getLogger(__name__)


class CachedEmbedder:
    """It serves and stores a model's vectors only once its generation has been chosen."""

    def __init__(
        self, inner: Embedder, store: Store, models: Mapping[str, ConfiguredModel], progress: Progress
    ) -> None:
        self._inner = inner
        self._progress = progress
        self.models = {name: ModelCache(model, store, inner) for name, model in models.items()}

    def check(self, requests: Sequence[Request]) -> Iterator[Failure | BadFile]:
        """A file that has given a vector need not be opened."""
        held: set[Key] = set()
        for name, own in by_model(requests).items():
            if name in self.models:
                held |= self.models[name].ever_held(own)
        return self._inner.check([request for request in requests if not held.issuperset(request.outputs)])

    def holds(self, requests: Sequence[Request]) -> bool:
        """All their vectors, so that their media is not needed."""
        return all(
            name in self.models and self.models[name].holds(own) for name, own in by_model(requests).items()
        )

    def embed(self, requests: Sequence[Request]) -> Iterator[Answer]:
        served: set[Key] = set()
        for name, own in sorted(by_model(requests).items()):
            if name in self.models:
                with self._progress.phase("reading vectors"):
                    found = self.models[name].vectors(own)
                served.update(found)
                yield Embedded(name, found, is_from_cache=True)
        missing = [
            request if served.isdisjoint(request.outputs) else request.only(request.outputs.keys() - served)
            for request in requests
            if not served.issuperset(request.outputs)
        ]
        if not missing:
            return
        for answer in self._inner.embed(missing):
            if isinstance(answer, Embedded) and answer.model in self.models:
                with self._progress.phase("saving vectors"):
                    self.models[answer.model].save(answer.embeddings)
            yield answer


class ModelCache:
    """One model's part of the cache."""

    def __init__(self, model: ConfiguredModel, store: Store, embedder: Embedder) -> None:
        self._model = model
        self._store = store
        self._embedder = embedder
        self._declared = digest_of_values(model.declared)
        self._generation: Generation | None = None
        self._is_saved = self._is_compared = False
        own = store.generations(self._declared)
        salts = {generation.salt for generation in own}
        self._known = own + [each for each in store.generations(model.spec.name) if each.salt not in salts]

    def ever_held(self, requests: Sequence[Request]) -> set[Key]:
        return {key for each in self._known[:_GENERATIONS_TRIED] for key in self._held(each, requests)}

    def holds(self, requests: Sequence[Request]) -> bool:
        return bool(self._generation and self._holds_all(self._generation, requests))

    def choose_without_loading(self, requests: Sequence[Request]) -> bool:
        """Whether it has a generation for these requests that needs no further comparison."""
        if not self._is_compared:
            identity = self._model.identity
            if not (identity and self._model.is_untouched):
                return False
            trusted = (
                each for each in self._known if each.is_untouched and each.contents == identity.contents
            )
            generation = next(trusted, None)
            if not (generation and self._holds_all(generation, requests)):
                return False
            self._use(generation, is_saved=True)
        self._reserve(requests)
        return True

    def choose_by_comparison(self, requests: Sequence[Request]) -> None:
        """Uses the generation whose vectors the loaded model gives again, or else starts a new one."""
        identity = self._model.identity
        if identity is None:
            return
        alike = [each for each in self._known if each.contents in (identity.contents, None)][
            :_GENERATIONS_TRIED
        ]
        held = {each.salt: self._held(each, requests) for each in alike}
        output = self._model.spec.main_output
        chosen = Generation(
            contents=identity.contents,
            device=identity.device,
            made_up={modality: vectors[output].tolist() for modality, vectors in identity.made_up.items()},
            is_untouched=self._model.is_untouched,
            profile=self._model.profile,
        )
        for old in sorted(alike, key=lambda each: -len(held[each.salt])):
            agrees = self._agrees(old, chosen, _sample(requests, held[old.salt]))
            if agrees:
                chosen = _claimed(old, chosen)
                self._store.save_generation(self._declared, chosen)
                break
            if agrees is False and old.contents is not None:
                chosen.label = chosen.salt
        else:
            if chosen.label:
                name = self._model.spec.name
                logger.warning("%s no longer gives its cached vectors, so they are made anew.", name)
        self._use(chosen, is_saved=chosen.salt in held)
        self._is_compared = True
        self._reserve(requests)

    def _use(self, generation: Generation, is_saved: bool) -> None:
        self._generation = generation
        self._is_saved = is_saved
        self._model.profile = generation.profile or self._model.profile
        self._known = [generation, *(each for each in self._known if each.salt != generation.salt)]
        if self._model.identity:
            self._model.identity = replace(self._model.identity, label=generation.label)

    def _agrees(self, old: Generation, new: Generation, sample: Sequence[Request]) -> bool | None:
        """Encodes the sample again, and says whether it matches. `None` if that cannot be told.

        The made-up input stands in for a modality of which the sample has none.
        """
        if old.is_untouched and new.is_untouched:
            return True  # as when all is cached. A model that writes text first never repeats itself exactly
        fresh: dict[Key, Embedding] = {}
        answers = list(self._embedder.embed(sample)) if sample else []
        for answer in answers:
            if isinstance(answer, Failure):
                return None  # a failure may pass, so it condemns nothing
            if isinstance(answer, Embedded):
                fresh |= answer.embeddings
        stored = self._stored(old, list(fresh))
        moves: dict[tuple[Modality, ...], list[float]] = {}
        for request in sample:
            for key in request.outputs.keys() & stored.keys():
                move = _move(stored[key].vector, fresh[key].vector)
                moves.setdefault(request.kind.modalities, []).append(move)
        for modality in old.made_up.keys() & new.made_up.keys():
            vectors = (np.array(generation.made_up[modality]) for generation in (old, new))
            moves.setdefault((modality,), [_move(*vectors)])
        if not moves:
            return True if old.contents is not None else None
        devices = {each.device for each in (*stored.values(), *fresh.values())} | {old.device, new.device}
        is_half = self._model.is_fast or (self._model.dtype or self._model.spec.dtype) != "float32"
        is_coarse = (
            is_half or len({Computed.parse(each).device.partition(":")[0] for each in devices if each}) > 1
        )
        rounding = _COARSE_ROUNDING if is_coarse else _ROUNDING
        return all(min(own) <= rounding and max(own) <= rounding + _PADDING for own in moves.values())

    def _held(self, generation: Generation, requests: Sequence[Request]) -> set[Key]:
        keys = {generation.key(key): key for request in requests for key in request.outputs}
        return {keys[key] for key in self._store.held(list(keys))}

    def _holds_all(self, generation: Generation, requests: Sequence[Request]) -> bool:
        held = self._held(generation, requests)
        return all(held.issuperset(request.outputs) for request in requests)

    def _reserve(self, requests: Sequence[Request]) -> None:
        if self._generation and self._is_saved:
            self._store.reserve(self._generation.key(key) for request in requests for key in request.outputs)

    def _stored(self, generation: Generation, keys: Sequence[Key]) -> dict[Key, Embedding]:
        own = {generation.key(key): key for key in keys}
        return {own[key]: embedding for key, embedding in self._store.vectors(list(own)).items()}

    def vectors(self, requests: Sequence[Request]) -> dict[Key, Embedding]:
        keys = [key for request in requests for key in request.outputs]
        return self._stored(self._generation, keys) if self._generation and self._is_saved else {}

    def save(self, embeddings: Mapping[Key, Embedding]) -> None:
        generation = self._generation
        if not (generation and embeddings):
            return
        if not self._is_saved:
            self._store.save_generation(self._declared, generation)
            self._is_saved = True
        self._store.save(self._model.spec.name, {generation.key(k): each for k, each in embeddings.items()})


def _claimed(old: Generation, new: Generation) -> Generation:
    """`old`, with what the model that agrees with it knows besides."""
    if old.contents is None:
        return new.model_copy(update={"salt": old.salt, "label": ""})
    known = {"is_untouched": old.is_untouched or new.is_untouched, "profile": old.profile or new.profile}
    return old.model_copy(update=known)


def _sample(requests: Sequence[Request], held: set[Key]) -> list[Request]:
    """A few cached inputs of every mix of modalities, from first to last, whose media is on this disk."""
    by_mix: dict[tuple[Modality, ...], list[Request]] = {}
    for request in requests:
        if not held.isdisjoint(request.outputs):
            by_mix.setdefault(request.kind.modalities, []).append(request)
    sample = [
        own[index].only(held)
        for own in by_mix.values()
        for index in np.linspace(0, len(own) - 1, min(_INPUTS_COMPARED, len(own)), dtype=int)
    ]
    return [each for each in sample if all(source.path.exists() for source in each.item.media.values())]


def _move(old: Matrix, new: Matrix) -> float:
    """As a share of the longer one's length."""
    if old.shape != new.shape:
        return np.inf
    return float(np.linalg.norm(old - new) / max(lengths(old)[0], lengths(new)[0]))
