"""Skipping frames gives exactly the frames of a full decode, and does skip work."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

from mveb_sdk import Sampling
from mveb_sdk.media.decoder import get_decoder
from mveb_sdk.media.source import Source
from mveb_sdk.media.video import decode as video
from mveb_sdk.media.video import packets as shortcut
from mveb_sdk.media.video import selection
from support.clips import moving_frames, write_clip
from support.media import assert_same_clip, codec, decode, remux, x264, x265

FRAGMENTS = {"container_options": {"movflags": "frag_keyframe+empty_moov"}}
UNEVEN = {"times": np.cumsum(np.random.default_rng(0).integers(1, 6, 100)).tolist()}
FAST = {
    "h264.mp4": x264(),
    "h264.mkv": x264(),
    "h264.flv": x264(),
    "h264_fragments.mp4": x264() | FRAGMENTS,
    "h264_baseline.mov": x264("bframes=0:cabac=0"),
    "h264_deep.mp4": x264("keyint=50:bframes=8:b-adapt=0:ref=8:slices=2"),
    "h264_open_gop.mp4": x264("open-gop=1:bframes=3:b-adapt=0"),
    "h264_refresh.mp4": x264("intra-refresh=1:ref=1:b-pyramid=none"),
    "h264_headers.mp4": x264("repeat-headers=1"),
    "h264_intra.mp4": x264("keyint=1"),
    "h264_10bit.mp4": x264() | {"pix_fmt": "yuv422p10le"},
    "h264_uneven.mp4": x264() | UNEVEN,
    "h264_uneven.mkv": x264() | UNEVEN,
    "hevc_open_gop.mp4": x265("open-gop=1"),
    "hevc_closed_gop.mkv": x265("open-gop=0"),
    "hevc_leading.mp4": x265("open-gop=0:radl=2:min-keyint=12"),
    "hevc_layers.mp4": x265("temporal-layers=3:keyint=24:bframes=3:rc-lookahead=10"),
    "vp8.webm": codec("libvpx"),
    "vp9.webm": codec("libvpx-vp9", cpu_used=4, auto_alt_ref=1, lag_in_frames=16),
    "vp9.mp4": codec("libvpx-vp9", cpu_used=8, deadline="realtime"),
    "av1.mp4": codec("libsvtav1", preset=12),
    "av1.mkv": codec("libsvtav1", preset=12, svtav1_params="film-grain=10:irefresh-type=1"),
}
FULL = {
    "h264_interlaced.mp4": x264("interlaced=1"),
    "h264.ts": x264(),
    "h264.avi": x264(),
    "mpeg4.mp4": codec("mpeg4", bf=2),
    "mpeg4.avi": codec("mpeg4", bf=2),
    "mpeg2.mpg": codec("mpeg2video", bf=2),
    "sorenson.flv": codec("flv"),
}
SAMPLINGS = [Sampling(num_frames=count) for count in (1, 2, 3, 5, 8, 13, 64, 150)]
SAMPLINGS += [Sampling(fps=2), Sampling(num_frames=9, method="stride")]


@pytest.fixture
def full_decodes(monkeypatch):
    calls, original = [], video.decode_every_frame
    monkeypatch.setattr(video, "decode_every_frame", lambda *a: calls.append(a) or original(*a))
    return calls


def assert_routes_agree(path):
    for sampling, expected in zip(
        SAMPLINGS, video.decode_video(Source.of(path), SAMPLINGS, True), strict=True
    ):
        assert_same_clip(decode(path, sampling), expected)
    return expected


@pytest.mark.parametrize("name", FAST | FULL)
def test_many_codecs(tmp_path, name, full_decodes, monkeypatch):
    monkeypatch.setenv("SVT_LOG", "0")
    path = write_clip(tmp_path / name, moving_frames(100, 64, 64), fps=25, **(FAST | FULL)[name])
    clip = assert_routes_agree(path)
    assert (clip.total_frames, clip.damage) == (100, None)
    assert len(full_decodes) == (1 if name in FAST else 1 + len(SAMPLINGS))
    with av.open(str(path)) as container:
        plain = [frame.to_ndarray(format="rgb24", threads=1) for frame in container.decode(video=0)]
    assert np.abs(clip.frames.astype(int) - np.array(plain)[list(clip.indices)]).mean() < 5


@pytest.mark.parametrize(
    "name", ["h264_deep.mp4", "hevc_open_gop.mp4", "hevc_leading.mp4", "hevc_layers.mp4"]
)
def test_every_single_frame(tmp_path, name, monkeypatch, full_decodes):
    path = write_clip(tmp_path / name, moving_frames(60, 64, 64), **FAST[name])
    frames = decode(path, Sampling(), every_frame=True).frames
    for index in range(60):
        monkeypatch.setattr(selection, "sample_indices", lambda *_, index=index: [0, index])
        assert np.array_equal(decode(path, Sampling()).frames[1], frames[index])
    assert len(full_decodes) == 1


def without_display_times(packets):
    for packet in packets:
        packet.pts = packet.dts = packet.dts + 1024
    return packets


def all_called_key_frames(packets):
    for packet in packets:
        packet.is_keyframe = True
    return packets


def from_second_key_frame(packets):
    return packets[[position for position, packet in enumerate(packets) if packet.is_keyframe][1] :]


def with_hidden_start(packets):
    for packet in packets:
        packet.pts, packet.dts = packet.pts - 17 * 512, packet.dts - 17 * 512
    return packets


@pytest.mark.parametrize(
    "edit",
    [without_display_times, all_called_key_frames, from_second_key_frame, with_hidden_start, lambda p: p[3:]],
)
@pytest.mark.parametrize("name", ["h264.mp4", "h264_open_gop.mp4", "hevc_open_gop.mp4"])
def test_containers_that_mislead(tmp_path, name, edit):
    whole = write_clip(tmp_path / name, moving_frames(60, 64, 64), **FAST[name])
    assert_routes_agree(remux(whole, tmp_path / "edited.mp4", edit))


def test_parameters_that_change_midway(tmp_path):
    parts = [
        write_clip(tmp_path / f"{size}.ts", moving_frames(36, size, size), **x264("bframes=0"))
        for size in (48, 64)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))

    def on_one_clock(packets):
        for position, packet in enumerate(packets):
            packet.pts = packet.dts = position * 3750
        return packets

    assert (
        assert_routes_agree(remux(tmp_path / "joined.ts", tmp_path / "joined.mp4", on_one_clock)).total_frames
        == 72
    )


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    return write_clip(
        tmp_path_factory.mktemp("long") / "long.mp4", 1500, **x264("keyint=30:bframes=3:b-adapt=0")
    )


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "flv"])
def test_a_long_clip_costs_only_the_needed_packets(long_clip, tmp_path, suffix, monkeypatch, full_decodes):
    path, fetched, at = remux(long_clip, tmp_path / f"long.{suffix}"), [], shortcut._Packets.at
    monkeypatch.setattr(shortcut._Packets, "at", lambda self, run: fetched.extend(run) or at(self, run))
    clip = decode(path, Sampling(num_frames=8))
    assert not full_decodes
    assert len(fetched) < 8 * 12
    assert_same_clip(clip, decode(path, Sampling(num_frames=8), every_frame=True))


@pytest.mark.parametrize("every_frame", [False, True])
def test_memory_follows_the_frames_kept(long_clip, every_frame):
    tracemalloc.start()
    clip = decode(long_clip, Sampling(num_frames=8), every_frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < clip.total_frames * clip.frames[0].nbytes / 20


def test_several_samplings_open_the_file_once(long_clip, monkeypatch):
    expected = [decode(long_clip, sampling) for sampling in SAMPLINGS]
    opened, original = [], Source.open
    monkeypatch.setattr(Source, "open", lambda self: opened.append(self) or original(self))
    for pair in zip(get_decoder("pyav").decode(Source.of(long_clip), SAMPLINGS), expected, strict=True):
        assert_same_clip(*pair)
    assert len(opened) == 1


def test_threads_agree_and_leave_pyav_logging_as_it_was(long_clip):
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: decode(long_clip, Sampling(num_frames=8)), range(8))
    for clip in others:
        assert_same_clip(clip, first)
    assert (av.logging.get_level(), av.logging.get_skip_repeated()) == (None, True)
