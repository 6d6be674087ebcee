"""Curves of score against training step, which mark the steps that are within noise of the best."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from mveb_sdk.errors import UsageError
from mveb_sdk.ranking.item_intervals import Estimate, Interval, estimate_of, mean_of
from mveb_sdk.ranking.score_table import with_settings
from mveb_sdk.ranking.training_runs import TrainingRun, training_runs
from mveb_sdk.results.reading import StoredRun
from mveb_sdk.results.record import Scale


@dataclass(frozen=True)
class StepPoint:
    """The score at one training step.

    Attributes
    ----------
    step
        The training step.
    score
        The score at that step.
    interval
        The 95% interval of the score, or `None` if it has none.
    is_within_noise
        Whether this step cannot be told from the best one, or `None` without intervals. The two are compared
        on the same clips, with a correction for the number of steps.
    """

    step: int
    score: float
    interval: Interval | None
    is_within_noise: bool | None


@dataclass(frozen=True)
class StepCurve:
    """One training run's score at each step, on one task or as the mean over tasks.

    Attributes
    ----------
    label
        The model's name, with whatever tells this training run from the others.
    task
        The task's name, or `None` for the mean.
    metric
        The name of the task's main metric, or words such as `mean of 3 tasks`.
    scale
        The range and direction of the scores.
    points
        The points, in order of step.
    best
        The point with the best score.
    notes
        Sentences that say which steps were left out, and why.
    """

    label: str
    task: str | None
    metric: str
    scale: Scale
    points: Sequence[StepPoint]
    best: StepPoint
    notes: Sequence[str]


@dataclass(frozen=True)
class StepCurves:
    """The curves of all training runs.

    Attributes
    ----------
    curves
        For each training run, the curve of its mean if it has one, and then that of each task.
    """

    curves: Sequence[StepCurve]


def step_curves(runs: Sequence[StoredRun], tasks: Collection[str] = ()) -> StepCurves:
    """Return the curves of score against step for each training run of two steps or more.

    Each task gets a curve. So does the mean, if at least two tasks may be averaged.

    Parameters
    ----------
    runs
        The stored runs, as `read_results` returns them. Only those that have a `step` count.
    tasks
        A list of the names of the tasks that count. If it is empty, all do.

    Returns
    -------
    StepCurves
        The curves, which mark the steps that are within noise of the best.

    Raises
    ------
    UsageError
        If there is no curve.

    Examples
    --------
    >>> from mveb_sdk import Evaluator, load_model
    >>> from mveb_sdk.ranking.curves import step_curves
    >>> from mveb_sdk.results.reading import read_results
    >>> model = load_model("org/model")
    >>> evaluator = Evaluator("starter.zero-shot.v", output="out", workers=0)
    >>> for step in (0, 100):
    ...     metrics = evaluator(model, step=step)  # train the model between these calls
    >>> (curve,) = step_curves(read_results("out")).curves
    >>> [(point.step, point.is_within_noise) for point in curve.points]
    [(0, True), (100, True)]
    """
    curves, seen = [], Counter[str]()
    for training in training_runs(runs):
        if len(training.steps) <= 1:
            continue
        label = with_settings(training.model, training.settings)
        seen[label] += 1
        curves += _curves(training, label if seen[label] == 1 else f"{label} #{seen[label]}", tasks)
    if not curves:
        raise UsageError(
            "These results hold no training run of two steps or more. Call an Evaluator with step=, "
            "or give --checkpoint a pattern."
        )
    return StepCurves(curves)


def _curves(training: TrainingRun, label: str, tasks: Collection[str]) -> list[StepCurve]:
    """Return one training run's curve on each task, led by the curve of the mean if there is one.

    The mean needs two tasks on the standard scale, and has only the steps that have all such tasks.
    """
    result_counts = Counter(
        task for run in training.steps.values() for task in run.results if not tasks or task in tasks
    )
    results = {task: training.results(task) for task in sorted(result_counts)}
    scores = {
        task: {step: estimate_of(result) for step, result in by_step.items()}
        for task, by_step in results.items()
    }
    notes = []
    if training.superseded:
        steps = ", ".join(map(str, training.superseded))
        notes.append(f"Training started again, so earlier results are left out: step {steps}.")
    curves = []
    for task, by_step in results.items():
        left_out = result_counts[task] - len(by_step)
        task_notes = (
            [f"Steps left out for other data or another definition of {task}: {left_out}."]
            if left_out
            else []
        )
        record = next(iter(by_step.values())).record
        curves.append(
            _curve(label, task, record.main_score if record else "", scores[task], notes + task_notes)
        )
    averaged = [scores[curve.task] for curve in curves if curve.task and curve.scale.is_standard]
    complete_steps = [step for step in training.steps if all(step in column for column in averaged)]
    if len(averaged) > 1 and complete_steps:
        means = {step: mean_of([column[step] for column in averaged]) for step in complete_steps}
        curves.insert(0, _curve(label, None, f"mean of {len(averaged)} tasks", means, notes))
    return curves


def _curve(
    label: str, task: str | None, metric: str, scores: Mapping[int, Estimate], notes: Sequence[str]
) -> StepCurve:
    """Build a curve from the score at each step, and compare each step with the best one."""
    best = max(scores, key=lambda step: scores[step].scale.sign * scores[step].score)
    points = {}
    for step, estimate in scores.items():
        is_beaten = scores[best].beats(estimate, comparisons=max(1, len(scores) - 1))
        is_within_noise = not is_beaten if estimate.has_interval and scores[best].has_interval else None
        points[step] = StepPoint(step, estimate.score, estimate.interval(), is_within_noise)
    return StepCurve(label, task, metric, scores[best].scale, list(points.values()), points[best], notes)
