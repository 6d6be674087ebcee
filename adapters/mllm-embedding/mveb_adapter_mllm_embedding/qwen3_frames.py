"""Frames at the sizes that the makers of Qwen3-VL-Embedding use, which are not the processor's."""

from dataclasses import dataclass, replace

import numpy as np

from mveb_sdk import Clip, Preprocessor
from mveb_sdk.adapter_kit.media_tokens import PatchGrid, bicubic, channels_first

_TOKENS_OF_ANY_PICTURE = (4, 16_384)
_FEWEST_TOKENS, _MOST_TOKENS = 128, 768  # for each pair of frames
_TOKENS_OF_VIDEO = 7_680


@dataclass(frozen=True)
class Qwen3Frames(Preprocessor):
    """Gives an even number of frames as the feature `pixels`, since bicubic overshoot is kept."""

    step: int

    def video(self, clip: Clip) -> Clip:
        frames = [*clip.frames, *clip.frames[-1:].repeat(len(clip.frames) % 2, axis=0)]
        most = max(1.05 * _FEWEST_TOKENS, min(_MOST_TOKENS, _TOKENS_OF_VIDEO / (len(frames) // 2)))
        snapped = self._grid(*_TOKENS_OF_ANY_PICTURE).fit(*clip.frames.shape[1:3])
        final = self._grid(_FEWEST_TOKENS, most).fit(*snapped)
        pixels = np.empty((len(frames), 3, *final), np.float16)
        for number, frame in enumerate(frames):  # one by one, as a large clip in floats takes gigabytes
            on_grid = bicubic(channels_first(frame[None]).float(), snapped).clamp_(0, 255).round_()
            pixels[number] = bicubic(on_grid, final)[0].half().numpy()
        return replace(clip, frames=clip.frames[:, :0, :0].copy(), features={"pixels": pixels})

    def _grid(self, fewest_tokens: float, most_tokens: float) -> PatchGrid:
        return PatchGrid(self.step, int(fewest_tokens * self.step**2), int(most_tokens * self.step**2))
