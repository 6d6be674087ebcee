"""The analyses, as tables."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, NamedTuple

from mveb_sdk.ranking.audio_gain import UNLABELLED, AudioGain, GroupGain, audio_gain
from mveb_sdk.ranking.directions import DirectionCorrelation, direction_correlation
from mveb_sdk.ranking.frames import FrameCurves, frame_curves
from mveb_sdk.ranking.paradigms import Paradigms
from mveb_sdk.ranking.pareto import BUSY_MACHINE, Pareto, timed_on_busy_machine
from mveb_sdk.ranking.score_table import ScoreTable
from mveb_sdk.ranking.selection import Agreement, TaskSelection
from mveb_sdk.report.leaderboard_tables import MODEL, identity, mixing_notes, scale_notes
from mveb_sdk.report.listing import Heading, Listing, busy_note, correlation, plain, size
from mveb_sdk.results.record import Scale
from mveb_sdk.wording import abridged, counted, duration, listed

_BAR_WIDTH = 30
LETTERS_NOTE = (
    'In a name such as t2va or VA2T, t is text, v is video, a is sound, i is an image, and 2 means "to". '
    "So t2va searches with a text for a video with its sound."
)


def audio_tables(gain: AudioGain) -> list[Listing]:
    """Return four listings of the gain from sound: by grounding, by paradigm, by model and by task."""
    signed = partial(gain.paired.mean_scale.text, signed=True)
    groundings = sorted(group.name for group in gain.by_grounding)
    grounding_columns = [Heading("by_grounding", name, signed, item=name) for name in groundings]
    models, pairs = Heading("models", "Models", plain), Heading("pairs", "Task pairs", plain)
    notes = [
        "By how much the score is better with video and audio than with video alone.",
        *scale_notes(gain.paired),
        *mixing_notes(gain.table),
    ]
    if any(group.model_labelled_pairs for group in gain.by_grounding):
        notes.append(
            "AV-grounded labels rest on sight and sound, V-grounded ones on sight alone. The grouping is not "
            "the paper's own list: for the model-labelled pairs it is a language model's judgement."
        )

    def table(key: str, groups: Sequence[GroupGain], *more: Heading, notes: Sequence[str] = ()) -> Listing:
        columns = [Heading("name", key.title()), Heading("gain", "Gain", signed), *more]
        return Listing(
            f"by_{key}", f"Audio gain by {key}", columns, [asdict(group) for group in groups], notes
        )

    labelled = Heading("model_labelled_pairs", "Model-labelled pairs", plain)
    grounding_columns = grounding_columns if len(grounding_columns) > 1 else []
    return [
        replace(
            table("grounding", gain.by_grounding, models, pairs, labelled, notes=notes),
            finding=audio_finding(gain),
        ),
        table("paradigm", gain.by_paradigm, *grounding_columns, models),
        table("model", gain.by_model, *grounding_columns, pairs),
        table("task", gain.by_task, models),
    ]


def direction_table(result: DirectionCorrelation) -> Listing:
    """Return the matrix of Spearman correlations between retrieval directions, as a listing."""
    names = result.directions
    rows = [
        {"direction": first, "spearman": {second: result.between(first, second) for second in names}}
        for first in names
    ]
    columns = [
        Heading("direction", "Direction"),
        *(Heading("spearman", second, correlation, item=second) for second in names),
    ]
    note = (
        f"Spearman's correlation over {counted(len(result.table.ranked_runs), 'model')}, between their mean "
        f"scores in two directions, on {len(result.table.tasks)} retrieval tasks."
    )
    complete = result.table.complete().ranked_runs
    lacking = [ranked_run.label for ranked_run in result.table.ranked_runs if ranked_run not in complete]
    if lacking:
        note += f" A few of them are missing from the means of {abridged(lacking)}."
    notes = [LETTERS_NOTE, note, *mixing_notes(result.table)]
    return Listing("directions", "Retrieval directions", columns, rows, notes)


def pareto_table(result: Pareto) -> Listing:
    """Return a listing of each run's cost and mean score, and whether it is on the Pareto frontier."""
    by_time = result.cost == "time"
    cost = Heading("seconds", "Time", duration) if by_time else Heading("parameters", "Size", size)
    rows = [
        {
            **identity(point.ranked_run),
            cost.key: point.cost,
            "mean": point.mean,
            "on_frontier": point.on_frontier,
            **({"timed_by": point.group} if by_time else {}),
        }
        for point in result.points
    ]
    columns = [
        MODEL,
        cost,
        Heading("mean", "Mean", result.table.mean_scale.text),
        Heading("on_frontier", "On the frontier", absent=f"unknown: {BUSY_MACHINE}"),
    ]
    notes = [*scale_notes(result.table), *mixing_notes(result.table)]
    if by_time:
        columns.append(Heading("timed_by", "Timed by", detail=True))
        notes.append(
            "Our times are the model's, for encoding each input once. mteb's are those of its whole tasks. "
            "Each harness and kind of device has its own frontier."
        )
        notes += _busy_notes(result.table)
    if result.without_cost:
        notes.append(f"No record of {result.cost}: {abridged([each.label for each in result.without_cost])}.")
    return Listing(result.cost, f"{result.table.name}: mean against {result.cost}", columns, rows, notes)


