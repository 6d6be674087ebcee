"""A span is that stretch of a full decode, sampled as a clip cut to it."""

import json
import math

import av
import numpy as np
import pytest

from mveb_sdk import MediaError, Sampling, UsageError, read_audio, read_video
from mveb_sdk.errors import NoAudioError
from mveb_sdk.media.decoder import PyAVDecoder, decode_clips
from mveb_sdk.media.read import duration_of
from mveb_sdk.media.source import Source, Span
from mveb_sdk.media.video import packets as shortcut
from mveb_sdk.media.video import spans as video_spans
from support.clips import moving_frames, tone, write_clip
from support.media import assert_same_clip, codec, decode, dominant_hertz, join, x264

pytestmark = pytest.mark.filterwarnings("ignore::mveb_sdk.errors.DamagedMediaWarning")
SHARES = [(0.6, 0.9), (0, 0.3), (0.27, 0.61), (0.5, 1.2), (0, 1)]


def readable(shared, part):
    known = json.loads((shared / "media/expected.json").read_bytes())["files"]
    facts = {shared / "media" / name: facts[part] for name, facts in known.items()}
    return [path for path, own in facts.items() if isinstance(own, dict) and "error" not in own]


def spans_of(path, spans, sampling=Sampling()):  # noqa: B008
    wanted = {Source.of(path).cut(*span): [sampling] for span in spans}
    return {source.span: clips for source, clips in decode_clips(PyAVDecoder(), wanted)}


def test_the_frames_of_every_known_file(shared, subtests):
    paths = readable(shared, "video")
    assert len(paths) == 47
    for path in paths:
        with subtests.test(path.name):
            whole = read_video(path)
            times, length = np.array(whole.times), whole.total_frames / whole.fps
            assert duration_of(Source.of(path)) == pytest.approx(length, abs=1e-6)
            spans = [Span(round(a * length, 2) + 0.003 * bool(a), b * length + 0.003) for a, b in SHARES]
            together = spans_of(path, spans)
            for span in spans:
                inside = (span.start <= times + 0.0006) & (times + 0.0006 < span.end)
                if not inside.any():
                    assert "no frame starts" in str(together[span])
                    continue
                for clip in (together[span][0], read_video(path, start=span.start, end=span.end)):
                    assert np.array_equal(clip.frames, whole.frames[inside])
                    assert clip.times == pytest.approx(times[inside] - times[inside][0])
                    assert clip.damage == whole.damage


def test_the_samples_of_every_known_file(shared, subtests):
    paths = readable(shared, "audio")
    assert len(paths) == 15
    for path in paths:
        with subtests.test(path.name):
            whole = read_audio(path).samples
            for first, stop in (np.multiply(SHARES, len(whole))).astype(int):
                part = read_audio(path, start=first / 16000, end=stop / 16000).samples
                assert np.array_equal(part, whole[first:stop])
            if path not in readable(shared, "video"):
                assert duration_of(Source.of(path)) == pytest.approx(len(whole) / 16000, abs=1e-3)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".nut"])
@pytest.mark.parametrize(
    "sampling", [Sampling(num_frames=5), Sampling(fps=3), Sampling(num_frames=32, method="stride")]
)
def test_sampling_is_that_of_a_cut_clip(tmp_path, suffix, sampling):
    frames, lossless = moving_frames(75), codec("libx264", qp=0)
    path = write_clip(tmp_path / f"long{suffix}", frames, fps=25, **lossless)
    cut = write_clip(tmp_path / f"cut{suffix}", frames[35:60], fps=25, **lossless)

    assert_same_clip(read_video(path, sampling, fast=True, start=1.4, end=2.4), decode(cut, sampling))


def test_times_rounded_to_milliseconds_keep_their_frames(tmp_path):
    path = write_clip(tmp_path / "clip.mp4", 12, fps=30)
    assert np.array_equal(read_video(path, start=0.067, end=0.167).frames, read_video(path).frames[2:5])


def test_the_rest_of_the_file_is_not_decoded(tmp_path, monkeypatch):
    join([write_clip(tmp_path / "part.mp4", 24, **x264())] * 20, path := tmp_path / "long.mp4")
    fetched, at = [], shortcut._Packets.at
    monkeypatch.setattr(shortcut._Packets, "at", lambda self, run: fetched.extend(run) or at(self, run))

    clips = spans_of(path, [(15, 16), (3, 4), (3.5, 4.5)])

    assert [len(clip.frames) for (clip,) in clips.values()] == [24] * 3
    assert len(fetched) == len(set(fetched)) == 1 + 36 + 24


