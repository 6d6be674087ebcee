"""Encoding a share of the plan in this process: loading models, and joining the feed to them."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import cloudpickle

from mveb_sdk.encoders import Encoder, Parts
from mveb_sdk.encoders.dispatch import preprocessor_of
from mveb_sdk.errors import ModelError
from mveb_sdk.media.decoder import Decoder
from mveb_sdk.media.workers import Workers
from mveb_sdk.models.lookup import Model, pick_device
from mveb_sdk.runner.batching import Batcher
from mveb_sdk.runner.clock import Clock
from mveb_sdk.runner.decoding import Recipe
from mveb_sdk.runner.feed import Feed, InputCache, Ready, Unprepared
from mveb_sdk.runner.forward import Forward, is_out_of_memory, release_memory
from mveb_sdk.runner.live import torch_modules
from mveb_sdk.runner.settings import Settings
from mveb_sdk.runner.units import Failed, Outcome, Unit
from mveb_sdk.runner.variants import Subject, Variant

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Share:
    groups: Sequence[list[Unit]]
    stamps: Mapping[Path, str | None]


@dataclass(frozen=True)
class _Loaded:
    forward: Forward
    preprocessor: bytes


@dataclass
class Encoding:
    variants: Sequence[Variant]
    settings: Settings
    decoder: Decoder
    workers: Workers
    inputs: InputCache
    clock: Clock

    def outcomes(self, share: Share, is_wanted: Callable[[Unit], bool] = lambda _: True) -> Iterator[Outcome]:
        """All models that fit in memory together take one pass over the media."""
        units = [unit for group in share.groups for unit in group]
        waiting = list(dict.fromkeys(self._subject(unit) for unit in units))
        while waiting:
            loaded: dict[Subject, _Loaded] = {}
            while waiting:
                try:
                    with self.clock.phase("loading models"):
                        loaded[waiting[0]] = self._load(waiting[0])
                except ModelError as error:
                    if loaded and is_out_of_memory(error.__cause__):
                        break
                    yield Failed(
                        [unit.key for unit in units if self._subject(unit) is waiting[0]], str(error)
                    )
                waiting.pop(0)
            yield from self._one_pass(share, loaded, is_wanted)
            if waiting:
                loaded.clear()
                release_memory()

    def _subject(self, unit: Unit) -> Subject:
        return self.variants[unit.variant].subject

    def _load(self, subject: Subject) -> _Loaded:
        encoder: Encoder
        if isinstance(subject.model, Model):
            device = pick_device(self.settings.device)
            logger.info("Loading %s on %s in %s.", subject.spec.name, device, subject.dtype)
            encoder = subject.model.load(device, subject.dtype, self.settings.trust_remote_code)
        else:
            encoder = subject.model
            weights = (p for module in torch_modules([encoder]) for p in module.parameters(recurse=False))
            device = next((str(weight.device) for weight in weights), "cpu")
        try:
            preprocessor = cloudpickle.dumps(preprocessor_of(encoder))
        except Exception as error:
            raise ModelError(
                f"{subject.spec.name}: its preprocessor cannot be sent to workers: {error}"
            ) from None
        return _Loaded(Forward(encoder, device, subject.batch_size), preprocessor)

    def _one_pass(
        self, share: Share, loaded: Mapping[Subject, _Loaded], is_wanted: Callable[[Unit], bool]
    ) -> Iterator[Outcome]:
        models = {i: loaded[v.subject] for i, v in enumerate(self.variants) if v.subject in loaded}
        if not models:
            return
        recipes = {i: Recipe(self.variants[i].sampling, model.preprocessor) for i, model in models.items()}
        self.inputs.keep_only(recipes.values())
        units = [unit for group in share.groups for unit in group if unit.variant in models]
        batcher = Batcher(units, lambda lane: models[lane[0]].forward.batch_size(lane))
        # Lazy, so that what only a failed task needed is never decoded.
        clips = (
            [unit for unit in group if unit.variant in models and is_wanted(unit)]
            for group in share.groups
            if group[0].item.media
        )
        feed = Feed(
            filter(None, clips), recipes, cloudpickle.dumps(self.decoder), share.stamps, self.workers,
            self.inputs, max(subject.batch_size for subject in loaded),
        )  # fmt: skip

        def run(batches: Iterator[list[Ready]]) -> Iterator[Outcome]:
            for batch in batches:
                if wanted := [item for item in batch if is_wanted(item.unit)]:
                    yield from self.clock.timed("model", models[wanted[0].unit.variant].forward.run(wanted))

        # Texts go first, while the workers decode the first clips.
        texts = (Ready(unit, Parts(text=unit.item.text)) for unit in units if not unit.item.media)
        for arrival in chain(texts, self.clock.timed("waiting for the feed", iter(feed))):
            if isinstance(arrival, Ready):
                yield from run(batcher.add(arrival))
            elif isinstance(arrival, Unprepared):
                name = self._subject(arrival.unit).spec.name
                yield Failed([arrival.unit.key], f"{name}: {arrival.reason}, for {arrival.unit.item}")
            else:
                yield arrival
        yield from run(batcher.rest())
        for model in loaded.values():
            yield from self.clock.timed("model", model.forward.finish())
