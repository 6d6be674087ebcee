"""Resize frames in the decoding workers, and normalise them on the model's device.

Use this module for a vision model whose preprocessing is a resize, a centre crop and a normalisation. Set a
`Resize` as the encoder's `preprocessor`, so that the workers send small uint8 frames, and call a `Normalize`
in `encode_video`. For other preprocessing, see `frame_pooling.Pixels`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.encoders import Clip, Image, Preprocessor
from mveb_sdk.errors import ModelError

if TYPE_CHECKING:
    import torch

__all__ = ["BICUBIC", "Normalize", "Resize", "encode_by_shape", "to_device"]

T = TypeVar("T")
# Pillow's numbers, which is how processors store their filter.
NEAREST, BILINEAR = 0, 2
BICUBIC = 3
"""The bicubic filter, as a value for the `resample` of `Resize`."""
_MODES = {NEAREST: "nearest-exact", BILINEAR: "bilinear", BICUBIC: "bicubic"}


@dataclass(frozen=True)
class Resize(Preprocessor):
    """A preprocessor that resizes frames and images with antialiasing, and then crops their centre.

    It gives exactly the pixels that transformers' processors give. Set it as your encoder's `preprocessor`.

    Parameters
    ----------
    size
        The length of the short side in pixels, which keeps the aspect ratio, or (height, width). `None` does
        not resize.
    crop
        The (height, width) of the centre crop. A smaller frame is padded with black. `None` does not crop.
    resample
        The filter, by Pillow's number: 0 for nearest, 2 for bilinear, or 3 for bicubic, which is `BICUBIC`.

    Raises
    ------
    ModelError
        If `resample` is another filter.

    Examples
    --------
    >>> import numpy as np
    >>> from mveb_sdk.adapter_kit.frames import BICUBIC, Resize
    >>> frames = np.zeros((8, 360, 640, 3), np.uint8)
    >>> Resize(224).frames(frames).shape
    (8, 224, 398, 3)
    >>> Resize(224, crop=(224, 224), resample=BICUBIC).frames(frames).shape
    (8, 224, 224, 3)
    """

    size: int | tuple[int, int] | None
    crop: tuple[int, int] | None = None
    resample: int = BILINEAR

    def __post_init__(self) -> None:
        if self.resample not in _MODES:
            raise ModelError(f"The processor's resample={self.resample} is not supported, only {_MODES}.")

    @classmethod
    def like(cls, processor: Any) -> Resize:
        """Copy the size, crop and filter of a transformers image or video processor.

        Parameters
        ----------
        processor
            The processor. Only its settings are read, so any other step that it takes is not copied.

        Returns
        -------
        Resize
            A preprocessor with those settings.

        Raises
        ------
        ModelError
            If the processor neither resizes nor crops, if its size is neither a `shortest_edge` alone nor a
            height and a width, or if its filter is not supported.
        """
        if not (processor.do_resize or processor.do_center_crop):
            raise ModelError(
                "The checkpoint's processor sets no frame size. Save the one it was trained with."
            )
        crop = _size_of(processor.crop_size) if processor.do_center_crop else None
        return cls(
            _size_of(processor.size) if processor.do_resize else None,
            (crop, crop) if isinstance(crop, int) else crop,
            int(processor.resample),
        )

    def video(self, clip: Clip) -> Clip:
        """Return a copy of the clip with each frame resized, and cropped if a crop is set.

        Parameters
        ----------
        clip
            The decoded clip.
        """
        return replace(clip, frames=self.frames(clip.frames))

    def image(self, image: Image) -> Image:
        """Return a copy of the image resized, and cropped if a crop is set.

        Parameters
        ----------
        image
            The decoded image.
        """
        return replace(image, pixels=self.frames(image.pixels[None])[0])

    def frames(self, frames: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Resize and crop an array of frames.

        Parameters
        ----------
        frames
            The uint8 pixels, of shape (frames, height, width, 3).

        Returns
        -------
        NDArray[np.uint8]
            A new array of shape (frames, new height, new width, 3).
        """
        # Pillow would spare each worker this import, but it is several times slower and rounds differently.
        import torch

        pixels = torch.from_numpy(np.require(frames, requirements=["C", "W"])).permute(0, 3, 1, 2)
        height, width = self._resized(*frames.shape[1:3])
        mode = _MODES[self.resample]
        pixels = torch.nn.functional.interpolate(
            pixels, (height, width), mode=mode, antialias=mode != "nearest-exact"
        )
        rows, columns = self.crop or (height, width)
        # Negative margins crop. Positive ones add black, as the processors do to a frame that is too small.
        top, left = int((rows - height) / 2), int((columns - width) / 2)
        pixels = torch.nn.functional.pad(pixels, (left, columns - width - left, top, rows - height - top))
        return pixels.permute(0, 2, 3, 1).contiguous().numpy()

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        """Return the height and width that a frame has after resizing, and before the crop."""
        if not isinstance(self.size, int):
            return self.size or (height, width)
        short = min(height, width)
        return self.size * height // short, self.size * width // short


