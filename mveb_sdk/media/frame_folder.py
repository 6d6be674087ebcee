"""A folder of images as a video."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import PIL.Image

from mveb_sdk.encoders import Clip, Sampling
from mveb_sdk.errors import MediaError
from mveb_sdk.media.image import decode_image
from mveb_sdk.media.selection import choose, clip_of, empty_frames
from mveb_sdk.media.source import Source
from mveb_sdk.media.timeline import ASSUMED_FPS, Timeline


def decode_folder(source: Source, samplings: Sequence[Sampling]) -> list[Clip]:
    """Reads only the sampled images, and gives them the size of the first."""
    if source.span:
        raise MediaError(
            f"{source}: a folder of frames states no frame rate, so it has no spans in seconds. "
            "Use the video itself, or a folder for each span."
        )
    files = source.frames()
    timeline = Timeline(np.arange(len(files), dtype=float), len(files), Fraction(1, ASSUMED_FPS))
    indices = choose(source.name, samplings, timeline)
    outputs = []
    for index in sorted(set().union(*indices)):
        pixels = decode_image(files[index]).pixels
        if not index:
            height, width, _ = pixels.shape
            counts = zip(samplings, map(len, indices), strict=True)
            outputs = [empty_frames(source.name, sampling, n, height, width) for sampling, n in counts]
        if pixels.shape[:2] != (height, width):
            pixels = np.asarray(PIL.Image.fromarray(pixels).resize((width, height)))
        for frames, chosen in zip(outputs, indices, strict=True):
            frames[np.equal(chosen, index)] = pixels
    return [clip_of(frames, chosen, timeline, None) for frames, chosen in zip(outputs, indices, strict=True)]
