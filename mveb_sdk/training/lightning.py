"""A callback for Lightning."""

from collections.abc import Callable
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torch import tensor

from mveb_sdk.encoders import Encoder
from mveb_sdk.training.evaluator import Evaluator
from mveb_sdk.training.schedule import Schedule


class MvebLightningCallback(Callback):
    """Logs to the trainer's loggers and to `callback_metrics`, where `ModelCheckpoint` can monitor it.

    `encoder` makes an encoder of the LightningModule, if it is not one itself.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        *,
        every_n_steps: int | None = None,
        encoder: Callable[[Any], Encoder] | None = None,
    ) -> None:
        self._schedule = Schedule(evaluator, every_n_steps, encoder)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        _log(trainer, self._schedule.after_batch(pl_module, trainer.global_step))

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        _log(trainer, self._schedule.after_epoch(pl_module, trainer.global_step))


def _log(trainer: Trainer, metrics: dict[str, float]) -> None:
    # Not `LightningModule.log`, which drops values that fall between its logging steps.
    trainer.callback_metrics.update({name: tensor(value) for name, value in metrics.items()})
    for logger in trainer.loggers if metrics else ():
        logger.log_metrics(metrics, step=trainer.global_step)
