"""A loaded task: items, their right answers, and the way to a score."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from mveb_sdk.data.item import Item
from mveb_sdk.encoders import Similarity

if TYPE_CHECKING:
    from mveb_sdk.encoders.dispatch import Matrix

SEED = 42
"""The protocol's one seed. Every draw starts from a fresh generator, never from global state."""


@dataclass(frozen=True, slots=True)
class Prediction:
    """How one evaluated item (a row, a pair or a query) fared."""

    id: str
    item: Item
    expected: str | Item
    predicted: str | Item
    score: float
    """In the main score's direction. Where that is a mean over items, this item's term of it."""
    other: Item | None = None
    """A pair's right-hand item."""
    detail: Mapping[str, Any] | None = None
    """Whatever else, as JSON values, it takes to recompute the main score on a resample."""


@dataclass(frozen=True)
class Scored:
    metrics: Mapping[str, Any]
    """JSON values under mteb's keys."""
    predictions: Sequence[Prediction]
    note: str | None = None
    """What a reader must know beside the score."""


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    split: str = "test"
    subset: str = "default"
    chance_draws: ClassVar[int] = 10
    """At most how often random vectors are scored for the chance level. More suits quick scoring."""

    @abstractmethod
    def sides(self) -> Mapping[str, Sequence[Item]]:
        """Only the items that scoring needs. Raises `DataError` if they cannot give a score."""

    @abstractmethod
    def score(self, vectors: Mapping[str, Matrix], similarity: Similarity, main_score: str) -> Scored:
        """`vectors` has one row for each item of `sides()`."""

    @abstractmethod
    def limited(self, size: int, seed: int) -> Self:
        """A seeded, stratified subset of about `size` items a side, which can still be scored."""

    @abstractmethod
    def without(self, is_bad: Callable[[Item], bool]) -> Self:
        """The same problem less the bad items and whatever depends on them."""
