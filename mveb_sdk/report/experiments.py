"""What the experiments beside the main runs show, as listings and charts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

from mveb_sdk.ranking.costs import cost_of
from mveb_sdk.ranking.experiments import SETTINGS, Change, Kind, Sweep, changes, sweeps
from mveb_sdk.ranking.ranked_task import RankedTask, metric_title, task_titles
from mveb_sdk.ranking.score_table import ScoreTable
from mveb_sdk.report.charts import Chart, Series
from mveb_sdk.report.findings import findings
from mveb_sdk.report.listing import Heading, Listing, busy_note
from mveb_sdk.report.size_tables import size_table
from mveb_sdk.results.reading import StoredRun
from mveb_sdk.results.record import Scale
from mveb_sdk.wording import abridged, duration

_LAYER = re.compile(r"(.*?)layer[-_ ]?(\d+)(.*)", re.IGNORECASE)
_MOST_TASK_COLUMNS = 6
_MODEL = Heading("label", "Model")
NO_EXPERIMENT = "No experiment stands beside a main run. Try `evaluate --control shuffled`."


class View(NamedTuple):
    """A listing about experiments, and its chart if it has one."""

    listing: Listing
    chart: Chart | None = None


def experiment_views(table: ScoreTable, runs: Sequence[StoredRun]) -> list[View]:
    """Return the views of the experiments among `runs`: outputs, vector sizes, times and their effects.

    `table` holds the main runs. Only models with the same tasks share a chart.
    """
    views = [_outputs(sweep) for sweep in sweeps(table, runs, SETTINGS["output"])]
    by_tasks: dict[tuple[str, ...], list[Sweep]] = {}
    for sweep in sweeps(table, runs, SETTINGS["size"]):
        by_tasks.setdefault(tuple(task.name for task in sweep.tasks), []).append(sweep)
    if by_tasks and (sizes := size_table(table, runs)).rows:
        views.append(View(sizes))
    for alike in by_tasks.values():
        views += [_sizes(alike), _times(alike)]
    views += [view for kind in SETTINGS for view in _changes(table, runs, kind)]
    keys = [view.listing.key for view in views]
    for index, (listing, chart) in enumerate(views):
        earlier = keys[:index].count(listing.key)  # keys must be unique, since JSON uses them
        key = f"{listing.key}_{earlier + 1}" if earlier else listing.key
        views[index] = View(replace(listing, key=key, title=f"{table.name}: {listing.title}"), chart)
    return views


def _scale(sweep: Sweep) -> Scale:
    """Return the scale of the sweep's mean: that of its only task, or else the standard one."""
    return sweep.tasks[0].scale if len(sweep.tasks) == 1 else Scale()


def _measure(tasks: Sequence[RankedTask]) -> str:
    """Return the title of the score over `tasks`: one task's metric, or "Mean of N tasks"."""
    return metric_title(tasks[0]) if len(tasks) == 1 else f"Mean of {len(tasks)} tasks"


def _note(sweep: Sweep) -> str:
    """Return a sentence that names the sweep's tasks."""
    return f"On {abridged(list(task_titles(sweep.tasks).values()), _MOST_TASK_COLUMNS, '; ')}."


def _scores(sweep: Sweep, run: StoredRun) -> dict[str, Any]:
    """Return the cells for `run` in a sweep: the main run's label, the mean, and each task's score."""
    scores = {task.name: task.score(run) for task in sweep.tasks}
    return {"label": sweep.main.label, "mean": sweep.mean(run), "scores": scores}


def _score_columns(sweep: Sweep) -> list[Heading]:
    """Return the column of the sweep's mean and, if it has a few tasks, a column for each."""
    titles = task_titles(sweep.tasks) if 1 < len(sweep.tasks) <= _MOST_TASK_COLUMNS else {}
    task_columns = [
        Heading("scores", title, Scale().text, item=name, detail=True) for name, title in titles.items()
    ]
    return [Heading("mean", _measure(sweep.tasks), _scale(sweep).text), *task_columns]


def _outputs(sweep: Sweep) -> View:
    """Return the scores of one model's outputs, with a chart of score against layer if any are layers."""
    scale = _scale(sweep)
    by_name = {run.experiment.get("output", "default"): run for run in sweep.runs}
    layers = {name: match for name in by_name if (match := _LAYER.fullmatch(name))}
    kinds = {name: f"{match[1]}layer-N{match[3]}" for name, match in layers.items()}
    names = sorted(
        by_name, key=lambda name: (kinds[name], int(layers[name][2])) if name in layers else ("", 0)
    )
    points: dict[str, list[tuple[float, float]]] = {}
    for name in filter(layers.__contains__, names):
        points.setdefault(kinds[name], []).append(
            (int(layers[name][2]), scale.factor * sweep.mean(by_name[name]))
        )
    levels = [(name, scale.factor * sweep.mean(by_name[name])) for name in names if name not in layers][:1]
    baselines = [task.baseline for task in sweep.tasks]
    if None not in baselines:
        levels.append(("baseline", scale.factor * fmean(baseline or 0 for baseline in baselines)))
    listing = Listing(
        "outputs",
        f"score {'against layer' if points else 'by output'}, for {sweep.main.label}",
        [Heading("output", "Output"), *_score_columns(sweep)],
        [{"output": name, **_scores(sweep, by_name[name])} for name in names],
        [_note(sweep), "The best of many outputs is partly lucky: confirm it on other clips."],
    )
    series = [Series(sweep.main.label, places, kind) for kind, places in points.items()]
    return View(listing, Chart("Layer", _measure(sweep.tasks), series, "steps", levels) if series else None)


