"""The contract of a video decoder, built in or from a plugin."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol, runtime_checkable

from mveb_sdk.encoders import Clip, Sampling
from mveb_sdk.errors import MediaError
from mveb_sdk.media.source import Source, Span


class Decoder(Protocol):
    """Picklable, since it runs in the feed's workers."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str:
        """Part of the cache key: it must change whenever the frames can."""
        ...

    def decode(self, source: Source, samplings: Sequence[Sampling]) -> list[Clip]:
        """One clip per sampling, from one pass over the whole file. Raises `MediaError`."""
        ...


@runtime_checkable
class SpanDecoder(Protocol):
    """What a decoder adds to read spans. One that lacks it is never given any."""

    def decode_spans(
        self, file: Source, wanted: Mapping[Span, Sequence[Sampling]]
    ) -> Iterator[tuple[Span, list[Clip] | MediaError]]:
        """Each span's clips, or what is wrong with that span, in any order. Raises for a bad file."""
        ...
