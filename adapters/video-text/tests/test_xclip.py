import mveb_adapter_video_text
import numpy as np
import pytest
import torch
from transformers import VideoMAEImageProcessor, XCLIPConfig, XCLIPModel, XCLIPProcessor

from mveb_sdk import ModelError, Parts, Sampling, UsageError, embed, get_model, load_model, read_video
from mveb_sdk.testing import assert_conforms
from support import adapters

NAME = "microsoft/xclip-base-patch32"
REVISION = get_model(NAME).spec.revision


def save_tiny(folder, frames, side):
    tower = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    mit = {"mit_hidden_size": 16, "mit_intermediate_size": 32, "mit_num_attention_heads": 2}
    config = XCLIPConfig(
        text_config=tower,
        vision_config={**tower, **mit, "image_size": side, "patch_size": 16, "num_frames": frames},
        projection_dim=16,
        prompt_num_attention_heads=2,
    )
    adapters.randomize(XCLIPModel(config)).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """With another frame count, size, filter and statistics than the real one."""
    folder = save_tiny(tmp_path_factory.mktemp("xclip"), frames=4, side=32)
    processor = XCLIPProcessor.from_pretrained(NAME, revision=REVISION)
    processor.image_processor = VideoMAEImageProcessor(
        size={"shortest_edge": 37}, crop_size=32, resample=3, image_mean=[0.3, 0.5, 0.6], image_std=[0.2] * 3
    )
    processor.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def encoder(tiny):
    return load_model(NAME, tiny, device="cpu")


def test_conforms(encoder):
    assert_conforms(encoder)


def test_is_cheap_to_import(encoder):
    adapters.assert_cheap_to_import(mveb_adapter_video_text, encoder.preprocessor)


def test_runs_the_starter_suite(tiny):
    adapters.run_starter(NAME, tiny)


def test_follows_a_lora(tiny, tmp_path):
    adapters.assert_follows_a_lora(NAME, tiny, tmp_path, ["q_proj", "fc1"])


def test_the_spec_follows_the_checkpoint(encoder):
    assert (encoder.spec.sampling.num_frames, encoder.spec.embed_dim) == (4, 16)


def test_another_frame_count_is_refused(encoder):
    with pytest.raises(UsageError, match="exactly 4 frames"):
        embed(encoder, [Parts(video=adapters.sample_clip(0, Sampling(num_frames=8)))])


def test_text_after_a_spelt_out_end_token_is_read(encoder):
    dog, cat = (embed(encoder, [Parts(text=f"a <|endoftext|> {word}")]) for word in ("dog", "cat"))
    assert adapters.cosines(dog, cat) < 0.9999


def test_encoding_leaves_the_model_whole(encoder):
    pixels = torch.linspace(-1, 1, 4 * 3 * 32 * 32).view(4, 3, 32, 32)
    before = load_model(NAME, encoder.model.name_or_path, device="cpu").model.vision_model(pixels)
    embed(encoder, adapters.sample_items(encoder.spec, ["video"]))
    assert torch.equal(encoder.model.vision_model(pixels).last_hidden_state, before.last_hidden_state)


def test_weights_saved_alone_get_the_base_models_preprocessing(tmp_path, caplog):
    folder = save_tiny(tmp_path, frames=8, side=224)
    alone = load_model(NAME, folder, device="cpu")
    assert f"that of {NAME} is used" in caplog.text
    XCLIPProcessor.from_pretrained(NAME, revision=REVISION).save_pretrained(folder)
    items = adapters.sample_items(alone.spec, ["text", "video"])
    np.testing.assert_array_equal(embed(alone, items), embed(load_model(NAME, folder, device="cpu"), items))


def renamed(weights):
    return {key.replace("encoder", "tower"): tensor for key, tensor in weights.items()}


def with_lora(weights):
    return weights | {"visual_projection.lora_A.weight": torch.ones(2, 32)}


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"weights": renamed}, "Were its keys renamed"),
        ({"weights": with_lora}, "no place for, such as visual_projection.lora_A"),
        ({"config": lambda config: config["text_config"].update(num_hidden_layers=1)}, "no place for"),
        ({"config": lambda config: config["text_config"].update(num_hidden_layers=3)}, "does not hold"),
        (
            {"config": lambda config: config["text_config"].update(intermediate_size=8)},
            "has the shape .* the config calls for",
        ),
    ],
)
def test_weights_that_do_not_load_fully_are_refused(tiny, tmp_path, edits, message):
    with pytest.raises(ModelError, match=message):
        load_model(NAME, adapters.edited_copy(tiny, tmp_path, **edits), device="cpu")


def test_a_head_added_by_training_is_ignored(tiny, encoder, tmp_path):
    folder = adapters.edited_copy(tiny, tmp_path, weights=lambda saved: saved | {"head.bias": torch.ones(3)})
    items = [Parts(text="a cat")]
    adapters.assert_same_vectors(
        embed(load_model(NAME, folder, device="cpu"), items), embed(encoder, items), 0.99999
    )


def test_a_pickle_of_tensors_is_an_ordinary_checkpoint(tiny, encoder, tmp_path):
    folder = adapters.edited_copy(tiny, tmp_path / "pickled", without=["model.safetensors"])
    torch.save(encoder.model.state_dict(), folder / "pytorch_model.bin")
    items = adapters.sample_items(encoder.spec, ["text", "video"])
    np.testing.assert_array_equal(embed(load_model(NAME, folder, device="cpu"), items), embed(encoder, items))


def test_a_pickle_that_would_run_code_is_refused(tiny, tmp_path):
    folder = adapters.edited_copy(tiny, tmp_path / "pickled", without=["model.safetensors"])
    torch.save({"weight": adapters.MakesFolder(tmp_path / "ran")}, folder / "pytorch_model.bin")
    with pytest.raises(ModelError, match="could run code"):
        load_model(NAME, folder, device="cpu")
    assert not (tmp_path / "ran").exists()


@pytest.mark.oracle
def test_declares_what_mteb_does():
    adapters.assert_declared_as_in_mteb(mveb_adapter_video_text)


@pytest.mark.oracle
def test_matches_mteb_on_a_tiny_checkpoint(tiny, encoder):
    from mteb.models.model_implementations.xclip_models import XCLIPModel as Wrapper

    wrapper = Wrapper(str(tiny), None, device="cpu", num_frames=4)
    for mix in adapters.mixes("text", "video"):
        items = adapters.sample_items(encoder.spec, mix)
        for context in adapters.ROLES:
            reference = adapters.reference_vectors(wrapper, items, context)
            adapters.assert_same_vectors(embed(encoder, items, context), reference, 0.99999)


@pytest.mark.oracle
def test_matches_mteb_on_real_weights_and_clips(shared):
    import mteb
    from torchcodec.decoders import VideoDecoder

    encoder, wrapper = load_model(NAME, device="cpu"), mteb.get_model(NAME, device="cpu")
    paths = adapters.real_clips(shared)
    ours = embed(encoder, [Parts(video=read_video(path, encoder.spec.sampling)) for path in paths])
    reference = adapters.reference_vectors(wrapper, [Parts(video=VideoDecoder(path)) for path in paths])
    adapters.assert_same_vectors(ours, reference, 0.9999)

    texts = [Parts(text=text) for text in (*adapters.TEXTS, "", "Café &amp; 動画", "and on " * 200)]
    adapters.assert_same_vectors(embed(encoder, texts), adapters.reference_vectors(wrapper, texts), 0.9999)
