"""What runs in a worker: from one track's bytes to each model's prepared input."""

import pickle
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.embedders.embedder import AudioSampling, DecodeFacts
from mveb_sdk.encoders import Clip, Image, Modality, Sampling, Waveform
from mveb_sdk.errors import MediaError, ModelError, NoAudioError
from mveb_sdk.media.hashing import require_unchanged
from mveb_sdk.media.source import Source

_SILENCE_SECONDS = 1.0
_VALUES_SAMPLED = 10_000


class Preparation(NamedTuple):
    """How one model wants a track. The preprocessor is pickled once, not with every clip."""

    sampling: Sampling | AudioSampling | None
    preprocessor: bytes


class PreparedTrack(NamedTuple):
    part: Clip | Waveform | Image
    facts: DecodeFacts

    @property
    def size(self) -> int:
        arrays = [*vars(self.part).values(), *self.part.features.values()]
        return sum(getattr(array, "nbytes", 0) for array in arrays)


_unpickled = lru_cache(maxsize=32)(pickle.loads)


@contextmanager
def _blaming(source: Source) -> Iterator[None]:
    try:
        yield
    except MediaError:
        raise
    except Exception as error:
        raise MediaError(f"{source.name}: decoding failed ({type(error).__name__}: {error}).") from None


def check_track(modality: Modality, source: Source) -> None:
    from mveb_sdk.media.probe import check_media

    with _blaming(source), suppress(NoAudioError):
        if not source.digest:
            require_unchanged(source)  # raises what kept it from being hashed
        check_media(source, modality)


def prepare_track(
    modality: Modality, source: Source, decoder: bytes, preparations: Sequence[Preparation]
) -> list[PreparedTrack | ModelError]:
    """One result for each preparation. Those with the same sampling share a decode, as do all of video."""
    samplings = list(dict.fromkeys(preparation.sampling for preparation in preparations))
    with _blaming(source):
        decoded = dict(zip(samplings, _decode(modality, source, decoder, samplings), strict=True))
    require_unchanged(source)
    results: list[PreparedTrack | ModelError] = []
    for sampling, preprocessor in preparations:
        raw, facts = decoded[sampling]
        try:
            # A preprocessor may write into what it is given.
            own = deepcopy(raw) if len(preparations) > len(samplings) else raw
            part = getattr(_unpickled(preprocessor), modality)(own)
            if not isinstance(part, type(own)):
                raise TypeError(f"it returned {type(part).__name__}, not {type(own).__name__}")
            results.append(PreparedTrack(part, facts))
        except Exception as error:
            results.append(ModelError(f"its preprocessor raised {type(error).__name__}: {error}"))
    return results


def _decode(modality: Modality, source: Source, decoder: bytes, samplings: list[Any]) -> list[PreparedTrack]:
    if modality == "video":
        clips = _unpickled(decoder).decode(source, samplings)
        return [PreparedTrack(clip, _facts(clip.frames, modality, clip.damage)) for clip in clips]
    if modality == "audio":
        return [_sound(source, *sampling) for sampling in samplings]
    from mveb_sdk.media.image import decode_image

    image = decode_image(source)
    return [PreparedTrack(image, _facts(image.pixels, modality))]


def _sound(source: Source, rate: int, max_seconds: float | None) -> PreparedTrack:
    from mveb_sdk.media.audio import decode_audio

    try:
        waveform = decode_audio(source, rate, max_seconds)
    except NoAudioError:
        seconds = min(_SILENCE_SECONDS, max_seconds or _SILENCE_SECONDS)
        silence = np.zeros(max(1, int(seconds * rate)), np.float32)
        return PreparedTrack(Waveform(silence, rate), _facts(silence, "audio")._replace(no_audio=True))
    return PreparedTrack(waveform, _facts(waveform.samples, "audio", waveform.damage))


def _facts(values: NDArray[Any], modality: Modality, damage: str | None = None) -> DecodeFacts:
    sample = values.reshape(-1)[:: values.size // _VALUES_SAMPLED | 1]
    checksum = zlib.crc32(sample.tobytes()) if sample.any() else 0
    return DecodeFacts((checksum,), (modality,) if damage else ())
