"""Unregistered models that take video, against the way that transformers itself prompts them."""

import numpy as np
import pytest
import torch
import transformers

from mveb_sdk import Parts, embed, get_model, load_model, read_video
from mveb_sdk.adapter_kit.media_tokens import video_metadata
from mveb_sdk.testing import assert_conforms
from support import adapters, qwen


@torch.no_grad()
def by_transformers(location, clip):
    processor = transformers.AutoProcessor.from_pretrained(location)
    model = transformers.AutoModelForImageTextToText.from_pretrained(location, dtype=torch.float32)
    turn = {"role": "user", "content": [{"type": "video", "video": clip.frames}]}
    inputs = processor.apply_chat_template(
        [turn], tokenize=True, return_dict=True, return_tensors="pt",
        processor_kwargs={"do_sample_frames": False, "video_metadata": [video_metadata(clip)]},
    )  # fmt: skip
    return torch.nn.functional.normalize(model.base_model(**inputs).last_hidden_state[:, -1]).numpy()


@pytest.mark.parametrize("save", [qwen.save_qwen2_vl, qwen.save_qwen3_vl])
def test_a_folder_is_read_at_the_last_token_and_conforms(save, tmp_path):
    encoder = load_model(str(save(tmp_path)), device="cpu", dtype="float32")
    clip = adapters.sample_clip(0, encoder.spec.sampling)
    adapters.assert_same_vectors(
        embed(encoder, [Parts(video=clip)]), by_transformers(tmp_path, clip), 0.99999
    )
    assert_conforms(encoder, dtype="float32")


@torch.no_grad()
def test_layers_and_poolings_are_the_hidden_states_of_transformers(tmp_path):
    encoder = load_model(str(qwen.save_qwen2_vl(tmp_path)), device="cpu", dtype="float32")
    items = [Parts(text="a dog"), Parts(text="a cat that sleeps on a warm roof")]
    tokens = encoder.processor(text=[encoder.prompt(items[0], None)], return_tensors="pt")
    _, first, final = (
        states[0] for states in encoder.model(**tokens, output_hidden_states=True).hidden_states
    )
    expected = {"layer-1": first[-1], "layer-1-mean": first.mean(0), "mean": final.mean(0), None: final[-1]}

    for output, vector in expected.items():
        np.testing.assert_allclose(embed(encoder, items, output=output)[0], vector / vector.norm(), atol=1e-5)
    assert encoder.spec.outputs == ("last", "mean", "layer-1", "layer-2", "layer-1-mean", "layer-2-mean")


@pytest.mark.parametrize("save", [qwen.save_qwen2_vl, qwen.save_qwen3_vl])
def test_questions_on_one_clip_share_its_pass(save, tmp_path):
    encoder = load_model(str(save(tmp_path)), device="cpu", dtype="float32")
    clips = [adapters.sample_clip(seed, encoder.spec.sampling) for seed in range(2)]
    items = [Parts(video=clip, text=text) for clip in clips for text in (None, "Who?", "And where?")]
    adapters.assert_shares_prefixes(encoder, items, encoder.model.model.visual, passes=2 + 1)


def test_a_thinker_keeps_its_sound(tmp_path):
    model = get_model(str(qwen.save_thinker(tmp_path)))
    assert "audio" in model.spec.modalities
    assert model.entry.loader == get_model("Qwen/Qwen2.5-Omni-3B").entry.loader


@pytest.mark.exhaustive
def test_smolvlm_by_name_on_real_clips(shared):
    name = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
    encoder = load_model(name, dtype="float32")
    sampling = encoder.spec.sampling.replace(num_frames=2)
    clips = [read_video(path, sampling) for path in adapters.real_clips(shared)[:2]]
    vectors = embed(encoder, [Parts(video=clip) for clip in clips])
    adapters.assert_same_vectors(vectors[:1], by_transformers(name, clips[0]), 0.99999)
    assert adapters.cosines(vectors[:1], vectors[1:]) < 0.9999
    short, long = Parts(text="a dog"), Parts(text="a cat that sleeps on a warm roof")
    np.testing.assert_allclose(embed(encoder, [short, long])[0], embed(encoder, [short])[0], atol=1e-4)
