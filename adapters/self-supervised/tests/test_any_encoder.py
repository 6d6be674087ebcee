"""Unregistered encoders of images, video and sound, against transformers, timm and mteb."""

import numpy as np
import PIL.Image
import pytest
import timm
import torch
import transformers as tf

from mveb_sdk import Parts, embed, load_model
from mveb_sdk.testing import assert_conforms
from support import adapters

SIZE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = {**SIZE, "image_size": 32, "patch_size": 16}
SQUARE = {"height": 32, "width": 32}
CROP = {"size": {"shortest_edge": 36}, "crop_size": SQUARE}


def saved(folder, model, processor):
    adapters.randomize(model).eval().save_pretrained(folder)
    processor.save_pretrained(folder)
    return load_model(str(folder), device="cpu")


def head_input(model, **inputs):
    """What a classifier's head is given, which is how its makers pool."""
    seen = []
    with torch.no_grad(), model.classifier.register_forward_pre_hook(lambda _, given: seen.append(given[0])):
        model(**inputs)
    return seen[0].flatten(1)


def pictures(item):
    return list(map(PIL.Image.fromarray, item.video.frames))


@pytest.mark.parametrize(
    ("kind", "config", "processor"),
    [
        ("vit", VIT, lambda: tf.ViTImageProcessor(size=SQUARE)),
        ("ijepa", VIT, lambda: tf.ViTImageProcessor(size=SQUARE, resample=1)),
        ("beit", VIT, lambda: tf.BeitImageProcessor(size=SQUARE, crop_size=SQUARE)),
        # Its processor crops by a setting of its own.
        (
            "resnet",
            {"hidden_sizes": [8, 16], "depths": [1, 1]},
            lambda: tf.ConvNextImageProcessor(size=CROP["size"]),
        ),
    ],
)
def test_an_image_classifier_is_read_before_its_head(kind, config, processor, tmp_path):
    model = tf.AutoModelForImageClassification.from_config(tf.AutoConfig.for_model(kind, **config))
    encoder = saved(tmp_path, model, processor())
    items = adapters.sample_items(encoder.spec, ["video"])
    expected = [head_input(model, **processor()(pictures(i), return_tensors="pt")).mean(dim=0) for i in items]
    np.testing.assert_allclose(embed(encoder, items), torch.stack(expected), atol=1e-4)


def test_a_masked_autoencoder_sees_every_patch(tmp_path):
    assert_conforms(
        saved(tmp_path, tf.ViTMAEModel(tf.ViTMAEConfig(**VIT)), tf.ViTImageProcessor(size=SQUARE))
    )


@pytest.mark.parametrize(("architecture", "is_safe"), [("test_vit", True), ("test_efficientnet", False)])
@torch.no_grad()
def test_timm_gives_its_own_features(architecture, is_safe, tmp_path):
    model = adapters.randomize(timm.create_model(architecture)).eval()
    timm.models.save_for_hf(model, tmp_path, safe_serialization=is_safe)
    encoder = load_model(str(tmp_path), device="cpu")
    (item,) = adapters.sample_items(encoder.spec, ["video"], count=1)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    features = model.forward_features(torch.stack(list(map(transform, pictures(item)))))
    expected = model.forward_head(features, pre_logits=True).mean(dim=0)
    np.testing.assert_allclose(embed(encoder, [item])[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "config", "processor"),
    [
        ("videomae", VIT, lambda: tf.VideoMAEImageProcessor(**CROP)),
        ("timesformer", VIT, lambda: tf.VideoMAEImageProcessor(**CROP)),
        ("vivit", {**SIZE, "image_size": 32}, lambda: tf.VivitImageProcessor(**CROP)),
    ],
)
def test_a_video_classifier_is_read_before_its_head(kind, config, processor, tmp_path):
    model = tf.AutoModelForVideoClassification.from_config(
        tf.AutoConfig.for_model(kind, num_frames=4, **config)
    )
    encoder = saved(tmp_path, model, processor())
    items = adapters.sample_items(encoder.spec, ["video"])
    expected = [head_input(model, **processor()(pictures(item), return_tensors="pt")) for item in items]
    assert len(items[0].video.frames) == 4
    np.testing.assert_allclose(embed(encoder, items), torch.cat(expected), atol=1e-4)


