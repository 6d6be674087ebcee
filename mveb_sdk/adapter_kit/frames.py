"""A vision model's preprocessing in two halves: uint8 work in the feed, float work on the device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from mveb_sdk.encoders import Clip, Image, Preprocessor
from mveb_sdk.errors import ModelError

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class Resize(Preprocessor):
    """Antialiased resizing and a centre crop, without importing torch."""

    size: int | tuple[int, int] | None
    """The short side, or (height, width), or `None` to only crop."""
    crop: tuple[int, int] | None = None
    resample: int = PIL.Image.Resampling.BILINEAR

    @classmethod
    def like(cls, processor: Any) -> Resize:
        """The settings of a transformers image or video processor."""
        crop = _size_of(processor.crop_size) if processor.do_center_crop else None
        return cls(
            _size_of(processor.size) if processor.do_resize else None,
            (crop, crop) if isinstance(crop, int) else crop,
            int(processor.resample),
        )

    def video(self, clip: Clip) -> Clip:
        return replace(clip, frames=self.frames(clip.frames))

    def image(self, image: Image) -> Image:
        return replace(image, pixels=self.frames(image.pixels[None])[0])

    def frames(self, frames: NDArray[np.uint8]) -> NDArray[np.uint8]:
        height, width = self._resized(*frames.shape[1:3])
        rows, columns = self.crop or (height, width)
        top, left = (height - rows) // 2, (width - columns) // 2
        box = (left, top, left + columns, top + rows)
        return np.stack(
            [PIL.Image.fromarray(frame).resize((width, height), self.resample).crop(box) for frame in frames]
        )

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        if not isinstance(self.size, int):
            return self.size or (height, width)
        short = min(height, width)
        return self.size * height // short, self.size * width // short


def _size_of(setting: Any) -> int | tuple[int, int]:
    match {name: value for name, value in dict(setting).items() if value}:
        case {"shortest_edge": side, **others} if not others:
            return int(side)
        case {"height": height, "width": width}:
            return height, width
        case other:
            raise ModelError(f"The frame size {other} is not supported. Give shortest_edge, or both sides.")


@dataclass(frozen=True)
class Normalize:
    """`(pixel - mean) / std` for each channel, both on the scale of 0 to 255."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def like(cls, processor: Any) -> Normalize:
        """The settings of a transformers image or video processor."""
        scale = processor.rescale_factor if processor.do_rescale else 1
        mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
        return cls(*(tuple((np.broadcast_to(values, 3) / scale).tolist()) for values in (mean, std)))

    def __call__(
        self, frames: Sequence[NDArray[np.uint8]], device: torch.device, dtype: torch.dtype
    ) -> torch.Tensor:
        """The frames of all clips, one after the other, as (frames, 3, height, width) on the device."""
        import torch

        pixels = to_device(frames, device).permute(0, 3, 1, 2)
        pixels = pixels.to(torch.float32, memory_format=torch.contiguous_format)
        mean, std = to_device([np.array([self.mean, self.std], np.float32)], device)[..., None, None]
        return pixels.sub_(mean).div_(std).to(dtype)


def to_device(arrays: Sequence[NDArray[Any]], device: torch.device) -> torch.Tensor:
    """The arrays joined along their first axis. On CUDA the copy is pinned and does not block."""
    import torch

    first, is_cuda = arrays[0], device.type == "cuda"
    shape = (sum(map(len, arrays)), *first.shape[1:])
    staged = torch.empty(shape, dtype=getattr(torch, first.dtype.name), pin_memory=is_cuda)
    np.concatenate(arrays, out=staged.numpy())
    return staged.to(device, non_blocking=is_cuda)
