"""The analyses, as tables."""

from collections.abc import Sequence
from dataclasses import asdict

from mveb_sdk.ranking.audio_gain import AudioGain, GroupGain
from mveb_sdk.ranking.directions import DirectionCorrelation
from mveb_sdk.ranking.frames import FrameCurves
from mveb_sdk.ranking.paradigms import Paradigms
from mveb_sdk.ranking.pareto import Pareto
from mveb_sdk.ranking.score_table import abridged
from mveb_sdk.ranking.selection import Agreement, Selection
from mveb_sdk.report.leaderboard_tables import MODEL, counted, identity, mixing_notes
from mveb_sdk.report.table import Column, Table, correlation, duration, percent, plain, signed_percent, size

_BAR_WIDTH = 30


def audio_tables(gain: AudioGain) -> list[Table]:
    groundings = sorted(group.name for group in gain.by_grounding)
    split = [Column("by_grounding", name, signed_percent, item=name) for name in groundings]
    models, pairs = Column("models", "Models", plain), Column("pairs", "Task pairs", plain)
    notes = ["Points of score: with video and audio, less with video alone.", *mixing_notes(gain.table)]
    if any(group.model_labelled_pairs for group in gain.by_grounding):
        notes.append(
            "AV-grounded labels rest on sight and sound, V-grounded ones on sight alone. The grouping is not "
            "the paper's own list: for the model-labelled pairs it is a language model's judgement."
        )

    def table(key: str, groups: Sequence[GroupGain], *more: Column, notes: Sequence[str] = ()) -> Table:
        columns = [Column("name", key.title()), Column("gain", "Gain", signed_percent), *more]
        return Table(f"by_{key}", f"Audio gain by {key}", columns, [asdict(g) for g in groups], notes)

    labelled = Column("model_labelled_pairs", "Model-labelled pairs", plain)
    split = split if len(split) > 1 else []
    return [
        table("grounding", gain.by_grounding, models, pairs, labelled, notes=notes),
        table("paradigm", gain.by_paradigm, *split, models),
        table("model", gain.by_model, *split, pairs),
        table("task", gain.by_task, models),
    ]


def direction_table(result: DirectionCorrelation) -> Table:
    names = result.directions
    rows = [{"direction": a, "spearman": {b: result.between(a, b) for b in names}} for a in names]
    columns = [Column("direction", "Direction"), *(Column("spearman", b, correlation, item=b) for b in names)]
    note = (
        f"Spearman's correlation over {counted(len(result.table.entrants), 'model')}, between their mean "
        f"scores in two directions, on {len(result.table.tasks)} retrieval tasks."
    )
    complete = result.table.complete().entrants
    if lacking := [entrant.label for entrant in result.table.entrants if entrant not in complete]:
        note += f" A few of them are missing from the means of {abridged(lacking)}."
    return Table("directions", "Retrieval directions", columns, rows, [note, *mixing_notes(result.table)])


def pareto_table(result: Pareto) -> Table:
    by_time = result.cost == "time"
    cost = Column("seconds", "Time", duration) if by_time else Column("parameters", "Size", size)
    rows = [
        {
            **identity(point.entrant),
            cost.key: point.cost,
            "mean": point.mean,
            "on_frontier": point.on_frontier,
            **({"timed_by": point.group} if by_time else {}),
        }
        for point in result.points
    ]
    columns = [MODEL, cost, Column("mean", "Mean", percent), Column("on_frontier", "On the frontier")]
    notes = mixing_notes(result.table)
    if by_time:
        columns.append(Column("timed_by", "Timed by", detail=True))
        notes.append(
            "Times are those in the result files, decoding included. Each harness and kind of device "
            "has its own frontier."
        )
    if result.without_cost:
        notes.append(f"No record of {result.cost}: {abridged([e.label for e in result.without_cost])}.")
    return Table(result.cost, f"{result.table.name}: mean against {result.cost}", columns, rows, notes)