def _size_of(setting: Any) -> int | tuple[int, int]:
    """Return a processor's size as the short side or as (height, width). Raise `ModelError` for others."""
    match {name: value for name, value in dict(setting).items() if value}:
        case {"shortest_edge": side, **others} if not others:
            return int(side)
        case {"height": height, "width": width}:
            return height, width
        case other:
            raise ModelError(f"The frame size {other} is not supported. Give shortest_edge, or both sides.")


@dataclass(frozen=True)
class Normalize:
    """Turn uint8 frames into a model's input, by computing `(pixel - mean) / std` for each channel.

    Parameters
    ----------
    mean
        The means of red, green and blue, on the scale of 0 to 255. Multiply the usual values, such as 0.485,
        by 255.
    std
        Their standard deviations, on the same scale.

    Examples
    --------
    >>> import numpy as np
    >>> import torch
    >>> from mveb_sdk.adapter_kit.frames import Normalize
    >>> normalize = Normalize(mean=(127.5, 127.5, 127.5), std=(127.5, 127.5, 127.5))
    >>> two_clips = [np.zeros((8, 32, 32, 3), np.uint8), np.full((8, 32, 32, 3), 255, np.uint8)]
    >>> pixels = normalize(two_clips, torch.device("cpu"), torch.float32)
    >>> pixels.shape, pixels.min().item(), pixels.max().item()
    (torch.Size([16, 3, 32, 32]), -1.0, 1.0)
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]

    @classmethod
    def like(cls, processor: Any) -> Normalize:
        """Copy the rescaling and normalisation of a transformers image or video processor.

        Parameters
        ----------
        processor
            The processor whose settings are read.

        Returns
        -------
        Normalize
            One normalisation that does both steps.
        """
        scale = processor.rescale_factor if processor.do_rescale else 1
        mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
        return cls(*(tuple((np.broadcast_to(values, 3) / scale).tolist()) for values in (mean, std)))

    def __call__(
        self, frames: Sequence[NDArray[np.uint8]], device: torch.device, dtype: torch.dtype
    ) -> torch.Tensor:
        """Normalise the frames of several clips, and join them into one tensor on the device.

        Parameters
        ----------
        frames
            One uint8 array of shape (frames, height, width, 3) for each clip. All must have the same height
            and width.
        device
            The device to put the result on. It must be a `torch.device`, and not a string.
        dtype
            The dtype of the result. The arithmetic is done in float32.

        Returns
        -------
        torch.Tensor
            The frames of all clips in order, of shape (all frames, 3, height, width). If the clips have
            equally many frames, `unflatten(0, (len(frames), -1))` gives an axis for the clips.
        """
        import torch

        statistics = np.array([self.mean, self.std], np.float32)[..., None, None]
        if device.type == "cpu":
            return torch.from_numpy(_normalized_frame_by_frame(frames, *statistics)).to(dtype)
        pixels = to_device(frames, device).permute(0, 3, 1, 2)
        pixels = pixels.to(torch.float32, memory_format=torch.contiguous_format)
        mean, std = to_device([statistics], device)
        return pixels.sub_(mean).div_(std).to(dtype)


def _normalized_frame_by_frame(
    clips: Sequence[NDArray[np.uint8]], mean: NDArray[np.float32], std: NDArray[np.float32]
) -> NDArray[np.float32]:
    """Normalise the frames of all clips, and join them as (frames, 3, height, width) in float32.

    One frame fits the CPU's cache, so this is several times faster than three passes over a batch.
    """
    frames = [frame.transpose(2, 0, 1) for clip in clips for frame in clip]
    pixels = np.empty((len(frames), *frames[0].shape), np.float32)
    for target, frame in zip(pixels, frames, strict=True):
        target[:] = frame
        target -= mean
        target /= std
    return pixels


def to_device(arrays: Sequence[NDArray[Any]], device: torch.device) -> torch.Tensor:
    """Join arrays along their first axis, and return them as one tensor on the device.

    On CUDA, the copy overlaps with the work that is already queued.

    Parameters
    ----------
    arrays
        One or more arrays with the same dtype, and the same shape after the first axis.
    device
        The device to copy to. It must be a `torch.device`, and not a string.

    Returns
    -------
    torch.Tensor
        The joined arrays, in their own dtype.
    """
    import torch

    first = arrays[0]
    is_cuda = device.type == "cuda"
    shape = (sum(map(len, arrays)), *first.shape[1:])
    staged = torch.empty(shape, dtype=getattr(torch, first.dtype.name), pin_memory=is_cuda)
    np.concatenate(arrays, out=staged.numpy())
    if not is_cuda:
        return staged.to(device)
    copying, computing = _copy_stream(device), torch.cuda.current_stream(device)
    with torch.cuda.stream(copying):
        moved = staged.to(device, non_blocking=True)
    computing.wait_stream(copying)
    moved.record_stream(computing)  # or its memory could take the next copy while it is still being read
    return moved


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    """Return the device's one CUDA stream for copies from the host."""
    import torch

    return torch.cuda.Stream(device)


