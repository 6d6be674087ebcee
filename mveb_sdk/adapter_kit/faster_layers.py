"""The same arithmetic for common layers of transformers' models, in forms that devices are fast at."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mveb_sdk.adapter_kit.windows import batch_windows
from mveb_sdk.embedders.kernels import linear_and_gelu
from mveb_sdk.encoders.dispatch import run_memory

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
        elif re.fullmatch(r"(Dinov2|VJEPA2)MLP", name):
            _replace_forward(layer, _fused_mlp)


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


def _fused_mlp(mlp: Any, states: Tensor) -> Tensor:
    """Spares a CPU one pass over the wide hidden layer. Fusing other activations gains nothing."""
    activation = getattr(mlp, "activation_fn", None) or mlp.activation
    is_plain = type(mlp.fc1) is torch.nn.Linear and type(activation).__name__ == "GELUActivation"
    if not is_plain or run_memory.get() is None:
        return _as_usual(mlp, states)
    result: Tensor = mlp.fc2(linear_and_gelu(states, mlp.fc1.weight, mlp.fc1.bias))
    return result
