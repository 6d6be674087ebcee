"""Keeping the workers a bounded distance ahead of the model."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mveb_sdk.encoders import Modality, Parts
from mveb_sdk.errors import MediaError, ModelError
from mveb_sdk.media.source import Source
from mveb_sdk.media.workers import Workers
from mveb_sdk.runner.decoding import Prepared, Recipe, prepare_track, size_of
from mveb_sdk.runner.units import Undecodable, Unit

_BYTES_AHEAD = 512 << 20
Content = tuple[Modality, str | None]
Input = tuple[Content, Recipe]


@dataclass(frozen=True)
class Ready:
    unit: Unit
    parts: Parts
    notes: tuple[str, ...] = ()
    size: int = 0
    waited: float = 0.0


@dataclass(frozen=True)
class Unprepared:
    unit: Unit
    reason: str


@dataclass
class InputCache:
    """Prepared inputs for a training loop's next evaluation.

    It fills and then keeps what it has: every evaluation reads all inputs in the same order, so
    evicting the oldest would never hit.
    """

    limit_bytes: float = 0
    held_bytes: int = 0
    inputs: dict[Input, Prepared] = field(default_factory=dict)

    def offer(self, key: Input, prepared: Prepared) -> None:
        size = size_of(prepared.part)
        if key not in self.inputs and self.held_bytes + size <= self.limit_bytes:
            self.inputs[key] = prepared
            self.held_bytes += size

    def keep_only(self, recipes: Iterable[Recipe]) -> None:
        current = set(recipes)
        self.inputs = {key: prepared for key, prepared in self.inputs.items() if key[1] in current}
        self.held_bytes = sum(size_of(prepared.part) for prepared in self.inputs.values())


@dataclass(frozen=True)
class _Request:
    units: list[Unit]
    decodes: list[tuple[Content, list[Recipe], Future[list[Prepared | ModelError]]]]


@dataclass
class Feed:
    """Yields in the order of `groups`, so that batches do not depend on which worker was quicker."""

    groups: Iterator[list[Unit]]
    recipes: Mapping[int, Recipe]
    decoder: bytes
    stamps: Mapping[Path, str | None]
    workers: Workers
    cache: InputCache
    batch_size: int

    def __post_init__(self) -> None:
        self._requests: deque[_Request] = deque()
        self._largest = 0
        self._top_up()

    def __iter__(self) -> Iterator[Ready | Unprepared | Undecodable]:
        while self._requests:
            started = time.perf_counter()
            inputs, problems = self._collect(request := self._requests.popleft())
            self._top_up()
            yield from problems
            yield from self._hand_out(request.units, inputs, time.perf_counter() - started)

    def _top_up(self) -> None:
        while len(self._requests) < self._depth() and (units := next(self.groups, None)):
            self._requests.append(self._request(units))

    def _depth(self) -> int:
        """Enough to fill the next batch while the model runs, as far as memory allows."""
        busy = self.workers.count + 1
        if not self._largest or not self.workers.count:
            return busy
        return max(busy, min(2 * (busy + self.batch_size), _BYTES_AHEAD // self._largest))

    def _inputs_of(self, unit: Unit) -> dict[Input, Source]:
        recipe = self.recipes[unit.variant]
        return {((modality, source.digest), recipe): source for modality, source in unit.item.media.items()}

    def _request(self, units: list[Unit]) -> _Request:
        wanted: dict[Content, tuple[Source, list[Recipe]]] = {}
        for key, source in {k: s for unit in units for k, s in self._inputs_of(unit).items()}.items():
            if key not in self.cache.inputs:
                wanted.setdefault(key[0], (source, []))[1].append(key[1])
        decodes = []
        for content, (source, recipes) in wanted.items():
            arguments = (source, self.stamps[source.path], content[0], self.decoder, recipes)
            decodes.append((content, recipes, self.workers.submit(source, prepare_track, *arguments)))
        return _Request(units, decodes)

    def _collect(self, request: _Request) -> tuple[dict[Input, Prepared | ModelError], list[Undecodable]]:
        inputs: dict[Input, Prepared | ModelError] = {}
        problems = []
        for content, recipes, future in request.decodes:
            try:
                inputs.update(zip([(content, recipe) for recipe in recipes], future.result(), strict=True))
            except MediaError as error:
                keys = [u.key for u in request.units if any(key[0] == content for key in self._inputs_of(u))]
                problems.append(Undecodable(*content, keys, str(error)))
        fresh = {key: prepared for key, prepared in inputs.items() if isinstance(prepared, Prepared)}
        self._largest = max(self._largest, sum(size_of(prepared.part) for prepared in fresh.values()))
        for key, prepared in fresh.items():
            self.cache.offer(key, prepared)
        return inputs, problems

    def _hand_out(
        self, units: list[Unit], inputs: Mapping[Input, Prepared | ModelError], waited: float
    ) -> Iterator[Ready | Unprepared]:
        uses = Counter(key for unit in units for key in self._inputs_of(unit))
        for unit in units:
            parts: dict[str, Any] = {}
            notes: tuple[str, ...] = ()
            for key in self._inputs_of(unit):
                prepared = inputs.get(key) or self.cache.inputs.get(key)
                if not isinstance(prepared, Prepared):
                    if prepared:
                        yield Unprepared(unit, str(prepared))
                    break
                uses[key] -= 1
                # A model may write into its input, so whatever is used again goes out as a copy.
                is_needed_again = uses[key] or key in self.cache.inputs
                parts[key[0][0]] = deepcopy(prepared.part) if is_needed_again else prepared.part
                notes += prepared.notes
            else:
                size = sum(map(size_of, parts.values()))
                yield Ready(unit, Parts(text=unit.item.text, **parts), notes, size, waited / len(units))
