"""Faster forms of common layers of transformers' models, which do the same arithmetic.

Use this module to speed up a multimodal language model that attends within windows of its frames or sound.
Compare your model's vectors with and without it.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mveb_sdk.adapter_kit.windows import batch_windows

__all__ = ["speed_up_layers"]

_ALIGNMENT = 64


def speed_up_layers(
    model: torch.nn.Module, *, norms: Collection[str] = (), gated_mlps: Collection[str] = ()
) -> None:
    """Change a model in place to batch its attention windows and run patch convolutions as matrix products.

    Attention is batched in each non-causal `sdpa` layer that takes the borders of its windows as
    `cu_seqlens`. A `Conv3d` becomes a matrix product where each input is exactly one patch. All weights, and
    any other model, stay as they are.

    Parameters
    ----------
    model
        The loaded transformers model.
    norms
        The class names of RMS norms that have `weight` and `variance_epsilon`. On CUDA, each then runs as one
        kernel.
    gated_mlps
        The class names of MLPs that have `gate_proj`, `up_proj`, `down_proj` and `act_fn`. On CUDA, their
        hidden layer is then padded with zeros to a multiple of 64, which is faster. An MLP with an unmerged
        LoRA runs as usual.
    """
    batch_windows(model)
    for layer in model.modules():
        name = type(layer).__name__
        if type(layer) is torch.nn.Conv3d:
            _replace_forward(layer, _embed_patches)
        elif name in norms:
            _replace_forward(layer, _fused_norm)
        elif name in gated_mlps:
            _replace_forward(layer, _aligned_mlp)


def _replace_forward(layer: Any, forward: Callable[[Any, Tensor], Tensor]) -> None:
    """Make this one layer call `forward(layer, values)` in place of its class's method."""
    layer.forward = partial(forward, layer)


def _as_usual(layer: Any, values: Tensor) -> Tensor:
    """Run the layer by its class's original `forward`."""
    result: Tensor = type(layer).forward(layer, values)
    return result


def _embed_patches(convolution: Any, patches: Tensor) -> Tensor:
    """Run a 3D convolution as a matrix product, if each input is exactly one unpadded patch.

    Any other input runs as usual. Some devices run the convolution slowly, as if each patch were a video.
    """
    if patches.shape[1:] != convolution.weight.shape[1:] or convolution.padding != (0, 0, 0):
        return _as_usual(convolution, patches)
    rows = functional.linear(patches.flatten(1), convolution.weight.flatten(1), convolution.bias)
    return rows[..., None, None, None]


def _fused_norm(norm: Any, states: Tensor) -> Tensor:
    """Apply an RMS norm in one CUDA kernel in place of eight. Off CUDA or with mixed dtypes, run as usual."""
    if not states.is_cuda or states.dtype != norm.weight.dtype:
        return _as_usual(norm, states)
    return functional.rms_norm(states, norm.weight.shape, norm.weight, norm.variance_epsilon)


def _aligned_mlp(mlp: Any, states: Tensor) -> Tensor:
    """Run a gated MLP with its hidden layer padded with zeros to a multiple of 64.

    A width such as 3,420 keeps a GPU off its fast kernels. Off CUDA, with a LoRA, or at a width that needs no
    padding, the MLP runs as usual.
    """
    gate, up, down = layers = mlp.gate_proj, mlp.up_proj, mlp.down_proj
    has_lora = any(type(layer) is not torch.nn.Linear for layer in layers)
    if has_lora or not states.is_cuda or not (padding := -down.in_features % _ALIGNMENT):
        return _as_usual(mlp, states)

    def widened(layer: Any) -> Tensor:
        bias = None if layer.bias is None else functional.pad(layer.bias, (0, padding))
        return functional.linear(states, functional.pad(layer.weight, (0, 0, 0, padding)), bias)

    hidden = mlp.act_fn(widened(gate)) * widened(up)
    return functional.linear(hidden, functional.pad(down.weight, (0, padding)), down.bias)
