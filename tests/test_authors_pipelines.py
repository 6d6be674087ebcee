"""Recognised models on their real weights, beside the code that their authors document."""

import numpy as np
import PIL.Image
import pytest
import torch
import transformers as tf

from mveb_sdk import Image, Parts, embed, load_model
from support import adapters

pytestmark = pytest.mark.exhaustive
TEXTS = ["A Red Circle", "Crème BRÛLÉE à Zürich", "İstanbul'da ÇAY"]
PICTURE = PIL.Image.fromarray(adapters.sample_frames(0, 1, (240, 320))[0])


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


def assert_equal(name, items, expected):
    ours = embed(load_model(name, device="cpu"), items)
    np.testing.assert_allclose(ours, expected, atol=1e-3 * float(np.abs(np.asarray(expected)).max()))


def assert_picture(name, expected):
    assert_equal(name, [Parts(image=Image(np.asarray(PICTURE)))], expected)


def pixels(name):
    return tf.AutoImageProcessor.from_pretrained(name)(PICTURE, return_tensors="pt")


def test_siglip_2():
    name = "google/siglip2-base-patch16-224"
    model, tokenizer = tf.AutoModel.from_pretrained(name), tf.Siglip2Tokenizer.from_pretrained(name)
    ids = tokenizer(TEXTS, padding="max_length", max_length=64, return_tensors="pt").input_ids
    assert_equal(name, [Parts(text=text) for text in TEXTS], model.get_text_features(ids).pooler_output)
    assert_picture(name, model.get_image_features(**pixels(name)).pooler_output)


def test_x_clip():
    name = "microsoft/xclip-base-patch32"
    tokens = tf.AutoTokenizer.from_pretrained(name)(TEXTS, padding=True, return_tensors="pt")
    expected = tf.AutoModel.from_pretrained(name).get_text_features(**tokens).pooler_output
    assert_equal(name, [Parts(text=text) for text in TEXTS], expected)


def test_sentence_transformers():
    from sentence_transformers import SentenceTransformer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    assert_equal(name, [Parts(text=text) for text in TEXTS], SentenceTransformer(name).encode(TEXTS))


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "microsoft/resnet-50"])
def test_pooled_backbones(name):
    assert_picture(name, tf.AutoModel.from_pretrained(name)(**pixels(name)).pooler_output.flatten(1))


def test_vit():
    name = "google/vit-base-patch16-224"
    assert_picture(name, tf.ViTModel.from_pretrained(name)(**pixels(name)).last_hidden_state[:, 0])


def test_timm():
    import timm

    name = "resnet50.a1_in1k"
    model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model), is_training=False)
    assert_picture(f"timm/{name}", model(transform(PICTURE)[None]))


def test_wav2vec2():
    name, sound = "facebook/wav2vec2-base-960h", adapters.sample_sound(0, 16_000)
    inputs = tf.AutoProcessor.from_pretrained(name)(
        audio=sound.samples, sampling_rate=16_000, return_tensors="pt"
    )
    states = tf.Wav2Vec2ForCTC.from_pretrained(name).wav2vec2(inputs.input_values).last_hidden_state
    assert_equal(name, [Parts(audio=sound)], states.mean(dim=1))


def test_whisper():
    name, sound = "openai/whisper-tiny", adapters.sample_sound(0, 16_000)
    inputs = tf.AutoFeatureExtractor.from_pretrained(name)(
        sound.samples, sampling_rate=16_000, return_tensors="pt"
    )
    states = tf.WhisperModel.from_pretrained(name).encoder(inputs.input_features).last_hidden_state
    assert_equal(name, [Parts(audio=sound)], states[:, :100].mean(dim=1))
