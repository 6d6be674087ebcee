"""Borrowing a model from a training loop, and handing it back as it was."""

import inspect
import random
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

_SEARCH_DEPTH = 3


def unwrapped(model: Any) -> Any:
    """The encoder inside DistributedDataParallel and like wrappers."""
    while not hasattr(model, "spec") and hasattr(model, "module"):
        model = model.module
    return model


def torch_modules(encoders: Sequence[Any]) -> list[Any]:
    """Every module that the encoders are, hold, or name in their methods, in a stable order."""
    torch = sys.modules.get("torch")
    if torch is None:
        return []
    found: dict[int, Any] = {}

    def search(value: Any, depth: int) -> None:
        if isinstance(value, torch.nn.Module):
            found.update((id(module), module) for module in value.modules())
        elif depth and not inspect.ismodule(value) and not isinstance(value, type):
            for held in _held_by(value):
                search(held, depth - 1)

    for encoder in encoders:
        search(encoder, _SEARCH_DEPTH)
        for modality in ("text", "image", "video", "audio", "joint"):
            search(getattr(encoder, f"encode_{modality}", None), _SEARCH_DEPTH)
    return list(found.values())


def is_sharded(encoder: Any) -> bool:
    """Under FSDP or ZeRO-3 a forward pass needs all ranks in step, which evaluation does not keep."""
    modules = torch_modules([encoder])
    weights = (weight for module in modules for weight in module.parameters(recurse=False))
    return any(getattr(module, "_is_fsdp_managed_module", False) for module in modules) or any(
        hasattr(weight, "ds_id") or type(weight).__name__ == "DTensor" for weight in weights
    )


def _held_by(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, list | tuple):
        return list(value)
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if inspect.isfunction(value):
        with suppress(ValueError):  # a closure cell that is not filled yet
            names = inspect.getclosurevars(inspect.unwrap(value))
            return [*names.nonlocals.values(), *names.globals.values()]
    return [*getattr(value, "__dict__", {}).values(), *vars(type(value)).values()]


@contextmanager
def borrowed(encoders: Sequence[Any]) -> Iterator[None]:
    """Eval mode inside; afterwards each module's own mode, and all random state, as they were."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.cuda.is_initialized():
                undo.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
            if torch.backends.mps.is_available():
                undo.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())
        for module in torch_modules(encoders):
            # Flags, not eval(): an override of train() may change weights. The second flag keeps
            # DistributedDataParallel from starting a collective that other ranks would not join.
            for flag in ("training", "require_forward_param_sync"):
                if flag in vars(module):
                    undo.callback(setattr, module, flag, getattr(module, flag))
                    setattr(module, flag, False)
        yield


def _buffers(encoders: Sequence[Any]) -> list[Any]:
    return [buffer for module in torch_modules(encoders) for buffer in module.buffers(recurse=False)]


def copy_of_buffers(encoders: Sequence[Any]) -> list[Any]:
    return [buffer.detach().to("cpu", copy=True) for buffer in _buffers(encoders)]


@contextmanager
def with_buffers(encoders: Sequence[Any], values: Sequence[Any]) -> Iterator[None]:
    """Ranks share weights but not batch-norm statistics, so all encode with the leader's."""
    with ExitStack() as undo:
        for buffer, value in zip(_buffers(encoders), values, strict=True):
            undo.callback(setattr, buffer, "data", buffer.data)
            buffer.data = value.to(buffer.device)
        yield
