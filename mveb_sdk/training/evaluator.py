"""The evaluator for a model in training."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import Unpack, cast

import torch.distributed as dist
from pydantic import NonNegativeFloat, PositiveInt
from torch.nn import Module

from mveb_sdk.embedders.feed import InputCache
from mveb_sdk.encoders import Encoder
from mveb_sdk.encoders.spec import checked, checked_list
from mveb_sdk.errors import DataError, UsageError
from mveb_sdk.families.lookup import get_family
from mveb_sdk.families.metric import WHERE_METRICS_ARE, Metric
from mveb_sdk.ranking.item_intervals import full_score_interval
from mveb_sdk.results.layout import experiment_name
from mveb_sdk.results.record import Scale, TaskResult
from mveb_sdk.rules import RULES
from mveb_sdk.runner.evaluate import Tasks, resolve_tasks, run_experiments
from mveb_sdk.runner.experiments import build_experiments
from mveb_sdk.runner.options import EvaluatorOptions
from mveb_sdk.runner.pipeline import KeptBetweenRuns
from mveb_sdk.runner.run import Run, TasksFailedError
from mveb_sdk.runner.settings import Settings
from mveb_sdk.tasks.task import Task
from mveb_sdk.training.history import Basis, History
from mveb_sdk.wording import abridged

logger = logging.getLogger(__name__)
_MEAN = "mean"
_VALIDATION = "validation"


class Evaluator:
    """Score a live model on the same tasks again and again, such as from a training loop.

    Build it once, and call it with the model at each step that you want to score. It keeps the tasks' data
    and the preprocessed inputs between calls, so later calls cost only the forward pass and the scoring. The
    model runs in eval mode and without gradients. Afterwards, its modes and the random state are as before.

    Where your own data has validation rows, it scores those and not the test rows, since a checkpoint that is
    chosen on the test rows would score too high there. The option `split` overrides that.

    Parameters
    ----------
    tasks
        The tasks, as `evaluate` takes them: a benchmark, a task's name, a task file or a `Task`, or a list of
        them.
    frames
        The number of frames to take from each clip. `None` keeps the sampling of the model's spec.
    metrics
        Metrics to give besides each task's main score, by name or by title, such as `"R@1"` or
        `["R@1", "MedR"]`. Each is given for the tasks that have it.
    input_cache_gb
        The most memory, in GB, for the preprocessed inputs that are kept between calls. Inputs that do not
        fit are decoded again at each call.
    prefix
        The start of the name of every metric.
    **options
        The options of `evaluate`, with the same defaults, except as follows. Give `step` and `fingerprint`
        with each call, and not here. `checkpoint`, `device`, `devices` and `dtype` are refused, at the latest
        by the first call, since a live model is run as it is. `center` has no effect, since centred queries
        are not tried during training. With `within`, every call scores the same sample. Give `output` to keep
        the results and the `history` on disk.

    Other Parameters
    ----------------
    audio_seconds
        One or several lengths of sound to read, as for `evaluate_many`. Each after the first adds its own
        metrics.
    control
        The controls to score too, as for `evaluate_many`. Each adds metrics such as
        `mveb/mean/control_one-frame`.
    dimensions
        Smaller sizes of the vectors to score too, as for `evaluate_many`. Each adds metrics such as
        `mveb/mean/dimensions_64`.
    precision
        Lower precisions of the vectors to score too, as for `evaluate_many`. Each adds metrics such as
        `mveb/mean/precision_int8`.
    outputs
        Further outputs of the model to score too, as for `evaluate_many`. Each adds its own metrics.

    Attributes
    ----------
    tasks
        The tasks, as a list of `Task` objects.
    prefix
        The start of the name of every metric.
    splits
        The split that each task was scored on, by the task's name. It is empty before the first call.

    Raises
    ------
    UsageError
        If a task, an option or a metric is unknown or invalid, or if a task is named `mean` or `step`.
    StorageError
        If the `output` folder holds a history that cannot be read.

    Examples
    --------
    >>> import torch
    >>> from mveb_sdk import ALL_CONTEXT, Evaluator, ModelSpec, Sampling
    >>> class Model(torch.nn.Module):
    ...     spec = ModelSpec(
    ...         name="me/head", modalities={"video"}, sampling=Sampling(num_frames=2), ignores=ALL_CONTEXT
    ...     )
    ...
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.head = torch.nn.Linear(3, 8)
    ...
    ...     def encode_video(self, clips, context):
    ...         colours = [torch.tensor(clip.frames).float().mean(dim=(0, 1, 2)) for clip in clips]
    ...         return self.head(torch.stack(colours) / 255)
    >>> model = Model()
    >>> evaluator = Evaluator("starter.classification.v", workers=0)
    >>> for step in (0, 100):
    ...     metrics = evaluator(model, step=step)  # train the model between these calls
    >>> metrics
    {'mveb/starter.classification.v': 0..., 'mveb/mean': 0...}
    >>> [row["step"] for row in evaluator.history]
    [0, 100]
    """

    def __init__(
        self,
        tasks: Tasks,
        *,
        frames: int | None = None,
        metrics: str | Sequence[str] = (),
        input_cache_gb: float = 4.0,
        prefix: str = "mveb/",
        **options: Unpack[EvaluatorOptions],
    ) -> None:
        for name in ("fingerprint", "step"):
            if options.get(name) is not None:
                raise UsageError(f"Weights change between calls, so give the {name} with each call.")
        self.tasks, self.prefix = resolve_tasks(tasks), checked("prefix", prefix, str)
        if taken := {task.name for task in self.tasks} & {_MEAN, "step"}:
            raise UsageError(f"A task named {min(taken)!r} would pass for the {min(taken)}. Rename it.")
        self._further = _further_metrics(self.tasks, checked_list("metrics", metrics, str))
        self._frames = [] if frames is None else [checked("frames", frames, PositiveInt)]
        self._settings = Settings(**options, is_in_training=True)  # type: ignore[arg-type]
        input_cache_gb = checked("input_cache_gb", input_cache_gb, NonNegativeFloat)
        self._kept = KeptBetweenRuns(InputCache(limit_bytes=input_cache_gb * 1e9), data={})
        self._history = History(self._settings, self._frames, [task.name for task in self.tasks])
        self._validates: dict[str, bool] = {}
        self.splits: dict[str, str] = {}

    def __call__(
        self,
        model: Encoder | Module,
        *,
        step: int | None = None,
        fingerprint: str | None = None,
        distributed: bool | None = None,
    ) -> dict[str, float]:
        """Evaluate the model, and return its metrics as a flat dict that any logger takes.

        Parameters
        ----------
        model
            The live encoder, which may be wrapped in `DistributedDataParallel`. It runs on its own device and
            in its own precision. Under FSDP, it must be or hold the outermost sharded module.
        step
            The training step, under which the scores are added to `history`. With `None`, they are not added,
            and in an `output` folder they stand as a run of their own, beside the training run.
        fingerprint
            Your name for the present state of the weights. The vectors are then cached, and reused by a later
            call with the same name, so give a new name whenever the model changes. With `None`, no vectors
            are kept.
        distributed
            Whether the ranks of `torch.distributed` share the work. Every rank must then make this call, and
            all get the metrics. `None` takes the evaluator's option `distributed`, which is false by default.

        Returns
        -------
        dict[str, float]
            The scores, by the names in the notes below. Most scores are fractions from 0 to 1. A task whose
            inputs the model cannot take is skipped, and has no score.

        Raises
        ------
        TasksFailedError
            If a task fails. It is raised once the others are done, and `evaluator.metrics(*error.runs)` gives
            their scores. Dropout or updates of batch normalization that eval mode does not stop make a task
            fail.
        UsageError
            If the model is no encoder or can run none of the tasks, or if an option does not apply to it.

        Notes
        -----
        With the default `prefix`, the metrics have these names.

        | Name | Value |
        |---|---|
        | `mveb/TASK` | The task's main score. |
        | `mveb/mean` | The mean of the main scores that are fractions and better when higher. |
        | `mveb/TASK/METRIC` | One of the further `metrics`, as in `mveb/TASK/R@1`. |
        | `mveb/mean/METRIC` | Its mean over the tasks that have it, if it is such a fraction. |
        | `mveb/TASK/low`, `mveb/TASK/high` | With `within`, the 95% interval of the full score. |
        | `mveb/mean/low`, `mveb/mean/high` | With `within`, that of the mean. |

        The means are left out if a task fails. They are also left out, with a warning, if the tasks or their
        items are not those of the first call, since that would look like a change in the model. The names of
        each further experiment end in its settings, as in `mveb/mean/dimensions_64`.
        """
        return self.metrics(*self._runs(model, step, fingerprint, distributed))

    def run(
        self,
        model: Encoder | Module,
        *,
        step: int | None = None,
        fingerprint: str | None = None,
        distributed: bool | None = None,
    ) -> Run:
        """Evaluate the model as a call of the evaluator does, but return the whole run.

        Parameters
        ----------
        model
            The live encoder, which may be wrapped in `DistributedDataParallel`.
        step
            The training step, under which the scores are added to `history`. With `None`, they are not added,
            and in an `output` folder they stand as a run of their own, beside the training run.
        fingerprint
            Your name for the present state of the weights, under which the vectors are cached. With `None`,
            no vectors are kept.
        distributed
            Whether the ranks of `torch.distributed` share the work. Every rank must then make this call, and
            all get the run. `None` takes the evaluator's option `distributed`.

        Returns
        -------
        Run
            The run, with each task's result and predictions. If the options give several runs, it is the
            first.

        Raises
        ------
        TasksFailedError
            If a task fails. It is raised once the others are done.
        UsageError
            If the model is no encoder or can run none of the tasks, or if an option does not apply to it.
        """
        return self._runs(model, step, fingerprint, distributed)[0]

    @property
    def history(self) -> list[dict[str, float]]:
        """The metrics of each call that gave a `step`, as one dict for each step, in order of step.

        Each dict also has the key `step`. Only the model that was evaluated last is shown, and models are
        told apart by their spec's name. With the option `output`, the history is stored in that folder, and a
        new evaluator with the same tasks and settings goes on with it. If training goes back to an earlier
        step with other weights, the later steps of the first attempt are left out.
        """
        return [
            {"step": step, **{self.prefix + name: score for name, score in scores.items()}}
            for step, scores in self._history.scores().items()
        ]

    def metrics(self, run: Run, *others: Run) -> dict[str, float]:
        """Return a run's scores as the flat dict of metrics that calling the evaluator gives.

        Parameters
        ----------
        run
            A run of this evaluator, from its method `run` or from a `TasksFailedError`.
        *others
            The further runs of the same evaluation, which options such as `control` or `dimensions` give. The
            names of their metrics end in a slash and the settings that differ from `run`.

        Returns
        -------
        dict[str, float]
            The scores, by names that start with `prefix`.
        """
        return {self.prefix + name: score for name, score in self._scores([run, *others]).items()}

    def higher_is_better(self, metric: str) -> bool | None:
        """Say whether a higher value of one of this evaluator's metrics is better.

        Parameters
        ----------
        metric
            The metric's whole name, such as `mveb/mean`.

        Returns
        -------
        bool | None
            True if higher is better, and false if lower is, as for a median rank. It is `None` if the name
            does not start with this evaluator's prefix and then `mean` or one of its tasks.
        """
        # The further metrics come first, since their names start with a task's.
        directions = {
            f"{task}/{word}": each.higher_is_better
            for word, by_task in self._further.items()
            for task, each in by_task.items()
        }
        directions |= {_MEAN: True} | {task.name: task.metric.higher_is_better for task in self.tasks}
        for name, direction in directions.items():
            if metric == self.prefix + name or metric.startswith(f"{self.prefix}{name}/"):
                return direction
        return None

    def _runs(
        self, model: Encoder | Module, step: int | None, fingerprint: str | None, distributed: bool | None
    ) -> list[Run]:
        """Evaluate the model, record the scores, and return one run for each experiment.

        Raises `TasksFailedError`, after recording, if any task failed.
        """
        is_shared = self._settings.distributed if distributed is None else distributed
        if not is_shared and distributed is None and _others_wait_in_nccl():
            logger.warning(
                "This rank evaluates alone, and NCCL ends a job whose ranks wait 10 minutes for one. Call "
                "it on every rank with distributed=True, or raise the timeout and pass distributed=False."
            )
        settings = self._settings.replace(step=step, fingerprint=fingerprint, distributed=is_shared)
        # A module without a spec is a wrapper, such as DDP's, which `build_experiments` looks into.
        experiments = build_experiments([cast("Encoder", model)], self._frames, settings)
        if step is not None:
            experiments = [
                replace(experiment, evaluator=self._history.evaluator) for experiment in experiments
            ]
        runs = run_experiments(experiments, self._scored_tasks(), settings, self._kept)
        self.splits |= {task: result.entries[0].split for task, result in runs[0].results.items()}
        self._remember(runs, settings)
        if any(run.failed for run in runs):
            raise TasksFailedError(runs)
        return runs

    def _scored_tasks(self) -> list[Task]:
        """Return the tasks, on their validation rows where they have some and no split was asked for.

        A checkpoint that is chosen on the test rows would make its test score too high.
        """
        settings = self._settings
        if settings.split:
            return list(self.tasks)
        undecided = [task for task in self.tasks if task.name not in self._validates]
        for task in undecided:
            with suppress(DataError):  # the task then fails as it is read, and the next call looks again
                self._validates[task.name] = task.has_validation_rows(settings.protocol, settings.cache_dir)
        if names := [task.name for task in undecided if self._validates.get(task.name)]:
            logger.warning(
                'The evaluator scores the validation rows of %s. Pass split="test" for the test rows.',
                abridged(names),
            )
        rules = RULES[settings.protocol]
        return [
            task.as_asked(rules, _VALIDATION, None) if self._validates.get(task.name) else task
            for task in self.tasks
        ]

    def _remember(self, runs: Sequence[Run], settings: Settings) -> None:
        """Add the runs' scores to the history if they have a step.

        Warn if the mean is left out because the data has changed, or if going back to an earlier step drops
        later ones.
        """
        model = runs[0].spec.name
        basis = self._basis(runs[0])
        if basis and not self._history.agrees(model, basis):
            logger.warning(
                "%s%s is left out: the tasks or their items are not those of the first evaluation, so it "
                "would look like a change in the model.",
                self.prefix,
                _MEAN,
            )
        if settings.step is not None:
            is_writer = not settings.distributed or dist.get_rank() == 0
            identity = next((result.record.weights for result in runs[0].results.values()), None)
            earlier_steps = self._history.scores().keys()
            self._history.add(model, settings.step, self._scores(runs), identity, is_writer)
            dropped = [step for step in earlier_steps - self._history.scores().keys() if step > settings.step]
            if dropped and is_writer:
                logger.warning(
                    "Training went back to step %d, so the %d later steps of its earlier attempt leave the "
                    "history and the curves. Their files stay.",
                    settings.step,
                    len(dropped),
                )

    def _scores(self, runs: Sequence[Run]) -> dict[str, float]:
        """Return the runs' task scores and means by name, without the prefix.

        The names of each run after the first end in what sets it apart. A run has no mean if a task failed,
        or if its basis is not that of the model's first evaluation.
        """
        first = runs[0]
        scores: dict[str, float] = {}
        for run in runs:
            run_scores = run.scores
            results = {task: [result] for task, result in run.results.items()}
            basis = self._basis(run)
            if basis and self._history.agrees(first.spec.name, basis):
                run_scores[_MEAN] = fmean(run_scores[task] for task in basis)
                results[_MEAN] = [run.results[task] for task in basis]
            for name in results if self._settings.within else ():
                interval = full_score_interval(results[name])
                run_scores |= {f"{name}/low": interval.low, f"{name}/high": interval.high}
            run_scores |= self._further_scores(run, has_mean=_MEAN in run_scores)
            differences = {
                key: value for key, value in run.experiment.items() if first.experiment.get(key) != value
            }
            suffix = "" if run is first else f"/{experiment_name(differences) or run.spec.name}"
            scores |= {name + suffix: score for name, score in run_scores.items()}
        return scores

    def _further_scores(self, run: Run, has_mean: bool) -> dict[str, float]:
        """Return the run's scores by the further metrics, and if `has_mean` the means of the fractions."""
        scores: dict[str, float] = {}
        for word, by_task in self._further.items():
            found = {}
            for task in (task for task in by_task if task in run.results):
                score = _score_by(by_task[task], run.results[task])
                if score is None:
                    logger.warning("%s gives no %s, so it is left out.", task, word)
                else:
                    found[task] = score
            are_fractions = all(Scale.of(metric).is_standard for metric in by_task.values())
            if has_mean and are_fractions and found.keys() == by_task.keys():
                found[_MEAN] = fmean(found.values())
            scores |= {f"{name}/{word}": score for name, score in found.items()}
        return scores

    def _basis(self, run: Run) -> Basis:
        """Return the tasks that count in the run's mean, each with what it was measured on.

        The result is empty if any task failed.
        """
        fractions = [result for result in run.results.values() if result.record.scale.is_standard]
        # A Hub data set has one revision for all of its splits.
        marks = {task: f" {_VALIDATION}" for task, validates in self._validates.items() if validates}
        return (
            {}
            if run.failed
            else {each.task: _measured(each) + marks.get(each.task, "") for each in fractions}
        )


