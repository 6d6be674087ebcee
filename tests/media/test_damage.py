"""A file that is cut short or damaged is never taken for a whole one, nor a whole one for damaged."""

import warnings
from functools import partial

import av
import numpy as np
import pytest

from mveb_sdk import DamagedMediaWarning, MediaError, Sampling, read_audio, read_video
from mveb_sdk.errors import NoAudioError
from support.clips import moving_frames, tone, write_clip
from support.media import INDEX_FIRST, codec, remux, x264, x265

VIDEOS = {
    "index_first.mp4": x264() | {"container_options": INDEX_FIRST},
    "index_last.mov": x264(),
    "fragments.mp4": x264() | {"container_options": {"movflags": "frag_keyframe+empty_moov"}},
    "hevc.mp4": x265("info=0") | {"container_options": INDEX_FIRST},
    "vp9.webm": codec("libvpx-vp9", cpu_used=8, deadline="realtime"),
    "live.webm": codec("libvpx") | {"container_options": {"live": "1"}},
    "h264.mkv": x264(),
    "mpeg4.avi": codec("mpeg4", b=2_000_000),
    "mjpeg.avi": codec("mjpeg") | {"pix_fmt": "yuvj420p"},
    "h264.ts": x264(),
    "mpeg2.ts": codec("mpeg2video", b=2_000_000),
    "h264.flv": x264(),
    "sorenson.flv": codec("flv"),
    "mpeg2.mpg": codec("mpeg2video", b=2_000_000),
}
SOUNDS = {
    "sound.wav": "pcm_s16le",
    "sound.aiff": "pcm_s16be",
    "sound.flac": "flac",
    "sound.mp3": "mp3",
    "sound.ogg": "libopus",
    "sound.m4a": "aac",
    "sound.aac": "aac",
    "sound.mka": "aac",
}
read_fast = partial(read_video, sampling=Sampling(num_frames=3), fast=True)


def grainy_frames():
    grain = np.random.default_rng(0).integers(0, 32, (48, 64, 64, 3), np.uint8)
    return moving_frames(48, 64, 64) // 8 * 7 + grain


