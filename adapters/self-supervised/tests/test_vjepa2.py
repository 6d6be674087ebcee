import mveb_adapter_self_supervised
import numpy as np
import pytest
from transformers import VJEPA2Config, VJEPA2ForVideoClassification, VJEPA2Model, VJEPA2VideoProcessor

from mveb_sdk import ModelError, Parts, Sampling, embed, get_model, load_model, read_video
from mveb_sdk.testing import assert_conforms
from support import adapters

NAME = "facebook/vjepa2-vitl-fpc64-256"


@pytest.fixture(scope="module", params=[VJEPA2Model, VJEPA2ForVideoClassification])
def tiny(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vjepa2")
    config = VJEPA2Config(
        crop_size=32, patch_size=8, frames_per_clip=4, hidden_size=48, num_attention_heads=2,
        num_hidden_layers=2, pred_hidden_size=24, pred_num_attention_heads=2, pred_num_hidden_layers=1,
    )  # fmt: skip
    adapters.randomize(request.param(config)).save_pretrained(folder)
    VJEPA2VideoProcessor(crop_size=32, image_mean=[0.3, 0.5, 0.6]).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def encoder(tiny):
    return load_model(NAME, tiny, device="cpu")


def without(part):
    return lambda weights: {key: tensor for key, tensor in weights.items() if part not in key}


def test_conforms(encoder):
    assert_conforms(encoder)


def test_is_cheap_to_import(encoder):
    adapters.assert_cheap_to_import(mveb_adapter_self_supervised, encoder.preprocessor)


@pytest.mark.parametrize("limit", [8, pytest.param(None, marks=pytest.mark.exhaustive)])
def test_runs_the_starter_suite(tiny, limit):
    adapters.run_starter(NAME, tiny, limit=limit)


def test_follows_a_lora(tiny, tmp_path):
    adapters.assert_follows_a_lora(NAME, tiny, tmp_path, ["query", "fc1"])


def test_the_frame_count_is_that_of_the_name_or_the_checkpoint(encoder):
    assert encoder.spec.sampling.num_frames == 4
    for entry in mveb_adapter_self_supervised.mveb_models():
        assert f"-fpc{entry.spec.sampling.num_frames}-" in entry.spec.name


def test_clips_of_several_lengths_share_a_batch(encoder):
    items = [Parts(video=adapters.sample_clip(n, Sampling(num_frames=k))) for n, k in enumerate((6, 1, 6, 2))]
    singly = np.concatenate([embed(encoder, [item]) for item in items])
    adapters.assert_same_vectors(embed(encoder, items), singly, 0.99999)


def test_the_predictor_may_lack_but_not_the_encoder(tiny, encoder, tmp_path):
    items = adapters.sample_items(encoder.spec, ["video"])
    slim = adapters.edited_copy(tiny, tmp_path / "slim", weights=without("predictor."))
    adapters.assert_same_vectors(
        embed(load_model(NAME, slim, device="cpu"), items), embed(encoder, items), 0.99999
    )
    with pytest.raises(ModelError, match="does not hold"):
        load_model(NAME, adapters.edited_copy(tiny, tmp_path / "cut", weights=without("encoder.layer.1.")))


@pytest.mark.parametrize("is_registered", [True, False])
def test_loads_a_hub_id_offline(tiny, encoder, tmp_path, monkeypatch, is_registered):
    name = "facebook/vjepa2-vitl-fpc16-256-ssv2"
    repository = (name, get_model(name).spec.revision) if is_registered else ("someone/tuned", "1" * 40)
    adapters.offline_hub(monkeypatch, tmp_path, {repository: adapters.files_of(tiny)})
    loaded = load_model(name, None if is_registered else "@".join(repository), device="cpu")
    items = adapters.sample_items(encoder.spec, ["video"])
    adapters.assert_same_vectors(embed(loaded, items), embed(encoder, items), 0.99999)


def test_a_processor_of_another_size_is_refused(tiny, tmp_path):
    VJEPA2VideoProcessor(crop_size=64).save_pretrained(adapters.edited_copy(tiny, tmp_path))
    with pytest.raises(ModelError, match=r"crop_size 32 .* crops to \(64, 64\)"):
        load_model(NAME, tmp_path, device="cpu")


@pytest.mark.oracle
def test_declares_what_mteb_does():
    adapters.assert_declared_as_in_mteb(mveb_adapter_self_supervised)


@pytest.mark.oracle
def test_matches_mteb_on_a_tiny_checkpoint(tiny, encoder):
    from mteb.models.model_implementations.facebook_jepa import VJepaV2Wrapper

    wrapper = VJepaV2Wrapper(str(tiny), None, device="cpu", num_frames=4)
    items = adapters.sample_items(encoder.spec, ["video"])
    for context in adapters.ROLES:
        reference = adapters.reference_vectors(wrapper, items, context)
        adapters.assert_same_vectors(embed(encoder, items, context), reference, 0.99999)


@pytest.mark.oracle
@pytest.mark.exhaustive
def test_matches_mteb_on_real_weights_and_clips(shared):
    """With 4 frames on both sides, as 64 take minutes on a CPU."""
    from mteb.models.model_implementations.facebook_jepa import VJepaV2Wrapper
    from torchcodec.decoders import VideoDecoder

    paths = adapters.real_clips(shared)
    items = [Parts(video=read_video(path, Sampling(num_frames=4))) for path in paths]
    ours = embed(load_model(NAME, device="cpu"), items)
    wrapper = VJepaV2Wrapper(NAME, get_model(NAME).spec.revision, device="cpu", num_frames=4)
    reference = adapters.reference_vectors(wrapper, [Parts(video=VideoDecoder(path)) for path in paths])
    adapters.assert_same_vectors(ours, reference, 0.9999)
