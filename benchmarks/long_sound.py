"""Peak memory of PE-AV's audio encoder on the longest sound that it takes, with random weights."""

import time
from typing import Any

import torch
from mveb_adapter_audio_visual.windows import InWindows
from transformers import PeAudioEncoder, PeAudioEncoderConfig

from benchmarks.harness import peak_bytes

TARGET_GB = 4.0
_RATE = 48_000


@torch.no_grad()
def measure(seconds: float = 399.96, short_seconds: float = 8) -> dict[str, Any]:
    """At the sizes that transformers gives as PE-AV's. The peak includes the interpreter and the weights."""
    torch.manual_seed(0)
    model = PeAudioEncoder(PeAudioEncoderConfig()).eval()
    whole = model.embedder.dac_encoder
    for layer in whole.modules():
        if isinstance(layer, torch.nn.Conv1d):  # as initialised, it gives all sounds nearly one vector
            layer.reset_parameters()
    model.embedder.dac_encoder = InWindows(whole)
    sound = torch.randn(1, 1, round(seconds * _RATE)) / 4
    started = time.process_time()
    model(sound)
    cpu_seconds, peak_gb = time.process_time() - started, peak_bytes() / 1e9

    short, other = sound[..., : 2 * round(short_seconds * _RATE)].chunk(2, dim=-1)
    in_windows, of_other = (model(each).pooler_output for each in (short, other))
    model.embedder.dac_encoder = whole
    at_once = model(short).pooler_output
    difference = float((in_windows - at_once).norm() / at_once.norm())
    return {
        "seconds_of_sound": seconds,
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "cpu_seconds": round(cpu_seconds),
        "peak_gb": round(peak_gb, 2),
        "target_gb": TARGET_GB,
        "relative_difference_from_unwindowed": difference,
        "relative_difference_from_another_sound": float((of_other - at_once).norm() / at_once.norm()),
        "met": peak_gb < TARGET_GB and difference < 1e-5,
    }
