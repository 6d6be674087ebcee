"""The contract of a video decoder, built in or from a plugin."""

from collections.abc import Sequence
from typing import Protocol

from mveb_sdk.encoders import Clip, Sampling
from mveb_sdk.media.source import Source


class Decoder(Protocol):
    """Picklable, since it runs in the feed's workers."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str:
        """Part of the cache key: it must change whenever the frames can."""
        ...

    def decode(self, source: Source, samplings: Sequence[Sampling]) -> list[Clip]:
        """One clip per sampling, from one pass over the file. Raises `MediaError`."""
        ...
