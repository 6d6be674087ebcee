"""What runs in a worker: from one track's bytes to each model's prepared input."""

import pickle
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.embedders.embedder import AudioSampling, Control, DecodeFacts
from mveb_sdk.encoders import Clip, Image, Modality, Sampling, Waveform
from mveb_sdk.errors import MediaError, ModelError, NoAudioError, UsageError
from mveb_sdk.media import limits
from mveb_sdk.media.decoder import decode_clips
from mveb_sdk.media.hashing import require_unchanged
from mveb_sdk.media.source import Source

_SILENCE_SECONDS = 1.0
_VALUES_SAMPLED = 10_000


class Preparation(NamedTuple):
    """How one model wants a track. The preprocessor is pickled once, not with every clip."""

    sampling: Sampling | AudioSampling | None
    preprocessor: bytes
    control: Control | None = None


class PreparedTrack(NamedTuple):
    part: Clip | Waveform | Image
    facts: DecodeFacts

    @property
    def size(self) -> int:
        arrays = [*vars(self.part).values(), *self.part.features.values()]
        return sum(getattr(array, "nbytes", 0) for array in arrays)


Prepared = list[PreparedTrack | ModelError] | MediaError
"""One result for each preparation of a source, or why it cannot be read."""
_unpickled = lru_cache(maxsize=32)(pickle.loads)


@contextmanager
def _blaming(source: Source) -> Iterator[None]:
    try:
        yield
    except (MediaError, UsageError):
        raise
    except Exception as error:
        raise MediaError(f"{source.name}: decoding failed ({type(error).__name__}: {error}).") from None


def check_track(modality: Modality, source: Source) -> None:
    from mveb_sdk.media.read import check_media

    with _blaming(source), suppress(NoAudioError):
        if not source.digest:
            require_unchanged(source)  # raises what kept it from being hashed
        check_media(source, modality)


def prepare_tracks(
    modality: Modality, decoder: bytes, wanted: Mapping[Source, Sequence[Preparation]]
) -> list[Prepared]:
    """For one whole source or some spans of one, in order. Each is prepared as soon as it is decoded."""
    first = next(iter(wanted))
    samplings = {s: list(dict.fromkeys(p.sampling for p in own)) for s, own in wanted.items()}
    results: dict[Source, Prepared] = {}
    try:
        with _blaming(first), limits.for_a_model():
            for source, tracks in _decode(modality, decoder, samplings):
                if isinstance(tracks, MediaError):
                    results[source] = tracks
                else:
                    decoded = dict(zip(samplings[source], tracks, strict=True))
                    results[source] = _preprocess(modality, decoded, wanted[source])
    except UsageError as error:  # not the file's fault, so leaving bad files out must not hide it
        return [[ModelError(str(error).rstrip("."))] * len(own) for own in wanted.values()]
    require_unchanged(first)
    return [results[source] for source in wanted]


def _preprocess(
    modality: Modality, decoded: Mapping[Any, PreparedTrack], preparations: Sequence[Preparation]
) -> list[PreparedTrack | ModelError]:
    results: list[PreparedTrack | ModelError] = []
    for sampling, preprocessor, control in preparations:
        raw, facts = decoded[sampling]
        if control and not isinstance(raw, Image):
            raw = control.applied(raw)
            values = raw.frames if isinstance(raw, Clip) else raw.samples
            facts = facts._replace(checksums=_facts(values, modality).checksums)
        try:
            # A preprocessor may write into what it is given.
            own = deepcopy(raw) if len(preparations) > len(decoded) else raw
            part = getattr(_unpickled(preprocessor), modality)(own)
            if not isinstance(part, type(own)):
                raise TypeError(f"it returned {type(part).__name__}, not {type(own).__name__}")
            results.append(PreparedTrack(part, facts))
        except Exception as error:
            results.append(ModelError(f"its preprocessor raised {type(error).__name__}: {error}"))
    return results


def _decode(
    modality: Modality, decoder: bytes, wanted: Mapping[Source, list[Any]]
) -> Iterator[tuple[Source, list[PreparedTrack] | MediaError]]:
    if modality == "video":
        for source, clips in decode_clips(_unpickled(decoder), wanted):
            if isinstance(clips, MediaError):
                yield source, clips
            else:
                yield source, [PreparedTrack(c, _facts(c.frames, modality, c.damage)) for c in clips]
        return
    for source in sorted(wanted, key=lambda source: source.span or ()):
        try:
            yield source, _sounds(source, wanted[source]) if modality == "audio" else [_image(source)]
        except MediaError as error:
            yield source, error


def _image(source: Source) -> PreparedTrack:
    from mveb_sdk.media.image import decode_image

    if source.span:
        raise MediaError(f"{source}: an image has no spans. Leave its start and end empty.")
    image = decode_image(source)
    return PreparedTrack(image, _facts(image.pixels, "image"))


def _sounds(source: Source, samplings: Sequence[AudioSampling]) -> list[PreparedTrack]:
    """One decode for each rate. A shorter cap takes the start of the longest."""
    from mveb_sdk.media.audio.track import sample_cap

    longest: dict[int, PreparedTrack] = {}
    tracks = {}
    for sampling in sorted(samplings, key=lambda each: -(each.audio_max_seconds or np.inf)):
        whole = longest.get(sampling.audio_rate)
        if whole and isinstance(whole.part, Waveform) and not whole.part.damage:
            samples = whole.part.samples[: sample_cap(source.name, *sampling)].copy()
            facts = whole.facts._replace(checksums=_facts(samples, "audio").checksums)
            tracks[sampling] = PreparedTrack(replace(whole.part, samples=samples), facts)
        else:  # damage may lie past this cap
            tracks[sampling] = longest[sampling.audio_rate] = _sound(source, *sampling)
    return [tracks[sampling] for sampling in samplings]


def _sound(source: Source, rate: int, max_seconds: float | None) -> PreparedTrack:
    from mveb_sdk.media.audio.decode import decode_audio

    try:
        waveform = decode_audio(source, rate, max_seconds)
    except NoAudioError:
        _require_inside(source)
        seconds = min(_SILENCE_SECONDS, max_seconds or _SILENCE_SECONDS)
        silence = np.zeros(max(1, int(seconds * rate)), np.float32)
        return PreparedTrack(Waveform(silence, rate), _facts(silence, "audio")._replace(no_audio=True))
    return PreparedTrack(waveform, _facts(waveform.samples, "audio", waveform.damage))


def _require_inside(source: Source) -> None:
    """A span may fall where a video is silent, but silence must not stand in for one past the file's end."""
    from mveb_sdk.media.read import duration_of

    if source.span and source.span.start >= (duration := duration_of(source) or 0):
        raise MediaError(f"{source}: the file ends at {duration:g} s. Correct the span, which is in seconds.")


def _facts(values: NDArray[Any], modality: Modality, damage: str | None = None) -> DecodeFacts:
    sample = values.reshape(-1)[:: values.size // _VALUES_SAMPLED | 1]
    checksum = zlib.crc32(sample.tobytes()) if sample.any() else 0
    return DecodeFacts((checksum,), (modality,) if damage else ())
