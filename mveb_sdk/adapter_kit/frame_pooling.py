"""An image or video model behind its own transformers processor, whatever that does to a frame."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from mveb_sdk.adapter_kit.frames import Normalize, Resize, encode_by_shape, to_device
from mveb_sdk.encoders import Clip, Context, Image, ModelSpec, Preprocessor
from mveb_sdk.errors import ModelError

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class WholeProcessor(Preprocessor):
    """Runs the processor itself in the feed. Its outputs, one row a frame, take the place of the pixels."""

    processor: Any

    def video(self, clip: Clip) -> Clip:
        return replace(clip, frames=clip.frames[:, :0, :0].copy(), features=self.features(clip.frames))

    def image(self, image: Image) -> Image:
        return Image(image.pixels[:0, :0].copy(), self.features(image.pixels[None]))

    def features(self, frames: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
        options = {"do_sample_frames": False} if hasattr(self.processor, "do_sample_frames") else {}
        outputs = self.processor(list(map(PIL.Image.fromarray, frames)), return_tensors="pt", **options)
        # A video processor puts the frames into a batch of one.
        return {
            name.removesuffix("_videos"): (value[0] if value.ndim == 5 else value).numpy()
            for name, value in outputs.items()
        }


class Pixels:
    """A processor's work: as `Resize` and `Normalize` where they give its result, since they are faster."""

    def __init__(self, processor: Any) -> None:
        whole = WholeProcessor(processor)
        self.preprocessor: Preprocessor = whole
        self._normalize: Normalize | None = None
        with suppress(ModelError, AttributeError, TypeError):  # settings that the two do not have
            resize, normalize = Resize.like(processor), Normalize.like(processor)
            if all(_agree(whole, resize, normalize, size) for size in ((90, 161), (701, 400))):
                self.preprocessor, self._normalize = resize, normalize

    def inputs(self, items: Sequence[Clip] | Sequence[Image], model: Any) -> dict[str, torch.Tensor]:
        """The model's arguments on its device, for the frames of all items, which are of one `shape_of`."""
        if self._normalize:
            return {"pixel_values": self._normalize(list(map(_frames_of, items)), model.device, model.dtype)}
        joined = {
            name: to_device([item.features[name] for item in items], model.device)
            for name in items[0].features
        }
        return {name: x.to(model.dtype) if x.is_floating_point() else x for name, x in joined.items()}


def _agree(whole: WholeProcessor, resize: Resize, normalize: Normalize, size: tuple[int, int]) -> bool:
    import torch

    noise = np.random.default_rng(0).integers(0, 256, (1, *size, 3), np.uint8)
    (name, theirs), *others = whole.features(noise).items()
    ours = normalize([resize.frames(noise)], torch.device("cpu"), torch.float32).numpy()
    is_alike = not others and name == "pixel_values" and ours.shape == theirs.shape
    return is_alike and np.allclose(ours, theirs, atol=1e-4)


def _frames_of(item: Clip | Image) -> NDArray[np.uint8]:
    return item.frames if isinstance(item, Clip) else item.pixels[None]


def shape_of(item: Clip | Image) -> Hashable:
    return _frames_of(item).shape, tuple(array.shape for array in item.features.values())


def class_token_only(last_layer: Any) -> AbstractContextManager[Any]:
    """Where only the class token is read after a transformer's last layer, its MLP can skip the patches."""
    hook: AbstractContextManager[Any] = last_layer.mlp.register_forward_pre_hook(lambda _, x: x[0][:, :1])
    return hook


class FramePooling(ABC):
    """An image model on video: the mean of its frames' vectors, none of which is normalised."""

    def __init__(self, spec: ModelSpec, model: Any, processor: Any) -> None:
        self.spec, self.model, self._pixels = spec, model, Pixels(processor)
        self.preprocessor = self._pixels.preprocessor

    @abstractmethod
    def frame_vectors(self, **inputs: torch.Tensor) -> torch.Tensor:
        """One row a frame, from what the processor gives."""

    def encode_video(self, clips: Sequence[Clip], context: Context) -> torch.Tensor:
        return encode_by_shape(clips, shape_of, self._pooled)

    def encode_image(self, images: Sequence[Image], context: Context) -> torch.Tensor:
        return encode_by_shape(images, shape_of, self._pooled)

    def _pooled(self, items: list[Clip] | list[Image]) -> torch.Tensor:
        import torch

        inputs = self._pixels.inputs(items, self.model)
        # In slices, so that activations do not grow with the frame count. A CPU is fastest on small ones.
        step = 8 if self.model.device.type == "cpu" else 128
        slices = zip(*(values.split(step) for values in inputs.values()), strict=True)
        vectors = torch.cat([self.frame_vectors(**dict(zip(inputs, part, strict=True))) for part in slices])
        pooled: torch.Tensor = vectors.float().unflatten(0, (len(items), -1)).mean(dim=1)
        return pooled
