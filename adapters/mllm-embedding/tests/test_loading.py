"""A checkpoint loads whole and as it was pinned, or not at all."""

import json
import os
import shutil
from importlib.metadata import version
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from packaging.version import Version
from safetensors.torch import load_file

from mveb_sdk import LoadOptions, ModelError, UsageError, embed, get_model, load_model
from mveb_sdk.adapter_kit.lora import lora_base
from support import qwen
from support.adapters import MakesFolder, cosines, sample_items
from support.platforms import QUOTE
from support.qwen_families import NAMES, QWEN2_VL, THINKER, load


def vectors(encoder):
    return embed(encoder, sample_items(encoder.spec, ["text", "image"], count=2))


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text("utf-8")), **changes}))


@pytest.mark.parametrize("family", ["lco", "ume", "e5", "qwen3", "bidirlm", "omniembed", "vlm2vec"])
@pytest.mark.parametrize("fate", [None, "renamed"])
def test_a_missing_or_renamed_weight_is_an_error(folders, tmp_path, family, fate):
    def rename(key):
        is_hit = "layers.1.self_attn.v_proj" in key
        return key if not is_hit else fate and key.replace("v_proj", fate)

    with pytest.raises(ModelError, match=r"does not hold .*layers\.1\.self_attn\.v_proj"):
        load(family, qwen.copy_with_keys(folders[family], tmp_path / "damaged", rename))


@pytest.mark.parametrize("refused", [["symlink"], ["symlink", "link"]], ids=["Windows", "another drive too"])
@pytest.mark.parametrize("family", ["e5", "omniembed"], ids=["whole", "a LoRA and its base"])
def test_a_pipeline_loads_without_the_right_to_make_links(folders, monkeypatch, tmp_path, family, refused):
    expected = vectors(load(family, folders[family]))
    stamps = {path: path.stat().st_ctime_ns for path in folders[family].rglob("*")}
    for name in refused:
        monkeypatch.setattr(os, name, Mock(side_effect=OSError(22, "A required privilege is not held")))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    encoder = load(family, folders[family])
    assert list(tmp_path.rglob("*.safetensors")) == []
    np.testing.assert_array_equal(vectors(encoder), expected)
    assert {path: path.stat().st_ctime_ns for path in stamps} == stamps


@pytest.mark.parametrize("family", ["lco", "e5"])
def test_the_output_layer_is_neither_needed_nor_run(folders, tmp_path, family):
    headless = qwen.copy_with_keys(
        folders[family], tmp_path / "x", lambda key: None if "lm_head" in key else key
    )
    encoder = load(family, headless)
    np.testing.assert_array_equal(vectors(encoder), vectors(load(family, folders[family])))
    model = encoder.model if family == "lco" else encoder.pipeline
    assert not any("lm_head" in key for key in model.state_dict())


@pytest.mark.parametrize("family", ["e5", "qwen3", "jina"])
def test_a_plain_folder_is_not_given_mean_pooling(folders, family):
    with pytest.raises(ModelError, match="mean pooling"):
        load(family, folders["lco"])


