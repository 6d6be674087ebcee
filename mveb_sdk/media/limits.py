"""Limits on the memory and work that one media file may cost."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from mveb_sdk.errors import MediaError

MAX_FRAME_PIXELS = 8192 * 8192
MAX_STREAM_FRAMES = 2_000_000
MAX_KEPT_FRAMES = 100_000
MAX_KEPT_BYTES = 8 * 2**30
MAX_UNSAMPLED_BYTES = 512 * 2**20
"""The limit on a clip's frames for a model that takes every frame. An evaluation holds many clips at once."""
MAX_AUDIO_SECONDS = 4 * 3600
MAX_SAMPLE_RATE = 768_000

_FEWER_FRAMES = "Sample fewer frames (num_frames or max_frames), or use a shorter or smaller clip."
_is_for_a_model = ContextVar("is_for_a_model", default=False)


@contextmanager
def for_a_model() -> Iterator[None]:
    """Mark this block as decoding for a model, so that `MAX_UNSAMPLED_BYTES` applies within it."""
    token = _is_for_a_model.set(True)
    try:
        yield
    finally:
        _is_for_a_model.reset(token)


def frame_too_large(name: str, size: str) -> MediaError:
    """Return the error for a picture that is over the pixel limit. `size` is its size as text."""
    return MediaError(
        f"{name}: a picture of {size} is too large; the limit is {MAX_FRAME_PIXELS:,} pixels. Scale it down."
    )


def check_frame_size(name: str, width: int, height: int) -> None:
    """Raise `MediaError` if a picture has more than `MAX_FRAME_PIXELS` pixels."""
    if width * height > MAX_FRAME_PIXELS:
        raise frame_too_large(name, f"{width}x{height}")


def check_stream_frames(name: str, count: int) -> None:
    """Raise `MediaError` if a video has more than `MAX_STREAM_FRAMES` frames."""
    if count > MAX_STREAM_FRAMES:
        raise MediaError(f"{name}: the video is over the limit of {MAX_STREAM_FRAMES:,} frames. Split it.")


def check_kept_frames(name: str, count: int, pixels_each: int = 0, keeps_all: bool = False) -> None:
    """Raise `MediaError` if `count` RGB frames are too many, or too large, to keep in memory.

    `keeps_all` says that the sampling takes every frame. Within `for_a_model`, a lower limit then applies.
    """
    size = 3 * count * pixels_each
    if keeps_all and _is_for_a_model.get() and size > MAX_UNSAMPLED_BYTES:
        raise MediaError(
            f"{name}: the model's sampling keeps every frame, and {count:,} frames would take "
            f"{size >> 20:,} MiB, over the limit of {MAX_UNSAMPLED_BYTES >> 20} MiB. Pass --frames, "
            "or give its ModelSpec a sampling such as Sampling(num_frames=8)."
        )
    if count > MAX_KEPT_FRAMES:
        raise MediaError(
            f"{name}: keeping {count:,} frames is over the limit of {MAX_KEPT_FRAMES:,}. {_FEWER_FRAMES}"
        )
    if size > MAX_KEPT_BYTES:
        raise MediaError(
            f"{name}: {count:,} frames would take {size / 2**30:.1f} GiB, over the limit of "
            f"{MAX_KEPT_BYTES / 2**30:g} GiB. {_FEWER_FRAMES}"
        )


def check_audio_length(name: str, seconds: float) -> None:
    """Raise `MediaError` if the sound is longer than `MAX_AUDIO_SECONDS`."""
    if seconds > MAX_AUDIO_SECONDS:
        raise MediaError(
            f"{name}: the audio is too long; the limit is {MAX_AUDIO_SECONDS / 3600:g} hours. "
            "Split it, or keep only its start (max_seconds, or audio_max_seconds in a Sampling)."
        )
