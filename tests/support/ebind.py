"""A random eBind checkpoint, with backbones of its own in the makers' formats and key names."""

import json
import math

import torch
from safetensors.torch import save_file


def _linear(name, outputs, inputs):
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def _norms(width, *names):
    return {f"{name}.{part}": (width,) for name in names for part in ("weight", "bias")}


def _under(prefix, shapes):
    return {f"{prefix}.{name}": shape for name, shape in shapes.items()}


def _layers(prefix, depth, shapes):
    return {key: shape for n in range(depth) for key, shape in _under(f"{prefix}.{n}", shapes).items()}


def _block(width, norm_names, widen, narrow):
    return {
        "attn.in_proj_weight": (3 * width, width),
        "attn.in_proj_bias": (3 * width,),
        **_linear("attn.out_proj", width, width),
        **_linear(f"mlp.{widen}", 4 * width, width),
        **_linear(f"mlp.{narrow}", width, 4 * width),
        **_norms(width, *norm_names),
    }


def _vision_text_shapes(width, depth, grid):
    layers = _layers("transformer.resblocks", depth, _block(width, ["ln_1", "ln_2"], "c_fc", "c_proj"))
    vision = {
        "conv1.weight": (width, 3, 14, 14),
        "class_embedding": (width,),
        "positional_embedding": (1 + grid * grid, width),
        "proj": (width, 1024),
        **layers,
        **_norms(width, "ln_pre", "ln_post"),
        **_under("attn_pool", {"probe": (1, 1, width), **_block(width, ["layernorm"], "c_fc", "c_proj")}),
    }
    return {
        "token_embedding.weight": (49408, width),
        "positional_embedding": (32, width),
        "text_projection": (width, 1024),
        "logit_scale": (),
        **layers,
        **_norms(width, "ln_final"),
        **_under("visual", vision),
    }


def _audio_shapes(width, depth):
    stem = {
        "cls_token": (1, 1, width),
        "pos_embedding_helper.pos_embed": (1, 229, width),
        "rgbt_stem.proj.weight": (width, 1, 16, 16),
        **_norms(width, "rgbt_stem.norm_layer"),
    }
    extra_token = {"attn.bias_k": (1, 1, width), "attn.bias_v": (1, 1, width)}
    block = _block(width, ["norm_1", "norm_2"], "fc1", "fc2") | extra_token
    return {
        **_under("modality_preprocessors.audio", stem),
        **_layers("modality_trunks.audio.blocks", depth, block),
        **_under("modality_heads.audio", {**_norms(width, "0"), "2.weight": (1024, width)}),
        "modality_heads.vision.2.weight": (1024, width),
    }


def _random_weights(shapes):
    random = torch.Generator().manual_seed(0)
    weights = {}
    for name, shape in shapes.items():
        noise = torch.randn(shape, generator=random)
        if len(shape) > 1:
            weights[name] = noise / math.sqrt(noise[0].numel())
        else:
            weights[name] = 1 + noise / 5 if name.endswith("weight") else noise / 50
    return weights


def save_ebind(folder, vision=(64, 1, 3), audio=(64, 1)):
    """Each tower has a width and a depth, and that for frames the patches along a side."""
    torch.save(_random_weights(_vision_text_shapes(*vision)), folder / "pe.pt")
    scale = {"modality_postprocessors.audio.1.log_logit_scale": torch.tensor(20.0).log()}
    save_file(_random_weights(_audio_shapes(*audio)) | scale, folder / "imagebind.safetensors")
    projector = _under("projectors.audio.net", _linear("0", 2048, 1024) | _linear("2", 1024, 2048))
    save_file(_random_weights(projector), folder / "model.safetensors")
    config = {
        "model_type": "ebind",
        "modalities": ["image", "video", "text", "audio"],
        "backbones": {"vision_text": "pe.pt", "audio": "imagebind.safetensors"},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder
