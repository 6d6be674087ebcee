"""Two runs side by side: paired differences per task, and the settings that differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mveb_sdk.errors import UsageError
from mveb_sdk.families.problem import Prediction
from mveb_sdk.ranking.item_intervals import (
    RESAMPLES,
    check_settings,
    difference_interval,
    estimates,
    interval,
    mean_of,
    stored_predictions,
)
from mveb_sdk.ranking.slices import column_named, no_such_column, part_of, split_by
from mveb_sdk.ranking.training_runs import run_at_step, training_runs
from mveb_sdk.results.in_memory import FinishedRun, stored_runs
from mveb_sdk.results.reading import StoredResult, StoredRun, read_results
from mveb_sdk.results.record import Scale

_RECORDED_SETTINGS = {"decoder", "dtype", "reduced_precision", "devices", "batch_size", "limit", "seed"}


@dataclass(frozen=True)
class TaskDifference:
    task: str
    a: float | None
    b: float | None
    difference: float | None = None
    """`b - a`. `None` unless both runs scored the same items."""
    interval: tuple[float, float] | None = None
    note: str | None = None
    """Why the difference or its interval is missing."""
    scale: Scale = field(default_factory=Scale)
    scale_b: Scale = field(default_factory=Scale)
    """Of `b`. It is another than `scale` only where the runs are not comparable."""
    value: str | None = None
    """For a slice, that of its column."""
    units: int = 0
    """How many independent clips or groups the interval rests on."""

    @property
    def better(self) -> str | None:
        """`"a"` or `"b"` where the interval leaves out zero."""
        if self.interval is None or self.interval[0] <= 0 <= self.interval[1]:
            return None
        return "b" if self.interval[0] * self.scale.sign > 0 else "a"


@dataclass(frozen=True)
class SettingDifference:
    name: str
    a: Any
    b: Any


@dataclass(frozen=True)
class Comparison:
    a: StoredRun
    b: StoredRun
    tasks: Sequence[TaskDifference]
    settings: Sequence[SettingDifference]
    overall: TaskDifference | None = None
    """Of the mean over the comparable tasks that are scored out of 100, if there are any."""
    slices: Sequence[TaskDifference] = ()
    confidence: float = 0.95


def compare(
    a: FinishedRun | StoredRun | str | Path,
    b: FinishedRun | StoredRun | str | Path,
    *,
    by: str | None = None,
    steps: tuple[int, int] | None = None,
    confidence: float = 0.95,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Comparison:
    """Each of `a` and `b` is a run, or a folder that holds one. With `steps`, a training run's folder."""
    check_settings(confidence, resamples, seed)
    first, second = (_one_run(run, step) for run, step in zip((a, b), steps or (None, None), strict=True))
    shared = sorted(first.results.keys() & second.results.keys())
    if not shared:
        raise UsageError(f"{first.model} and {second.model} share no task. Evaluate both on the same ones.")
    tasks = []
    for task in dict.fromkeys([*shared, *first.results, *second.results]):
        x, y = first.results.get(task), second.results.get(task)
        if x and y:
            found = replace(_difference(x, y, confidence, resamples, seed), scale=x.scale, scale_b=y.scale)
        else:
            scale, note = (x or second.results[task]).scale, f"only in {'A' if x else 'B'}"
            found = TaskDifference(
                task, x.score if x else None, y.score if y else None, None, None, note, scale, scale
            )
        tasks.append(found)
    averaged = [task.task for task in tasks if task.difference is not None and task.scale.is_standard]
    overall = _overall(first, second, averaged, confidence, seed) if averaged else None
    sliced = []
    if by is not None:
        pairs = [(first.results[t.task], second.results[t.task]) for t in tasks if t.difference is not None]
        sliced = [each for x, y in pairs for each in _slices(x, y, by, confidence, resamples, seed)]
        if pairs and not sliced:
            raise no_such_column(by, (result for pair in pairs for result in pair))
    settings = _setting_differences(first, second, shared)
    return Comparison(first, second, tasks, settings, overall, sliced, confidence)


def _one_run(given: FinishedRun | StoredRun | str | Path, step: int | None) -> StoredRun:
    if isinstance(given, str | Path):
        return _run_in(given) if step is None else run_at_step(given, step)
    runs = stored_runs(given)
    if len(runs) != 1:
        raise UsageError(f"Compare one run with another. This gives {len(runs)} runs with results.")
    return runs[0]


