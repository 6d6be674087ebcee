"""Compare two runs: the paired difference on each task, and the settings that differ."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mveb_sdk.errors import UsageError
from mveb_sdk.families.problem import Prediction
from mveb_sdk.ranking.item_intervals import CONFIDENCE, Estimate, check_confidence, estimate_of, mean_of
from mveb_sdk.ranking.metric_choice import stored_predictions, with_metric
from mveb_sdk.ranking.slices import column_named, no_such_column, part_of, split_by
from mveb_sdk.ranking.training_runs import run_at_step, training_runs
from mveb_sdk.results.in_memory import FinishedRun, stored_runs
from mveb_sdk.results.reading import StoredResult, StoredRun, read_results
from mveb_sdk.results.record import Scale
from mveb_sdk.wording import abridged, counted

logger = logging.getLogger(__name__)
_RECORDED_SETTINGS = {"decoder", "dtype", "reduced_precision", "devices", "batch_size", "limit", "seed"}


@dataclass(frozen=True)
class TaskDifference:
    """The scores of runs A and B on one task, slice or mean, and the difference between them.

    A slice is the part of a task whose items have one value in a column of the user's table.

    Attributes
    ----------
    task
        The task's name. For a mean, it is a title such as `Mean of 3 tasks`.
    a
        The score of run A, or `None` if it has none.
    b
        The score of run B, or `None` if it has none.
    difference
        The difference `b - a`, or `None` unless both runs scored the same items.
    interval
        The two ends of the confidence interval of `difference`, or `None` if it has none.
    note
        Why the difference or its interval is missing, or `None` if both are there.
    scale
        The range and direction of `a`.
    scale_b
        Those of `b`. They differ from `scale` only where the runs are not comparable.
    value
        For a slice, the value that its items have in the column. Otherwise it is `None`.
    """

    task: str
    a: float | None
    b: float | None
    difference: float | None = None
    interval: tuple[float, float] | None = None
    note: str | None = None
    scale: Scale = field(default_factory=Scale)
    scale_b: Scale = field(default_factory=Scale)
    value: str | None = None

    @property
    def better(self) -> str | None:
        """The better run, `"a"` or `"b"`. It is `None` if the interval is missing or includes zero."""
        if self.interval is None or self.interval[0] <= 0 <= self.interval[1]:
            return None
        return "b" if self.interval[0] * self.scale.sign > 0 else "a"


@dataclass(frozen=True)
class SettingDifference:
    """A setting that has different values in runs A and B.

    Attributes
    ----------
    name
        The setting's name, such as `num_frames` or `torch version`.
    a
        Its value in run A, or `None` if that run does not set it.
    b
        Its value in run B, or `None` if that run does not set it.
    """

    name: str
    a: Any
    b: Any


@dataclass(frozen=True)
class Comparison:
    """The differences between runs A and B, in their scores and in their settings.

    Attributes
    ----------
    a
        Run A.
    b
        Run B.
    tasks
        The difference on each task that either run has, with the shared tasks first.
    settings
        The settings that differ on the shared tasks.
    overall
        The difference in the mean over the comparable tasks that may be averaged, or `None` if there are
        none.
    slices
        The difference on each task for each value of the column `by`. It is empty without that argument.
    confidence
        The confidence of the intervals, such as 0.95.
    """

    a: StoredRun
    b: StoredRun
    tasks: Sequence[TaskDifference]
    settings: Sequence[SettingDifference]
    overall: TaskDifference | None = None
    slices: Sequence[TaskDifference] = ()
    confidence: float = CONFIDENCE


def compare(
    a: FinishedRun | StoredRun | str | Path,
    b: FinishedRun | StoredRun | str | Path,
    *,
    by: str | None = None,
    steps: tuple[int, int] | None = None,
    metric: str | None = None,
    confidence: float = CONFIDENCE,
    needs_shared_task: bool = True,
) -> Comparison:
    """Compare run `b` with run `a` on each task, with a confidence interval for each difference.

    The intervals are paired: both runs are compared on the same items. They need the predictions, so mteb's
    results get a difference without an interval.

    Parameters
    ----------
    a
        The run to compare against, such as the present model. Give a `Run`, a `StoredRun`, or a folder that
        holds one run.
    b
        The run to judge, in any of the same forms.
    by
        The name of a column of the user's table, to add a difference for each of its values. `None` adds
        none.
    steps
        The training steps of `a` and of `b`, which must then be folders that each hold a training run. They
        may be the same folder. With `None`, each folder must hold only one run.
    metric
        A metric to compare in place of the main score, by name or by title, such as `R@1`. Tasks that lack it
        are left out, with a warning. `None` compares the main scores.
    confidence
        The confidence of the intervals, between 0 and 1.
    needs_shared_task
        Whether it is an error if the runs share no task.

    Returns
    -------
    Comparison
        The differences `b - a` in the units of the scores, and the settings that differ.

    Raises
    ------
    UsageError
        If `a` or `b` is not exactly one run, if the runs share no task, or if the confidence is out of range.
        It is also raised for a column, a step or a metric that the runs lack, and for `by` with an estimate
        from `within`.

    Examples
    --------
    >>> from mveb_sdk import evaluate_many
    >>> from mveb_sdk.ranking.compare import compare
    >>> one, three = evaluate_many(["org/model"], "starter.zero-shot.v", frames=[1, 3], workers=0)
    >>> comparison = compare(one, three)
    >>> comparison.settings
    [SettingDifference(name='num_frames', a=1, b=3)]
    >>> low, high = comparison.overall.interval
    >>> low < 0 < high, comparison.overall.better
    (True, None)
    """
    check_confidence(confidence)
    run_a, run_b = (_one_run(run, step) for run, step in zip((a, b), steps or (None, None), strict=True))
    if metric:
        run_a, run_b = _by_metric(run_a, run_b, metric)
    shared = sorted(run_a.results.keys() & run_b.results.keys())
    if needs_shared_task and not shared:
        raise UsageError(f"{run_a.model} and {run_b.model} share no task. Evaluate both on the same ones.")
    tasks = []
    for task in dict.fromkeys([*shared, *run_a.results, *run_b.results]):
        result_a, result_b = run_a.results.get(task), run_b.results.get(task)
        if result_a and result_b:
            difference = replace(
                _difference(result_a, result_b, confidence),
                scale=result_a.scale,
                scale_b=result_b.scale,
            )
        else:
            scale = (result_a or run_b.results[task]).scale
            note = f"only in {'A' if result_a else 'B'}"
            score_a = result_a.score if result_a else None
            score_b = result_b.score if result_b else None
            difference = TaskDifference(task, score_a, score_b, None, None, note, scale, scale)
        tasks.append(difference)
    averaged = [task.task for task in tasks if task.difference is not None and task.scale.is_standard]
    overall = _overall(run_a, run_b, averaged, confidence) if averaged else None
    sliced = []
    if by is not None:
        if any(result.is_estimate for run in (run_a, run_b) for result in run.results.values()):
            raise UsageError("An estimate has too few clips to compare each value of --by.")
        comparable = [task.task for task in tasks if task.difference is not None]
        pairs = [(run_a.results[name], run_b.results[name]) for name in comparable]
        sliced = [
            part for result_a, result_b in pairs for part in _slices(result_a, result_b, by, confidence)
        ]
        if pairs and not sliced:
            raise no_such_column(by, (result for pair in pairs for result in pair))
    settings = _setting_differences(run_a, run_b, shared)
    return Comparison(run_a, run_b, tasks, settings, overall, sliced, confidence)


def _one_run(source: FinishedRun | StoredRun | str | Path, step: int | None) -> StoredRun:
    """Return the one run that `source` is or holds. Raise `UsageError` if there are more, or none.

    `step` picks a step from a training run's folder.
    """
    if isinstance(source, str | Path):
        return _run_in(source) if step is None else run_at_step(source, step)
    if step is not None:
        raise UsageError("`steps` picks runs from folders. Give the output folder, or leave `steps` out.")
    runs = _without_centred(stored_runs(source))
    if len(runs) != 1:
        raise UsageError(f"Compare one run with another. This gives {len(runs)} runs with results.")
    return runs[0]


def _by_metric(a: StoredRun, b: StoredRun, metric: str) -> tuple[StoredRun, StoredRun]:
    """Return both runs with `metric` as their main score, and warn of the tasks that do not have it.

    Raise `UsageError` if only one of a task's two results has it, since a gate would pass over that task.
    """
    rescored_a, rescored_b = with_metric([a, b], metric)
    for task in sorted(a.results.keys() & b.results.keys()):
        if (task in rescored_a.results) != (task in rescored_b.results):
            side = "B" if task in rescored_a.results else "A"
            raise UsageError(f"{side} has no {metric} on {task}. That takes predictions/ and every rank.")
    if not rescored_a.results:
        raise UsageError(f"A has no task with {metric}.")
    if left_out := sorted({*a.results, *b.results} - {*rescored_a.results, *rescored_b.results}):
        logger.warning("Not compared, for lack of %s: %s.", metric, abridged(left_out))
    return rescored_a, rescored_b


def _without_centred(runs: list[StoredRun]) -> list[StoredRun]:
    """Return the runs without the centred experiments that come with them, unless there is nothing else."""
    return [run for run in runs if not run.is_centred] or runs


def _slices(a: StoredResult, b: StoredResult, by: str, confidence: float) -> Iterator[TaskDifference]:
    """Yield the difference between two results for each value of the column `by`.

    Yield nothing if neither has that column, or if either lacks predictions. Both results must have the same
    items, so that one column serves both. That of `b`, the newer one, is preferred.
    """
    column = column_named(b, by) or column_named(a, by)
    if not (column and stored_predictions(a) and stored_predictions(b)):
        return
    rows_a, rows_b = split_by(a, column), split_by(b, column)
    for value in column["values"]:
        part_a, part_b = part_of(a, rows_a[value]), part_of(b, rows_b[value])
        difference = TaskDifference(a.task, None, None, note="its items give no score")
        if part_a and part_b:
            difference = _difference(part_a, part_b, confidence)
        yield replace(difference, scale=a.scale, scale_b=b.scale, value=value)


def _overall(a: StoredRun, b: StoredRun, tasks: Sequence[str], confidence: float) -> TaskDifference:
    """Return the difference between the runs' means over `tasks`, with an interval if every task has one."""
    mean_a, mean_b = (mean_of([estimate_of(run.results[task]) for task in tasks]) for run in (a, b))
    return _paired(f"Mean of {counted(len(tasks), 'task')}", mean_a, mean_b, confidence)


