"""What an encoder is given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from mveb_sdk.encoders.spec import MODALITIES, ContextField, Modality, Role

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Context:
    """What a batch is embedded for. Fields that the spec lists as ignored keep their defaults."""

    role: Role | None = None
    instruction: str = ""
    task: str = ""
    family: str | None = None
    counterpart: frozenset[Modality] = frozenset()
    """The modalities on the other side of the comparison; without a role, all of the task's."""

    def without(self, fields: Iterable[ContextField]) -> Context:
        return replace(self, **{name: getattr(Context, name) for name in fields})


@dataclass(frozen=True, eq=False)
class Clip:
    frames: NDArray[np.uint8] = field(repr=False)
    """(frames, height, width, 3), RGB."""
    times: tuple[float, ...]
    """Each frame's time in seconds, from the video's first frame."""
    indices: tuple[int, ...]
    """Each frame's position among the video's `total_frames`."""
    total_frames: int
    fps: float
    """The video's average rate, not that of the sampled frames."""
    duration: float
    damage: str | None = None
    """What is wrong with the file, if only a part of it could be used."""
    features: Mapping[str, NDArray[Any]] = field(default_factory=dict, repr=False)
    """Whatever else the model's preprocessor computed."""


@dataclass(frozen=True, eq=False)
class Waveform:
    samples: NDArray[np.float32] = field(repr=False)
    """Mono, never empty."""
    sample_rate: int
    damage: str | None = None
    features: Mapping[str, NDArray[Any]] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, eq=False)
class Image:
    pixels: NDArray[np.uint8] = field(repr=False)
    """(height, width, 3), RGB."""
    features: Mapping[str, NDArray[Any]] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, eq=False)
class Parts:
    """One item's decoded modalities. All items of a batch have the same ones."""

    text: str | None = None
    image: Image | None = None
    video: Clip | None = None
    audio: Waveform | None = None

    @property
    def modalities(self) -> tuple[Modality, ...]:
        return tuple(name for name in MODALITIES if getattr(self, name) is not None)
