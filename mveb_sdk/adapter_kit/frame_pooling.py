"""Run an image or video model with its transformers processor, whatever that processor does to a frame.

Subclass `FramePooling` to evaluate an image model on video. Use `Pixels` alone if you call the model and pool
its output yourself.
"""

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

__all__ = ["FramePooling", "Pixels", "class_token_only", "shape_of"]


@dataclass(frozen=True)
class WholeProcessor(Preprocessor):
    """A preprocessor that runs the transformers processor itself, in the feed's workers.

    The processor's outputs, with one row for each frame, become the item's `features`. Its pixels are
    dropped.
    """

    processor: Any

    def video(self, clip: Clip) -> Clip:
        """Return the clip with the processor's outputs as its `features`, and frames without pixels."""
        return replace(clip, frames=clip.frames[:, :0, :0].copy(), features=self.features(clip.frames))

    def image(self, image: Image) -> Image:
        """Return an image with the processor's outputs as its `features`, and no pixels."""
        return Image(image.pixels[:0, :0].copy(), self.features(image.pixels[None]))

    def features(self, frames: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
        """Run the processor on the frames, and return its outputs by name, with one row for each frame."""
        options = {"do_sample_frames": False} if hasattr(self.processor, "do_sample_frames") else {}
        outputs = self.processor(list(map(PIL.Image.fromarray, frames)), return_tensors="pt", **options)
        # A video processor puts the frames into a batch of one.
        return {
            name.removesuffix("_videos"): (value[0] if value.ndim == 5 else value).numpy()
            for name, value in outputs.items()
        }


class Pixels:
    """Do the preprocessing of a transformers processor, as far as possible in the decoding workers.

    It uses `frames.Resize` and `frames.Normalize` if they give the processor's result on two test frames,
    since they are faster. Otherwise it runs the whole processor in the workers. The items then arrive without
    pixels, and with the processor's outputs in their `features`. In both cases, call `inputs` on the items
    that your encoder gets.

    Parameters
    ----------
    processor
        A transformers image or video processor.

    Attributes
    ----------
    preprocessor
        The preprocessor, which you must set as your encoder's `preprocessor`.
    """

    def __init__(self, processor: Any) -> None:
        whole = WholeProcessor(processor)
        self.preprocessor: Preprocessor = whole
        self._normalize: Normalize | None = None
        with suppress(ModelError, AttributeError, TypeError):  # settings that these two cannot copy
            resize, normalize = Resize.like(processor), Normalize.like(processor)
            if all(_agree(whole, resize, normalize, size) for size in ((90, 161), (701, 400))):
                self.preprocessor, self._normalize = resize, normalize

    def inputs(self, items: Sequence[Clip] | Sequence[Image], model: Any) -> dict[str, torch.Tensor]:
        """Return the model's keyword arguments for the frames of all items.

        Parameters
        ----------
        items
            Clips or images that have gone through `preprocessor`. All must have the same `shape_of`.
        model
            The model, whose `device` and `dtype` are read.

        Returns
        -------
        dict[str, torch.Tensor]
            The processor's outputs by name, on the model's device, with floats in the model's dtype. The
            frames of all items are joined along the first axis, so `pixel_values` usually has the shape (all
            frames, 3, height, width).
        """
        if self._normalize:
            return {"pixel_values": self._normalize(list(map(_frames_of, items)), model.device, model.dtype)}
        joined = {
            name: to_device([item.features[name] for item in items], model.device)
            for name in items[0].features
        }
        return {
            name: values.to(model.dtype) if values.is_floating_point() else values
            for name, values in joined.items()
        }


def _agree(whole: WholeProcessor, resize: Resize, normalize: Normalize, size: tuple[int, int]) -> bool:
    """Return whether `resize` and `normalize` give the processor's output on a random frame of `size`."""
    import torch

    noise = np.random.default_rng(0).integers(0, 256, (1, *size, 3), np.uint8)
    (name, expected), *others = whole.features(noise).items()
    actual = normalize([resize.frames(noise)], torch.device("cpu"), torch.float32).numpy()
    is_alike = not others and name == "pixel_values" and actual.shape == expected.shape
    return is_alike and np.allclose(actual, expected, atol=1e-4)


def _frames_of(item: Clip | Image) -> NDArray[np.uint8]:
    """Return a clip's frames, or an image as a clip of one frame."""
    return item.frames if isinstance(item, Clip) else item.pixels[None]


def shape_of(item: Clip | Image) -> Hashable:
    """Return a key that is equal for clips or images that can share a batch without padding.

    Pass this function to `frames.encode_by_shape`.

    Parameters
    ----------
    item
        A clip or an image.

    Returns
    -------
    Hashable
        The shapes of the item's frames and of its `features`.
    """
    return _frames_of(item).shape, tuple(array.shape for array in item.features.values())


def class_token_only(last_layer: Any) -> AbstractContextManager[Any]:
    """Save time by running the MLP of a transformer's last layer on the first token alone.

    Use it only where nothing but that class token is read after the layer, since the states of the other
    tokens become wrong.

    Parameters
    ----------
    last_layer
        The last layer. It must have a module `mlp`, whose input has the shape (batch, tokens, width).

    Returns
    -------
    AbstractContextManager
        A context for a `with` block. The change takes effect at once, and ends with that block.
    """
    hook: AbstractContextManager[Any] = last_layer.mlp.register_forward_pre_hook(
        lambda _, inputs: inputs[0][:, :1]
    )
    return hook


class FramePooling(ABC):
    """A base class for encoders that run an image model on video. A subclass writes `frame_vectors`.

    A clip's vector is the mean of its frames' vectors. Neither those nor the mean are normalised. The class
    gives you `encode_video`, `encode_image` and a `preprocessor`.

    Parameters
    ----------
    spec
        The model's spec, which is kept as `self.spec`.
    model
        The loaded model, which is kept as `self.model`. It must have a `device` and a `dtype`, as a
        transformers model does.
    processor
        The model's transformers image processor.

    Examples
    --------
    This is a whole adapter. Its class is also its loader, since it takes a spec and the options.

    >>> from transformers import ViTConfig, ViTImageProcessor, ViTModel
    >>> from mveb_sdk import ALL_CONTEXT, LoadOptions, ModelSpec, Sampling
    >>> from mveb_sdk.adapter_kit.checkpoint import Checkpoint
    >>> from mveb_sdk.adapter_kit.frame_pooling import FramePooling
    >>> class ClassToken(FramePooling):
    ...     def __init__(self, spec, options):
    ...         checkpoint = Checkpoint(spec, options)
    ...         model = checkpoint.model(ViTModel)
    ...         super().__init__(spec, model, checkpoint.processor(ViTImageProcessor))
    ...
    ...     def frame_vectors(self, **inputs):
    ...         return self.model(**inputs).last_hidden_state[:, 0]

    Save a tiny model with random weights, and check the adapter on it.

    >>> from mveb_sdk.testing import assert_conforms
    >>> config = ViTConfig(hidden_size=12, intermediate_size=12, num_hidden_layers=1, image_size=32)
    >>> ViTModel(config).save_pretrained("tiny")
    >>> _ = ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained("tiny")
    >>> spec = ModelSpec(
    ...     name="me/tiny", modalities={"video"}, sampling=Sampling(num_frames=4), ignores=ALL_CONTEXT
    ... )
    >>> assert_conforms(ClassToken(spec, LoadOptions("tiny")))
    """

    def __init__(self, spec: ModelSpec, model: Any, processor: Any) -> None:
        self.spec, self.model, self._pixels = spec, model, Pixels(processor)
        self.preprocessor = self._pixels.preprocessor

    @abstractmethod
    def frame_vectors(self, **inputs: torch.Tensor) -> torch.Tensor:
        """Return one vector for each frame. A subclass must write this method.

        It gets at most 8 frames at a time on a CPU, and 128 on another device. They may belong to several
        clips, and a clip may be split between calls.

        Parameters
        ----------
        **inputs
            The processor's outputs on the model's device, with one row for each frame. Usually that is
            `pixel_values`, of shape (frames, 3, height, width).

        Returns
        -------
        torch.Tensor
            The vectors, of shape (frames, dimensions).
        """

    def encode_video(self, clips: Sequence[Clip], context: Context) -> torch.Tensor:
        """Encode each clip as the mean of the vectors of its frames.

        Parameters
        ----------
        clips
            The clips, which have gone through `self.preprocessor`.
        context
            The context of the call, which is ignored.

        Returns
        -------
        torch.Tensor
            The float32 vectors, of shape (clips, dimensions).
        """
        return encode_by_shape(clips, shape_of, self._pooled)

    def encode_image(self, images: Sequence[Image], context: Context) -> torch.Tensor:
        """Encode each image as one frame.

        Parameters
        ----------
        images
            The images, which have gone through `self.preprocessor`.
        context
            The context of the call, which is ignored.

        Returns
        -------
        torch.Tensor
            The float32 vectors, of shape (images, dimensions).
        """
        return encode_by_shape(images, shape_of, self._pooled)

    def _pooled(self, items: list[Clip] | list[Image]) -> torch.Tensor:
        """Return the mean of each item's frame vectors, in float32. The items must have the same shape."""
        import torch

        inputs = self._pixels.inputs(items, self.model)
        # In slices, so that activations do not grow with the frame count. A CPU is fastest on small ones.
        step = 8 if self.model.device.type == "cpu" else 128
        slices = zip(*(values.split(step) for values in inputs.values()), strict=True)
        vectors = torch.cat([self.frame_vectors(**dict(zip(inputs, part, strict=True))) for part in slices])
        pooled: torch.Tensor = vectors.float().unflatten(0, (len(items), -1)).mean(dim=1)
        return pooled