def test_a_pipeline_without_its_tokenizer_is_an_error(folders, tmp_path):
    shutil.copytree(folders["qwen3"], tmp_path / "x", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(ModelError, match="lacks its processor or tokenizer"):
        load("qwen3", tmp_path / "x")


@pytest.mark.parametrize("family", ["lco", "e5", "vlm2vec"])
def test_a_pickle_is_read_only_if_it_holds_tensors_alone(folders, tmp_path, family):
    folder = shutil.copytree(folders[family], tmp_path / "pickled")
    (path,) = folder.glob("*.safetensors")
    pickle = folder / ("adapter_model.bin" if family == "vlm2vec" else "pytorch_model.bin")
    torch.save(load_file(path), pickle)
    path.unlink()
    np.testing.assert_array_equal(vectors(load(family, folder)), vectors(load(family, folders[family])))

    torch.save({"weight": MakesFolder(tmp_path / "ran")}, pickle)
    with pytest.raises(ModelError, match="could run code"):
        load(family, folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("family", "base"), [("vlm2vec", "ume"), ("omniembed", "e5")])
def test_a_lora_in_the_layout_of_transformers_4_is_applied(folders, tmp_path, family, base):
    old = qwen.copy_with_keys(
        folders[family], tmp_path / "old", lambda key: key.replace("language_model.", "")
    )
    tuned = vectors(load(family, old))
    np.testing.assert_array_equal(tuned, vectors(load(family, folders[family])))
    assert cosines(tuned, vectors(load(family, folders[base]))).max() < 0.99


def test_a_bare_lora_gets_the_pooling_and_prompts_of_its_base(folders, tmp_path):
    lora = qwen.save_lora(tmp_path / "lora", folders["e5"], THINKER)
    expected = vectors(load("omniembed", folders["omniembed"]))
    np.testing.assert_array_equal(vectors(load("e5", lora)), expected)


def test_a_lora_fits_a_pipeline_of_the_class_without_an_output_layer(folders, tmp_path):
    lora = qwen.save_lora(tmp_path / "lora", folders["lco"], THINKER, files_of=folders["e5"])
    edit_json(lora / "sentence_bert_config.json", transformer_task="feature-extraction")
    if Version(version("transformers")) < Version("5.21"):
        pytest.skip("this transformers has no such class")
    expected = vectors(load("omniembed", folders["omniembed"]))
    np.testing.assert_allclose(vectors(load("omniembed", lora)), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("family", "base", "model_class"), [("vlm2vec", "ume", QWEN2_VL), ("e5", "lco", THINKER)]
)
def test_a_lora_that_changes_nothing_is_an_error(folders, tmp_path, family, base, model_class):
    files_of = folders[family] if family == "e5" else None
    lora = qwen.save_lora(tmp_path / "lora", folders[base], model_class, files_of=files_of, trained=False)
    with pytest.raises(ModelError, match="changes nothing"):
        load(family, lora)


@pytest.mark.parametrize("family", ["vlm2vec", "omniembed"])
def test_a_lora_that_would_be_applied_in_part_is_an_error(folders, tmp_path, family):
    folder = shutil.copytree(folders[family], tmp_path / "lora")
    edit_json(folder / "adapter_config.json", target_modules=["q_proj"])
    with pytest.raises(ModelError, match="no place in its base"):
        load(family, folder)


@pytest.mark.parametrize(("family", "base"), [("vlm2vec", "ume"), ("omniembed", "lco")])
def test_a_lora_on_a_damaged_base_is_an_error(folders, tmp_path, family, base):
    damaged = qwen.copy_with_keys(folders[base], tmp_path / "base", lambda key: key.replace("visual", "eyes"))
    folder = shutil.copytree(folders[family], tmp_path / "lora")
    edit_json(folder / "adapter_config.json", base_model_name_or_path=str(damaged))
    with pytest.raises(ModelError, match=r"base does not hold .*visual"):
        load(family, folder)


@pytest.mark.parametrize(
    ("config", "revision"),
    [
        ({"base_model_name_or_path": NAMES["lco"]}, get_model(NAMES["lco"]).spec.revision),
        ({"base_model_name_or_path": NAMES["lco"], "revision": "mine"}, "mine"),
        ({"base_model_name_or_path": "someone/unknown"}, None),
    ],
)
def test_a_loras_base_is_pinned_where_its_revision_is_known(tmp_path, config, revision):
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    assert lora_base(LoadOptions(str(tmp_path))) == LoadOptions(config["base_model_name_or_path"], revision)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Puts folders into an empty Hub cache, which is all that can be reached."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def publish(folder, name, revision):
        repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        snapshot = shutil.copytree(folder, repository / "snapshots" / revision)
        absent = repository / ".no_exist" / revision
        absent.mkdir(parents=True)
        for file in ("adapter_config.json", "preprocessor_config.json", "video_preprocessor_config.json"):
            if not (snapshot / file).exists():
                (absent / file).touch()
        return snapshot

    return publish


def test_omniembed_and_its_base_come_from_their_pinned_revisions(folders, hub):
    base = "Tevatron/Qwen2.5-Omni-7B-Thinker"
    hub(folders["lco"], base, "8876e9bc7e6af2ecbdfb14e0416e2c1105f0f7bb")
    lora = hub(folders["omniembed"], NAMES["omniembed"], get_model(NAMES["omniembed"]).spec.revision)
    edit_json(lora / "adapter_config.json", base_model_name_or_path=base)
    published = load_model(NAMES["omniembed"], dtype="float32")
    np.testing.assert_array_equal(vectors(published), vectors(load("omniembed", folders["omniembed"])))


def test_repository_code_gets_a_folder_of_the_pinned_revision_and_only_when_trusted(folders, hub):
    hub(folders["jina"], NAMES["jina"], get_model(NAMES["jina"]).spec.revision)
    with pytest.raises(UsageError, match="--trust-remote-code"):
        load_model(NAMES["jina"])
    published = load_model(NAMES["jina"], trust_remote_code=True)
    np.testing.assert_array_equal(vectors(published), vectors(load("jina", folders["jina"])))


def test_a_users_checkpoint_cannot_bring_code_along_unasked(folders, tmp_path):
    folder = shutil.copytree(folders["jina"], tmp_path / "sly")
    (folder / "recorder.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ModelError, match="trust_remote_code"):
        load_model(NAMES["qwen3"], folder)
    assert not (tmp_path / "ran").exists()


def test_nemotron_names_the_command_for_its_transformers(folders, monkeypatch):
    monkeypatch.setattr("mveb_sdk.plugins.installing.version", lambda _: "5.21.0")
    with pytest.raises(
        ModelError, match=rf"pip install .*mllm-embedding {QUOTE}transformers>=5\.3,<5\.21{QUOTE}"
    ):
        load_model(NAMES["nemotron"], folders["nemotron"], trust_remote_code=True)


def test_nemotron_attends_both_ways_whatever_its_config_says(folders, tmp_path):
    causal = qwen.save_pipeline(tmp_path / "causal", folders["lco"], "mean", "any-to-any")
    expected = vectors(load("nemotron", folders["nemotron"]))
    np.testing.assert_array_equal(vectors(load("nemotron", causal)), expected)
    assert cosines(vectors(load("e5", causal)), expected).max() < 0.999


def test_a_template_that_drops_the_audio_is_an_error(tmp_path):
    deaf = qwen.save_thinker(tmp_path / "plain", media=("image", "video"))
    encoder = load("e5", qwen.save_pipeline(tmp_path / "deaf", deaf, task="any-to-any"))
    with pytest.raises((ModelError, ValueError), match="AUDIO"):  # newer processors notice it first
        embed(encoder, sample_items(encoder.spec, ["text", "audio"]))


def test_ume_r1_needs_its_embedding_token(folders, tmp_path):
    folder = shutil.copytree(folders["ume"], tmp_path / "plain")
    tokenizer = folder / "tokenizer.json"
    tokenizer.write_bytes(tokenizer.read_bytes().replace(b"<gen_emb>", b"<another>"))
    with pytest.raises(ModelError, match="no <gen_emb> token"):
        load("ume", folder)
