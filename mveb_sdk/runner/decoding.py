"""What runs in a worker: from one track's bytes to each model's prepared input."""

import pickle
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.encoders import Clip, Image, Modality, Sampling, Waveform
from mveb_sdk.errors import MediaError, ModelError, NoAudioError
from mveb_sdk.media.source import Source
from mveb_sdk.runner.content import require_unchanged

Part = Clip | Waveform | Image
SILENCE_SECONDS = 1.0
NO_AUDIO = "no_audio"
CONTENT = "content_"
DAMAGED = "damaged_"
_VALUES_SAMPLED = 10_000


@dataclass(frozen=True)
class Recipe:
    """How one variant wants its media. The preprocessor is pickled once, not with every clip."""

    sampling: Sampling
    preprocessor: bytes


@dataclass(frozen=True)
class Prepared:
    part: Part
    notes: tuple[str, ...]


@lru_cache(maxsize=32)
def _restored(pickled: bytes) -> Any:
    return pickle.loads(pickled)


@contextmanager
def _blaming(source: Source) -> Iterator[None]:
    try:
        yield
    except MediaError:
        raise
    except Exception as error:
        raise MediaError(f"{source.name}: decoding failed ({type(error).__name__}: {error}).") from None


def check(source: Source, modality: Modality) -> None:
    from mveb_sdk.media.probe import check_media

    with _blaming(source), suppress(NoAudioError):
        check_media(source, modality)


def prepare_track(
    source: Source, stamp: str | None, modality: Modality, decoder: bytes, recipes: Sequence[Recipe]
) -> list[Prepared | ModelError]:
    """One outcome per recipe, from a single decode."""
    samplings = list(dict.fromkeys(recipe.sampling for recipe in recipes))
    with _blaming(source):
        decoded = dict(zip(samplings, _decode(source, modality, decoder, samplings), strict=True))
    require_unchanged(source, stamp)
    outcomes: list[Prepared | ModelError] = []
    for recipe in recipes:
        raw = decoded[recipe.sampling]
        try:
            # A preprocessor may write into what it is given.
            own = deepcopy(raw.part) if len(recipes) > len(samplings) else raw.part
            part = getattr(_restored(recipe.preprocessor), modality)(own)
            if not isinstance(part, type(own)):
                raise TypeError(f"it returned {type(part).__name__}, not {type(own).__name__}")
            outcomes.append(Prepared(part, raw.notes))
        except Exception as error:
            outcomes.append(ModelError(f"its preprocessor raised {type(error).__name__}: {error}"))
    return outcomes


def _decode(source: Source, modality: Modality, decoder: bytes, samplings: list[Sampling]) -> list[Prepared]:
    if modality == "video":
        clips = _restored(decoder).decode(source, samplings)
        return [Prepared(clip, _notes(clip.frames, modality, clip.damage)) for clip in clips]
    if modality == "audio":
        return [_sound(source, sampling) for sampling in samplings]
    from mveb_sdk.media.image import decode_image

    images = [decode_image(source) for _ in samplings]
    return [Prepared(image, _notes(image.pixels, modality)) for image in images]


def _sound(source: Source, sampling: Sampling) -> Prepared:
    from mveb_sdk.media.audio import decode_audio

    try:
        waveform = decode_audio(source, sampling.audio_rate, sampling.audio_max_seconds)
    except NoAudioError:
        seconds = min(SILENCE_SECONDS, sampling.audio_max_seconds or SILENCE_SECONDS)
        silence = np.zeros(max(1, int(seconds * sampling.audio_rate)), np.float32)
        return Prepared(Waveform(silence, sampling.audio_rate), (NO_AUDIO, *_notes(silence, "audio")))
    return Prepared(waveform, _notes(waveform.samples, "audio", waveform.damage))


def _notes(values: NDArray[Any], modality: Modality, damage: str | None = None) -> tuple[str, ...]:
    """A checksum of a sample tells files that decode alike from a model that ignores its input."""
    sample = values.reshape(-1)[:: values.size // _VALUES_SAMPLED | 1]
    content = f"{CONTENT}{zlib.crc32(sample.tobytes()) if sample.any() else 0}"
    return (content, DAMAGED + modality) if damage else (content,)


def size_of(part: Part) -> int:
    arrays = [*vars(part).values(), *part.features.values()]
    return sum(getattr(array, "nbytes", 0) for array in arrays)
