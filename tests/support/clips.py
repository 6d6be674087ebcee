"""Tiny media files for tests, written with PyAV."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np


def moving_frames(count=24, height=48, width=64, seed=0):
    """A drifting texture: no two frames are alike, and each is well predicted from its neighbours."""
    cells = np.random.default_rng(seed).integers(0, 256, (height // 8 + 1, (width + count) // 8 + 1, 3))
    texture = cells.astype(np.uint8).repeat(8, axis=0).repeat(8, axis=1)
    return np.stack([texture[:height, shift : shift + width] for shift in range(count)])


def tone(hertz, seconds, rate=16000, channels=1):
    """(channels, samples) of a sine with amplitude 0.5."""
    wave = 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)
    return np.tile(wave.astype(np.float32), (channels, 1))


def write_clip(
    path,
    frames=24,
    fps=24,
    tone_hz=None,
    codec="libx264",
    *,
    pix_fmt="yuv420p",
    options=None,
    container_options=None,
    configure=None,
    times=None,
    sound=None,
    audio_codec="aac",
    audio_rate=16000,
):
    """Write `frames`: (count, height, width, 3) uint8, a count of `moving_frames`, or None for sound alone.

    The suffix picks the container. `sound` is (channels, samples) and replaces `tone_hz`. `times` places
    the frames, in units of 1 / `fps`. `configure` is called with the video stream before encoding.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = moving_frames(frames) if isinstance(frames, int) else frames
    if sound is None and tone_hz is not None:
        sound = tone(tone_hz, 1 if frames is None else len(frames) / fps, audio_rate)
    if codec == "libx264":  # which otherwise writes other pixels each time on AVX-512
        options = dict(options or {})
        options["x264-params"] = f"cpu-independent=1:{options.get('x264-params', '')}"
    with av.open(str(path), "w", container_options=container_options or {}) as container:
        packets = []
        if frames is not None:
            video = container.add_stream(codec, rate=Fraction(fps).limit_denominator(1001), options=options)
            context = video.codec_context
            context.height, context.width = frames[0].shape[:2]
            context.pix_fmt, context.thread_count = pix_fmt, 1
            if configure:
                configure(video)
        if sound is not None:
            audio = container.add_stream(audio_codec, rate=audio_rate, layout=f"{len(sound)}c")
            block = av.AudioFrame.from_ndarray(
                sound.T.reshape(1, -1).copy(), "flt", audio.codec_context.layout.name
            )
            block.sample_rate, block.pts = audio_rate, 0
            packets += audio.encode(block) + audio.encode()
        if frames is not None:
            for index, pixels in enumerate(frames):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
                frame.pts = index if times is None else times[index]
                packets += video.encode(frame.reformat(format=pix_fmt, threads=1))
            packets += video.encode()
        container.mux(packets)
    return path
