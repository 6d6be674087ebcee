"""Run a float32 model faster on a CPU, with the same vectors.

Add `CpuKernels` once your adapter works, if its model is a torch module whose weights do not change.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import torch

from mveb_sdk.adapter_kit.cpu_operators import FasterOperators, bfloat16_gain
from mveb_sdk.encoders import Context, Kernels, Parts
from mveb_sdk.encoders.dispatch import run_memory

__all__ = ["CpuKernels"]

_MOST_ERROR = 1e-3
"""How far the kernels may move a vector, as a share of its length. Rounding moves it by a millionth."""

logger = logging.getLogger(__name__)


class CpuKernels(Kernels):
    """Run an encoder's float32 model on faster kernels, where this machine's CPU has any.

    On many CPUs, oneDNN multiplies matrices twice as fast as torch's default. Large linear layers, attention
    and GELU go to a faster kernel wherever a short timing shows a gain. The vectors stay the same to about a
    millionth. On a GPU, and in another precision, nothing changes.

    To opt in, keep this object as the encoder's `kernels`. Do that only for a model whose weights do not
    change during a run, since it keeps up to 2 GiB of copies of them.

    The first batch of each kind of input is checked against plain torch. If a vector differs by more than
    0.1% of its length, a warning says so, and the model runs on plain torch from then on.

    Parameters
    ----------
    model
        The encoder's loaded model.

    Examples
    --------
    >>> import torch
    >>> from mveb_sdk import Context, ModelSpec, Parts, embed
    >>> from mveb_sdk.adapter_kit.kernels import CpuKernels
    >>> class Lengths:
    ...     spec = ModelSpec(name="me/lengths", modalities={"text"})
    ...
    ...     def __init__(self):
    ...         self.model = torch.nn.Linear(1, 4).eval()
    ...         self.kernels = CpuKernels(self.model)
    ...
    ...     def encode_text(self, texts, context):
    ...         return self.model(torch.tensor([[float(len(text))] for text in texts]))
    >>> embed(Lengths(), [Parts(text="a dog"), Parts(text="rain")], Context()).shape
    (2, 4)
    """

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model
        self._checked: set[object] = set()
        self._has_failed = False
        self._float32_seconds = 0.0

    def run(self, encode: Callable[[Sequence[Parts]], Any], items: Sequence[Parts], context: Context) -> Any:
        """Encode a batch, on the faster kernels where they apply. The SDK calls this method for you.

        The first batch of each mix of modalities, as query or as document, is checked against plain torch. If
        that check fails, it logs a warning, encodes the batch again on plain torch, and never uses the
        kernels again.

        Parameters
        ----------
        encode
            The function that runs the encoder on a batch.
        items
            The batch, whose items all have the same modalities.
        context
            The context of the call, of which only the role is read.

        Returns
        -------
        Any
            What `encode(items)` returns.
        """
        operators = self._operators(items)
        if operators is None:
            return encode(items)
        seconds_before = operators.float32_seconds
        with operators:
            returned = encode(items)
        self._float32_seconds += operators.float32_seconds - seconds_before

        kind = (items[0].modalities, context.role)
        # `--fast` has its own check of reduced precision, against vectors that were checked here.
        if kind in self._checked or torch.is_autocast_enabled("cpu"):
            return returned
        returned = deepcopy(returned)  # a model may reuse its output buffer
        if _agrees_with_plain_torch(returned, encode, items):
            self._checked.add(kind)
            return returned
        self._has_failed = True
        name = type(self._model).__name__
        logger.warning("The faster CPU kernels change the vectors of %s, so it runs on plain torch.", name)
        return _on_plain_torch(encode, items)

    def _operators(self, items: Sequence[Parts]) -> FasterOperators | None:
        """Return the operators for this call, or `None` where plain torch should run.

        Within a run they are created once, and kept in the run's memory.
        """
        weight = next(self._model.parameters(), None)
        if self._has_failed or weight is None or not weight.is_cpu or weight.dtype != torch.float32:
            return None
        memory = run_memory.get()
        if memory is None:
            # Outside a run the weights may be trained between two calls, so no copy of them is kept.
            is_lone_query = len(items) == 1 and items[0].modalities == ("text",)
            return None if is_lone_query else FasterOperators()
        if id(self) not in memory:
            memory[id(self)] = FasterOperators(self._model.parameters())
            self._checked.clear()
        operators: FasterOperators = memory[id(self)]
        return operators

    @property
    def seconds_that_bfloat16_would_save(self) -> float:
        """The estimated saving on the time spent in float32 so far, or 0 if that is under a second."""
        return self._float32_seconds * max(0, 1 - 1 / bfloat16_gain()) if self._float32_seconds >= 1 else 0


def _agrees_with_plain_torch(
    returned: Any, encode: Callable[[Sequence[Parts]], Any], items: Sequence[Parts]
) -> bool:
    """Return whether plain torch gives the vectors in `returned`, within the allowed error.

    Only the batch's shortest and longest items are encoded again, which pads them as the whole batch did.
    """
    lengths = [_length(item) for item in items]
    rows = sorted({lengths.index(min(lengths)), lengths.index(max(lengths))})
    faster = {name: vectors[rows] for name, vectors in _by_output(returned).items()}
    plain = _by_output(_on_plain_torch(encode, [items[row] for row in rows]))
    return all(
        faster[name].shape == expected.shape
        and bool(((faster[name] - expected).norm(dim=-1) <= _MOST_ERROR * expected.norm(dim=-1)).all())
        for name, expected in plain.items()
    )


def _on_plain_torch(encode: Callable[[Sequence[Parts]], Any], items: Sequence[Parts]) -> Any:
    """Return `encode(items)` with the run's memory hidden, since the kernels computed what that holds."""
    token = run_memory.set(None)
    try:
        return encode(items)
    finally:
        run_memory.reset(token)


def _by_output(returned: Any) -> dict[str, torch.Tensor]:
    """Return an encoder's vectors as float32 tensors by output name. A single output gets the name `""`."""
    outputs = returned if isinstance(returned, Mapping) else {"": returned}
    return {name: torch.as_tensor(vectors).float() for name, vectors in outputs.items()}


def _length(item: Parts) -> tuple[int, ...]:
    """Return the sizes by which a model pads: of the frames, the sound and the text."""
    frames = item.video.frames.size if item.video else 0
    return frames, len(item.audio.samples) if item.audio else 0, len(item.text or "")
