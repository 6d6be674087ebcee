import json

import mveb_adapter_audio_visual
import pytest
import torch

from mveb_sdk import Context, ModelError, Parts, embed, load_model
from mveb_sdk.testing import assert_conforms
from support import adapters
from support.pe_av import save_pe_av, tiny_config

NAME = "facebook/pe-av-small"
MIXES = adapters.mixes("text", "video", "audio")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_pe_av(tmp_path_factory.mktemp("pe-av"), tiny_config(), side=28)


@pytest.fixture(scope="module")
def encoder(tiny):
    return load_model(NAME, tiny, device="cpu")


def mteb_wrapper(folder):
    from mteb.models.model_implementations.pe_av_models import PEAudioVisualWrapper

    return PEAudioVisualWrapper(str(folder), device="cpu")


@pytest.fixture(scope="module")
def wrapper(tiny):
    return mteb_wrapper(tiny)


def test_conforms(encoder):
    assert_conforms(encoder)


def test_is_cheap_to_import(encoder):
    adapters.assert_cheap_to_import(mveb_adapter_audio_visual, encoder.preprocessor)


@pytest.mark.parametrize("limit", [8, pytest.param(None, marks=pytest.mark.exhaustive)])
def test_runs_the_starter_suite(tiny, limit):
    adapters.run_starter(NAME, tiny, limit=limit)


def test_sound_in_windows_gives_the_vectors_of_the_whole(tiny):
    encoder = load_model(str(tiny), device="cpu")  # recognised, with no name
    windows = encoder.model.audio_video_encoder.embedder.audio_encoder.embedder.dac_encoder
    items = [
        Parts(
            video=adapters.sample_clip(n, encoder.spec.sampling), audio=adapters.sample_sound(n, 48000, 11.3)
        )
        for n in (0, 1)
    ]
    sounds, lengths = [Parts(audio=item.audio) for item in items], []
    for each in encoder.model.modules():
        if isinstance(each, type(windows)):
            each.encoder.register_forward_pre_hook(lambda _, given: lengths.append(given[0].numel()))
    vectors = [embed(encoder, batch) for batch in (items, sounds)]
    assert max(lengths) < 6 * 48000

    samples = torch.from_numpy(items[0].audio.samples[None, None, : 282 * 1920])
    with torch.no_grad():
        torch.testing.assert_close(windows(samples), windows.encoder(samples), atol=1e-3, rtol=1e-3)
    for each in encoder.model.modules():
        if isinstance(each, type(windows)):
            each.steps = 10_000
    for batch, in_windows in zip((items, sounds), vectors, strict=True):
        adapters.assert_same_vectors(in_windows, embed(encoder, batch), 0.999999)


def test_a_lora_is_refused(tiny, tmp_path):
    (tmp_path / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": str(tiny)}))
    with pytest.raises(ModelError, match="Merge the LoRA"):
        load_model(NAME, tmp_path, device="cpu")


def test_text_is_embedded_for_what_it_is_compared_with(encoder):
    def vector(*counterpart):
        return embed(encoder, [Parts(text="rain")], Context(counterpart=frozenset(counterpart)))

    assert adapters.cosines(vector("video"), vector("audio")) < 0.9
    assert adapters.cosines(vector("video"), vector("video", "audio")) < 0.9
    assert (vector("video") == vector("video", "text")).all()


def test_a_missing_head_is_refused(tiny, tmp_path):
    def without_head(weights):
        return {key: tensor for key, tensor in weights.items() if "text_video_head" not in key}

    with pytest.raises(ModelError, match="text_video_head"):
        load_model(NAME, adapters.edited_copy(tiny, tmp_path, weights=without_head), device="cpu")


def test_another_sample_rate_is_refused(tiny, tmp_path):
    folder = adapters.edited_copy(
        tiny, tmp_path, processor_config=lambda saved: saved["feature_extractor"].update(sampling_rate=16000)
    )
    with pytest.raises(ModelError, match="16000 Hz"):
        load_model(NAME, folder, device="cpu")


@pytest.mark.oracle
def test_declares_what_mteb_does():
    adapters.assert_declared_as_in_mteb(mveb_adapter_audio_visual)


@pytest.mark.oracle
@pytest.mark.parametrize("mix", MIXES, ids="+".join)
def test_matches_mteb_against_every_other_side(encoder, wrapper, mix):
    items = adapters.sample_items(encoder.spec, mix, count=2)
    others = MIXES if "text" in mix else [("text",)]
    contexts = [
        Context(role, counterpart=frozenset(other)) for other in others for role in ("query", "document")
    ]
    contexts += [Context(counterpart=frozenset(task)) for task in MIXES if set(mix) <= set(task)]
    for context in contexts:
        # One at a time, since mteb's padding moves a sound's vector with its batch-mates.
        reference = adapters.reference_vectors(wrapper, items, context, batch_size=1)
        adapters.assert_same_vectors(embed(encoder, items, context), reference, 0.99999)


@pytest.mark.oracle
def test_matches_mteb_on_edge_cases(encoder, wrapper):
    context = Context("query", counterpart=frozenset({"video"}))
    texts = [Parts(text=text) for text in ("", "and on " * 200)]
    sounds = [Parts(audio=adapters.sample_sound(1, 48000, seconds)) for seconds in (0.01, 0)]
    still = [Parts(video=adapters.sample_clip(0, encoder.spec.sampling, seconds=0.1))]
    for items in (texts, sounds, still):
        reference = adapters.reference_vectors(wrapper, items, context)
        adapters.assert_same_vectors(embed(encoder, items, context), reference, 0.99999)


@pytest.mark.oracle
def test_matches_mteb_on_a_checkpoint_of_a_fixed_frame_count(tiny, tmp_path):
    def fix_count(saved):
        saved["video_processor"].update(do_sample_frames=True, num_frames=5)

    folder = adapters.edited_copy(tiny, tmp_path, processor_config=fix_count)
    encoder = load_model(NAME, folder, device="cpu")
    items = adapters.sample_items(encoder.spec, ["video"])
    reference = adapters.reference_vectors(mteb_wrapper(folder), items)
    adapters.assert_same_vectors(embed(encoder, items), reference, 0.99999)
