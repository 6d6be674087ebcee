"""What tells a live model's weights from those it had a step earlier."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mveb_sdk.encoders import MODALITIES, Clip, Context, Encoder, Image, Modality, Parts, Sampling, Waveform
from mveb_sdk.encoders.dispatch import as_matrix, pick_output, prepare, preprocessor_of
from mveb_sdk.models.live.borrowing import torch_modules

_VALUES_PER_TENSOR = 4096


def made_up_input(modality: Modality, sampling: Sampling) -> Parts:
    """The same in every run, with no file behind it."""
    noise = np.random.default_rng(0)
    if modality == "text":
        return Parts(text="A red ball rolls to the left.")
    if modality == "audio":
        samples = noise.uniform(-0.5, 0.5, sampling.audio_rate).astype(np.float32)
        return Parts(audio=Waveform(samples, sampling.audio_rate))
    count = sampling.num_frames or max(4, sampling.min_frames)
    frames = noise.integers(0, (256, 192, 128), (count, 6, 8, 3), np.uint8).repeat(16, 1).repeat(16, 2)
    if modality == "image":
        return Parts(image=Image(frames[0]))
    steps = range(count)
    return Parts(video=Clip(frames, tuple(i / 2 for i in steps), tuple(steps), count, 2.0, count / 2))


def state_digest(encoder: Encoder, call: Callable[[Encoder, Sequence[Parts], Context], Any]) -> str:
    """Of a sample of each tensor, and of the vectors of made-up inputs, which show all else."""
    total = hashlib.sha256()
    for values in _tensor_samples(encoder):
        total.update(values)
    for modality in (name for name in MODALITIES if name in encoder.spec.modalities):
        with suppress(Exception):  # the tasks' own inputs decide whether the model works
            item = prepare(preprocessor_of(encoder), made_up_input(modality, encoder.spec.sampling))
            returned = call(encoder, [item], Context())
            for output in encoder.spec.outputs or [None]:
                vectors = pick_output(returned, encoder.spec, output)
                total.update(as_matrix(vectors, 1, encoder.spec).tobytes())
    return total.hexdigest()


def _tensor_samples(encoder: Encoder) -> Iterator[bytes]:
    for module in torch_modules([encoder]):
        for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
            with suppress(Exception):  # a sparse or quantised one has no such view
                own = (tensor.to_local() if hasattr(tensor, "to_local") else tensor).detach().reshape(-1)
                yield own[:: len(own) // _VALUES_PER_TENSOR | 1].cpu().double().numpy().tobytes()
