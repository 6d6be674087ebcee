"""How a model's arithmetic is done: exactly, or under `--fast` in the least precision that does no harm."""

import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from mveb_sdk.encoders import Context, Encoder, Modality, Parts, dispatch
from mveb_sdk.encoders.dispatch import Matrix, as_matrix, pick_output, run_memory, unit
from mveb_sdk.models.live.borrowing import Call

if TYPE_CHECKING:
    from mveb_sdk.embedders.kernels import CpuKernels

logger = logging.getLogger(__name__)

_INPUTS_TRIED = 4
_MOST_ERROR = 0.1
"""As a share of the usual distance between two inputs' vectors."""
_LEAST_GAIN = 1.3


@dataclass
class _Trial:
    """Of one mix of modalities."""

    reduced: dict[str, list[Matrix]]
    """By precision, the fastest first."""
    exact: list[Matrix] = field(default_factory=list)
    chosen: str | None = None


class Arithmetic:
    """Calls one loaded model."""

    def __init__(self, call: Call, device: str, is_fast: bool) -> None:
        self._call, self._device, self._is_fast = call, device.partition(":")[0], is_fast
        self._trials: dict[tuple[Modality, ...], _Trial] = {}
        self._memory: dict[str | None, dict[Any, Any]] = {}
        self._kernels: CpuKernels | None = None
        if self._device == "cpu" and "torch" in sys.modules:
            from mveb_sdk.embedders import kernels

            self._kernels = kernels.CpuKernels()
        if is_fast and not self._on_offer():
            logger.warning(
                "On %s, no reduced precision is faster for this model, so it runs as usual.", device
            )

    def inputs_to_try(self, mix: tuple[Modality, ...]) -> int:
        """How many more are encoded both ways before the precision is chosen."""
        if mix not in self._trials:
            self._trials[mix] = _Trial({name: [] for name in self._on_offer()} if self._is_fast else {})
        trial = self._trials[mix]
        return max(0, _INPUTS_TRIED - len(trial.exact)) if trial.reduced else 0

    def __call__(self, encoder: Encoder, items: Sequence[Parts], context: Context) -> tuple[Any, str | None]:
        """What the encoder returned, and in which reduced precision, if any."""
        mix = items[0].modalities
        is_trying, trial = self.inputs_to_try(mix), self._trials[mix]
        precision = trial.chosen
        with self._in(precision):
            returned = self._call(encoder, items, context)
        if is_trying:
            # Copied first, since a model may reuse its output buffer.
            returned = deepcopy(returned)
            self._try(trial, encoder, items, context)
            trial.exact += list(_main_vectors(returned, encoder, len(items)))
            if not self.inputs_to_try(mix):
                _choose(trial, encoder, mix)
        return returned, precision

    def _try(self, trial: _Trial, encoder: Encoder, items: Sequence[Parts], context: Context) -> None:
        for precision, vectors in trial.reduced.items():
            del vectors[len(trial.exact) :]  # of a call that then failed
            try:
                with self._in(precision):
                    vectors += list(_main_vectors(self._call(encoder, items, context), encoder, len(items)))
            except Exception:
                logger.debug("%s raised in %s", encoder.spec.name, precision, exc_info=True)

    def _on_offer(self) -> list[str]:
        if self._kernels:
            from mveb_sdk.embedders.kernels import bfloat16_gain

            return ["bfloat16"] if bfloat16_gain() > _LEAST_GAIN else []
        torch = sys.modules.get("torch")
        has_tensor_cores = torch and self._device == "cuda" and torch.cuda.get_device_capability() >= (8, 0)
        return ["bfloat16", "tf32"] if has_tensor_cores else []

    @contextmanager
    def _in(self, precision: str | None) -> Iterator[None]:
        with ExitStack() as undo:
            undo.callback(run_memory.reset, run_memory.set(self._memory.setdefault(precision, {})))
            if precision:
                import torch

                if precision == "tf32":
                    matmul = torch.backends.cuda.matmul
                    undo.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
                    matmul.fp32_precision = precision
                else:
                    undo.enter_context(torch.autocast(self._device, torch.bfloat16))
            if self._kernels:
                undo.enter_context(self._kernels.applied())
            yield

    @property
    def takes_all_cores(self) -> bool:
        return bool(self._kernels and self._kernels.is_model_large)

    @property
    def seconds_that_fast_would_save(self) -> float:
        """An estimate, from the time in matrix products. It is only made on a CPU."""
        if self._is_fast or not self._kernels or self._kernels.float32_seconds < 1 or not self._on_offer():
            return 0
        from mveb_sdk.embedders.kernels import bfloat16_gain

        return self._kernels.float32_seconds * (1 - 1 / bfloat16_gain())


def embed(
    encoder: Encoder, items: Sequence[Parts], context: Context | None = None, output: str | None = None
) -> Matrix:
    """Preprocess, encode and fuse one batch of decoded items in this process, with no cache."""
    torch = sys.modules.get("torch")
    # A lone query is too small for the faster kernels, and would only pay for the choice.
    is_lone_query = len(items) == 1 and items[0].modalities == ("text",)
    if not torch or torch.cuda.is_initialized() or is_lone_query:
        return dispatch.embed(encoder, items, context, output)
    from mveb_sdk.embedders.kernels import CpuKernels

    # It keeps no weights, since they may be trained between two calls.
    with CpuKernels(keeps_weights=False).applied():
        return dispatch.embed(encoder, items, context, output)


def _main_vectors(returned: Any, encoder: Encoder, count: int) -> Matrix:
    vectors = as_matrix(pick_output(returned, encoder.spec), count, encoder.spec)
    return unit(vectors) if encoder.spec.similarity == "cosine" else vectors


def _choose(trial: _Trial, encoder: Encoder, mix: tuple[Modality, ...]) -> None:
    exact = np.array(trial.exact)
    distances = np.linalg.norm(exact[:, None] - exact, axis=2)[np.triu_indices(len(exact), 1)]
    for precision, vectors in trial.reduced.items():
        error = np.linalg.norm(vectors - exact, axis=1).max() if len(vectors) == len(exact) else np.inf
        if error <= _MOST_ERROR * np.median(distances):
            trial.chosen = precision
            return
    logger.warning(
        "%s keeps its full precision for %s: %s fails, or moves its vectors by over %.0f%% of the distance "
        "between different inputs.",
        encoder.spec.name,
        "+".join(mix),
        " or ".join(trial.reduced),
        100 * _MOST_ERROR,
    )
