"""PE-AV's work in the feed."""

from dataclasses import dataclass, replace

import numpy as np

from mveb_sdk import Clip, Preprocessor, Waveform
from mveb_sdk.adapter_kit.frames import Resize


@dataclass(frozen=True)
class PeAvPreprocessor(Preprocessor):
    resize: Resize
    samples_per_token: int
    frame_count: int | None
    """Set for a checkpoint that was trained on a fixed number of frames."""

    def video(self, clip: Clip) -> Clip:
        if count := self.frame_count:
            chosen = [step * (len(clip.frames) - 1) // max(count - 1, 1) for step in range(count)]
            clip = replace(
                clip,
                frames=clip.frames[chosen],
                times=tuple(clip.times[position] for position in chosen),
                indices=tuple(clip.indices[position] for position in chosen),
            )
        return self.resize.video(clip)

    def audio(self, waveform: Waveform) -> Waveform:
        lacking = -len(waveform.samples) % self.samples_per_token
        return replace(waveform, samples=np.pad(waveform.samples, (0, lacking), "reflect"))
