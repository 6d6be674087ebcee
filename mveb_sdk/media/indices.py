"""Which of a video's frames a sampling takes."""

import numpy as np

from mveb_sdk.encoders import Sampling


def sample_size(sampling: Sampling, total_frames: int, end_time: float) -> int:
    """How many frames are taken. `end_time` is where the stream ends, with no late start subtracted."""
    if sampling.num_frames is not None:
        return sampling.num_frames
    if sampling.fps is None:
        return total_frames
    by_rate = max(sampling.min_frames, int(min(end_time * sampling.fps, total_frames)))
    return min(by_rate, sampling.max_frames or total_frames, total_frames)


def sample_indices(sampling: Sampling, total_frames: int, end_time: float) -> list[int]:
    size = sample_size(sampling, total_frames, end_time)
    if sampling.method == "stride":
        step = max(1, total_frames // size)
        return [i * step % total_frames for i in range(size)]
    if total_frames < size:
        return [i * total_frames // size for i in range(size)]
    return [int(index) for index in np.linspace(0, total_frames - 1, size).round()]
