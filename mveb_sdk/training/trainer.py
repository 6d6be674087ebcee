"""A callback for the Hugging Face `Trainer`."""

from collections.abc import Callable
from typing import Any

from mveb_sdk.encoders import Encoder
from mveb_sdk.training.evaluator import Evaluator
from mveb_sdk.training.schedule import Schedule


class MvebTrainerCallback:
    """Logs through `trainer.log`. `encoder` makes an encoder of the model, if it is not one itself.

    It has a `TrainerCallback`'s methods without being one, since the core does not import transformers.
    """

    def __init__(
        self,
        trainer: Any,
        evaluator: Evaluator,
        *,
        every_n_steps: int | None = None,
        encoder: Callable[[Any], Encoder] | None = None,
    ) -> None:
        self._trainer = trainer
        self._schedule = Schedule(evaluator, every_n_steps, encoder)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._log(self._schedule.after_batch(self._trainer.model, state.global_step), control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._log(self._schedule.after_epoch(self._trainer.model, state.global_step), control)

    def _log(self, metrics: dict[str, float], control: Any) -> None:
        if metrics:
            # Logging clears this flag, which would drop the training loss of the same step.
            should_log = control.should_log
            self._trainer.log(metrics)
            control.should_log = should_log

    def __getattr__(self, event: str) -> Callable[..., None]:
        if not event.startswith("on_"):
            raise AttributeError(event)
        return lambda *_, **__: None
