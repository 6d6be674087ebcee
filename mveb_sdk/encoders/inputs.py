"""The inputs of an encoder: decoded media, and the context that they are embedded for."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from mveb_sdk.encoders.spec import MODALITIES, ContextField, Modality, Role

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Context:
    """The purpose that a batch is embedded for. Each `encode_*` method gets one.

    A field that the spec lists in `ignores` always has its default value.

    Parameters
    ----------
    role
        `"query"` or `"document"` in a task that tells them apart, and otherwise `None`.
    instruction
        The task's prompt for this role, for a model that takes instructions. It may be empty.
    task
        The task's name.
    family
        The name of the task's family, such as `"retrieval"`.
    counterpart
        The modalities on the other side of the comparison, or all of the task's if `role` is `None`.
    """

    role: Role | None = None
    instruction: str = ""
    task: str = ""
    family: str | None = None
    counterpart: frozenset[Modality] = frozenset()

    def without(self, fields: Iterable[ContextField]) -> Context:
        """Return a copy in which these fields have their default values."""
        return replace(self, **{name: getattr(Context, name) for name in fields})


@dataclass(frozen=True, eq=False)
class Clip:
    """The frames that were sampled from a video, and facts about that video.

    The clips of one batch may differ in height and width, and in their number of frames unless the sampling
    fixes it.

    Parameters
    ----------
    frames
        The RGB pixels as uint8, with the shape (frames, height, width, 3).
    times
        Each frame's time in seconds, from the video's first frame.
    indices
        Each frame's position among the video's `total_frames`.
    total_frames
        The number of frames in the whole video.
    fps
        The video's average frame rate, not that of the sampled frames.
    duration
        The time in seconds at which the video's last frame ends.
    damage
        What is wrong with the file, if only a part of it could be used.
    features
        Any other arrays that the model's preprocessor computed, by name.
    """

    frames: NDArray[np.uint8] = field(repr=False)
    times: tuple[float, ...]
    indices: tuple[int, ...]
    total_frames: int
    fps: float
    duration: float
    damage: str | None = None
    features: Mapping[str, NDArray[Any]] = field(default_factory=dict, repr=False)

    @property
    def key(self) -> str:
        """A hash of `frames` and `features`, under which a model can keep what it computed from them.

        It is the same in every process. It leaves out the other fields, such as `times`.
        """
        return _key("clip", self.frames, self.features)


@dataclass(frozen=True, eq=False)
class Waveform:
    """Decoded sound. The waveforms of one batch may differ in length.

    Parameters
    ----------
    samples
        The mono samples as float32. There is always at least one.
    sample_rate
        The samples a second, which is the `audio_rate` of the model's sampling.
    damage
        What is wrong with the file, if only a part of it could be used.
    features
        Any other arrays that the model's preprocessor computed, by name.
    """

    samples: NDArray[np.float32] = field(repr=False)
    sample_rate: int
    damage: str | None = None
    features: Mapping[str, NDArray[Any]] = field(default_factory=dict, repr=False)

    @property
    def key(self) -> str:
        """A hash of `samples`, `sample_rate` and `features`, to be used like `Clip.key`."""
        return _key(f"sound at {self.sample_rate}", self.samples, self.features)


@dataclass(frozen=True, eq=False)
class Image:
    """A decoded still image.

    Parameters
    ----------
    pixels
        The RGB pixels as uint8, with the shape (height, width, 3).
    features
        Any other arrays that the model's preprocessor computed, by name.
    """

    pixels: NDArray[np.uint8] = field(repr=False)
    features: Mapping[str, NDArray[Any]] = field(default_factory=dict, repr=False)

    @property
    def key(self) -> str:
        """A hash of `pixels` and `features`, to be used like `Clip.key`."""
        return _key("image", self.pixels, self.features)


@dataclass(frozen=True, eq=False)
class Parts:
    """One item with each of its decoded modalities, as `embed` and `encode_joint` take it.

    All items of a batch have the same modalities.

    Parameters
    ----------
    text
        The item's text, if it has one.
    image
        Its still image, if it has one.
    video
        Its frames, if it has any.
    audio
        Its sound, if it has any.
    """

    text: str | None = None
    image: Image | None = None
    video: Clip | None = None
    audio: Waveform | None = None

    @property
    def modalities(self) -> tuple[Modality, ...]:
        """The modalities that the item has, in the order of `MODALITIES`."""
        return tuple(name for name in MODALITIES if getattr(self, name) is not None)


def _key(kind: str, values: NDArray[Any], features: Mapping[str, NDArray[Any]]) -> str:
    """Return a 128-bit hash of the arrays' names, types, shapes and values.

    It is not stored, since a preprocessor or a model may write into the arrays. XXH3 is about as fast as a
    copy of them. The features count because a preprocessor may move all pixels or samples there.
    """
    import numpy as np
    from xxhash import xxh3_128

    digest = xxh3_128()
    for name, given in [(kind, values), *sorted(features.items())]:
        array = np.asarray(given, order="C")
        digest.update(ascii((name, array.dtype.str, array.shape)).encode())
        # The buffer of an array of objects holds only their addresses.
        digest.update(pickle.dumps(array) if array.dtype.hasobject else array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
