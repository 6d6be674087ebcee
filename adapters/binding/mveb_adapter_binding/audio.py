"""ImageBind's audio tower, for which no library has a class, and eBind's projector on top of it."""

from pathlib import Path

import torch
from torch import nn

from mveb_adapter_binding.weights import HEAD_WIDTH, Weights, depth_of, fill, read_weights, renamed, shape_of

_NAMES = {
    "modality_preprocessors.audio.cls_token": "class_token",
    "modality_preprocessors.audio.pos_embedding_helper.pos_embed": "positions",
    "modality_preprocessors.audio.rgbt_stem.proj.": "patches.",
    "modality_preprocessors.audio.rgbt_stem.norm_layer.": "patch_norm.",
    "modality_trunks.audio.": "",
    "mlp.fc1.": "mlp.0.",
    "mlp.fc2.": "mlp.2.",
    "modality_heads.audio.0.": "norm.",
    "modality_heads.audio.2.": "head.",
}
_SCALE = 20
"""ImageBind's temperature for audio. Its files hold it too, but it is not learnt."""


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm_1 = nn.LayerNorm(width, eps=1e-6)
        self.attn = nn.MultiheadAttention(width, width // HEAD_WIDTH, add_bias_kv=True, batch_first=True)
        self.norm_2 = nn.LayerNorm(width, eps=1e-6)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        normed = self.norm_1(tokens)
        tokens = tokens + self.attn(normed, normed, normed, need_weights=False)[0]
        update: torch.Tensor = self.mlp(self.norm_2(tokens))
        return torch.add(tokens, update)


class _AudioTower(nn.Module):
    def __init__(self, width: int, depth: int, dimensions: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(1, width, kernel_size=16, stride=10, bias=False)
        self.patch_norm = nn.LayerNorm(width)
        self.class_token = nn.Parameter(torch.empty(1, 1, width))
        self.positions = nn.Parameter(torch.empty(1, 229, width))
        self.blocks = nn.Sequential(*(_Block(width) for _ in range(depth)))
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.head = nn.Linear(width, dimensions, bias=False)

    def forward(self, filterbanks: torch.Tensor) -> torch.Tensor:
        """(sounds, windows, bins, steps) to (sounds, dimensions)."""
        patches = self.patch_norm(self.patches(filterbanks.flatten(0, 1)[:, None]).flatten(2).mT)
        tokens = torch.cat([self.class_token.expand(len(patches), -1, -1), patches], dim=1) + self.positions
        windows = nn.functional.normalize(self.head(self.norm(self.blocks(tokens)[:, 0])), dim=1)
        return _SCALE * windows.view(*filterbanks.shape[:2], -1).mean(dim=1)


def audio_tower(source: Path) -> nn.Module:
    weights = renamed(read_weights(source, containing=".audio."), _NAMES)
    weights.pop("modality_postprocessors.audio.1.log_logit_scale", None)
    dimensions, width = shape_of(weights, "head.weight", source)
    with torch.device("meta"):
        tower = _AudioTower(width, depth_of(weights, "blocks."), dimensions)
    fill(tower, weights, source)
    return tower


def projector(weights: Weights, source: Path) -> nn.Module:
    hidden, inputs = shape_of(weights, "projectors.audio.net.0.weight", source)
    outputs, _ = shape_of(weights, "projectors.audio.net.2.weight", source)
    with torch.device("meta"):
        layers = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
    own = {key: tensor for key, tensor in weights.items() if key.startswith("projectors.audio.")}
    fill(layers, renamed(own, {"projectors.audio.net.": ""}), source)
    return layers
