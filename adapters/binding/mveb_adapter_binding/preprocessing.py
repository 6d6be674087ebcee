"""eBind's work in the feed: square frames, and three filterbanks of a sound."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from mveb_sdk import Clip, Image, Preprocessor, Waveform
from mveb_sdk.adapter_kit.frames import BICUBIC, Resize

_WINDOW_SECONDS = 2
_MEL_BINS, _STEPS = 128, 204
_MEAN, _STD = -4.268, 9.138
_FULL_SCALE = 1 << 15


@dataclass(frozen=True)
class EBindPreprocessor(Preprocessor):
    side: int

    def video(self, clip: Clip) -> Clip:
        return Resize((self.side, self.side), resample=BICUBIC).video(clip)

    def image(self, image: Image) -> Image:
        pixels = Resize(self.side).image(image).pixels
        # Rounded as torchvision's centre crop does, where transformers' rounds down.
        top, left = (round((length - self.side) / 2) for length in pixels.shape[:2])
        return replace(image, pixels=pixels[top : top + self.side, left : left + self.side])

    def audio(self, waveform: Waveform) -> Waveform:
        banks = _filterbanks(waveform.samples, waveform.sample_rate)
        # The model reads the filterbanks only, so the sound need not travel back from the worker.
        return replace(waveform, samples=waveform.samples[:1].copy(), features={"filterbanks": banks})


def _filterbanks(samples: NDArray[np.float32], rate: int) -> NDArray[np.float32]:
    """(3, bins, steps), from the start, the middle and the end."""
    import torch
    from torchaudio.compliance.kaldi import fbank

    # mteb hands the model 16-bit files, whose rounding noise is what fills a quiet band.
    levels = np.floor(samples * _FULL_SCALE).clip(-_FULL_SCALE, _FULL_SCALE - 1)
    shortest = math.ceil(rate * 0.025)
    sound = torch.from_numpy(np.pad(levels / _FULL_SCALE, (0, max(shortest - len(samples), 0))))
    # A start that is off by one sample moves the values visibly, so this follows the model's arithmetic.
    slack = Fraction(max(len(sound) / rate - _WINDOW_SECONDS, 0))
    banks = np.zeros((3, _MEL_BINS, _STEPS), np.float32)
    for position, bank in enumerate(banks):
        window = sound[int(slack * position / 2 * rate) :][: _WINDOW_SECONDS * rate]
        window -= window.mean()  # in place, as in training: a later window that overlaps sees it
        energies = fbank(
            window[None],
            htk_compat=True,
            sample_frequency=rate,
            window_type="hanning",
            num_mel_bins=_MEL_BINS,
        )
        bank[:, : len(energies)] = energies.T.numpy()
    return (banks - _MEAN) / _STD
