"""The adapter contract: one method per modality, one vector per item."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from mveb_sdk.encoders.inputs import Clip, Context, Image, Parts, Waveform
from mveb_sdk.encoders.spec import ModelSpec

if TYPE_CHECKING:
    import torch
    from numpy.typing import NDArray

Vectors: TypeAlias = "NDArray[Any] | torch.Tensor"
"""Shape (items, dimensions), of any float type, on any device."""
Outputs: TypeAlias = "Vectors | Mapping[str, Vectors]"
"""By name, if the spec declares `outputs`."""


class Encoder(Protocol):
    """Has a spec, and a method for each modality in it. May also have a `preprocessor` attribute."""

    @property
    def spec(self) -> ModelSpec: ...


class TextEncoder(Encoder, Protocol):
    def encode_text(self, texts: Sequence[str], context: Context) -> Outputs: ...


class VideoEncoder(Encoder, Protocol):
    def encode_video(self, clips: Sequence[Clip], context: Context) -> Outputs: ...


class AudioEncoder(Encoder, Protocol):
    def encode_audio(self, waveforms: Sequence[Waveform], context: Context) -> Outputs: ...


class ImageEncoder(Encoder, Protocol):
    def encode_image(self, images: Sequence[Image], context: Context) -> Outputs: ...


class JointEncoder(Encoder, Protocol):
    """For `fusion="joint"`. Also gets the single modalities that have no method of their own."""

    def encode_joint(self, items: Sequence[Parts], context: Context) -> Outputs: ...


class Preprocessor:
    """Work that needs no weights, such as shrinking frames. Override the methods you need.

    It is copied to the feed's worker processes, so keep it in a module that is cheap to import.
    An encoder that has one gets only what it returned.
    """

    def video(self, clip: Clip) -> Clip:
        return clip

    def audio(self, waveform: Waveform) -> Waveform:
        return waveform

    def image(self, image: Image) -> Image:
        return image
