"""What the callbacks of all training frameworks share."""

import logging
from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from mveb_sdk.encoders import Encoder
from mveb_sdk.errors import UsageError
from mveb_sdk.models.shards import gathered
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
        self.evaluator, self.every_n_steps, self._encoder = evaluator, every_n_steps, encoder
        self.last_step = 0

    def is_due_after_batch(self, step: int) -> bool:
        # With gradient accumulation, several batches end on the same step.
        is_new, self.last_step = step != self.last_step, step
        return is_new and self.every_n_steps is not None and step % self.every_n_steps == 0

    @property
    def is_due_after_epoch(self) -> bool:
        return self.every_n_steps is None

    def is_monitored(self, metric: str | None, keeps_highest: bool, remedy: str) -> bool:
        """Whether `metric` is one of ours. If so, the framework must not be set to keep its worst."""
        higher_is_better = self.evaluator.higher_is_better(metric or "")
        if higher_is_better not in (None, keeps_highest):
            raise UsageError(f"As set, the worst {metric} would count as the best. {remedy}")
        return higher_is_better is not None

    def evaluate(self, model: Any, wrapped: Any, step: int | None) -> dict[str, float]:
        """`wrapped` is the model as the framework runs it, where alone FSDP's outermost part may be."""
        is_shared = dist.is_available() and dist.is_initialized()
        try:
            with gathered([wrapped] if is_shared else []):
                encoder = self._encoder(model) if self._encoder else model
                return self.evaluator(encoder, step=step, distributed=is_shared)
        except TasksFailedError as error:
            logger.error("Tasks failed at step %s; training goes on.\n%s", step, error)
            return self.evaluator.metrics(*error.runs)
        except Exception:
            logger.exception("The evaluation at step %s failed; training goes on.", step)
            return {}