def test_a_file_that_cannot_seek_goes_on_where_it_stopped(tmp_path, monkeypatch):
    path = write_clip(tmp_path / "clip.avi", 96, **codec("mpeg4"))
    whole, passes, real = read_video(path).frames, [], video_spans.decoded_frames
    monkeypatch.setattr(video_spans, "decoded_frames", lambda *a: passes.append(1) or real(*a))

    for second, expected_passes in [(1, 1), (2, 1), (3, 1), (0, 2)]:
        ((clip,),) = spans_of(path, [(second, second + 1)]).values()
        assert np.array_equal(clip.frames, whole[24 * second :][:24])
        assert len(passes) == expected_passes


def test_a_surprise_midway_falls_back_for_the_spans_that_are_left(tmp_path, monkeypatch):
    path = write_clip(tmp_path / "clip.mp4", 48, **x264())

    def surprising(*arguments):
        for index, frame in shortcut.needed_frames(*arguments):
            if index == 30:
                raise shortcut.SurpriseError
            yield index, frame

    monkeypatch.setattr(video_spans, "needed_frames", surprising)
    frames = [clip.frames for (clip,) in spans_of(path, [(0, 1), (1, 2)]).values()]
    assert np.array_equal(np.concatenate(frames), read_video(path).frames)


def write_with_sound_at(path, seconds):
    """Six seconds of video from 5 s on its clock, and a second of its own tone at each of `seconds`."""
    with av.open(str(path), "w") as container:
        video = container.add_stream("ffv1", rate=1, width=16, height=16)
        audio = container.add_stream("pcm_s16le", rate=16000, layout="mono")
        for second in range(-1, 6):
            if second >= 0:
                frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")
                frame.pts = 5 + second
                container.mux(video.encode(frame))
            if second in seconds:
                block = av.AudioFrame.from_ndarray(tone(500 + 100 * second, 1), "flt", "mono")
                block.sample_rate, block.pts = 16000, (5 + second) * 16000
                container.mux(audio.encode(block))
        container.mux(video.encode() + audio.encode())
    return path


@pytest.mark.parametrize("seconds", [(-1, 0, 1, 2), (2, 3), (0, 1, 4)], ids=["early", "late", "gap"])
def test_sound_stays_with_its_frames(tmp_path, seconds):
    path = write_with_sound_at(tmp_path / "clip.mkv", seconds)
    for second in range(6):
        if second in seconds:
            sound = read_audio(path, start=second, end=second + 1)
            assert (len(sound.samples), dominant_hertz(sound)) == (16000, 500 + 100 * second)
        else:
            with pytest.raises(NoAudioError, match="no sound in this span"):
                read_audio(path, start=second, end=second + 1)


def test_the_cap_on_sound_counts_from_the_spans_start(tmp_path):
    path = write_clip(tmp_path / "clip.mp4", 48, tone_hz=441)
    capped = read_audio(path, max_seconds=0.25, start=1).samples
    assert np.array_equal(capped, read_audio(path).samples[16000:20000])


@pytest.mark.parametrize(("start", "end"), [(2, 1), (1, 1), (-1, 1), (math.nan, 1), (None, 0)])
def test_an_impossible_span(start, end):
    for read in (read_video, read_audio):
        with pytest.raises(UsageError, match="0 <= start < end"):
            read("clip.mp4", start=start, end=end)


@pytest.mark.parametrize(("start", "end", "remedy"), [(1, 2, "Correct its"), (0.01, 0.02, "One frame lasts")])
def test_a_span_without_a_frame(tmp_path, start, end, remedy):
    with pytest.raises(MediaError, match=f"in this span; the video has 24 frames in 1 s. {remedy}"):
        read_video(write_clip(tmp_path / "clip.mp4"), start=start, end=end)


def test_inspect_shows_a_span(tmp_path, cli):
    path, sheet = write_clip(tmp_path / "clip.mp4", 48, tone_hz=440), tmp_path / "sheet.png"
    facts = json.loads(cli("inspect", path, "--start", 0.5, "--end", 1, "--output", sheet, "--json")[1])
    assert (facts["span"], facts["frames"][:5], facts["sampled audio"][:6]) == ("0.5-1 s", "12 at", "0.50 s")
