"""The video decoders by name. Nothing here loads FFmpeg, which a run with a warm cache never needs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec

from mveb_sdk.encoders import Clip, Sampling
from mveb_sdk.errors import MediaError, UsageError, unknown_name
from mveb_sdk.media.decoder import Decoder
from mveb_sdk.media.recent import recent_reader
from mveb_sdk.media.source import Source, Span
from mveb_sdk.plugins.registry import registry

# These are cache keys: raise the leading number with any change that can alter the output.
VIDEO_VERSION = f"1+av{version('av')}"
AUDIO_VERSION = f"1+av{version('av')}"
IMAGE_VERSION = f"1+pillow{version('pillow')}"


@dataclass(frozen=True)
class PyAVDecoder:
    every_frame: bool = False
    """Decode the frames that no sampling needs as well, which finds damage that lies only in them."""
    name = "pyav"
    version = VIDEO_VERSION

    def decode(self, source: Source, samplings: Sequence[Sampling]) -> list[Clip]:
        from mveb_sdk.media.video import decode_video

        return decode_video(source, samplings, self.every_frame)

    def decode_spans(
        self, file: Source, wanted: Mapping[Span, Sequence[Sampling]]
    ) -> Iterator[tuple[Span, list[Clip] | MediaError]]:
        from mveb_sdk.media.video_spans import VideoSpans

        return recent_reader(VideoSpans, file).clips(wanted, self.every_frame)


@dataclass(frozen=True)
class DecordDecoder:
    name = "decord"

    @property
    def version(self) -> str:
        return f"{VIDEO_VERSION}+decord{version('decord')}"

    def decode(self, source: Source, samplings: Sequence[Sampling]) -> list[Clip]:
        from mveb_sdk.media.decord_video import decode_video

        return decode_video(source, samplings)


def get_decoder(name: str) -> Decoder:
    built_in: list[Decoder] = [PyAVDecoder(), DecordDecoder()]
    decoders = registry().collect("mveb_decoders", "decoder", built_in)
    if name not in decoders:
        raise unknown_name("decoder", name, decoders, f"The decoders are: {', '.join(decoders)}.")
    if name == DecordDecoder.name and find_spec("decord") is None:
        raise UsageError("The decord decoder is an extra. Install it with: pip install 'decord>=0.6'")
    return decoders[name].value
