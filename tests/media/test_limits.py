"""Small files that would cost a great deal are refused quickly, in a process with little memory and time."""

import json
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest

from mveb_sdk import MediaError, read_audio, read_video
from mveb_sdk.media import limits
from support.clips import moving_frames, write_clip
from support.media import codec

UNDER_A_CAP = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from mveb_sdk import MediaError, Sampling, read_audio, read_video
from mveb_sdk.media.image import decode_image
from mveb_sdk.media.source import Source

outcomes = {}
for name, call in json.loads(sys.argv[1]).items():
    try:
        outcomes[name] = repr(eval(call))
    except MediaError as error:
        outcomes[name] = str(error)
print(json.dumps(outcomes | {"torch": "torch" in sys.modules}))
"""
CASES = {
    "wide vp8": ("read_video('wide.webm')", "16000x16000 is too large"),
    "wide gif": ("read_video('wide.gif')", "is too large"),
    "wide png": ("decode_image(Source.of('wide.png'))", "is too large"),
    "stretched": ("read_video('stretched.mp4', Sampling(display_aspect=True))", "is too large"),
    "many frames": ("read_video('small.mp4', Sampling(num_frames=10**12))", "limit of 100,000"),
    "many bytes": ("read_video('hd.mp4', Sampling(num_frames=5000))", "limit of 8 GiB"),
    "short of memory": ("read_video('hd.mp4', Sampling(num_frames=1000))", "out of memory"),
    "long audio": ("read_audio('long.wav')", "limit is 4 hours"),
    "long audio, capped": ("read_audio('long.wav', max_seconds=30).samples.shape", "(480000,)"),
    "odd rate": ("read_audio('odd.wav').samples.shape", "(16000,)"),
    "high rate": ("read_audio('fast.wav')", "limit of 768,000 Hz"),
}


def write_silence(path, rate, samples):
    """Sparse, so that hours take no room."""
    fields = b"RIFF", 36 + samples, b"WAVEfmt ", 16, 1, 1, rate, rate, 1, 8, b"data", samples
    with path.open("wb") as file:
        file.write(struct.pack("<4sI8sIHHIIHH4sI", *fields))
        file.truncate(44 + samples)


def overwrite(path, marker, offset, content):
    data = path.read_bytes()
    at = data.index(marker) + offset
    path.write_bytes(data[:at] + content + data[at + len(content) :])


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the cap on memory is Linux's")
    folder, side = tmp_path_factory.mktemp("limits"), struct.pack("<HH", 16000, 16000)
    write_clip(folder / "small.mp4", 2)
    write_clip(folder / "hd.mp4", np.zeros((1, 1080, 1920, 3), np.uint8))
    overwrite(write_clip(folder / "wide.webm", 1, **codec("libvpx")), b"\x9d\x01\x2a", 3, side)
    overwrite(write_clip(folder / "wide.gif", 2, codec="gif", pix_fmt="rgb8"), b"GIF", 6, side)
    stretched = write_clip(
        folder / "stretched.mp4", 1, configure=lambda s: setattr(s.codec_context, "sample_aspect_ratio", 2)
    )
    overwrite(stretched, b"pasp", 4, struct.pack(">II", 10**6, 1))
    header = b"IHDR" + struct.pack(">IIBBBBB", 12000, 12000, 8, 2, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n" + struct.pack(">I17sI", 13, header, zlib.crc32(header)) + bytes(4) + b"IDAT"
    (folder / "wide.png").write_bytes(png)
    write_silence(folder / "long.wav", 1000, 1000 * 5 * 3600)
    write_silence(folder / "odd.wav", 44101, 44101)
    write_silence(folder / "fast.wav", 10**9, 1000)
    calls = json.dumps({name: call for name, (call, _) in CASES.items()})
    done = subprocess.run(
        [sys.executable, "-c", UNDER_A_CAP, calls], cwd=folder, capture_output=True, text=True,
        env={"OPENBLAS_NUM_THREADS": "1"},
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", CASES)
def test_under_a_cap(outcomes, name):
    assert CASES[name][1] in outcomes[name]


def test_reading_media_needs_no_torch(outcomes):
    assert outcomes["torch"] is False


def test_too_many_frames_in_the_stream(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STREAM_FRAMES", 10)
    with pytest.raises(MediaError, match="limit of 10 frames"):
        read_video(write_clip(tmp_path / "clip.mp4", 11))


def test_a_frame_that_grows_midway(tmp_path):
    path = write_clip(tmp_path / "clip.webm", 24, **codec("libvpx"))
    before, marker, after = path.read_bytes().rpartition(b"\x9d\x01\x2a")
    path.write_bytes(before + marker + struct.pack("<HH", 16000, 16000) + after[4:])
    with pytest.raises(MediaError, match="too large"):
        read_video(path)


def test_short_audio_in_a_long_file_is_within_the_limit(tmp_path):
    path = write_clip(tmp_path / "clip.mkv", moving_frames(2), fps=1, tone_hz=440, times=[0, 30_000])
    assert len(read_audio(path).samples) < 3 * 16000