def encode_by_shape(
    items: Sequence[T], shape_of: Callable[[T], Hashable], encode: Callable[[list[T]], torch.Tensor]
) -> torch.Tensor:
    """Encode items in groups of the same shape, and return their vectors in the order of the items.

    Use it where the clips of a batch may differ in size or in their number of frames. Nothing is padded, so
    an item's vector cannot depend on the other items in its batch.

    Parameters
    ----------
    items
        One or more items, such as clips.
    shape_of
        A function that gives a key for an item. Items with equal keys are encoded together.
        `frame_pooling.shape_of` is one for clips and images.
    encode
        A function that takes the list of one group's items, and returns a tensor with a row for each.

    Returns
    -------
    torch.Tensor
        The vectors, of shape (items, dimensions).

    Examples
    --------
    >>> import torch
    >>> from mveb_sdk.adapter_kit.frames import encode_by_shape
    >>> items = [torch.ones(4, 2), torch.ones(9, 2), torch.zeros(4, 2)]
    >>> encode_by_shape(items, len, lambda group: torch.stack(group).sum(dim=1)).tolist()
    [[4.0, 4.0], [9.0, 9.0], [0.0, 0.0]]
    """
    import torch

    groups: dict[Hashable, list[int]] = {}
    for position, item in enumerate(items):
        groups.setdefault(shape_of(item), []).append(position)
    rows: dict[int, torch.Tensor] = {}
    for positions in groups.values():
        rows.update(zip(positions, encode([items[position] for position in positions]), strict=True))
    return torch.stack([rows[position] for position in range(len(items))])