def _paired(name: str, a: Estimate, b: Estimate, confidence: float) -> TaskDifference:
    """Return the difference `b - a` of two scores on the same items, with its interval or why it has none."""
    scores = (name, a.score, b.score, b.score - a.score)
    lead = b.lead_over(a, confidence=confidence)
    if not lead:
        return TaskDifference(*scores, note=f"no interval: {a.why_no_interval or b.why_no_interval}")
    low, high = sorted((a.scale.sign * lead.low, a.scale.sign * lead.high))
    return TaskDifference(*scores, interval=(low, high))


def _run_in(folder: str | Path) -> StoredRun:
    """Read the one run in `folder`. Raise `UsageError`, with the choices, if it holds several."""
    runs = read_results(folder)
    # A revision's folder also holds its experiments, but a user who names it means the default run.
    named = [run for run in runs if run.folder.resolve() == Path(folder).expanduser().resolve()]
    named = named or _without_centred(runs)
    if len(named) > 1:
        choices = "".join(f"\n  {run.folder}" for run in named)
        steps = "two steps with --steps, or " if training_runs(named) else ""
        raise UsageError(f"{folder} holds {len(named)} runs. Name {steps}one of their folders:{choices}")
    return named[0]


def _difference(a: StoredResult, b: StoredResult, confidence: float) -> TaskDifference:
    """Return the difference between two results of one task, with its paired interval.

    Where the results are not comparable, or give no interval, the `note` says why.
    """
    rows_a, rows_b = stored_predictions(a), stored_predictions(b)
    if reason := _mismatch(a, b, rows_a, rows_b):
        return TaskDifference(a.task, a.score, b.score, note=f"not comparable: {reason}")
    if lacking := " and ".join(name for name, rows in (("A", rows_a), ("B", rows_b)) if not rows):
        note = f"no interval: no predictions for {lacking}"
        return TaskDifference(a.task, a.score, b.score, b.score - a.score, note=note)
    return _paired(a.task, estimate_of(a), estimate_of(b), confidence)