@pytest.fixture(scope="module", params=VIDEOS)
def whole(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / request.param
    return write_clip(path, grainy_frames(), 25, **VIDEOS[request.param])


def is_reported(read, path):
    with warnings.catch_warnings(action="error", category=DamagedMediaWarning):
        try:
            read(path)
        except NoAudioError:
            return False
        except (MediaError, DamagedMediaWarning) as report:
            return str(report).startswith(f"{path}: ")
    return False


def unreported(read, path, versions):
    missed = []
    for label, content in versions.items():
        path.write_bytes(content)
        missed += [] if is_reported(read, path) else [label]
    return missed


def noise(length):
    return np.random.default_rng(0).bytes(length)


def cuts(data, count, last=0.999):
    return {size: data[:size] for size in np.linspace(5, len(data) * last, count).astype(int).tolist()}


@pytest.mark.parametrize("read", [read_video, read_fast], ids=["full", "fast"])
class TestVideo:
    def test_whole(self, whole, read):
        assert not is_reported(read, whole)

    def test_cut_anywhere(self, whole, read, tmp_path):
        # A transport stream cut between two of its packets is a valid, shorter one.
        versions = {size: data for size, data in cuts(whole.read_bytes(), 25).items() if size % 188}
        assert unreported(read, tmp_path / whole.name, versions) == []

    def test_end_never_written(self, whole, read, tmp_path):
        data = whole.read_bytes()
        versions = {size: start.ljust(len(data), b"\0") for size, start in cuts(data, 6, 0.85).items()}
        assert unreported(read, tmp_path / whole.name, versions) == []

    @pytest.mark.parametrize("filler", [bytes, noise], ids=["zeros", "noise"])
    def test_overwritten_midway(self, whole, read, filler, tmp_path):
        data = whole.read_bytes()
        length = len(data) // 8
        starts = [len(data) * tenths // 10 for tenths in range(3, 8)]
        versions = {at: data[:at] + filler(length) + data[at + length :] for at in starts}
        assert unreported(read, tmp_path / whole.name, versions) == []


def packet_spans(path):
    with av.open(str(path)) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


@pytest.mark.parametrize("whole", ["index_first.mp4", "mpeg4.avi", "h264.mkv", "h264.flv"], indirect=True)
def test_cut_between_two_frames(whole, tmp_path):
    versions = {at: whole.read_bytes()[:at] for at, _ in packet_spans(whole)[1::5]}
    assert unreported(read_fast, tmp_path / whole.name, versions) == []


@pytest.mark.parametrize("whole", ["index_first.mp4", "hevc.mp4", "vp9.webm", "live.webm"], indirect=True)
def test_a_hole_inside_a_frame_that_is_not_needed(whole, tmp_path):
    data = whole.read_bytes()
    versions = {
        at: data[: at + 20] + bytes(70) + data[at + 90 :]
        for at, size in packet_spans(whole)[1:]
        if size > 110
    }
    assert versions
    assert (
        unreported(partial(read_fast, sampling=Sampling(num_frames=1)), tmp_path / whole.name, versions) == []
    )


def test_a_hole_inside_an_av1_frame_that_is_not_needed(tmp_path, monkeypatch):
    monkeypatch.setenv("SVT_LOG", "0")
    path = write_clip(tmp_path / "av1.mp4", grainy_frames(), 25, **codec("libsvtav1", preset=12))
    data, (at, size) = path.read_bytes(), max(packet_spans(path)[1:], key=lambda span: span[1])
    versions = {"hole": data[: at + size // 4] + bytes(70) + data[at + size // 4 + 70 :]}
    assert unreported(partial(read_fast, sampling=Sampling(num_frames=1)), path, versions) == []


@pytest.mark.parametrize("whole", ["index_first.mp4"], indirect=True)
def test_read_video_decodes_the_frames_that_it_does_not_keep(whole, tmp_path):
    data, (at, _) = whole.read_bytes(), packet_spans(whole)[24]
    path = tmp_path / whole.name
    path.write_bytes(data[: at + 20] + noise(200) + data[at + 220 :])
    with pytest.warns(DamagedMediaWarning, match="damaged"):
        clip = read_video(path, Sampling(num_frames=1))
    assert np.array_equal(read_video(path, Sampling(num_frames=1), fast=True).frames, clip.frames)


@pytest.mark.parametrize("whole", ["live.webm"], indirect=True)
def test_noise_that_reads_as_one_huge_element_hides_no_frames(whole, tmp_path):
    data = whole.read_bytes()
    at = data.rindex(b"\x1f\x43\xb6\x75")  # the last cluster
    versions = {"16 GB of an unknown kind": data[:at] + bytes.fromhex("d1 0be905e4c9") + data[at + 6 :]}
    assert unreported(read_video, tmp_path / whole.name, versions) == []


@pytest.mark.parametrize("whole", ["h264.ts", "mpeg2.ts"], indirect=True)
def test_packets_lost_in_transport(whole, tmp_path):
    data = whole.read_bytes()
    versions = {at: data[: at * 188] + data[(at + 7) * 188 :] for at in range(20, len(data) // 188 - 20, 17)}
    assert unreported(read_fast, tmp_path / whole.name, versions) == []


@pytest.mark.parametrize("whole", ["vp9.webm", "sorenson.flv", "mpeg4.avi", "mpeg2.ts"], indirect=True)
def test_what_is_left_of_a_cut_file_is_its_first_frames(whole, tmp_path):
    (tmp_path / whole.name).write_bytes(whole.read_bytes()[: whole.stat().st_size * 2 // 3])
    with pytest.warns(DamagedMediaWarning, match="truncated"):
        frames = read_video(tmp_path / whole.name).frames
    assert 10 < len(frames) < 48
    assert np.array_equal(frames, read_video(whole).frames[: len(frames)])


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("clip.wmv", codec("wmv2")),
        ("clip.ogv", codec("libvpx")),
        ("clip.gif", codec("gif") | {"pix_fmt": "rgb8"}),
    ],
)
def test_cuts_that_the_demuxer_passes_over_in_silence(tmp_path, name, encoding):
    path = write_clip(tmp_path / name, grainy_frames(), 25, **encoding)
    assert not is_reported(read_fast, path)
    assert unreported(read_fast, path, cuts(path.read_bytes(), 16)) == []


@pytest.mark.parametrize("name", SOUNDS)
def test_truncated_audio(tmp_path, name):
    layout = INDEX_FIRST if name.endswith("m4a") else None
    path = write_clip(
        tmp_path / name, None, sound=tone(440, 3), audio_codec=SOUNDS[name], container_options=layout
    )
    assert not is_reported(read_audio, path)
    data = path.read_bytes()
    # Raw AAC that is cut before a frame's first byte of sound is a valid, shorter file.
    inside = {
        size: part
        for size, part in cuts(data, 12, 0.9).items()
        if size < 8 or not name.endswith("aac") or b"\xff\xf1" not in data[size - 7 : size + 2]
    }
    assert unreported(read_audio, path, inside) == []


@pytest.mark.parametrize("seconds", [0.2, 6])
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "flv", "avi", "mpg", "wmv"])
def test_tracks_of_different_lengths_are_healthy(tmp_path, suffix, seconds):
    encoder = {"mpg": "mpeg2video", "wmv": "wmv2", "avi": "mpeg4"}.get(suffix, "libx264")
    path = write_clip(
        tmp_path / f"clip.{suffix}",
        50,
        25,
        codec=encoder,
        sound=tone(440, seconds, 44100),
        audio_codec="mp3",
        audio_rate=44100,
    )
    assert not any(is_reported(read, path) for read in (read_video, read_fast, read_audio))


@pytest.mark.parametrize("whole", ["index_first.mp4", "index_last.mov", "mpeg4.avi"], indirect=True)
def test_a_trailer_is_healthy(whole, tmp_path):
    versions = {
        "text": whole.read_bytes() + b"SEFH camera notes" * 9,
        "zeros": whole.read_bytes() + bytes(999),
    }
    assert unreported(read_video, tmp_path / whole.name, versions) == list(versions)


def test_odd_tags_around_an_mp3_are_healthy_but_junk_inside_is_not(tmp_path):
    bare = {"id3v2_version": "0", "write_xing": "0"}
    path = write_clip(
        tmp_path / "sound.mp3", None, sound=tone(440, 3), audio_codec="mp3", container_options=bare
    )
    data, title = path.read_bytes(), b"TIT2\0\0\0\x05\0\0\x01oops"
    versions = {
        "title without a byte-order mark": b"ID3\x03\0\0\0\0\0\x0f" + title + data,
        "APE tag": data + b"APETAGEX" + b"lyrics " * 30,
        "junk": data[:4000] + b"junk " * 200 + data[5000:],
    }
    assert unreported(read_audio, path, versions) == list(versions)[:2]


def test_a_slow_recording_that_states_no_size_is_healthy(tmp_path):
    slow = write_clip(tmp_path / "slow.mp4", 6, fps=0.5)
    assert not is_reported(read_video, remux(slow, tmp_path / "slow.flv", flvflags="no_duration_filesize"))
    assert not is_reported(read_video, remux(slow, tmp_path / "slow.mkv", live="1"))


def test_random_bytes_never_give_another_kind_of_error(whole, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / whole.name
    outcomes = set()
    for trial in range(24):
        data = np.frombuffer(whole.read_bytes(), np.uint8).copy()
        headers = rng.integers(-1200, 1200, 8)
        data[headers if trial % 4 else rng.integers(0, len(data), 200)] = rng.integers(0, 256)
        path.write_bytes(data)
        outcomes.add(is_reported(read_fast, path))
    assert True in outcomes
