"""Fit frames and sound to a language model that reads them as tokens, without a fixed size or length.

Use this module to choose the `preprocessor` of a multimodal language model. `PatchGrid` resizes the frames
itself, and `EnoughFrames` leaves their size to the transformers processor. The functions help you to call
such a processor yourself.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mveb_sdk.adapter_kit.frames import BICUBIC, to_device
from mveb_sdk.encoders import Clip, Preprocessor, Sampling, Waveform

if TYPE_CHECKING:
    import torch

__all__ = [
    "AudiblePreprocessor",
    "EnoughFrames",
    "PatchGrid",
    "bicubic",
    "channels_first",
    "spectrogram_device",
    "spectrogram_samples",
    "video_metadata",
]

_HOP, _WINDOW = 160, 400  # of the usual log-mel spectrogram for speech, in samples


class AudiblePreprocessor(Preprocessor):
    """A preprocessor that pads sound too short to become a token, which the prompt would leave out.

    It adds silence at the end up to 480 samples, which are 30 ms at 16 kHz. It leaves frames and images as
    they are.
    """

    def audio(self, waveform: Waveform) -> Waveform:
        """Return the sound, with silence added at its end if it is too short to become a token.

        Parameters
        ----------
        waveform
            The decoded sound.
        """
        lacking = 3 * _HOP - len(waveform.samples)
        return replace(waveform, samples=np.pad(waveform.samples, (0, lacking))) if lacking > 0 else waveform


@dataclass(frozen=True)
class PatchGrid(AudiblePreprocessor):
    """A preprocessor that resizes a clip's frames to whole tokens, within a budget of pixels for each frame.

    It uses the bicubic filter. The transformers processor must then not resize the frames again. Images are
    left as they are, and short sounds are padded as by `AudiblePreprocessor`.

    Parameters
    ----------
    step
        The side of one token, in pixels. Both sides of a frame become multiples of it.
    min_pixels
        The fewest pixels of a frame, as height times width. A smaller frame is enlarged.
    max_pixels
        The most pixels of a frame. A larger frame is shrunk.

    Examples
    --------
    >>> from mveb_sdk.adapter_kit.media_tokens import PatchGrid
    >>> grid = PatchGrid(step=28, min_pixels=56 * 56, max_pixels=448 * 448)
    >>> grid.fit(240, 320), grid.fit(1080, 1920)
    ((252, 308), (336, 588))
    """

    step: int
    min_pixels: int
    max_pixels: int

    @classmethod
    def like(cls, video_processor: Any, pixels: tuple[int, int] | None = None) -> Self:
        """Copy the grid and the budget of a transformers video processor.

        Parameters
        ----------
        video_processor
            The processor. Its `patch_size` times its `merge_size` is the side of one token.
        pixels
            The fewest and the most pixels of a frame. `None` takes the `shortest_edge` and `longest_edge` of
            the processor's `size`, which must then count the pixels of one frame.

        Returns
        -------
        PatchGrid
            A preprocessor with those settings.
        """
        size = video_processor.size
        step = video_processor.patch_size * video_processor.merge_size
        return cls(step, *(pixels or (size["shortest_edge"], size["longest_edge"])))

    def fit(self, height: int, width: int) -> tuple[int, int]:
        """Return the size that a frame gets.

        Each side is rounded to the nearest multiple of `step`. If that is outside the budget, both sides are
        first scaled by the same factor.

        Parameters
        ----------
        height
            The frame's height in pixels.
        width
            The frame's width in pixels.

        Returns
        -------
        tuple[int, int]
            The new height and width in pixels.
        """
        rows, columns = round(height / self.step), round(width / self.step)
        pixels = rows * columns * self.step**2
        if pixels > self.max_pixels:
            shrink = math.sqrt(height * width / self.max_pixels)
            rows, columns = (max(1, math.floor(side / shrink / self.step)) for side in (height, width))
        elif pixels < self.min_pixels:
            grow = math.sqrt(self.min_pixels / (height * width))
            rows, columns = (math.ceil(side * grow / self.step) for side in (height, width))
        return rows * self.step, columns * self.step

    def video(self, clip: Clip) -> Clip:
        """Return a copy of the clip with its frames resized to the size that `fit` gives.

        Parameters
        ----------
        clip
            The decoded clip.
        """
        return _resized(clip, self.fit(*clip.frames.shape[1:3]))


@dataclass(frozen=True)
class EnoughFrames(AudiblePreprocessor):
    """A preprocessor that repeats the last frame of a clip that has fewer frames than one token needs.

    It is for a transformers processor that resizes by itself. Short sounds are padded as by
    `AudiblePreprocessor`.

    Parameters
    ----------
    count
        The fewest frames of a clip.
    video_processor
        A transformers video processor that resizes by the bicubic filter and returns `video_grid_thw`. The
        decoding workers then give the frames the size that it will choose, which spares it the work. With
        `None`, the frames keep their size.
    """

    count: int
    video_processor: Any = None

    @classmethod
    def like(cls, video_processor: Any, known: Collection[str] = ()) -> Self:
        """Build the preprocessor for a transformers video processor.

        Parameters
        ----------
        video_processor
            The processor. Its `temporal_patch_size` is the fewest frames, or 1 if it has none.
        known
            The names of the processor classes for which you have checked that resizing in advance changes
            nothing. Frames are resized in advance only if the processor's class is one of them, and it
            resizes by the bicubic filter.

        Returns
        -------
        EnoughFrames
            A preprocessor with those settings.
        """
        is_known = type(video_processor).__name__ in known
        resizes = is_known and video_processor.do_resize and video_processor.resample == BICUBIC
        return cls(getattr(video_processor, "temporal_patch_size", 1), video_processor if resizes else None)

    def video(self, clip: Clip) -> Clip:
        """Return the clip with at least `count` frames, resized in advance where that is safe.

        The times and indices are repeated with the last frame. The frames keep their size if the processor
        would resize them a second time.

        Parameters
        ----------
        clip
            The decoded clip.
        """
        if len(clip.frames) < self.count:
            chosen = [min(position, len(clip.frames) - 1) for position in range(self.count)]
            times, indices = (
                tuple(clip.times[position] for position in chosen),
                tuple(clip.indices[position] for position in chosen),
            )
            clip = replace(clip, frames=clip.frames[chosen], times=times, indices=indices)
        if self.video_processor:
            size = self._chosen_size(len(clip.frames), clip.frames.shape[1:3])
            if self._chosen_size(len(clip.frames), size) == size:  # or it would resize them a second time
                return _resized(clip, size)
        return clip

    def _chosen_size(self, count: int, size: tuple[int, ...]) -> tuple[int, int]:
        """Return the height and width to which the processor would resize `count` frames of this size."""
        import torch

        no_pixels = torch.empty(count, 3, *size, dtype=torch.uint8, device="meta")
        options = {"do_sample_frames": False, "input_data_format": "channels_first", "return_tensors": "pt"}
        _, rows, columns = self.video_processor(videos=[no_pixels], **options)["video_grid_thw"][0].tolist()
        return rows * self.video_processor.patch_size, columns * self.video_processor.patch_size


def _resized(clip: Clip, size: tuple[int, int]) -> Clip:
    """Return the clip with its frames resized to (height, width) by the bicubic filter."""
    return replace(clip, frames=bicubic(channels_first(clip.frames), size).permute(0, 2, 3, 1).numpy())


def video_metadata(clip: Clip) -> dict[str, Any]:
    """Return the metadata from which a processor writes the times of a clip's frames.

    Without it, the processor takes the frames as consecutive.

    Parameters
    ----------
    clip
        The clip that the encoder was given.

    Returns
    -------
    dict[str, Any]
        One entry for the processor's list `video_metadata`. It has `fps`, `total_num_frames`, `duration` in
        seconds, and `frames_indices`.
    """
    timing = {"fps": clip.fps, "total_num_frames": clip.total_frames, "duration": clip.duration}
    return {**timing, "frames_indices": list(clip.indices)}


def channels_first(frames: Any, device: torch.device | None = None) -> torch.Tensor:
    """Turn an array of frames into a tensor with the channels before the height and the width.

    Parameters
    ----------
    frames
        An array of shape (frames, height, width, 3), such as `clip.frames`.
    device
        The device to put the tensor on, as a `torch.device`. `None` means the CPU.

    Returns
    -------
    torch.Tensor
        The frames in their own dtype, of shape (frames, 3, height, width). On the CPU it may share its memory
        with `frames`, so do not change it in place.
    """
    import torch

    if device and device.type != "cpu":
        return to_device([frames], device).permute(0, 3, 1, 2)
    return torch.from_numpy(np.require(frames, requirements=["C", "W"])).permute(0, 3, 1, 2)


def bicubic(frames: torch.Tensor, size: tuple[int, int]) -> torch.Tensor:
    """Resize frames by the antialiased bicubic filter, as transformers' processors do.

    Parameters
    ----------
    frames
        A tensor of shape (frames, 3, height, width), such as `channels_first` returns.
    size
        The new height and width in pixels.

    Returns
    -------
    torch.Tensor
        The resized frames, in the same dtype and on the same device.
    """
    # Pillow would spare the feed's workers the import, but it rounds differently from the processors.
    from torch.nn.functional import interpolate

    resized: torch.Tensor = interpolate(frames, size, mode="bicubic", antialias=True)
    return resized


def spectrogram_samples(waveforms: Sequence[Waveform], sampling: Sampling) -> int:
    """Return a short `max_length` at which a log-mel feature extractor gives the features of its default.

    That default pads every sound to minutes, only for the model to mask the padding out. The extractor must
    use a hop of 160 samples and a window of 400.

    Parameters
    ----------
    waveforms
        The sounds of one batch. There must be at least one.
    sampling
        The spec's sampling. No padding goes beyond its `audio_max_seconds`.

    Returns
    -------
    int
        The length in samples. It is never less than that of the longest sound.
    """
    longest = max(len(waveform.samples) for waveform in waveforms)
    needed = math.ceil((longest + 2 * _WINDOW) / _HOP) * _HOP
    cap = sampling.audio_max_seconds
    return needed if cap is None else min(needed, max(longest, round(cap * sampling.audio_rate)))


def spectrogram_device(device: torch.device) -> str:
    """Return the device on which a feature extractor should compute spectrograms.

    On a CPU, minutes of sound would keep a GPU waiting.

    Parameters
    ----------
    device
        The model's device.

    Returns
    -------
    str
        The value for the extractor's `device`: the model's device if that is CUDA, and otherwise `"cpu"`.
    """
    return str(device) if device.type == "cuda" else "cpu"