def _mismatch(
    a: StoredResult,
    b: StoredResult,
    rows_a: list[list[Prediction]] | None,
    rows_b: list[list[Prediction]] | None,
) -> str | None:
    """Return why two results are not comparable, in words, or `None` if they are."""

    def identities(entries: list[list[Prediction]]) -> object:
        # File names are left out: the revision of local data already covers its bytes, wherever they lie.
        return [[(row.id, row.item.text, row.item.modalities) for row in entry] for entry in entries]

    if difference := a.key.difference(b.key):
        return difference
    if list(a.entries) != list(b.entries):
        return "different splits or subsets"
    if rows_a and rows_b and identities(rows_a) != identities(rows_b):
        return "different items"
    return None


def _setting_differences(a: StoredRun, b: StoredRun, tasks: Sequence[str]) -> list[SettingDifference]:
    """Return the settings that differ between the runs on any of `tasks`, each difference once."""
    differences: list[SettingDifference] = []
    for task in tasks:
        # mteb's files record no settings, and what is unknown is no difference.
        are_recorded = bool(a.results[task].record and b.results[task].record)
        settings_a, settings_b = (_settings(run, run.results[task], are_recorded) for run in (a, b))
        for name in settings_a | settings_b:
            difference = SettingDifference(name, settings_a.get(name), settings_b.get(name))
            if difference.a != difference.b and difference not in differences:
                differences.append(difference)
    return differences


def _settings(run: StoredRun, result: StoredResult, with_record: bool) -> dict[str, Any]:
    """Return the settings that made a result, by name.

    `with_record` adds what only our own files record, such as the sampling and the library versions.
    """
    settings = {"model": run.model, "revision": run.revision, **run.experiment, "protocol": result.protocol}
    if with_record and (record := result.record):
        settings |= record.sampling.model_dump() | record.model_dump(include=_RECORDED_SETTINGS)
        settings |= {f"{package} version": version for package, version in record.versions.items()}
    return settings
