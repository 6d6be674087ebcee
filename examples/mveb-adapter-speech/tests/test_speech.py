import numpy as np
import pytest

from mveb_sdk import Parts, UsageError, Waveform, embed, load_model, read_audio
from mveb_sdk.testing import parametrize_with_checks

MODEL = "speech/xclip-whisper-tiny"


@pytest.fixture(scope="module")
def encoder():
    return load_model(MODEL, device="cpu")


@pytest.mark.exhaustive
@parametrize_with_checks(MODEL)
def test_keeps_the_contract(check, encoder):
    check(encoder)


def test_a_sound_gets_the_vector_of_its_spoken_words(encoder, shared):
    sounds = [read_audio(shared / "data/grid-mini/videos" / name) for name in ("pbai7a.mpg", "pgak3s.mpg")]
    blue, green = encoder.transcribe(sounds)
    assert "blue" in blue.lower()
    assert "green" in green.lower()
    heard, read = embed(encoder, [Parts(audio=sounds[1])]), embed(encoder, [Parts(text=green)])
    np.testing.assert_allclose(heard, read, atol=1e-5)


def test_silence_adds_nothing(encoder):
    (alone,) = embed(encoder, [Parts(text="a dog")])
    (fused,) = embed(encoder, [Parts(text="a dog", audio=Waveform(np.zeros(16000, np.float32), 16000))])
    np.testing.assert_allclose(fused, alone / np.linalg.norm(alone), atol=1e-6)


def test_other_weights_are_refused(tmp_path):
    with pytest.raises(UsageError, match="takes no --checkpoint"):
        load_model(MODEL, tmp_path, device="cpu")