def test_videomae_loads_as_it_was_published_with_no_bias_for_keys(tmp_path):
    def as_published(weights):
        renamed = {
            k.replace("query.bias", "q_bias").replace("value.bias", "v_bias"): v for k, v in weights.items()
        }
        return {key: value for key, value in renamed.items() if "key.bias" not in key}

    model = tf.VideoMAEForPreTraining(tf.VideoMAEConfig(**VIT, num_frames=4, decoder_num_hidden_layers=1))
    encoder = saved(tmp_path / "new", model, tf.VideoMAEImageProcessor(**CROP))
    old = adapters.edited_copy(tmp_path / "new", tmp_path / "old", weights=as_published)
    items = adapters.sample_items(encoder.spec, ["video"])
    np.testing.assert_allclose(
        embed(load_model(str(old), device="cpu"), items), embed(encoder, items), atol=1e-4
    )


def videoprism():
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "image_size": 36}
    config = tf.VideoPrismVisionConfig(**sizes, num_frames=4, num_spatial_layers=1, num_temporal_layers=1)
    return tf.VideoPrismVisionModel(config), tf.LlavaOnevisionVideoProcessor(size={"height": 36, "width": 36})


def whisper():
    sizes = {
        "d_model": 16,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "encoder_ffn_dim": 16,
        "decoder_ffn_dim": 16,
    }
    config = tf.WhisperConfig(**sizes, encoder_attention_heads=2, decoder_attention_heads=2)
    return tf.WhisperForConditionalGeneration(config), tf.WhisperFeatureExtractor()


def wav2vec2():
    return tf.Wav2Vec2ForCTC(tf.Wav2Vec2Config(**SIZE, conv_dim=[8] * 7)), tf.Wav2Vec2FeatureExtractor()


def ast():
    return tf.ASTForAudioClassification(tf.ASTConfig(**SIZE, max_length=100)), tf.ASTFeatureExtractor(
        max_length=100
    )


@pytest.mark.parametrize("build", [videoprism, whisper, wav2vec2, ast])
def test_conforms(build, tmp_path):
    assert_conforms(saved(tmp_path, *build()))


@pytest.mark.oracle
@pytest.mark.parametrize(
    ("build", "name", "settings"),
    [
        (videoprism, "google/videoprism-base-f16r288", {"num_frames": 4}),
        (wav2vec2, "facebook/wav2vec2-base-960h", {}),
        (ast, "MIT/ast-finetuned-audioset-10-10-0.4593", {}),
    ],
)
def test_matches_mteb(build, name, settings, tmp_path):
    import mteb

    encoder = saved(tmp_path, *build())
    wrapper = mteb.get_model_meta(name).loader(str(tmp_path), revision=None, device="cpu", **settings)
    items = adapters.sample_items(encoder.spec, encoder.spec.modalities)
    adapters.assert_same_vectors(embed(encoder, items), adapters.reference_vectors(wrapper, items), 0.99999)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["facebook/dinov2-small", "timm/resnet50.a1_in1k", "openai/whisper-tiny"])
def test_real_weights_run_by_name_and_pass_the_checks(name, cli):
    code, _, stderr = cli("check", name)
    assert code == 0, stderr


@pytest.mark.oracle
@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["facebook/dinov2-small", "openai/whisper-tiny"])
def test_real_weights_match_mteb(name):
    import mteb

    encoder = load_model(name, device="cpu")
    wrapper = mteb.get_model_meta(name).loader(name, revision=encoder.spec.revision, device="cpu")
    if "audio" in encoder.spec.modalities:
        items = [Parts(audio=adapters.sample_sound(0, 16_000, seconds)) for seconds in (0.515, 2)]
    else:
        items = adapters.sample_items(encoder.spec, ["image"])
    adapters.assert_same_vectors(embed(encoder, items), adapters.reference_vectors(wrapper, items), 0.99999)