def _bytes(run: StoredRun) -> int:
    """Return the bytes that the run's vector for one clip takes, or 0 if that is unknown."""
    return cost_of(run).bytes_a_clip or 0


def _models(alike: Sequence[Sweep]) -> str:
    """Return the labels of the sweeps' main runs as a short list for a title."""
    return abridged([sweep.main.label for sweep in alike], 2)


def _sizes(alike: Sequence[Sweep]) -> View:
    """Return the view of score against bytes a clip, for sweeps on the same tasks."""
    first = alike[0]
    rows = []
    points: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for sweep in alike:
        for run in sorted(sweep.runs, key=_bytes, reverse=True):
            record = run.results[sweep.tasks[0].name].record
            size = _bytes(run)
            precision = run.experiment.get("precision", "float32")
            stored = {"dimensions": record and record.dimensions, "precision": precision, "bytes": size}
            rows.append(_scores(sweep, run) | stored)
            place = (size, _scale(first).factor * sweep.mean(run))
            points.setdefault((sweep.main.label, precision), []).append(place)
    columns = [
        _MODEL,
        Heading("dimensions", "Dimensions", str),
        Heading("precision", "Precision"),
        Heading("bytes", "Bytes a clip", "{:,}".format),
        *_score_columns(first),
    ]
    series = [Series(label, places, precision) for (label, precision), places in points.items()]
    return View(
        Listing("sizes", f"score against bytes a clip, for {_models(alike)}", columns, rows, [_note(first)]),
        Chart("Bytes a clip", _measure(first.tasks), series, "doublings"),
    )


def _times(alike: Sequence[Sweep]) -> View:
    """Return the view of the main runs' scores against encoding time, for sweeps on the same tasks."""
    first = alike[0]
    rows = [_scores(sweep, sweep.main.run) | {"seconds": sweep.encoding_seconds()} for sweep in alike]
    columns = [_MODEL, Heading("seconds", "Encoding time", duration), *_score_columns(first)]
    notes = [_note(first), "At full size. The time is the model's, for encoding each input once."]
    notes += busy_note([sweep.main.label for sweep in alike if sweep.main.cost.is_from_busy_machine])
    factor = _scale(first).factor
    series = [
        Series(sweep.main.label, [(sweep.encoding_seconds(), factor * sweep.mean(sweep.main.run))])
        for sweep in alike
    ]
    return View(
        Listing("encoding_time", f"score against encoding time, for {_models(alike)}", columns, rows, notes),
        Chart("Encoding time in seconds", _measure(first.tasks), series, "points"),
    )


def _changes(table: ScoreTable, runs: Sequence[StoredRun], setting: Kind) -> Iterator[View]:
    """Yield one view of how this kind of setting changes each score, or nothing if no run varies it."""
    all_changes = list(changes(table, runs, setting))
    if not all_changes:
        return
    titles = task_titles(table.tasks)
    rows = [
        {
            "label": change.main.label,
            setting: change.value,
            "task": change.task.name,
            "title": titles[change.task.name],
            "before": change.before,
            "after": change.after,
            "gain": change.task.scale.sign * (change.after - change.before),
            "interval": change.gain and (change.gain.low, change.gain.high),
            "effect": _effect(change),
            "scale": change.task.scale.range_and_direction(),
        }
        for change in all_changes
    ]
    columns = [
        _MODEL,
        Heading(setting, setting.capitalize()),
        Heading("title", "Task"),
        Heading("before", "Main run", Scale.text, by_row_scale=True),
        Heading("after", "With it", Scale.text, by_row_scale=True),
        Heading("gain", "Gain", _signed, by_row_scale=True),
        Heading("interval", "95% interval", _signed, by_row_scale=True, detail=True),
        Heading("effect", "Effect"),
    ]
    notes = ["Intervals are paired by clip, and each holds for its own row."]
    if setting == "control":
        notes.append(
            "Where a score does not fall, the model ignores what was taken out, or the task can do without."
        )
    if setting == "output":
        notes.append(
            "Each row is the best other output on its task, and its interval allows for their number."
        )
    key = f"{setting}s" if setting in ("control", "template") else f"{setting}_changes"
    finding = None if setting == "size" else "\n".join(findings(table, all_changes, setting))
    yield View(Listing(key, f"what each {setting} changes", columns, rows, notes, finding))


def _signed(scale: Scale, value: float) -> str:
    """Format `value` on `scale`, with a plus or minus sign."""
    return scale.text(value, signed=True)


def _effect(change: Change) -> str | None:
    """Return "none", "worse", "better" or "within noise", or `None` if a changed score has no interval."""
    if change.after == change.before:
        return "none"
    if not change.gain:
        return None
    if change.gain.high < 0:
        return "worse"
    return "better" if change.gain.low > 0 else "within noise"