def _slices(
    a: StoredResult, b: StoredResult, by: str, confidence: float, resamples: int, seed: int
) -> Iterator[TaskDifference]:
    """Both have the same items, so the newer table's column serves both."""
    column = column_named(b, by) or column_named(a, by)
    if not (column and stored_predictions(a) and stored_predictions(b)):
        return
    rows_a, rows_b = split_by(a, column), split_by(b, column)
    for value in column["values"]:
        x, y = part_of(a, rows_a[value]), part_of(b, rows_b[value])
        found = TaskDifference(a.task, None, None, note="its items give no score")
        if x and y:
            found = _difference(x, y, confidence, resamples, seed)
        yield replace(found, scale=a.scale, scale_b=b.scale, value=value)


def _overall(
    a: StoredRun, b: StoredRun, tasks: Sequence[str], confidence: float, seed: int
) -> TaskDifference:
    drawn = estimates([run.results[task] for run in (a, b) for task in tasks], seed)
    x, y = mean_of(drawn[: len(tasks)]), mean_of(drawn[len(tasks) :])
    scores = (f"Mean of {len(tasks)} task{'s' * (len(tasks) > 1)}", x.score, y.score, y.score - x.score)
    if not (x.drawn and y.drawn):
        return TaskDifference(*scores, note="no interval: a task has none")
    ends = [interval(each.score, each.scale, own, confidence) for each, own in ((x, x.drawn), (y, y.drawn))]
    found = difference_interval(ends[0], x.drawn, ends[1], y.drawn)
    return TaskDifference(*scores, interval=(found.low, found.high))


def _run_in(folder: str | Path) -> StoredRun:
    runs = read_results(folder)
    # A revision's folder holds its experiments too, but names the default run.
    named = [run for run in runs if run.folder.resolve() == Path(folder).expanduser().resolve()] or runs
    if len(named) > 1:
        choices = "".join(f"\n  {run.folder}" for run in named)
        steps = "two steps with --steps, or " if training_runs(named) else ""
        raise UsageError(f"{folder} holds {len(named)} runs. Name {steps}one of their folders:{choices}")
    return named[0]


def _difference(
    a: StoredResult, b: StoredResult, confidence: float, resamples: int, seed: int
) -> TaskDifference:
    rows_a, rows_b = stored_predictions(a), stored_predictions(b)
    if reason := _mismatch(a, b, rows_a, rows_b):
        return TaskDifference(a.task, a.score, b.score, note=f"not comparable: {reason}")
    scores = (a.task, a.score, b.score, b.score - a.score)
    if not (a.record and b.record and rows_a and rows_b):
        lacking = " and ".join(name for name, rows in (("A", rows_a), ("B", rows_b)) if not rows)
        return TaskDifference(*scores, note=f"no interval: no predictions for {lacking}")
    first, second = estimates([a, b], seed, resamples)
    lead = second.lead_over(first, confidence=confidence)
    if not (lead and first.drawn):
        return TaskDifference(*scores, note=f"no interval: {a.record.main_score} cannot be resampled here")
    low, high = sorted((a.scale.sign * lead.low, a.scale.sign * lead.high))
    return TaskDifference(*scores, interval=(low, high), units=first.drawn.units)


def _mismatch(
    a: StoredResult,
    b: StoredResult,
    rows_a: list[list[Prediction]] | None,
    rows_b: list[list[Prediction]] | None,
) -> str | None:
    def identities(entries: list[list[Prediction]]) -> object:
        # Not file names: the revision of local data already vouches for its bytes, wherever they lie.
        return [[(row.id, row.item.text, row.item.modalities) for row in entry] for entry in entries]

    if difference := a.key.difference(b.key):
        return difference
    if list(a.entries) != list(b.entries):
        return "different splits or subsets"
    if rows_a and rows_b and identities(rows_a) != identities(rows_b):
        return "different items"
    return None


def _setting_differences(a: StoredRun, b: StoredRun, tasks: Sequence[str]) -> list[SettingDifference]:
    found: list[SettingDifference] = []
    for task in tasks:
        # mteb's files record no settings, and what is unknown is no difference.
        are_recorded = bool(a.results[task].record and b.results[task].record)
        first, second = (_settings(run, run.results[task], are_recorded) for run in (a, b))
        for name in first | second:
            difference = SettingDifference(name, first.get(name), second.get(name))
            if difference.a != difference.b and difference not in found:
                found.append(difference)
    return found


def _settings(run: StoredRun, result: StoredResult, with_record: bool) -> dict[str, Any]:
    settings = {"model": run.model, "revision": run.revision, **run.experiment, "protocol": result.protocol}
    if with_record and (record := result.record):
        settings |= record.sampling.model_dump() | record.model_dump(include=_RECORDED_SETTINGS)
        settings |= {f"{package} version": version for package, version in record.versions.items()}
    return settings