def _busy_notes(table: ScoreTable) -> list[str]:
    """Return a note that names the runs whose time is from a busy machine, if there are any."""
    return busy_note([ranked_run.label for ranked_run in timed_on_busy_machine(table)])


def paradigm_table(results: Sequence[Paradigms]) -> Listing:
    """Return a listing of the mean and best scores for each benchmark, paradigm and set of inputs."""
    rows = [
        {
            "benchmark": result.table.name,
            "paradigm": cell.paradigm,
            "input_surface": cell.inputs,
            "models": cell.models,
            "mean": cell.mean,
            "best_mean": cell.best_mean,
            "best": cell.best.label,
            "scale": result.table.mean_scale.range_and_direction(),
        }
        for result in results
        for cell in result.cells
    ]
    columns = [
        *([Heading("benchmark", "Tasks")] if len(results) > 1 else []),
        Heading("paradigm", "Paradigm"),
        Heading("input_surface", "Inputs"),
        Heading("models", "Models", plain),
        Heading("mean", "Mean", Scale.text, by_row_scale=True),
        Heading("best_mean", "Best", Scale.text, by_row_scale=True),
        Heading("best", "Best model", detail=True),
    ]
    notes = ["Inputs: a is audio, t text and v video. Only models with every task count."]
    notes += dict.fromkeys(
        note for result in results for note in [*scale_notes(result.table), *mixing_notes(result.table)]
    )
    return Listing("paradigms", "Scores by paradigm and inputs", columns, rows, notes)


def agreement_tables(result: Agreement) -> list[Listing]:
    """Return two listings of how well a subset of tasks agrees with its pool: in summary, and by model."""
    summary = {
        "tasks": len(result.subset),
        "pool_tasks": len(result.table.tasks),
        "models": len(result.models),
        "pearson": result.pearson,
        "spearman": result.spearman,
        "time_saved": result.time_saved,
    }
    summary_columns = [
        Heading("tasks", "Tasks", plain),
        Heading("pool_tasks", "Of", plain),
        Heading("models", "Models", plain),
        Heading("pearson", "Pearson", "{:z.3f}".format),
        Heading("spearman", "Spearman", "{:z.3f}".format),
        Heading("time_saved", "Time saved", "{:.0%}".format),
    ]
    rows = [
        {
            **identity(model.ranked_run),
            "subset_mean": model.subset_mean,
            "pool_mean": model.pool_mean,
            "subset_seconds": model.subset_seconds,
            "pool_seconds": model.pool_seconds,
        }
        for model in result.models
    ]
    columns = [
        MODEL,
        Heading("subset_mean", "Subset mean", Scale().text),
        Heading("pool_mean", "Pool mean", Scale().text),
        Heading("subset_seconds", "Subset time", duration),
        Heading("pool_seconds", "Pool time", duration),
    ]
    note = (
        "The correlations are between the models' means on the subset and on the pool's tasks that they all "
        "have. A pool time covers every task of the pool that the model has."
    )
    title = f"The subset against {result.table.name}"
    return [
        Listing("agreement", title, summary_columns, [summary], [note, *mixing_notes(result.table)]),
        Listing("models", "By model", columns, rows, _busy_notes(result.table)),
    ]


