"""Bounds on what one file may cost, all far above real use."""

from mveb_sdk.errors import MediaError

MAX_FRAME_PIXELS = 8192 * 8192
MAX_STREAM_FRAMES = 2_000_000
MAX_KEPT_FRAMES = 100_000
MAX_KEPT_BYTES = 8 * 2**30
MAX_AUDIO_SECONDS = 4 * 3600
MAX_SAMPLE_RATE = 768_000

_FEWER_FRAMES = "Sample fewer frames (num_frames or max_frames), or use a shorter or smaller clip."


def frame_too_large(name: str, size: str) -> MediaError:
    return MediaError(
        f"{name}: a picture of {size} is too large; the limit is {MAX_FRAME_PIXELS:,} pixels. Scale it down."
    )


def check_frame_size(name: str, width: int, height: int) -> None:
    if width * height > MAX_FRAME_PIXELS:
        raise frame_too_large(name, f"{width}x{height}")


def check_stream_frames(name: str, count: int) -> None:
    if count > MAX_STREAM_FRAMES:
        raise MediaError(f"{name}: the video is over the limit of {MAX_STREAM_FRAMES:,} frames. Split it.")


def check_kept_frames(name: str, count: int, pixels_each: int = 0) -> None:
    if count > MAX_KEPT_FRAMES:
        raise MediaError(
            f"{name}: keeping {count:,} frames is over the limit of {MAX_KEPT_FRAMES:,}. {_FEWER_FRAMES}"
        )
    if (size := 3 * count * pixels_each) > MAX_KEPT_BYTES:
        raise MediaError(
            f"{name}: {count:,} frames would take {size / 2**30:.1f} GiB, over the limit of "
            f"{MAX_KEPT_BYTES / 2**30:g} GiB. {_FEWER_FRAMES}"
        )


def check_audio_length(name: str, seconds: float) -> None:
    if seconds > MAX_AUDIO_SECONDS:
        raise MediaError(
            f"{name}: the audio is too long; the limit is {MAX_AUDIO_SECONDS / 3600:g} hours. "
            "Split it, or keep only its start (max_seconds, or audio_max_seconds in a Sampling)."
        )
