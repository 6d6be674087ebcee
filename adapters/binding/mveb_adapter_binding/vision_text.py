"""The Perception Encoder's two towers, as timm's and transformers' classes. Sizes come from the weights."""

import math
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models.eva import checkpoint_filter_fn
from transformers import CLIPTextConfig, CLIPTextModelWithProjection

from mveb_adapter_binding.weights import HEAD_WIDTH, Weights, depth_of, fill, renamed, shape_of

_TEXT_NAMES = {
    "token_embedding.": "text_model.embeddings.token_embedding.",
    "positional_embedding": "text_model.embeddings.position_embedding.weight",
    "transformer.resblocks.": "text_model.encoder.layers.",
    "ln_final.": "text_model.final_layer_norm.",
    ".ln_": ".layer_norm",
    ".attn.": ".self_attn.",
    ".c_fc.": ".fc1.",
    ".c_proj.": ".fc2.",
}
_TEXT_PREFIXES = ("token_embedding.", "positional_embedding", "transformer.", "ln_final.")


def vision_tower(weights: Weights, source: Path) -> Any:
    width, _, patch, _ = shape_of(weights, "visual.conv1.weight", source)
    grid = math.isqrt(shape_of(weights, "visual.positional_embedding", source)[0] - 1)
    with torch.device("meta"):
        tower: Any = timm.create_model(
            "vit_pe_core_large_patch14_336",
            img_size=grid * patch,
            patch_size=patch,
            ref_feat_shape=(grid, grid),
            embed_dim=width,
            depth=depth_of(weights, "visual.transformer.resblocks."),
            num_heads=width // HEAD_WIDTH,
            num_classes=shape_of(weights, "visual.proj", source)[1],
        )
    fill(tower, checkpoint_filter_fn(weights, tower), source)
    tower.rope.init_non_persistent_buffers()
    return tower


def text_tower(weights: Weights, source: Path, end_token: int) -> Any:
    vocabulary, width = shape_of(weights, "token_embedding.weight", source)
    positions = shape_of(weights, "positional_embedding", source)[0]
    config = CLIPTextConfig(
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=depth_of(weights, "transformer.resblocks."),
        num_attention_heads=width // HEAD_WIDTH,
        max_position_embeddings=positions,
        projection_dim=shape_of(weights, "text_projection", source)[1],
        hidden_act="gelu",
        eos_token_id=end_token,
    )
    converted = {"text_projection.weight": weights["text_projection"].T}
    own = {key: tensor for key, tensor in weights.items() if key.startswith(_TEXT_PREFIXES)}
    for key, tensor in renamed(own, _TEXT_NAMES).items():
        if "in_proj_" in key:
            for role, third in zip("qkv", tensor.chunk(3), strict=True):
                converted[key.replace("in_proj_", f"{role}_proj.")] = third
        else:
            converted[key] = tensor
    with torch.device("meta"):
        tower: Any = CLIPTextModelWithProjection(config)
    fill(tower, converted, source)
    tower.text_model.embeddings.position_ids = torch.arange(positions)[None]
    return tower
