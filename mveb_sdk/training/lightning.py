"""A callback for Lightning."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from math import nan
from typing import TYPE_CHECKING, Any

import torch
from packaging.specifiers import SpecifierSet

from mveb_sdk.encoders import Encoder
from mveb_sdk.training.evaluator import Evaluator
from mveb_sdk.training.schedule import Schedule

# Lightning is published under two names, and each package has separate classes.
_PACKAGES = [
    import_module(name)
    for name in ("lightning.pytorch", "pytorch_lightning")
    if find_spec(name.split(".")[0])
]
if not _PACKAGES:
    raise ImportError("This callback needs Lightning: pip install 'mveb-sdk[lightning]'")
_VERSIONS = ">=2.4,<2.7"
"""The supported Lightning versions. The callback wraps private methods, which a release may change."""
if not any(SpecifierSet(_VERSIONS).contains(package.__version__, prereleases=True) for package in _PACKAGES):
    raise ImportError(
        f"This callback needs Lightning {_VERSIONS}, not {_PACKAGES[0].__version__}. Install such a version, "
        "upgrade mveb-sdk, or call the Evaluator from a hook of your own."
    )

if TYPE_CHECKING:
    from lightning.pytorch import Callback, LightningModule, Trainer
    from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
else:
    Callback = type("Callback", tuple(package.Callback for package in _PACKAGES), {})


def _is_a(name: str, callback: object) -> bool:
    """Say whether `callback` is an instance of Lightning's callback class `name`, from either package.

    A class that the installed version lacks gives false: `WeightAveraging` is new in Lightning 2.6.
    """
    return any(isinstance(callback, getattr(package.callbacks, name, ())) for package in _PACKAGES)


class MvebLightningCallback(Callback):
    """Run an `Evaluator` while Lightning trains a model, and log its metrics.

    Import it from `mveb_sdk.training.lightning`. It needs `lightning` or `pytorch_lightning`, from 2.4 to
    2.6.

    The metrics go to the trainer's loggers and to its `callback_metrics`. A `ModelCheckpoint` or
    `EarlyStopping` can monitor any of them, such as `mveb/mean`. It gets the value for the current weights,
    which are evaluated if need be, even between the scheduled steps. Under `WeightAveraging`, the averaged
    weights are scored. Under DDP or FSDP, all ranks share the work. A failed evaluation is logged and gives
    no mean, and training goes on.

    Parameters
    ----------
    evaluator
        The evaluator to run. Its `history` gets the scores of each step.
    every_n_steps
        The number of optimiser steps between two evaluations. `None` evaluates after each training epoch.
    encoder
        A function that takes the `LightningModule` and returns its encoder, such as
        `lambda module: module.model`. With `None`, the module itself must be an encoder, with a `spec`.

    Raises
    ------
    UsageError
        If `every_n_steps` is below 1. It is also raised when fitting starts, if the module has no `spec` and
        no `encoder` was given, or if a callback's `mode` would keep the worst value of the metric that it
        monitors.

    Examples
    --------
    >>> import lightning
    >>> import torch
    >>> from lightning.pytorch.callbacks import ModelCheckpoint
    >>> from mveb_sdk import Evaluator, ModelSpec, Sampling
    >>> from mveb_sdk.training.lightning import MvebLightningCallback
    >>> class Model(lightning.LightningModule):
    ...     spec = ModelSpec(name="me/head", modalities={"video"}, sampling=Sampling(num_frames=2))
    ...
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.head = torch.nn.Linear(3, 8)
    ...
    ...     def encode_video(self, clips, context):
    ...         colours = [torch.tensor(clip.frames).float().mean(dim=(0, 1, 2)) for clip in clips]
    ...         return self.head(torch.stack(colours).to(self.device) / 255)
    ...
    ...     def training_step(self, batch):
    ...         return self.head(batch).square().mean()
    ...
    ...     def configure_optimizers(self):
    ...         return torch.optim.SGD(self.parameters(), lr=0.1)
    >>> evaluator = Evaluator("starter.classification.v", workers=0)
    >>> callbacks = [
    ...     MvebLightningCallback(evaluator, every_n_steps=2),
    ...     ModelCheckpoint("saved", monitor="mveb/mean", mode="max", every_n_train_steps=2),
    ... ]
    >>> quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    >>> trainer = lightning.Trainer(max_steps=4, accelerator="cpu", callbacks=callbacks, **quiet)
    >>> trainer.fit(Model(), torch.utils.data.DataLoader(torch.rand(8, 3)))
    >>> [row["step"] for row in evaluator.history]
    [2, 4]
    """

    def __init__(
        self,
        evaluator: Evaluator,
        *,
        every_n_steps: int | None = None,
        encoder: Callable[[Any], Encoder] | None = None,
    ) -> None:
        self._schedule = Schedule(evaluator, every_n_steps, encoder)
        self._batches = 0
        self._scored: object = None
        self._metrics: dict[str, torch.Tensor] = {}
        self._wrapped: list[tuple[Callback, str]] = []

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Check the model, and wrap the checkpoint and early stopping callbacks that use our metrics.

        Also move this callback behind any `WeightAveraging` in the trainer's list.
        """
        self._schedule.require_encoder(pl_module)
        self._scored = None
        # Many settings, and the clock, decide when these callbacks read a metric, so make them ask us for it.
        order = list(trainer.callbacks)  # type: ignore[attr-defined]
        for other in order:
            if _is_a("ModelCheckpoint", other) and (self._is_monitored(other) or self._names_files(other)):
                self._wrap(other, "_monitor_candidates", self._candidates)
                self._wrap(other, "_save_topk_checkpoint", self._save)
            elif _is_a("EarlyStopping", other) and self._is_monitored(other):
                self._wrap(other, "_run_early_stopping_check", self._check)
        later = [other for other in order[order.index(self) :] if _is_a("WeightAveraging", other)]
        if later:
            order.remove(self)  # the average must include a step before that step is scored
            order.insert(order.index(later[-1]) + 1, self)
            trainer.callbacks = order  # type: ignore[attr-defined]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Note the step at which training starts or resumes, so that it does not count as a new step."""
        self._schedule.last_step = trainer.global_step

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        """Count the batch, so that earlier metrics are no longer taken for those of the current weights."""
        self._batches += 1

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        """Evaluate and log the metrics, if the batch ended a step that is a multiple of `every_n_steps`."""
        if self._schedule.is_due_after_batch(trainer.global_step):
            self._current_metrics(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Evaluate and log the metrics, unless `every_n_steps` is set or these weights are scored already."""
        if self._schedule.is_due_after_epoch:
            self._current_metrics(trainer)

    def teardown(self, *_: Any, **__: Any) -> None:
        """Restore the methods that were wrapped on other callbacks."""
        while self._wrapped:
            delattr(*self._wrapped.pop())

    on_exception = teardown

    def _is_monitored(self, other: ModelCheckpoint | EarlyStopping) -> bool:
        """Say whether `other` monitors one of our metrics.

        Raises `UsageError` if its mode keeps the worst.
        """
        remedy = f"Give {type(other).__name__} mode={'min' if other.mode == 'max' else 'max'!r}."
        return self._schedule.is_monitored(other.monitor, other.mode == "max", remedy)

    def _names_files(self, checkpoint: ModelCheckpoint) -> bool:
        """Say whether the checkpoint's file name pattern contains one of our metrics."""
        fields = (part.partition("}")[0].partition(":")[0] for part in (checkpoint.filename or "").split("{"))
        return any(self._schedule.evaluator.higher_is_better(field) is not None for field in fields)

    def _wrap(self, other: Callback, method: str, wrapper: Callable[..., Any]) -> None:
        """Replace a method of `other`, until `teardown`, with a call of `wrapper(other, original, ...)`."""
        setattr(other, method, partial(wrapper, other, getattr(other, method)))
        if (other, method) not in self._wrapped:
            self._wrapped.append((other, method))

    def _candidates(self, checkpoint: ModelCheckpoint, original: Callable[..., Any], trainer: Trainer) -> Any:
        """Return the metrics that a checkpoint can monitor, with NaN for ours if it has no value yet.

        A missing metric would delay the save, or end training. A checkpoint with NaN is saved only if there
        is no other.
        """
        is_ours = self._is_monitored(checkpoint)
        return ({checkpoint.monitor: torch.tensor(nan)} if is_ours else {}) | original(trainer)

    def _save(
        self, checkpoint: ModelCheckpoint, original: Callable[..., None], trainer: Trainer, candidates: Any
    ) -> None:
        """Put the current weights' metrics into `candidates`, and then call the checkpoint's `original` save.

        A metric that had a value before, and has none now, becomes NaN.
        """
        candidates |= dict.fromkeys(self._metrics, torch.tensor(nan))
        candidates |= self._current_metrics(trainer)
        original(trainer, candidates)

    def _check(self, stopping: EarlyStopping, original: Callable[..., None], trainer: Trainer) -> None:
        """Evaluate if need be, and run the `original` early stopping check only if its metric has a value."""
        if stopping.monitor in self._current_metrics(trainer):
            original(trainer)

    def _current_metrics(self, trainer: Trainer) -> dict[str, torch.Tensor]:
        """Return the metrics of the weights that a checkpoint would hold now, which may be averaged ones.

        If those weights were not scored yet, evaluate them, log the metrics and update `callback_metrics`.
        """
        module, step = trainer.lightning_module, trainer.global_step
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        averagers: list[Any] = [callback for callback in callbacks if _is_a("WeightAveraging", callback)]
        averaged_counts = [int(averager._average_model.n_averaged) for averager in averagers]
        progress = (self._batches, step, averaged_counts)
        if progress != self._scored:
            with ExitStack() as undo:
                for averager in averagers:
                    averager._swap_models(module)
                    undo.callback(averager._swap_models, module)
                metrics = self._schedule.evaluate(module, trainer.model, step)
            for name in self._metrics:
                trainer.callback_metrics.pop(name, None)
            self._scored = progress
            self._metrics = {
                name: torch.tensor(value, dtype=torch.float64) for name, value in metrics.items()
            }
            # Not `LightningModule.log`, which drops values that fall between its logging steps.
            trainer.callback_metrics.update(self._metrics)
            if metrics:
                for logger in trainer.loggers:
                    logger.log_metrics(metrics, step=step)
        return self._metrics
