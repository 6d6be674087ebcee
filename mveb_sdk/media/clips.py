"""From a source to its clips, whether it is a file, a span of one or a folder of frames."""

from collections.abc import Iterator, Mapping, Sequence

from mveb_sdk.encoders import Clip, Sampling
from mveb_sdk.errors import MediaError, UsageError
from mveb_sdk.media.decoder import Decoder, SpanDecoder
from mveb_sdk.media.source import Source


def decode_clips(
    decoder: Decoder, wanted: Mapping[Source, Sequence[Sampling]]
) -> Iterator[tuple[Source, list[Clip] | MediaError]]:
    """`wanted` is one whole source, or spans of one. What spoils only a span is yielded, not raised."""
    first = next(iter(wanted))
    if first.is_folder:
        from mveb_sdk.media.frame_folder import decode_folder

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
