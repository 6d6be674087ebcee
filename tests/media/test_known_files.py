"""The awkward files whose right decoding is known, and the real clips."""

import json
import shutil
import warnings

import numpy as np
import pytest

from mveb_sdk import DamagedMediaWarning, MediaError, Sampling, read_audio, read_video
from mveb_sdk.errors import NoAudioError
from mveb_sdk.media.read import check_media
from mveb_sdk.media.source import Source
from support.media import assert_same_clip, dominant_hertz, has_audio

pytestmark = pytest.mark.filterwarnings("error::mveb_sdk.errors.DamagedMediaWarning")


@pytest.fixture(scope="module")
def expected(shared):
    known = json.loads((shared / "media/expected.json").read_bytes())
    assert len(known["files"]) == 54
    return known


def files(shared, expected, part):
    return [(shared / "media" / name, facts[part]) for name, facts in expected["files"].items()]


def read_grid(pixels):
    height, width = pixels.shape[:2]
    cells = pixels[np.ix_(np.arange(1, 8, 2) * height // 8, np.arange(1, 8, 2) * width // 8)].astype(int)
    return int(np.packbits(cells[:2].mean(axis=2) > 127)[0]), cells[2:]


def assert_refused(read, path, facts):
    with pytest.raises(MediaError) as refusal:
        read(path)
    name, _, cause = str(refusal.value).partition(": ")
    assert name == str(path)
    assert any(word in cause.lower() for word in facts["message_names_one_of"]), cause


def test_frames_are_what_a_player_shows(shared, expected, subtests):
    for path, facts in files(shared, expected, "video"):
        with subtests.test(path.name):
            if "error" in facts:
                assert_refused(read_video, path, facts)
                assert_refused(lambda path: check_media(Source.of(path), "video"), path, facts)
                continue
            check_media(Source.of(path), "video")
            with warnings.catch_warnings(record=True, action="always") as caught:
                clip = read_video(path)
            assert [w.category for w in caught] == [DamagedMediaWarning] * ("damaged" in facts)
            width = facts.get("width_without_stretch", facts["width"])
            assert clip.frames.shape == (facts["frames"], facts["height"], width, 3)
            indices, colours = zip(*map(read_grid, clip.frames), strict=True)
            assert list(indices) == [facts["first_index"] + k for k in range(facts["frames"])]
            if facts["check_colours"]:
                assert np.abs(np.array(colours) - expected["patches"]).max() <= expected["colour_tolerance"]
            times_ms = facts.get("times_ms") or np.arange(facts["frames"]) * 1000 / facts["fps"]
            assert np.multiply(clip.times, 1000) == pytest.approx(times_ms, abs=1)


def test_sound_is_the_known_tone(shared, expected, subtests):
    for path, facts in files(shared, expected, "audio"):
        with subtests.test(path.name):
            assert has_audio(Source.of(path)) == ("tone_hz" in facts)
            if facts in ("none", "empty"):
                with pytest.raises(NoAudioError, match="has no audio"):
                    read_audio(path)
            elif "error" in facts:
                assert_refused(read_audio, path, facts)
            else:
                waveform = read_audio(path)
                seconds = len(waveform.samples) / 16000
                assert waveform.samples.dtype == np.float32
                assert seconds == pytest.approx(facts["seconds"], abs=expected["seconds_tolerance"])
                assert dominant_hertz(waveform) == pytest.approx(facts["tone_hz"], abs=2)
                share = facts["channels"] if "tone_only_in_channel" in facts else 1
                assert waveform.samples.std() * 2**0.5 == pytest.approx(0.5 / share, rel=0.1)


def test_the_fast_route_gives_the_same_clips(shared, expected, subtests):
    samplings = [Sampling(num_frames=count) for count in (1, 3, 8, 64)]
    samplings += [Sampling(fps=2, display_aspect=True), Sampling(num_frames=5, method="stride"), Sampling()]
    for path, facts in files(shared, expected, "video"):
        with subtests.test(path.name):
            for sampling in [] if "error" in facts or "damaged" in facts else samplings:
                assert_same_clip(read_video(path, sampling, fast=True), read_video(path, sampling))


def test_display_aspect_stretches(shared):
    clip = read_video(shared / "media/non_square_pixels.mp4", Sampling(display_aspect=True))
    assert clip.frames.shape == (48, 64, 96, 3)


def test_a_late_start_counts_towards_the_number_of_frames(shared):
    clip = read_video(shared / "media/late_start.mp4", Sampling(fps=2))
    assert (len(clip.frames), clip.duration, clip.times[0]) == (14, pytest.approx(7), 0)


def test_a_relative_name_with_a_colon_is_a_file(shared, tmp_path, monkeypatch):
    shutil.copy(shared / "media/plain.mp4", tmp_path / "take1:final.mp4")
    monkeypatch.chdir(tmp_path)
    assert read_video("take1:final.mp4").total_frames == 48
    assert read_audio("take1:final.mp4").samples.any()


def test_a_byte_range_reads_as_its_own_file(shared, tmp_path):
    path = shared / "media/plain.mp4"
    (tmp_path / "shard").write_bytes(b"before" + path.read_bytes() + b"after")
    source = Source(tmp_path / "shard", "row 3", offset=6, size=path.stat().st_size)
    assert_same_clip(
        read_video(source, Sampling(num_frames=3), fast=True), read_video(path, Sampling(num_frames=3))
    )
    assert np.array_equal(read_audio(source).samples, read_audio(path).samples)


@pytest.mark.parametrize(("pattern", "count"), [("grid-mini/**/*.mpg", 60), ("cremad-sample/**/*.flv", 6)])
def test_older_formats_decode_without_a_warning(shared, pattern, count):
    paths = sorted((shared / "data").glob(pattern))
    assert len(paths) == count
    for path in paths:
        assert read_video(path, Sampling(num_frames=8)).total_frames > 30
        assert read_audio(path).samples.std() > 0


@pytest.mark.parametrize("every", [36, pytest.param(1, marks=pytest.mark.exhaustive)])
def test_real_clips_are_whole_and_the_same_by_both_routes(shared, every):
    paths = sorted((shared / "data").glob("**/*.mp4"))
    assert len(paths) == 214
    for path in paths[::every]:
        sampling = Sampling(num_frames=8)
        assert_same_clip(read_video(path, sampling, fast=True), read_video(path, sampling))
        assert not has_audio(Source.of(path)) or read_audio(path).damage is None
