import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from mveb_sdk import MediaError, Sampling, UsageError, hookimpl, read_video
from mveb_sdk.media import decoder as decoders
from support.clips import write_clip
from support.media import decode

MISREAD = {
    "mirrored.mp4": "mirrored",
    "open_gop.mp4": "open GOP",
    "hevc_10bit.mp4": "HEVC",
    "hevc_hlg.mov": "HEVC",
    "av1.mp4": "AV1",
    "edit_list.mp4": "edit list",
    "xvid_packed.avi": "B-frames",
    "transport.ts": "mpegts",
    "size_change.ts": "mpegts",
    "interlaced.mpg": "mpeg",
    "animated.gif": "gif",
    "no_duration.webm": "no duration",
    "truncated_tail.mp4": "truncated",
    "truncated_tail.webm": "truncated",
}


@pytest.fixture
def decord():
    return pytest.importorskip("decord")  # it has wheels for few platforms


def test_decord_reads_a_file_right_or_refuses_it(decord, shared, subtests):
    sampling = Sampling(num_frames=8, display_aspect=True)
    for name, facts in json.loads((shared / "media/expected.json").read_bytes())["files"].items():
        path = shared / "media" / name
        with subtests.test(name):
            if name in MISREAD:
                with pytest.raises(MediaError, match=f"decord misreads .*{MISREAD[name]}.*--decoder pyav"):
                    read_video(path, sampling, "decord")
            elif "error" not in facts["video"]:
                theirs, ours = read_video(path, sampling, "decord"), read_video(path, sampling)
                assert repr(theirs) == repr(ours)
                assert np.abs(theirs.frames.astype(int) - ours.frames).mean() < 3


def test_the_pixels_are_decords_own(decord, shared):
    path, sampling = shared / "media/odd_size.webm", Sampling(num_frames=60)
    clip = read_video(path, sampling, "decord")
    assert np.array_equal(clip.frames, decord.VideoReader(str(path)).get_batch(clip.indices).asnumpy())
    assert not np.array_equal(clip.frames, read_video(path, sampling).frames)


def test_a_misreading_of_an_unknown_kind_is_refused(decord, tmp_path, monkeypatch):
    original = decord.VideoReader.__getitem__
    monkeypatch.setattr(decord.VideoReader, "__getitem__", lambda self, index: original(self, index // 2))
    with pytest.raises(MediaError, match="another picture"):
        read_video(write_clip(tmp_path / "clip.mp4"), Sampling(num_frames=4), "decord")


def test_missing_decord_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(decoders, "find_spec", lambda _: None)
    with pytest.raises(UsageError, match="pip install 'decord"):
        decoders.get_decoder("decord")


def test_decoders_travel_to_workers_and_differ_in_the_cache_key(decord):
    pyav, other = (pickle.loads(pickle.dumps(decoders.get_decoder(name))) for name in ("pyav", "decord"))
    assert (pyav.name, other.name) == ("pyav", "decord")
    assert pyav.version != other.version


def test_naming_a_decoder_loads_no_ffmpeg():
    code = "import sys, mveb_sdk.media.decoder as d; d.get_decoder('pyav'); print('av' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_plugins_decoder(plugins, tmp_path):
    class FirstFrame:
        name = "first"
        version = "1"

        def decode(self, source, samplings):
            return [decode(source.path, Sampling(num_frames=1)) for _ in samplings]

        @hookimpl
        def mveb_decoders(self):
            return [self]

    plugins.add(FirstFrame(), "first-frame")
    assert read_video(write_clip(tmp_path / "clip.mp4"), decoder="first").indices == (0,)
