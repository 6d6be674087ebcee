"""The same arithmetic for the layers of Qwen's models, in forms that devices are fast at."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mveb_sdk.adapter_kit.windows import batch_windows

_ALIGNMENT = 64


def speed_up_layers(model: torch.nn.Module) -> None:
    """Leaves all weights, and any other model, as they are."""
    batch_windows(model)
    for layer in model.modules():
        name = type(layer).__name__
        if re.fullmatch(r"(Qwen2_5_Vision|Qwen3VLVision|)PatchEmbed", name):
            for convolution in (each for each in layer.children() if type(each) is torch.nn.Conv3d):
                _replace_forward(convolution, _embed_patches)
        elif re.fullmatch(r"Qwen(2|2VL|2_5_VL|2_5Omni|3VLText)RMSNorm", name):
            _replace_forward(layer, _fused_norm)
        elif re.fullmatch(r"Qwen2_5(_VL|Omni)MLP", name):
            _replace_forward(layer, _aligned_mlp)


def _replace_forward(layer: Any, forward: Callable[[Any, Tensor], Tensor]) -> None:
    layer.forward = partial(forward, layer)


def _as_usual(layer: Any, values: Tensor) -> Tensor:
    result: Tensor = type(layer).forward(layer, values)
    return result


def _embed_patches(convolution: Any, patches: Tensor) -> Tensor:
    """Some devices run a convolution as if each patch were a video."""
    if patches.shape[1:] != convolution.weight.shape[1:] or convolution.padding != (0, 0, 0):
        return _as_usual(convolution, patches)
    rows = functional.linear(patches.flatten(1), convolution.weight.flatten(1), convolution.bias)
    return rows[..., None, None, None]


def _fused_norm(norm: Any, states: Tensor) -> Tensor:
    """One kernel in place of eight."""
    if not states.is_cuda or states.dtype != norm.weight.dtype:
        return _as_usual(norm, states)
    return functional.rms_norm(states, norm.weight.shape, norm.weight, norm.variance_epsilon)


def _aligned_mlp(mlp: Any, states: Tensor) -> Tensor:
    """The tower's width of 3,420 keeps a GPU off its fast kernels. Added units are zero, and add nothing."""
    gate, up, down = layers = mlp.gate_proj, mlp.up_proj, mlp.down_proj
    has_lora = any(type(layer) is not torch.nn.Linear for layer in layers)
    if has_lora or not states.is_cuda or not (lacking := -down.in_features % _ALIGNMENT):
        return _as_usual(mlp, states)

    def widened(layer: Any) -> Tensor:
        bias = None if layer.bias is None else functional.pad(layer.bias, (0, lacking))
        return functional.linear(states, functional.pad(layer.weight, (0, 0, 0, lacking)), bias)

    hidden = mlp.act_fn(widened(gate)) * widened(up)
    return functional.linear(hidden, functional.pad(down.weight, (0, lacking)), down.bias)
