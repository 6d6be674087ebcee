"""The pieces of work that pass between the plan, the encoder and the store."""

from dataclasses import dataclass

from mveb_sdk.data.item import Item
from mveb_sdk.encoders import Context, Modality
from mveb_sdk.encoders.dispatch import Matrix

Key = bytes


@dataclass(frozen=True, slots=True)
class Unit:
    """One vector to compute: a whole item for a joint model, else one modality of it."""

    key: Key
    variant: int
    item: Item
    context: Context


@dataclass(frozen=True, slots=True)
class Encoded:
    vector: Matrix
    notes: tuple[str, ...]
    """What decoding found. It is kept with the vector, so that a warm run reports the same."""
    device: str
    model_seconds: float
    feed_seconds: float


@dataclass(frozen=True)
class Finished:
    variant: int
    vectors: dict[Key, Encoded]


@dataclass(frozen=True)
class Failed:
    keys: list[Key]
    message: str


@dataclass(frozen=True)
class Undecodable:
    modality: Modality
    digest: str | None
    keys: list[Key]
    message: str


Outcome = Finished | Failed | Undecodable
