"""Taking motion, order or sound out of a decoded track, before the model's preprocessor sees it."""

import zlib
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from mveb_sdk.encoders import Clip, Modality, Waveform

ControlName = Literal["one-frame", "shuffled", "muted"]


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