def selection_tables(result: TaskSelection) -> list[Listing]:
    """Return listings of the dropped tasks, the kept tasks, and how well those agree with the pool."""
    rows = [
        {
            "task": decision.task.name,
            "family": decision.task.family,
            "reason": decision.reason,
            "nearest": decision.nearest,
            "spearman": decision.correlation,
            "seconds": decision.seconds,
            "kept": decision.kept,
        }
        for decision in result.decisions
    ]
    columns = [
        Heading("task", "Task"),
        Heading("reason", "Why"),
        Heading("nearest", "Nearest kept task", detail=True),
        Heading("spearman", "Spearman", correlation),
        Heading("seconds", "Time", duration),
    ]
    unjudged = abridged(result.not_judged, 6)
    notes = [f"Not judged, since some models lack them or they have a scale of their own: {unjudged}."]
    title = f"Kept at a threshold of {result.threshold:g}"
    return [
        Listing("dropped", "Dropped", columns, [row for row in rows if not row["kept"]]),
        Listing(
            "kept", title, columns, [row for row in rows if row["kept"]], notes if result.not_judged else []
        ),
        *agreement_tables(result.agreement),
    ]


def frame_table(result: FrameCurves) -> Listing:
    """Return a listing of each curve's mean at each frame count, with the change from the count before."""
    rows = [
        {
            "label": curve.label,
            "frames": point.frames,
            "mean": point.mean,
            "change": None if before is None else point.mean - before.mean,
            "tasks": len(point.scores),
            "scores": dict(point.scores),
            "scale": curve.scale.range_and_direction(),
        }
        for curve in result.curves
        for before, point in zip([None, *curve.points], curve.points, strict=False)
    ]
    columns = [
        MODEL,
        Heading("frames", "Frames", plain),
        Heading("tasks", "Tasks", plain),
        Heading("mean", "Mean", Scale.text, by_row_scale=True),
        Heading("change", "Change", partial(Scale.text, signed=True), by_row_scale=True),
    ]
    notes = [
        f"{model} takes exactly {count} frames, so it has no curve." for model, count in result.fixed.items()
    ]
    if metric_labels := [*dict.fromkeys(curve.metric_label for curve in result.curves if curve.metric_label)]:
        notes.append(f"On a scale of its own: {abridged(metric_labels, 5)}.")
    else:
        columns.append(
            Heading("mean", "0 to 100", lambda mean: ("█" * round(mean * _BAR_WIDTH)).ljust(_BAR_WIDTH, "░"))
        )
    return Listing("frames", "Score against frames", columns, rows, notes)


class Analysis(NamedTuple):
    """An analysis of one table of scores: its title, how to compute it, and how to list its result."""

    title: str
    compute: Callable[[ScoreTable], Any]
    """The function that runs it. Its result can be plotted. It raises `UsageError` on unsuitable results."""
    tables: Callable[[Any], Sequence[Listing]]
    pairs_tasks: bool = False
    """Whether it compares each task with its partner without sound, which a benchmark may lack."""


ANALYSES = {
    "frames": Analysis("Score against frames", frame_curves, lambda result: [frame_table(result)]),
    "audio": Analysis("What sound adds", audio_gain, audio_tables, pairs_tasks=True),
    "directions": Analysis(
        "Retrieval directions", direction_correlation, lambda result: [direction_table(result)]
    ),
}
"""The analyses that need only one table of scores. `analyze` prints them, and the report shows them."""


_GROUNDINGS = {
    "AV-grounded": " where labels rest on sight and sound",
    "V-grounded": " where they rest on sight",
}


def audio_finding(gain: AudioGain) -> str:
    """Return a sentence on how much sound changes the scores and, of several models, which it hurts."""
    scale = gain.paired.mean_scale

    def effect(group: GroupGain) -> str:
        where = _GROUNDINGS.get(group.name, "" if len(gain.by_grounding) == 1 else f" on {UNLABELLED} tasks")
        amount = scale.text(abs(group.gain)) + (" points" if scale.factor == 100 else "")
        return f"{amount} {'worse' if group.gain < 0 else 'better'}{where}"

    hurt = [model.name for model in gain.by_model if model.gain < 0]
    if len(gain.by_model) == 1:
        return f"With sound, {gain.by_model[0].name} averages {listed([*map(effect, gain.by_grounding)])}."
    whom = (
        f"It hurts {len(hurt)} of {len(gain.by_model)} models: {abridged(hurt[::-1])}"
        if hurt
        else "It hurts no model"
    )
    return f"With sound, scores average {listed([*map(effect, gain.by_grounding)])}. {whom}."
