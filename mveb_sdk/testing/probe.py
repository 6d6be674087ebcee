"""Calling an encoder as the runner does, and never twice for the same answer."""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.encoders import Context, DType, Encoder, Modality, Parts
from mveb_sdk.encoders.dispatch import (
    Matrix,
    as_matrix,
    call_encoder,
    check_methods,
    fuse,
    pick_output,
    prepare,
    preprocessor_of,
)
from mveb_sdk.errors import ModelError
from mveb_sdk.families.retrieval import Retrieval
from mveb_sdk.testing.samples import Samples

Mix: TypeAlias = tuple[Modality, ...]
"""The modalities of one item."""


def distance(a: Matrix, b: Matrix) -> float:
    """How far apart two vectors are, as a share of the longer one's length."""
    a, b = a.astype(np.float64), b.astype(np.float64)
    scale = max(np.linalg.norm(a), np.linalg.norm(b))
    return float(np.linalg.norm(a - b) / scale) if scale else 0.0


class Probe:
    def __init__(
        self, encoder: Encoder, clips: Sequence[str | Path] = (), dtype: DType | None = None
    ) -> None:
        check_methods(encoder)
        self.encoder, self.spec = encoder, encoder.spec
        self.is_half_precision = (dtype or self.spec.dtype) != "float32"
        self.samples = Samples(self.spec, clips)
        self.overwritten: set[Mix] = set()
        """The mixes whose arrays the encoder has written to."""
        self.output = self.spec.main_output
        self._answers: dict[object, dict[str | None, Matrix | ModelError]] = {}

    def of_each_output(self) -> list["Probe"]:
        """The main one first. They share their calls."""
        others = [name for name in self.spec.outputs if name != self.output]
        probes = [copy(self) for _ in others]
        for probe, name in zip(probes, others, strict=True):
            probe.output = name
        return [self, *probes]

    def items(self, mix: Mix) -> list[Parts]:
        rows = zip(*(self.samples.varied[name] for name in mix), strict=False)
        items = [Parts(**dict(zip(mix, row, strict=True))) for row in rows]
        return items if len(mix) == 1 else items[:2]

    def first_with(self, mix: Mix, modality: Modality, value: Any) -> Parts:
        return replace(self.items(mix)[0], **{modality: value})

    def context(self, mix: Mix) -> Context:
        """That of a retrieval query."""
        others = [name for name in ("video", "audio", "text") if name in self.spec.modalities - set(mix)]
        counterpart = frozenset(name for name in self.spec.modalities if name in (others[:1] or mix))
        return Context("query", Retrieval.instruction, "Check", Retrieval.name, counterpart)

    def alone(self, mix: Mix) -> list[Matrix]:
        return [self.vector(item) for item in self.items(mix)]

    def vector(self, item: Parts, context: Context | None = None) -> Matrix:
        row: Matrix = self.encode([item], context)[0]
        return row

    def repeated(self, item: Parts) -> Matrix:
        row: Matrix = self.encode([item], attempt=1)[0]
        return row

    def encode(self, items: Sequence[Parts], context: Context | None = None, attempt: int = 0) -> Matrix:
        mix = items[0].modalities
        if len(mix) > 1 and self.spec.fusion != "joint":
            split = ([Parts(**{name: getattr(item, name)}) for item in items] for name in mix)
            return fuse(self.spec, [self.encode(part, context, attempt) for part in split])
        context = (context or self.context(mix)).without(self.spec.ignored_for(set(mix)))
        return self.call(items, context, attempt)

    def call(self, items: Sequence[Parts], context: Context, attempt: int = 0) -> Matrix:
        """One call of the encoder, with the context exactly as given."""
        mix = items[0].modalities
        key = (tuple(getattr(item, name) for item in items for name in mix), mix, context, attempt)
        if key not in self._answers:
            prepared = [prepare(preprocessor_of(self.encoder), deepcopy(item)) for item in items]
            given = deepcopy(prepared)
            self._answers[key] = self._by_output(call_encoder(self.encoder, given, context), len(items))
            pairs = zip(_arrays(prepared), _arrays(given), strict=False)
            if any(before.tobytes() != after.tobytes() for before, after in pairs):
                self.overwritten.add(mix)
        if isinstance(answer := self._answers[key][self.output], ModelError):
            raise answer
        return answer

    def _by_output(self, returned: Any, rows: int) -> dict[str | None, Matrix | ModelError]:
        answers: dict[str | None, Matrix | ModelError] = {}
        for output in self.spec.outputs or [None]:
            try:
                answers[output] = as_matrix(pick_output(returned, self.spec, output), rows, self.spec)
            except ModelError as error:
                answers[output] = error
        return answers


def _arrays(items: Sequence[Parts]) -> list[NDArray[Any]]:
    media = [part for item in items for part in (item.image, item.video, item.audio) if part]
    values = (value for part in media for value in (*vars(part).values(), *part.features.values()))
    return [value for value in values if isinstance(value, np.ndarray)]