def _further_metrics(tasks: Sequence[Task], words: Sequence[str]) -> dict[str, dict[str, Metric]]:
    """Return the metric that each word means for each task that has it, by the word and then by task.

    Raise `UsageError` for a word that no task knows.
    """
    further = {}
    for word in words:
        called = {task.name: get_family(task.family).metric_called(word) for task in tasks}
        further[word] = {task: metric for task, metric in called.items() if metric}
        if not further[word]:
            raise UsageError(f"No task here has the metric {word!r}. {WHERE_METRICS_ARE}")
    return further


def _score_by(metric: Metric, result: TaskResult) -> float | None:
    """Return a result's score by this metric, or `None` if it cannot be had."""
    scores = []
    for scored in (entry.scored for entry in result.entries):
        score = scored.metrics.get(metric.name)
        score = metric.from_predictions(scored.predictions) if score is None else score
        if score is None:
            return None
        scores.append(score)
    return fmean(scores)


def _measured(result: TaskResult) -> str:
    """Return what a result was measured on: its data's revision, and its protocol unless that follows mteb.

    The protocol is named because the same data gives another score under the protocol `own`. An estimate
    adds the share that was sampled.
    """
    rules = RULES[result.record.protocol]
    sample = f" {result.record.sample.share:.6f}" if result.record.sample else ""
    return result.dataset_revision + ("" if rules.follows_mteb else f" {rules.name}") + sample


def _others_wait_in_nccl() -> bool:
    """Say whether this process is one of several ranks in a group that uses NCCL."""
    has_group = dist.is_available() and dist.is_initialized()
    return has_group and dist.get_world_size() > 1 and "nccl" in str(dist.get_backend_config())