def paradigm_table(results: Sequence[Paradigms]) -> Table:
    rows = [
        {
            "benchmark": result.table.name,
            "paradigm": cell.paradigm,
            "input_surface": cell.surface,
            "models": cell.models,
            "mean": cell.mean,
            "best_mean": cell.best_mean,
            "best": cell.best.label,
        }
        for result in results
        for cell in result.cells
    ]
    columns = [
        *([Column("benchmark", "Tasks")] if len(results) > 1 else []),
        Column("paradigm", "Paradigm"),
        Column("input_surface", "Inputs"),
        Column("models", "Models", plain),
        Column("mean", "Mean", percent),
        Column("best_mean", "Best", percent),
        Column("best", "Best model", detail=True),
    ]
    notes = ["Inputs: a is audio, t text and v video. Only models with every task count."]
    notes += dict.fromkeys(note for result in results for note in mixing_notes(result.table))
    return Table("paradigms", "Paradigm by input surface", columns, rows, notes)


def agreement_tables(result: Agreement) -> list[Table]:
    summary = {
        "tasks": len(result.subset),
        "pool_tasks": len(result.table.tasks),
        "models": len(result.models),
        "pearson": result.pearson,
        "spearman": result.spearman,
        "time_saved": result.time_saved,
    }
    summary_columns = [
        Column("tasks", "Tasks", plain),
        Column("pool_tasks", "Of", plain),
        Column("models", "Models", plain),
        Column("pearson", "Pearson", "{:.3f}".format),
        Column("spearman", "Spearman", "{:.3f}".format),
        Column("time_saved", "Time saved", "{:.0%}".format),
    ]
    rows = [
        {
            **identity(model.entrant),
            "subset_mean": model.subset_mean,
            "pool_mean": model.pool_mean,
            "subset_seconds": model.subset_seconds,
            "pool_seconds": model.pool_seconds,
        }
        for model in result.models
    ]
    columns = [
        MODEL,
        Column("subset_mean", "Subset mean", percent),
        Column("pool_mean", "Pool mean", percent),
        Column("subset_seconds", "Subset time", duration),
        Column("pool_seconds", "Pool time", duration),
    ]
    note = (
        "The correlations are between the models' means on the subset and on the pool's tasks that they all "
        "have. A pool time covers every task of the pool that the model has."
    )
    title = f"The subset against {result.table.name}"
    return [
        Table("agreement", title, summary_columns, [summary], [note, *mixing_notes(result.table)]),
        Table("models", "By model", columns, rows),
    ]


def selection_tables(result: Selection) -> list[Table]:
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
        Column("task", "Task"),
        Column("reason", "Why"),
        Column("nearest", "Nearest kept task", detail=True),
        Column("spearman", "Spearman", correlation),
        Column("seconds", "Time", duration),
    ]
    notes = [f"Not judged, since some models lack them: {abridged(result.not_judged, 6)}."]
    title = f"Kept at a threshold of {result.threshold:g}"
    return [
        Table("dropped", "Dropped", columns, [row for row in rows if not row["kept"]]),
        Table(
            "kept", title, columns, [row for row in rows if row["kept"]], notes if result.not_judged else []
        ),
        *agreement_tables(result.agreement),
    ]


def frame_table(result: FrameCurves) -> Table:
    rows = [
        {
            "label": curve.label,
            "frames": point.frames,
            "mean": point.mean,
            "change": None if before is None else point.mean - before.mean,
            "tasks": len(point.scores),
            "scores": dict(point.scores),
        }
        for curve in result.curves
        for before, point in zip([None, *curve.points], curve.points, strict=False)
    ]
    columns = [
        MODEL,
        Column("frames", "Frames", plain),
        Column("tasks", "Tasks", plain),
        Column("mean", "Mean", percent),
        Column("change", "Change", signed_percent),
        Column("mean", "0 to 100", lambda mean: ("█" * round(mean * _BAR_WIDTH)).ljust(_BAR_WIDTH, "░")),
    ]
    notes = [
        f"{model} takes exactly {count} frames, so it has no curve." for model, count in result.fixed.items()
    ]
    return Table("frames", "Score against frames", columns, rows, notes)
