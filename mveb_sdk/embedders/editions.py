"""The states of one model that the cache has vectors of, and the test of whether vectors still hold."""

import hashlib
import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

import numpy as np

from mveb_sdk.embedders.embedder import Embedding, Key, Request
from mveb_sdk.models.footprint import Footprint

# Shares of a vector's length. Another batch moves every vector by rounding, and some by their padding.
_ROUNDING, _COARSE_ROUNDING, _PADDING = 1e-3, 0.03, 0.05


@dataclass(eq=False)
class Edition:
    footprint: Footprint
    salt: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Empty for the vectors of format 1, of whose model no footprint is known."""

    def key(self, key: Key) -> Key:
        return hashlib.sha256(self.salt.encode() + key).digest() if self.salt else key

    def as_text(self) -> str:
        return json.dumps(asdict(self.footprint))

    @classmethod
    def from_text(cls, salt: str, text: str) -> "Edition":
        return cls(Footprint(**json.loads(text)), salt)


def sample_of(requests: Sequence[Request], each: int) -> list[Request]:
    """Up to `each` of every mix of modalities, from first to last."""
    by_mix: dict[object, list[Request]] = {}
    for request in requests:
        by_mix.setdefault(request.kind.modalities, []).append(request)
    return [
        own[index]
        for own in by_mix.values()
        for index in np.linspace(0, len(own) - 1, min(each, len(own)), dtype=int)
    ]


def agree(
    sample: Sequence[Request], stored: Mapping[Key, Embedding], fresh: Mapping[Key, Embedding], is_half: bool
) -> bool:
    """Whether the loaded model gives the stored vectors."""
    moves: dict[object, list[float]] = {}
    rounding = _COARSE_ROUNDING if is_half else _ROUNDING
    for request in sample:
        if not (new := fresh.get(request.key)) or not (old := stored.get(request.key)):
            continue
        if old.vector.shape != new.vector.shape:
            return False
        if old.device.partition(":")[0] != new.device.partition(":")[0]:
            rounding = _COARSE_ROUNDING
        length = max(float(np.linalg.norm(old.vector)), float(np.linalg.norm(new.vector)), 1e-30)
        moves.setdefault(request.kind.modalities, []).append(
            float(np.linalg.norm(old.vector - new.vector) / length)
        )
    return bool(moves) and all(
        min(own) <= rounding and max(own) <= rounding + _PADDING for own in moves.values()
    )
