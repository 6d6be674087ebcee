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
AS_SHOWN_VERSION = "2"
AUDIO_VERSION = f"1+av{version('av')}"
IMAGE_VERSION = f"1+pillow{version('pillow')}"


class Decoder(Protocol):
    """A video decoder, which turns a file into sampled frames. A plugin adds one through the hook
    `mveb_decoders`.

    It must be picklable, since it runs in worker processes. To read spans of files, it must also be a
    `SpanDecoder`.
    """

    @property
    def name(self) -> str:
        """The name that `--decoder` takes."""

    @property
    def version(self) -> str:
        """The decoder's version. It is part of the cache key, so it must change whenever the frames can."""
        ...

    def decode(self, source: Source, samplings: Sequence[Sampling]) -> list[Clip]:
        """Decode a whole video once for several samplings.

        Parameters
        ----------
        source
            The video. Read it through `source.open()`, since it may be a part of a larger file.
        samplings
            The samplings that the models ask for. `sample_indices` gives the frames of each.

        Returns
        -------
        list[Clip]
            One clip for each sampling, in order.

        Raises
        ------
        MediaError
            If the file cannot be read.
        """
        ...


@runtime_checkable
class SpanDecoder(Protocol):
    """A decoder that can also read spans of a file. A decoder without this method is never given a span."""

    def decode_spans(
        self, file: Source, wanted: Mapping[Span, Sequence[Sampling]]
    ) -> Iterator[tuple[Span, list[Clip] | MediaError]]:
        """Decode several spans of one video.

        Parameters
        ----------
        file
            The whole video.
        wanted
            The samplings for each span. A span has a `start` and an `end` in seconds.

        Yields
        ------
        tuple[Span, list[Clip] | MediaError]
            Each span, in any order, with one clip for each of its samplings or with that span's error.

        Raises
        ------
        MediaError
            If the file as a whole is bad.
        """
        ...


@dataclass(frozen=True)
class PyAVDecoder:
    """The default decoder. It uses FFmpeg through PyAV, and reads both whole files and spans."""

    every_frame: bool = False
    """Whether to decode the frames that no sampling needs too, which finds damage that lies only in them."""
    name = "pyav"
    version = VIDEO_VERSION

    def decode(self, source: Source, samplings: Sequence[Sampling]) -> list[Clip]:
        """Decode the video with PyAV, and return one clip for each sampling, or raise `MediaError`."""
        from mveb_sdk.media.video.decode import decode_video

        return decode_video(source, samplings, self.every_frame)

    def decode_spans(
        self, file: Source, wanted: Mapping[Span, Sequence[Sampling]]
    ) -> Iterator[tuple[Span, list[Clip] | MediaError]]:
        """Yield each wanted span of one file, with a clip for each of its samplings or with its error."""
        from mveb_sdk.media.video.spans import VideoSpans

        return recent_reader(VideoSpans, file).clips(wanted, self.every_frame)


@dataclass(frozen=True)
class DecordDecoder:
    """A decoder that uses decord, to reproduce numbers that were made with it. It reads only whole files."""

    name = "decord"

    @property
    def version(self) -> str:
        """The version of our video decoding joined with that of the installed decord, for the cache key."""
        return f"{VIDEO_VERSION}+decord{version('decord')}"

    def decode(self, source: Source, samplings: Sequence[Sampling]) -> list[Clip]:
        """Decode the whole video with decord, and return a clip for each sampling, or raise `MediaError`."""
        from mveb_sdk.media.video.decord_frames import decode_video

        return decode_video(source, samplings)


def get_decoder(name: str) -> Decoder:
    """Return the built-in or plugin decoder of this name. Raises `UsageError` if it is not installed."""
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
    """Yield each source in `wanted` with its clips, one for each of its samplings.

    `wanted` holds one whole source, or spans of one source. An error that affects only one span is yielded in
    place of its clips, and any other is raised. A folder of frames is read without the decoder.
    """
    first = next(iter(wanted))
    if first.is_folder:
        from mveb_sdk.media.video.selection import decode_folder

        yield from ((source, decode_folder(source, samplings)) for source, samplings in wanted.items())
    elif not first.span:
        yield first, decoder.decode(first, wanted[first])
    elif isinstance(decoder, SpanDecoder):
        sources = {source.span: source for source in wanted if source.span}
        samplings_by_span = {span: wanted[source] for span, source in sources.items()}
        for span, clips in decoder.decode_spans(first.whole, samplings_by_span):
            yield sources[span], clips
    else:
        raise UsageError(
            f"The decoder {decoder.name} reads only whole files, not spans. Use the default (--decoder pyav)."
        )


def decode_clip(decoder: Decoder, source: Source, sampling: Sampling) -> Clip:
    """Return the clip that one sampling takes from a source. Raises `MediaError` if it cannot be read."""
    ((_, clips),) = decode_clips(decoder, {source: [sampling]})
    if isinstance(clips, MediaError):
        raise clips
    return clips[0]
