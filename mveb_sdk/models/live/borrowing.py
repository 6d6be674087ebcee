"""Borrowing a model from a training loop, and handing it back as it was."""

import inspect
import random
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from mveb_sdk.encoders import Context, Encoder, Parts
from mveb_sdk.encoders.dispatch import call_encoder
from mveb_sdk.encoders.protocols import LoadOptions
from mveb_sdk.errors import ModelError, UsageError
from mveb_sdk.models.live.shards import gathered, sharded

Call = Callable[[Encoder, Sequence[Parts], Context], Any]
_SEARCH_DEPTH = 3


def unwrapped(model: Any) -> Any:
    """The encoder inside DistributedDataParallel and like wrappers."""
    while not hasattr(model, "spec") and hasattr(model, "module"):
        model = model.module
    return model


def torch_modules(encoders: Sequence[Any]) -> list[Any]:
    """The modules that the encoders are, hold, or name in their methods, in a stable order.

    Ranks must agree on these before anything runs. Others are caught as they run, by `EvalMode`.
    """
    torch = sys.modules.get("torch")
    if torch is None:
        return []
    roots = _find(encoders, torch.nn.Module)
    return list({id(module): module for root in roots for module in root.modules()}.values())


def held_tensors(encoder: Any) -> list[Any]:
    """Its torch modules, and the tensors and arrays that it holds or names beside them."""
    torch = sys.modules.get("torch")
    kinds = (np.ndarray, np.generic, torch.Tensor, torch.nn.Module) if torch else (np.ndarray, np.generic)
    arrays = [value for value in _find([encoder], kinds) if hasattr(value, "shape")]
    return [*torch_modules([encoder]), *arrays]


def _find(encoders: Sequence[Any], kind: type | tuple[type, ...]) -> list[Any]:
    found: dict[int, Any] = {}

    def search(value: Any, depth: int) -> None:
        if isinstance(value, kind):
            found[id(value)] = value
        elif depth and not inspect.ismodule(value) and not isinstance(value, type):
            for held in _held_by(value):
                search(held, depth - 1)

    for encoder in encoders:
        search(encoder, _SEARCH_DEPTH)
        for modality in ("text", "image", "video", "audio", "joint"):
            search(getattr(encoder, f"encode_{modality}", None), _SEARCH_DEPTH)
    return list(found.values())


def _held_by(value: Any) -> list[Any]:
    if isinstance(value, LoadOptions):
        return []  # looking into them would count as the adapter's use of them
    if isinstance(value, Mapping):
        return list(value.values())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if inspect.isfunction(value):
        with suppress(ValueError):  # a closure cell that is not filled yet
            names = inspect.getclosurevars(inspect.unwrap(value))
            return [*names.nonlocals.values(), *names.globals.values()]
    return [*getattr(value, "__dict__", {}).values(), *vars(type(value)).values()]


@contextmanager
def borrowed(encoders: Sequence[Any], distributed: bool) -> Iterator[Call]:
    """Yields the function to call encoders through. Afterwards their modules and all random state are back.

    With `distributed`, all ranks must enter together.
    """
    with ExitStack() as undo:
        modules = torch_modules(encoders)
        if owns_random_state():
            _keep_random_state(modules, undo)
        torch = sys.modules.get("torch")
        if torch is None:
            yield call_encoder
            return
        from mveb_sdk.models.live.eval_mode import EvalMode

        is_shared = torch.distributed.is_available() and torch.distributed.is_initialized()
        is_shared = is_shared and torch.distributed.get_world_size() > 1
        if is_shared and not distributed and sharded(modules):
            raise UsageError(
                "The model's weights are sharded, so every rank must call, with distributed=True."
            )
        children = {id(child) for module in modules for child in module.children()}
        roots = [module for module in modules if id(module) not in children]
        undo.enter_context(gathered(roots))
        eval_mode = EvalMode(undo, partial(_admit, is_shared=is_shared and distributed))
        for root in roots:
            eval_mode.switch(root)

        def call(encoder: Encoder, items: Sequence[Parts], context: Context) -> Any:
            encode = partial(call_encoder, encoder, items, context)
            is_live = any(encoder is each for each in encoders)
            return eval_mode.call(encode, (id(encoder), items[0].modalities)) if is_live else encode()

        yield call


def owns_random_state() -> bool:
    """From another thread, putting it back would make the training beside it draw its numbers again."""
    return threading.current_thread() is threading.main_thread()


def _keep_random_state(modules: Sequence[Any], undo: ExitStack) -> None:
    undo.callback(random.setstate, random.getstate())
    undo.callback(np.random.set_state, np.random.get_state())
    torch = sys.modules.get("torch")
    if torch is None:
        return
    gpus: set[int] = set()
    if torch.cuda.is_initialized():  # the other GPUs belong to other ranks
        weights = (weight for module in modules for weight in module.parameters(recurse=False))
        gpus = {torch.cuda.current_device(), *(w.device.index for w in weights if w.is_cuda)}
    undo.enter_context(torch.random.fork_rng(gpus, device_type="cuda"))
    if torch.backends.mps.is_available():
        undo.callback(torch.mps.set_rng_state, torch.mps.get_rng_state())


def _admit(module: Any, is_shared: bool) -> None:
    """Once it runs, it is too late for the ranks to agree on a module's weights or statistics."""
    modules = list(module.modules())
    has_statistics = any(getattr(each, "running_mean", None) is not None for each in modules)
    if sharded(modules) or (is_shared and has_statistics):
        raise ModelError(
            f"its {type(module).__name__} is sharded or has batch norm, so the ranks must find it before it "
            "runs. Keep it in an attribute of the encoder"
        )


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
