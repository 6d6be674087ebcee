"""A tiny eBind checkpoint, with backbones of its own in the makers' formats and key names."""

import json
import math

import pytest
import torch
from safetensors.torch import save_file

WIDTH = 64


def linear(name, outputs=WIDTH, inputs=WIDTH):
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def norms(*names):
    return {f"{name}.{part}": (WIDTH,) for name in names for part in ("weight", "bias")}


def under(prefix, shapes):
    return {f"{prefix}.{name}": shape for name, shape in shapes.items()}


def block(norm_names, widen, narrow):
    return {
        "attn.in_proj_weight": (3 * WIDTH, WIDTH),
        "attn.in_proj_bias": (3 * WIDTH,),
        **linear("attn.out_proj"),
        **linear(f"mlp.{widen}", outputs=4 * WIDTH),
        **linear(f"mlp.{narrow}", inputs=4 * WIDTH),
        **norms(*norm_names),
    }


def vision_text_shapes():
    layer = under("transformer.resblocks.0", block(["ln_1", "ln_2"], "c_fc", "c_proj"))
    vision = {
        "conv1.weight": (WIDTH, 3, 14, 14),
        "class_embedding": (WIDTH,),
        "positional_embedding": (1 + 3 * 3, WIDTH),
        "proj": (WIDTH, 1024),
        **layer,
        **norms("ln_pre", "ln_post"),
        **under("attn_pool", {"probe": (1, 1, WIDTH), **block(["layernorm"], "c_fc", "c_proj")}),
    }
    return {
        "token_embedding.weight": (49408, WIDTH),
        "positional_embedding": (32, WIDTH),
        "text_projection": (WIDTH, 1024),
        "logit_scale": (),
        **layer,
        **norms("ln_final"),
        **under("visual", vision),
    }


def audio_shapes():
    stem = {
        "cls_token": (1, 1, WIDTH),
        "pos_embedding_helper.pos_embed": (1, 229, WIDTH),
        "rgbt_stem.proj.weight": (WIDTH, 1, 16, 16),
        **norms("rgbt_stem.norm_layer"),
    }
    extra_token = {"attn.bias_k": (1, 1, WIDTH), "attn.bias_v": (1, 1, WIDTH)}
    return {
        **under("modality_preprocessors.audio", stem),
        **under("modality_trunks.audio.blocks.0", block(["norm_1", "norm_2"], "fc1", "fc2") | extra_token),
        **under("modality_heads.audio", {**norms("0"), "2.weight": (1024, WIDTH)}),
        "modality_heads.vision.2.weight": (1024, WIDTH),
    }


def random_weights(shapes):
    random = torch.Generator().manual_seed(0)
    weights = {}
    for name, shape in shapes.items():
        noise = torch.randn(shape, generator=random)
        if len(shape) > 1:
            weights[name] = noise / math.sqrt(noise[0].numel())
        else:
            weights[name] = 1 + noise / 5 if name.endswith("weight") else noise / 50
    return weights


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ebind")
    torch.save(random_weights(vision_text_shapes()), folder / "pe.pt")
    scale = {"modality_postprocessors.audio.1.log_logit_scale": torch.tensor(20.0).log()}
    save_file(random_weights(audio_shapes()) | scale, folder / "imagebind.safetensors")
    projector = under("projectors.audio.net", linear("0", 2048, 1024) | linear("2", 1024, 2048))
    save_file(random_weights(projector), folder / "model.safetensors")
    config = {
        "model_type": "ebind",
        "modalities": ["image", "video", "text", "audio"],
        "backbones": {"vision_text": "pe.pt", "audio": "imagebind.safetensors"},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder
