"""A callback for the Hugging Face `Trainer`."""

from collections.abc import Callable, Sized
from math import nan
from typing import Any

from mveb_sdk.encoders import Encoder
from mveb_sdk.training.evaluator import Evaluator
from mveb_sdk.training.schedule import Schedule

_EVAL = "eval_"


class MvebTrainerCallback:
    """Run an `Evaluator` while the Hugging Face `Trainer` trains a model, and log its metrics.

    Import it from `mveb_sdk.training.trainer`, and pass it to `trainer.add_callback`. The metrics go through
    `trainer.log`. Under DDP or FSDP, all ranks share the work. A failed evaluation is logged and gives no
    mean, and training goes on.

    To keep the best checkpoint, set `metric_for_best_model` to one of the metrics, such as `mveb/mean`. The
    metrics are then also added to each of the Trainer's evaluations, as `eval_mveb/mean` and so on. Those
    evaluations are turned on if they are off, and each new best score saves a checkpoint unless saving is
    off. If you set an `eval_strategy` and have no data set for it, give the Trainer `eval_dataset=[]`.

    The class has the methods of a `TrainerCallback` without being one, since the SDK does not import
    transformers.

    Parameters
    ----------
    trainer
        The `Trainer` that the callback will be added to.
    evaluator
        The evaluator to run. Its `history` gets the scores of each step.
    every_n_steps
        The number of optimiser steps between two evaluations. `None` evaluates after each epoch.
    encoder
        A function that takes `trainer.model` and returns its encoder, such as `lambda model: model.backbone`.
        With `None`, the model itself must be an encoder, with a `spec`.

    Raises
    ------
    UsageError
        If `every_n_steps` is below 1, or if `greater_is_better` would keep the worst value of the chosen
        metric. It is also raised when training begins, if the model has no `spec` and no `encoder` was given.

    Examples
    --------
    >>> import torch
    >>> from transformers import PrinterCallback, Trainer, TrainingArguments
    >>> from mveb_sdk import Evaluator, ModelSpec, Sampling
    >>> from mveb_sdk.training.trainer import MvebTrainerCallback
    >>> class Model(torch.nn.Module):
    ...     spec = ModelSpec(name="me/head", modalities={"video"}, sampling=Sampling(num_frames=2))
    ...
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.head = torch.nn.Linear(3, 8)
    ...
    ...     def encode_video(self, clips, context):
    ...         colours = [torch.tensor(clip.frames).float().mean(dim=(0, 1, 2)) for clip in clips]
    ...         return self.head(torch.stack(colours).to(self.head.weight.device) / 255)
    ...
    ...     def forward(self, colour):
    ...         return {"loss": self.head(colour).square().mean()}
    >>> arguments = TrainingArguments(
    ...     "saved", max_steps=4, metric_for_best_model="mveb/mean", use_cpu=True, disable_tqdm=True
    ... )
    >>> trainer = Trainer(Model(), arguments, train_dataset=[{"colour": torch.rand(3)}] * 32)
    >>> trainer.remove_callback(PrinterCallback)
    >>> evaluator = Evaluator("starter.classification.v", workers=0)
    >>> trainer.add_callback(MvebTrainerCallback(trainer, evaluator, every_n_steps=2))
    >>> _ = trainer.train()
    >>> [row["step"] for row in evaluator.history]
    [2, 4]
    >>> trainer.state.best_model_checkpoint
    'saved...checkpoint-...'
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
        self._metrics: dict[str, float] = {}
        self._scored_step: int | None = None
        self._is_pending = False
        metric, keeps_highest = trainer.args.metric_for_best_model or "", trainer.args.greater_is_better
        remedy = f"Set greater_is_better={not keeps_highest}."
        spellings = (metric, metric.removeprefix(_EVAL), _EVAL + metric)
        is_ours = any(self._schedule.is_monitored(name, keeps_highest, remedy) for name in spellings)
        self._monitored = _as_eval(metric) if is_ours else None
        if is_ours:
            self._join_evaluations()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Check the model, and note the step at which training starts. The Trainer calls this method.

        Parameters
        ----------
        args
            The Trainer's `TrainingArguments`, which are not read.
        state
            The `TrainerState`, which gives the step.
        control
            The `TrainerControl`, which is not read.
        **_
            The Trainer's other arguments, which are ignored.

        Raises
        ------
        UsageError
            If the model has no `spec`, and no `encoder` was given.
        """
        self._schedule.require_encoder(self._trainer.model)
        self._schedule.last_step, self._scored_step = state.global_step, None

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Evaluate if the step is a multiple of `every_n_steps`. The Trainer calls this method.

        If the Trainer is about to run an evaluation that includes these metrics, the work is left to that.

        Parameters
        ----------
        args
            The Trainer's `TrainingArguments`, which are not read.
        state
            The `TrainerState`, which gives the step.
        control
            The `TrainerControl`, which says whether the Trainer is about to evaluate.
        **_
            The Trainer's other arguments, which are ignored.
        """
        if self._schedule.is_due_after_batch(state.global_step):
            self._when_due(control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Evaluate, unless `every_n_steps` is set. The Trainer calls this method.

        If the Trainer is about to run an evaluation that includes these metrics, the work is left to that.

        Parameters
        ----------
        args
            The Trainer's `TrainingArguments`, which are not read.
        state
            The `TrainerState`, which is not read.
        control
            The `TrainerControl`, which says whether the Trainer is about to evaluate.
        **_
            The Trainer's other arguments, which are ignored.
        """
        if self._schedule.is_due_after_epoch:
            self._when_due(control)

    def __getattr__(self, event: str) -> Callable[..., None]:
        """Return a handler that does nothing for any other `on_*` event."""
        if not event.startswith("on_"):
            raise AttributeError(event)
        return lambda *_, **__: None

    def _when_due(self, control: Any) -> None:
        """Evaluate now, unless the Trainer is about to run an evaluation that will include ours."""
        # The Trainer's evaluation comes next, and some optimisers swap in their averaged weights for it.
        if not (self._monitored and control.should_evaluate):
            self._current_metrics()

    def _current_metrics(self) -> dict[str, float]:
        """Return the metrics of the current model, after evaluating and logging them if this step has none.

        Outside training, every call evaluates.
        """
        trainer = self._trainer
        # After training the model may be the best checkpoint, and not that of the last step.
        step = trainer.state.global_step if trainer.is_in_train else None
        if step is None or step != self._scored_step:
            self._scored_step = step
            self._metrics = self._schedule.evaluate(trainer.model, trainer.model_wrapped, step)
            if self._metrics:
                # Logging clears this flag, which would drop the training loss of the same step.
                should_log = trainer.control.should_log
                trainer.log(dict(self._metrics))
                trainer.control.should_log = should_log
        return self._metrics

    def _join_evaluations(self) -> None:
        """Patch the Trainer so that its evaluations include our metrics, and turn them on if they are off.

        A callback's `on_evaluate` would not do: callbacks are told of an evaluation in the order given, and
        only if there is a data set to evaluate.
        """
        trainer, args, handler = self._trainer, self._trainer.args, self._trainer.callback_handler
        evaluate, announce = trainer.evaluate, handler.on_evaluate
        uses_trainer_dataset = args.eval_strategy != "no"
        if not uses_trainer_dataset:
            steps = self._schedule.every_n_steps or (
                args.save_steps if args.save_strategy == "steps" else None
            )
            args.eval_strategy = type(args.eval_strategy)("steps" if steps else "epoch")
            args.eval_steps = steps

        def announce_with_ours(args: Any, state: Any, control: Any, metrics: Any, **others: Any) -> Any:
            """Add our metrics, ask for a save if they are the best so far, and then tell the callbacks."""
            if self._is_pending:  # add ours only once, even if there are several data sets
                self._is_pending = False
                metrics |= {self._monitored: nan}  # so that a failed evaluation chooses no checkpoint
                metrics |= {_as_eval(name): score for name, score in self._current_metrics().items()}
                control.should_save |= self._is_best(metrics[self._monitored])
            return announce(args, state, control, metrics, **others)

        def evaluate_with_ours(eval_dataset: Any = None, *arguments: Any, **options: Any) -> Any:
            """Run the Trainer's evaluation, or only ours if the Trainer has no data set to evaluate now."""
            if eval_dataset is not None:
                return evaluate(eval_dataset, *arguments, **options)
            self._is_pending = True
            trainer_dataset = trainer.eval_dataset
            is_empty = trainer_dataset is None or (
                isinstance(trainer_dataset, Sized) and not len(trainer_dataset)
            )
            if not is_empty and (uses_trainer_dataset or not trainer.is_in_train):
                return evaluate(None, *arguments, **options)
            metrics: dict[str, float] = {}
            trainer.control = handler.on_evaluate(args, trainer.state, trainer.control, metrics)
            return metrics

        trainer.evaluate, handler.on_evaluate = evaluate_with_ours, announce_with_ours

    def _is_best(self, score: float) -> bool:
        """Say whether to save a checkpoint because `score` is the best so far.

        The Trainer records a best score also at steps that it does not save. The answer is false outside
        training, and if saving is off.
        """
        args, best = self._trainer.args, self._trainer.state.best_metric
        if args.save_strategy == "no" or not self._trainer.is_in_train:
            return False
        return best is None or bool(score > best if args.greater_is_better else score < best)


def _as_eval(name: str) -> str:
    """Return a metric's name with the Trainer's prefix `eval_`, unless it has that already."""
    return name if name.startswith(_EVAL) else _EVAL + name
