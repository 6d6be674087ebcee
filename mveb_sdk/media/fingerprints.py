"""Small descriptions of a file's content that survive re-encoding, and their stored form."""

import io
import zlib
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import NDArray

SIDE = 16
"""A thumbnail is SIDE x SIDE of brightness, then two planes of colour with half that side, all in a row."""
CELLS = SIDE * SIDE

Levels = NDArray[np.uint8]


@dataclass(frozen=True)
class Fingerprint:
    def __bytes__(self) -> bytes:
        content = io.BytesIO()
        for field in fields(self):
            np.save(content, getattr(self, field.name), allow_pickle=False)
        return zlib.compress(content.getvalue(), 1)

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        content = io.BytesIO(zlib.decompress(stored))
        return cls(*(np.load(content, allow_pickle=False)[()] for _ in fields(cls)))


@dataclass(frozen=True)
class Opening(Fingerprint):
    """What costs little to learn of any file."""

    seconds: float
    thumbnails: Levels
    """Of the first moments, since a copy with fewer frames a second may start a little later."""
    shorter_side: int = 0
    sound_digest: str = ""
    """Of the packets of a file that has no pictures."""


@dataclass(frozen=True)
class Trace(Fingerprint):
    """The frames of a short video, or of some stretches of a long one."""

    times: NDArray[np.float32]
    thumbnails: Levels
    still: Levels
    """The mean frame, in more detail than a thumbnail."""
    unrest: Levels
    """How much each point of `still` varies."""
    pixel_digest: str


@dataclass(frozen=True)
class Sound(Fingerprint):
    """The start of a file's sound. Both are empty if it has none, or is silent."""

    spectrum: NDArray[np.float16]
    loudness: NDArray[np.float16]
