"""Video decoders: their contract, the built-in ones, and the choice of one for a source.

Nothing here loads FFmpeg, which a run with a warm cache never needs.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from typing import Protocol, runtime_checkable

from mveb_sdk.encoders import Clip, Sampling
from mveb_sdk.errors import MediaError, UsageError, unknown_name
from mveb_sdk.media.hashing import recent_reader
from mveb_sdk.media.source import Source, Span
from mveb_sdk.plugins.registry import registry

# These are cache keys: raise the leading number with any change that can alter the output.
VIDEO_VERSION = f"1+av{version('av')}"
AUDIO_VERSION = f"1+av{version('av')}"
IMAGE_VERSION = f"1+pillow{version('pillow')}"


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


@dataclass(frozen=True)
class PyAVDecoder:
    every_frame: bool = False
    """Decode the frames that no sampling needs as well, which finds damage that lies only in them."""
    name = "pyav"
    version = VIDEO_VERSION

    def decode(self, source: Source, samplings: Sequence[Sampling]) -> list[Clip]:
        from mveb_sdk.media.video.decode import decode_video

        return decode_video(source, samplings, self.every_frame)

    def decode_spans(
        self, file: Source, wanted: Mapping[Span, Sequence[Sampling]]
    ) -> Iterator[tuple[Span, list[Clip] | MediaError]]:
        from mveb_sdk.media.video.spans import VideoSpans

        return recent_reader(VideoSpans, file).clips(wanted, self.every_frame)


@dataclass(frozen=True)
class DecordDecoder:
    name = "decord"

    @property
    def version(self) -> str:
        return f"{VIDEO_VERSION}+decord{version('decord')}"

    def decode(self, source: Source, samplings: Sequence[Sampling]) -> list[Clip]:
        from mveb_sdk.media.video.decord_frames import decode_video

        return decode_video(source, samplings)


def get_decoder(name: str) -> Decoder:
    built_in: list[Decoder] = [PyAVDecoder(), DecordDecoder()]
    decoders = registry().collect("mveb_decoders", "decoder", built_in)
    if name not in decoders:
        raise unknown_name("decoder", name, decoders, f"The decoders are: {', '.join(decoders)}.")
    if name == DecordDecoder.name and find_spec("decord") is None:
        raise UsageError("The decord decoder is an extra. Install it with: pip install 'decord>=0.6'")
    return decoders[name].value


def decode_clips(
    decoder: Decoder, wanted: Mapping[Source, Sequence[Sampling]]
) -> Iterator[tuple[Source, list[Clip] | MediaError]]:
    """`wanted` is one whole source, or spans of one. What spoils only a span is yielded, not raised."""
    first = next(iter(wanted))
    if first.is_folder:
        from mveb_sdk.media.video.selection import decode_folder

        yield from ((source, decode_folder(source, samplings)) for source, samplings in wanted.items())
    elif not first.span:
        yield first, decoder.decode(first, wanted[first])
    elif isinstance(decoder, SpanDecoder):
        sources = {source.span: source for source in wanted if source.span}
        for span, clips in decoder.decode_spans(first.whole, {at: wanted[s] for at, s in sources.items()}):
            yield sources[span], clips
    else:
        raise UsageError(
            f"The decoder {decoder.name} reads only whole files, not spans. Use the default (--decoder pyav)."
        )


def decode_clip(decoder: Decoder, source: Source, sampling: Sampling) -> Clip:
    ((_, clips),) = decode_clips(decoder, {source: [sampling]})
    if isinstance(clips, MediaError):
        raise clips
    return clips[0]
