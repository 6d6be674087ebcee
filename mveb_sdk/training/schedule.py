"""What the callbacks of all training frameworks share."""

import logging
from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from mveb_sdk.encoders import Encoder
from mveb_sdk.errors import UsageError
from mveb_sdk.runner.run import TasksFailedError
from mveb_sdk.training.evaluator import Evaluator

logger = logging.getLogger(__name__)


class Schedule:
    """Evaluates every `every_n_steps` optimiser steps or, without it, after each epoch."""

    def __init__(
        self, evaluator: Evaluator, every_n_steps: int | None, encoder: Callable[[Any], Encoder] | None
    ) -> None:
        if every_n_steps is not None and every_n_steps < 1:
            raise UsageError(f"every_n_steps must be at least 1, not {every_n_steps}.")
        self._evaluator, self._every_n_steps, self._encoder = evaluator, every_n_steps, encoder
        self._last_step = 0

    def after_batch(self, model: Any, step: int) -> dict[str, float]:
        # With gradient accumulation, several batches end on the same step.
        if not self._every_n_steps or step % self._every_n_steps or step == self._last_step:
            return {}
        self._last_step = step
        return self._evaluate(model, step)

    def after_epoch(self, model: Any, step: int) -> dict[str, float]:
        return {} if self._every_n_steps else self._evaluate(model, step)

    def _evaluate(self, model: Any, step: int) -> dict[str, float]:
        try:
            encoder = self._encoder(model) if self._encoder else model
            return self._evaluator(encoder, distributed=dist.is_available() and dist.is_initialized())
        except TasksFailedError as error:
            logger.error("Tasks failed at step %d; training goes on.\n%s", step, error)
            return self._evaluator.metrics(error.run)
        except Exception:
            logger.exception("The evaluation at step %d failed; training goes on.", step)
            return {}
