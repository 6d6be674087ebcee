"""Orientation, pixel aspect, colour and time, on generated clips."""

from fractions import Fraction

import av
import numpy as np
import pytest

from mveb_sdk import Sampling, read_video
from support.clips import moving_frames, write_clip
from support.media import codec, x264

pytestmark = pytest.mark.filterwarnings("error")
COLOURS = np.array([[200, 40, 40], [40, 180, 60], [50, 60, 200], [224, 224, 224]], np.uint8)
BARS = np.broadcast_to(COLOURS.repeat(16, axis=0), (3, 32, 64, 3))


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_rotation_and_mirroring(tmp_path, turns, mirrored, suffix):
    stored = read_video(write_clip(tmp_path / f"stored.{suffix}", 3)).frames
    path = write_clip(
        tmp_path / f"turned.{suffix}",
        3,
        configure=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored),
    )
    shown = np.rot90(stored, turns, axes=(1, 2))
    for fast in (False, True):
        assert np.array_equal(read_video(path, fast=fast).frames, shown[:, :, ::-1] if mirrored else shown)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_non_square_pixels_are_stretched_before_they_are_turned(tmp_path, suffix):
    def configure(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)
        stream.set_display_rotation(90)

    path = write_clip(tmp_path / f"clip.{suffix}", BARS, configure=configure)
    assert read_video(path).frames.shape == (3, 64, 32, 3)
    for fast in (False, True):
        frames = read_video(path, Sampling(display_aspect=True), fast=fast).frames
        assert frames.shape == (3, 96, 32, 3)
        assert np.abs(frames[0, 12::24, 16].astype(int) - COLOURS[::-1]).max() <= 6


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv444p", "yuv420p10le"])
@pytest.mark.parametrize("color_range", [1, 2], ids=["limited", "full"])
@pytest.mark.parametrize("matrix", [1, 5, 9], ids=["bt709", "bt601", "bt2020"])
def test_colour_matrix_and_range(tmp_path, matrix, color_range, pix_fmt):
    red, blue = {1: (0.2126, 0.0722), 5: (0.299, 0.114), 9: (0.2627, 0.0593)}[matrix]
    luma = BARS[0] / 255 @ [red, 1 - red - blue, blue]
    chroma = [(BARS[0, ..., 2] / 255 - luma) / (2 - 2 * blue), (BARS[0, ..., 0] / 255 - luma) / (2 - 2 * red)]
    black, luma_span, chroma_span = (16, 219, 224) if color_range == 1 else (0, 255, 255)
    planes = np.stack([black + luma * luma_span, *(128 + plane * chroma_span for plane in chroma)])
    frame = av.VideoFrame.from_ndarray(planes.round().astype(np.uint8), "yuv444p")
    with av.open(str(tmp_path / "clip.mp4"), "w") as container:
        stream = container.add_stream(
            "libx264", 24, width=64, height=32, pix_fmt=pix_fmt, options={"qp": "0"}
        )
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, color_range
        container.mux(stream.encode(frame.reformat(format=pix_fmt, threads=1)) + stream.encode())
    assert np.abs(read_video(tmp_path / "clip.mp4").frames[0, 16, 8::16].astype(int) - COLOURS).max() <= 4


@pytest.mark.parametrize(
    "tags",
    [{"color_primaries": 0}, {"color_trc": 3}, {"colorspace": 3}, {"colorspace": 0}, {"colorspace": 14}],
)
def test_meaningless_colour_tags_count_as_none(tmp_path, tags):
    def configure(stream):
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)

    path = write_clip(tmp_path / "clip.mkv", BARS, configure=configure, **codec("mpeg4"))
    assert np.abs(read_video(path).frames[0, 16, 8::16].astype(int) - COLOURS).max() <= 6


@pytest.mark.parametrize(
    ("name", "encoder", "pix_fmt"),
    [
        ("clip.mov", "prores", "yuv422p10le"),
        ("clip.mov", "qtrle", "argb"),
        ("clip.mov", "png", "rgb24"),
        ("clip.avi", "mjpeg", "yuvj420p"),
        ("clip.avi", "rawvideo", "bgr24"),
        ("clip.mkv", "ffv1", "gbrp12le"),
        ("clip.wmv", "wmv2", "yuv420p"),
        ("clip.y4m", "wrapped_avframe", "yuv420p"),
        ("clip.h264", "libx264", "yuv420p"),
        ("clip.m2ts", "libx264", "yuv420p"),
        ("clip.apng", "apng", "rgb24"),
    ],
)
def test_other_formats(tmp_path, name, encoder, pix_fmt):
    clip = read_video(write_clip(tmp_path / name, BARS, fps=25, codec=encoder, pix_fmt=pix_fmt))
    assert clip.times == pytest.approx([0, 0.04, 0.08])
    assert np.abs(clip.frames[:, 16, 8::16].astype(int) - COLOURS).max() <= 6


def test_joined_recordings_keep_the_first_size_and_one_clock(tmp_path):
    parts = [
        write_clip(tmp_path / f"{height}.ts", moving_frames(30, height, 64), fps=25, **x264())
        for height in (48, 96)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    clip = read_video(tmp_path / "joined.ts")
    assert clip.frames.shape == (60, 48, 64, 3)
    assert clip.times == pytest.approx(np.arange(60) / 25)
    assert np.array_equal(clip.frames[:30], read_video(parts[0]).frames)


def test_an_unflagged_poster_frame_is_not_the_video(tmp_path):
    with av.open(str(tmp_path / "clip.mp4"), "w") as container:
        streams = [container.add_stream("mpeg4", 24, width=64, height=48) for _ in range(2)]
        for stream, count in zip(streams, (1, 5), strict=True):
            for pixels in moving_frames(count):
                container.mux(
                    stream.encode(av.VideoFrame.from_ndarray(pixels).reformat(format="yuv420p", threads=1))
                )
    assert read_video(tmp_path / "clip.mp4").total_frames == 5


def test_the_stated_chroma_position_changes_no_pixel(tmp_path):
    left, centre = (
        write_clip(tmp_path / f"{n}.mp4", 2, pix_fmt="yuv420p10le", options={"x264-params": f"chromaloc={n}"})
        for n in (0, 1)
    )
    assert np.array_equal(read_video(left).frames, read_video(centre).frames)
