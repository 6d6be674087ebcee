"""Curves of score against the number of frames, from the runs of a frame sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from mveb_sdk.errors import UsageError
from mveb_sdk.ranking.score_table import RankedRun, ScoreTable, with_settings
from mveb_sdk.results.reading import StoredResult
from mveb_sdk.results.record import Scale
from mveb_sdk.results.task_key import TaskKey
from mveb_sdk.rules import RULES
from mveb_sdk.wording import abridged

_FRAME_SETTINGS = ("num_frames", "fps", "max_frames", "min_frames")


@dataclass(frozen=True)
class FramePoint:
    """A model's scores at one number of frames.

    Attributes
    ----------
    frames
        The number of frames that were taken from each clip.
    scores
        The score of each task, by the task's name.
    """

    frames: int
    scores: Mapping[str, float]

    @property
    def mean(self) -> float:
        """The mean of the tasks' scores at this number of frames."""
        return fmean(self.scores.values())


@dataclass(frozen=True)
class FrameCurve:
    """One model's scores at several numbers of frames.

    Attributes
    ----------
    label
        The model's name, with whatever tells this curve from the others.
    points
        The points, fewest frames first. All are on the same tasks and data.
    scale
        The range and direction of the scores.
    metric_label
        The name and metric of the curve's one task, if that cannot be averaged with others. Otherwise it is
        `None`.
    """

    label: str
    points: Sequence[FramePoint]
    scale: Scale
    metric_label: str | None


@dataclass(frozen=True)
class FrameCurves:
    """The curves of all frame sweeps, and the models that cannot be swept.

    Attributes
    ----------
    curves
        The curves.
    fixed
        The models whose architecture takes only one number of frames, by name, each with that number.
    """

    curves: Sequence[FrameCurve]
    fixed: Mapping[str, int]


class _Sweep(NamedTuple):
    """What the results on one curve have in common."""

    label: str
    revision: str | None
    protocol: str
    own_scale: str | None
    """The name of a task that cannot be averaged with others. `None` for tasks on the standard scale."""


def frame_curves(table: ScoreTable) -> FrameCurves:
    """Return a curve of score against frames for each set of runs that differ only in their frames.

    A curve covers the tasks that were run at the same numbers of frames, of which there must be at least two.

    Parameters
    ----------
    table
        The scores, from `Results.table` or `score_table`.

    Returns
    -------
    FrameCurves
        The curves, and the user's models that take a fixed number of frames.

    Raises
    ------
    UsageError
        If there is no curve, and no model with a fixed number of frames either.

    Examples
    --------
    >>> from mveb_sdk import Results, evaluate_many
    >>> from mveb_sdk.ranking.frames import frame_curves
    >>> runs = evaluate_many(["org/model"], "starter.zero-shot.v", frames=[1, 3], workers=0)
    >>> (curve,) = frame_curves(Results(runs).table()).curves
    >>> [(point.frames, point.mean) for point in curve.points]
    [(1, 0...), (3, 0...)]
    """
    scores: dict[tuple[_Sweep, str, TaskKey], dict[int, float]] = {}
    for ranked_run in table.ranked_runs:
        run = ranked_run.run
        settings = run.settings_without(_FRAME_SETTINGS)
        for task in table.tasks:
            result = run.results.get(task.name)
            if result and task.has_score(result) and (count := _frames(ranked_run, result)):
                sweep = _Sweep(
                    with_settings(run.model, settings),
                    run.revision,
                    result.protocol,
                    None if task.scale.is_standard else task.name,
                )
                by_count = scores.setdefault((sweep, task.name, result.key), {})
                by_count.setdefault(count, task.score(run))
    groups: dict[tuple[_Sweep, tuple[int, ...]], dict[str, dict[int, float]]] = {}
    for (sweep, name, _), by_count in scores.items():
        if len(by_count) > 1:
            groups.setdefault((sweep, tuple(sorted(by_count))), {}).setdefault(name, by_count)
    curves = []
    by_name = {task.name: task for task in table.tasks}
    for (sweep, counts), tasks in groups.items():
        alike = [
            other for other, _ in groups if (other.label, other.own_scale) == (sweep.label, sweep.own_scale)
        ]
        label = sweep.label
        if len(set(alike)) > 1:
            label += f" @{(sweep.revision or 'no revision')[:12]}, {sweep.protocol} protocol"
        if alike.count(sweep) > 1 or sweep.own_scale:
            label += f" on {abridged(list(tasks), 1)}"
        points = [FramePoint(count, {name: tasks[name][count] for name in tasks}) for count in counts]
        if sweep.own_scale:
            only_task = by_name[sweep.own_scale]
            curves.append(FrameCurve(label, points, only_task.scale, only_task.metric_label))
        else:
            curves.append(FrameCurve(label, points, Scale(), None))
    fixed = {
        ranked_run.run.model: ranked_run.spec.sampling.num_frames or 0
        for ranked_run in table.ranked_runs
        if ranked_run.spec and ranked_run.spec.fixed_frames and not ranked_run.run.published
    }
    if not curves and not fixed:
        raise UsageError(
            "No model has a task at two frame counts. Run `mveb-sdk evaluate --frames 1,8,16,32,64` first."
        )
    return FrameCurves(curves, fixed)


def _frames(ranked_run: RankedRun, result: StoredResult) -> int | None:
    """Return the number of frames that a result took from each clip, or `None` if none is known.

    mteb's files do not record it, so it comes from the run's settings, or else from the model's spec.
    """
    if result.record:
        return result.record.sampling.num_frames
    settings = ranked_run.run.experiment
    if not settings and ranked_run.spec and result.protocol != "unknown":
        return RULES[result.protocol].sampling(ranked_run.spec).num_frames
    count = settings.get("num_frames")
    return count if isinstance(count, int) else None
