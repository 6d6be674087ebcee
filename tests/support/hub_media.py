"""Tiny encoded media that carry a number, and an encoder that is sensitive to all it is given."""

import hashlib
import io
from functools import cache

import av
import numpy as np
from PIL import Image as Picture

from mveb_sdk import ModelSpec, Sampling

DISTINCT = 96
"""Media are numbered below this."""
FRAMES = 4
RATE = 16000
_STEP = 12


def _patches(*numbers):
    """Grey squares, far enough apart in level to survive compression."""
    levels = np.repeat(np.array(numbers, np.uint8) * _STEP + _STEP, 16)
    return np.ascontiguousarray(np.broadcast_to(levels[None, :, None], (16, len(levels), 3)))


def _numbers(pixels):
    return [round(float(level) / _STEP) - 1 for level in pixels[8, 8::16, 1]]


@cache
def video(number):
    """H.264 without sound. 3 to 15 frames, so that the two protocols sample different ones."""
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream(
            "libx264", rate=10, width=48, height=16, options={"crf": "8", "x264-params": "cpu-independent=1"}
        )
        stream.codec_context.thread_count = 1
        for index in range(3 + number % 13):
            pixels = _patches(*divmod(number, 16), index)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return file.getvalue()


@cache
def audio(number):
    file = io.BytesIO()
    with av.open(file, "w", format="flac" if number % 2 else "wav") as container:
        stream = container.add_stream("flac" if number % 2 else "pcm_s16le", rate=RATE, layout="mono")
        samples = np.resize(np.array([1, -1], np.int16) * 256 * (number + 1), (1, 800))
        frame = av.AudioFrame.from_ndarray(samples, format="s16", layout="mono")
        frame.sample_rate = RATE
        container.mux(stream.encode(frame) + stream.encode())
    return file.getvalue()


@cache
def image(number):
    file = io.BytesIO()
    Picture.fromarray(_patches(*divmod(number, 16))).save(file, "png")
    return file.getvalue()


def vector(role, instruction, text=None, pixels=None, frames=None, samples=None):
    """Any change of context, text, clip, sampled frame or sound gives an unrelated vector."""
    seen = [
        role,
        instruction,
        text,
        None if pixels is None else _numbers(pixels),
        None if frames is None else [_numbers(frame) for frame in frames],
        None if samples is None else round(float(np.abs(samples).max()) * 128),
    ]
    seed = int.from_bytes(hashlib.sha256(repr(seen).encode()).digest()[:8])
    # 64 signs have the norm 8, so cosines are exact, and a tie is a tie in both programs.
    return np.random.default_rng(seed).choice(np.float32([-1, 1]), 64)


class SensitiveEncoder:
    spec = ModelSpec(
        name="test/sensitive",
        modalities={"text", "image", "video", "audio"},
        sampling=Sampling(num_frames=FRAMES, audio_rate=RATE),
        fusion="joint",
        ignores={"task", "family", "counterpart"},
        batch_size=64,
    )

    def __init__(self):
        self.encoded = 0

    def encode_joint(self, items, context):
        self.encoded += len(items)
        return np.stack(
            [
                vector(
                    context.role,
                    context.instruction,
                    item.text,
                    item.image and item.image.pixels,
                    item.video and item.video.frames,
                    item.audio and item.audio.samples,
                )
                for item in items
            ]
        )
