"""The contract of an embedder: requests for undecoded items in, vectors or failures out."""

import zlib
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Literal, NamedTuple, Protocol

import numpy as np

from mveb_sdk.data.item import Item
from mveb_sdk.encoders import Clip, Context, Modality, Sampling, Waveform
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.media.hashing import file_id
from mveb_sdk.media.source import Source, Span

ControlName = Literal["one-frame", "shuffled", "muted"]
_MOST_SPANS_IN_A_GROUP = 64

Key = bytes
"""A hash of everything that a vector depends on."""


class Control(NamedTuple):
    name: ControlName
    copies: int = 1
    """How often `one-frame` repeats its frame, for a model that needs several."""

    @property
    def modality(self) -> Modality:
        return "audio" if self.name == "muted" else "video"

    def applied(self, part: Clip | Waveform) -> Clip | Waveform:
        if isinstance(part, Waveform):
            return replace(part, samples=np.zeros_like(part.samples))
        if self.name == "shuffled":
            # The times stay in order, or a model could sort the frames by them.
            return replace(part, frames=part.frames[_other_order(part)])
        middle = len(part.frames) // 2
        places = slice(middle, middle + 1) if self.copies == 1 else slice(self.copies)
        times, indices = part.times[places], part.indices[places]
        return replace(part, frames=part.frames[[middle] * len(times)], times=times, indices=indices)


def _other_order(clip: Clip) -> list[int]:
    """Drawn from the clip's content: the same in every run, and no one order that a probe could learn."""
    generator = np.random.default_rng(zlib.crc32(clip.frames[:, ::8, ::8].tobytes()))
    order = true_order = list(range(len(clip.frames)))
    while order == true_order and len(order) > 1:
        order = generator.permutation(true_order).tolist()
    return order


class AudioSampling(NamedTuple):
    audio_rate: int
    audio_max_seconds: float | None


class InputKind(NamedTuple):
    """All that a request says besides its item. Requests of one kind can share a batch."""

    model: str
    modalities: tuple[Modality, ...]
    context: Context
    video: Sampling | None
    """With its audio fields at their defaults, so that they never cause a second decode."""
    audio: AudioSampling | None
    control: Control | None = None


@dataclass(slots=True, eq=False)
class Request:
    """For one forward pass: on a whole item for a joint model, else on one modality of it."""

    key: Key
    """Of the input. It is also that of the model's default output."""
    kind: InputKind
    item: Item
    outputs: Mapping[Key, str | None]
    """The vectors that are wanted, each with the name of its output. An embedder may skip one with none."""

    @property
    def keys(self) -> list[Key]:
        return list(self.outputs)

    @property
    def source(self) -> Source | None:
        return self.item.video or self.item.audio or self.item.image

    @property
    def clip(self) -> str | None:
        """The same for requests that one pass over a file can serve. `None` for a text."""
        source = self.source
        return file_id(source) if source else None

    def only(self, keys: Container[Key]) -> "Request":
        """With just those of its outputs."""
        return replace(self, outputs={key: name for key, name in self.outputs.items() if key in keys})


class DecodeFacts(NamedTuple):
    """What decoding found. It is kept with the vector, so that a warm run reports the same."""

    checksums: tuple[int, ...] = ()
    """Of a sample of each track. They tell files that decode alike from a model that ignores its input."""
    damaged: tuple[Modality, ...] = ()
    no_audio: bool = False
    cut_text: int | None = None
    """A checksum of what the model read of a text that was too long for it."""

    def merged(self, other: "DecodeFacts") -> "DecodeFacts":
        return DecodeFacts(
            self.checksums + other.checksums, self.damaged + other.damaged, self.no_audio or other.no_audio
        )


class Computed(NamedTuple):
    """Where and how a vector was made. As text: `cpu in bfloat16 on AMD EPYC, 2 cores`."""

    device: str
    precision: str = ""
    hardware: str = ""

    def __str__(self) -> str:
        reduced = f" in {self.precision}" if self.precision else ""
        return f"{self.device}{reduced} on {self.hardware}"

    @classmethod
    def parse(cls, text: str) -> "Computed":
        how, _, hardware = text.partition(" on ")
        device, _, precision = how.partition(" in ")
        return cls(device, precision, hardware)


@dataclass(frozen=True, slots=True)
class Embedding:
    vector: Matrix
    facts: DecodeFacts
    device: str
    """The text of a `Computed`."""
    model_seconds: float
    feed_seconds: float


@dataclass(frozen=True)
class Embedded:
    model: str
    embeddings: dict[Key, Embedding]
    is_from_cache: bool = False


@dataclass(frozen=True)
class Failure:
    """The model's fault, which leaving files out must not hide."""

    keys: list[Key]
    message: str


@dataclass(frozen=True)
class BadFile:
    keys: list[Key]
    modality: Modality
    source: Source
    message: str


Answer = Embedded | Failure | BadFile


class Embedder(Protocol):
    """Serves all models of a run. It is called once a task or so, and stays ready between the calls."""

    def check(self, requests: Sequence[Request]) -> Iterator[Failure | BadFile]:
        """What is bound to fail, as far as that shows without loading a model."""
        ...

    def embed(self, requests: Sequence[Request]) -> Iterator[Answer]:
        """Answers every output that is still wanted, in any order, as soon as it can."""
        ...


def by_model(requests: Iterable[Request]) -> dict[str, list[Request]]:
    found: dict[str, list[Request]] = {}
    for request in requests:
        found.setdefault(request.kind.model, []).append(request)
    return found


def group_by_clip(requests: Iterable[Request]) -> list[list[Request]]:
    """Each text is a group. They come first, in order of length. A long file's spans make several."""
    by_clip: dict[str | None, list[Request]] = {}
    for request in requests:
        by_clip.setdefault(request.clip, []).append(request)
    texts = sorted(by_clip.pop(None, []), key=lambda request: -len(request.item.text or ""))
    pieces = (piece for group in by_clip.values() for piece in split_by_span(group, _MOST_SPANS_IN_A_GROUP))
    return [*([request] for request in texts), *pieces]


def split_by_span(requests: list[Request], most: int) -> list[list[Request]]:
    """One file's requests in the order of time, in even pieces of up to `most` spans."""
    if len(requests) == 1:
        return [requests]
    by_span: dict[Span | tuple[()], list[Request]] = {}
    for request in requests:
        by_span.setdefault((request.source and request.source.span) or (), []).append(request)
    spans = sorted(by_span)
    size = ceil(len(spans) / ceil(len(spans) / most))
    return [[r for span in spans[at : at + size] for r in by_span[span]] for at in range(0, len(spans), size)]
