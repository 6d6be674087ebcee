import tracemalloc
import wave

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mveb_sdk import MediaError, read_audio
from mveb_sdk.media.audio.resample import resample
from support.clips import tone, write_clip
from support.media import dominant_hertz

pytestmark = pytest.mark.filterwarnings("error::mveb_sdk.errors.DamagedMediaWarning")


def noise(*shape):
    return np.random.default_rng(0).uniform(-0.9, 0.9, shape).astype(np.float32)


def write_wave(path, sound, rate):
    with wave.open(str(path), "wb") as file:
        file.setparams((len(sound), 2, rate, 0, "NONE", ""))
        file.writeframes((sound.T * 32768).astype("<i2").tobytes())
    return path


@pytest.mark.parametrize("channels", [1, 2, 3, 6, 8, 11, 24])
def test_mono_is_the_mean_of_the_channels(tmp_path, channels):
    sound = noise(channels, 40_000)
    samples = read_audio(write_wave(tmp_path / "sound.wav", sound, 16000)).samples
    assert np.abs(samples - sound.mean(axis=0)).max() < 1 / 32768
    assert samples.flags.writeable


@pytest.mark.parametrize(
    ("name", "encoder", "channels"),
    [
        ("sound.wav", "pcm_u8", 1),
        ("sound.wav", "pcm_s24le", 2),
        ("sound.wav", "pcm_f64le", 2),
        ("sound.wav", "pcm_mulaw", 1),
        ("sound.flac", "flac", 6),
        ("sound.m4a", "alac", 2),
        ("sound.m4a", "aac", 2),
        ("sound.ac3", "ac3", 2),
        ("sound.webm", "libopus", 8),
    ],
)
def test_sample_formats(tmp_path, name, encoder, channels):
    sound = tone(100, 1, 48000, channels)
    waveform = read_audio(
        write_clip(tmp_path / name, None, sound=sound, audio_codec=encoder, audio_rate=48000)
    )
    assert dominant_hertz(waveform) == pytest.approx(100, abs=1)
    assert waveform.samples.std() * 2**0.5 == pytest.approx(0.5, rel=0.1)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (44100, 16000),
        (48000, 16000),
        (8000, 16000),
        (22050, 48000),
        (11025, 16000),
        (96000, 44100),
        (1001, 800),
    ],
)
def test_resampling_equals_torchaudio(source, target):
    import torch
    import torchaudio

    reference = torchaudio.transforms.Resample(source, target)
    for length in (1, 7, 441, 65536, 140_001, 441_113):
        samples = noise(length)
        ours = np.concatenate(list(resample([samples], source, target)))
        np.testing.assert_allclose(ours, reference(torch.from_numpy(samples)), rtol=0, atol=1e-6)


@given(st.lists(st.integers(0, 150_000), max_size=6))
def test_resampling_does_not_depend_on_the_blocks(cuts):
    samples = noise(150_000)
    whole, pieces = (
        np.concatenate(list(resample(np.split(samples, at), 44100, 16000))) for at in ([], sorted(cuts))
    )
    assert np.array_equal(whole, pieces)


@pytest.mark.parametrize("rate", [16000, 44100])
@pytest.mark.parametrize("seconds", [0.01, 1.23456, 4.096, 99])
def test_the_cap_keeps_the_first_samples(tmp_path, rate, seconds):
    path = write_wave(tmp_path / "sound.wav", noise(2, 6 * rate), rate)
    assert np.array_equal(
        read_audio(path, 16000, seconds).samples, read_audio(path).samples[: int(seconds * 16000)]
    )


def test_memory_follows_the_cap(tmp_path):
    path = write_wave(tmp_path / "sound.wav", noise(1, 300 * 44100), 44100)
    tracemalloc.start()
    read_audio(path, max_seconds=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 8


@pytest.mark.parametrize("length", [1, 2, 30])
def test_very_short_tracks(tmp_path, length):
    samples = read_audio(write_wave(tmp_path / "sound.wav", noise(1, length), 48000)).samples
    assert len(samples) == -(-length // 3)


def test_rate_and_layout_change_midstream(tmp_path):
    parts = [
        write_clip(tmp_path / f"{rate}.aac", None, sound=tone(hertz, 1, rate, channels), audio_rate=rate)
        for hertz, rate, channels in [(300, 44100, 2), (900, 24000, 1)]
    ]
    (tmp_path / "joined.aac").write_bytes(b"".join(part.read_bytes() for part in parts))
    samples = read_audio(tmp_path / "joined.aac").samples
    assert len(samples) == sum(len(read_audio(part).samples) for part in parts)
    assert [np.abs(np.fft.rfft(second)).argmax() for second in (samples[:16000], samples[-16000:])] == [
        300,
        900,
    ]


def test_a_wave_written_to_a_pipe_is_whole(tmp_path):
    data = bytearray(write_wave(tmp_path / "sound.wav", noise(1, 9000), 16000).read_bytes())
    data[4:8] = data[40:44] = b"\xff" * 4
    (tmp_path / "sound.wav").write_bytes(data)
    assert len(read_audio(tmp_path / "sound.wav").samples) == 9000


def test_samples_that_are_not_numbers(tmp_path):
    path = write_clip(tmp_path / "sound.wav", None, sound=noise(1, 99) * np.nan, audio_codec="pcm_f32le")
    with pytest.raises(MediaError, match="NaN"):
        read_audio(path)
