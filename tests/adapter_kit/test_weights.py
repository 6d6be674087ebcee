"""`load_pretrained`, called directly as a third party's adapter would."""

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import ViTConfig, ViTModel

from mveb_sdk import LoadOptions, ModelError, ModelSpec
from mveb_sdk.adapter_kit.checkpoint import Checkpoint
from mveb_sdk.adapter_kit.weights import load_pretrained


@pytest.fixture
def model():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return ViTModel(ViTConfig(image_size=16, **sizes))


@pytest.mark.parametrize("option", ["unused", "passed_by"])
def test_one_prefix_is_not_taken_letter_by_letter(model, tmp_path, option):
    model.save_pretrained(tmp_path / "whole")
    model.config.save_pretrained(tmp_path / "cut")
    saved = load_file(tmp_path / "whole" / "model.safetensors")
    kept = {key: tensor for key, tensor in saved.items() if not key.startswith("layernorm.")}
    save_file(kept, tmp_path / "cut" / "model.safetensors", {"format": "pt"})
    options = LoadOptions(str(tmp_path / "cut"))
    with pytest.raises(ModelError, match="does not hold 2"):
        load_pretrained(ViTModel, options, **{option: "lm_head."})
    assert isinstance(load_pretrained(ViTModel, options, **{option: "layernorm."}), ViTModel)


def test_a_lone_file_of_weights_asks_for_its_config(model, tmp_path):
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    with pytest.raises(ModelError, match="Pass their `config`"):
        load_pretrained(ViTModel, LoadOptions(str(tmp_path / "weights.pt")))


def test_borrowed_weights_get_their_config_from_a_repository_that_no_adapter_knows(
    model, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mveb_sdk.plugins.registry.Registry.ask", lambda *_, **__: None)
    model.save_pretrained("them/base")
    torch.save(model.state_dict(), "tuned.pt")
    spec = ModelSpec(name="local/tuned.pt", modalities={"video"}, adapted_from="them/base")
    assert Checkpoint(spec, LoadOptions("tuned.pt")).model(ViTModel).config.hidden_size == 8
