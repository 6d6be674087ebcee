"""The leaderboard, the scores behind it and the contamination audit, as tables."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from mveb_sdk.ranking.contamination import Contamination, contamination, source_of, worst_first
from mveb_sdk.ranking.item_intervals import score_interval
from mveb_sdk.ranking.leaderboard import TASK_RESAMPLES, Leaderboard, LeaderboardRow
from mveb_sdk.ranking.ranked_task import MISSING, RankedTask, group_titles, metric_title, task_titles
from mveb_sdk.ranking.score_table import RankedRun, ScoreTable
from mveb_sdk.report.listing import Cells, Heading, Listing, plain, size
from mveb_sdk.results.reading import StoredResult
from mveb_sdk.results.record import Scale
from mveb_sdk.wording import abridged, counted, listed

MODEL = Heading("label", "Model")
_FEW_TASKS = 8
_OVER_CLIPS = "Intervals say how far other clips from the same source could move a score or a rank."


def identity(ranked_run: RankedRun) -> dict[str, Any]:
    """Return the cells that name a run: its model, label, revision, settings and whether it is published."""
    run = ranked_run.run
    return {
        "model": run.model,
        "label": ranked_run.label,
        "revision": run.revision,
        "experiment": dict(run.experiment),
        "published": run.published,
    }


def mixing_notes(table: ScoreTable) -> list[str]:
    """Return a note on the runs whose results were made differently from the rest, or an empty list."""
    marked = [
        f"{ranked_run.label} ({'; '.join(warnings)})"
        for ranked_run, warnings in table.warnings.items()
        if warnings
    ]
    return [f"Not all of these results were made alike: {abridged(marked, 5)}."] if marked else []


def scale_notes(table: ScoreTable) -> list[str]:
    """Return a note on the tasks that are not on the standard scale, or an empty list.

    The note is for a view of the mean over `table`'s tasks.
    """
    unaveraged = [task.metric_label for task in table.tasks if not task.scale.is_standard]
    if not unaveraged:
        return []
    if len(table.tasks) == 1:
        return [f"The score is that of {unaveraged[0]}."]
    return [f"No mean includes the tasks with a scale of their own: {abridged(unaveraged, 5)}."]


def baseline_text(tasks: Sequence[RankedTask]) -> str:
    """Return the mean of the tasks' baselines as text, or "" unless every task has a baseline."""
    known = [task.baseline for task in tasks if task.baseline is not None]
    return tasks[0].scale.rough_text(fmean(known)) if len(known) == len(tasks) else ""


def model_heading(table: ScoreTable) -> Heading:
    """Return the column "Model", with "Baseline" in its footer if any task has a baseline."""
    return (
        replace(MODEL, foot="Baseline") if any(task.baseline is not None for task in table.tasks) else MODEL
    )


def size_columns(rows: Sequence[Cells]) -> list[Heading]:
    """Return the column "Size", or no column if no row knows its model's `parameters`."""
    is_known = any(row["parameters"] for row in rows)
    return [Heading("parameters", "Size", size, detail=True)] if is_known else []


def item_interval(result: StoredResult) -> tuple[float, float] | None:
    """Return the ends of the score's 95% interval over items, or `None` if it can have none."""
    interval = score_interval(result)
    return (interval.low, interval.high) if interval else None


def _elsewhere(board: Leaderboard, ranked_run: RankedRun) -> dict[str, Any]:
    """Return the cells `apart` and `lacks`: the run's places in the further rankings, and what it lacks."""
    keys = ("rank", "rank_interval", "borda", "mean", "mean_interval", "scores")
    apart = {
        other.table.name: {key: getattr(row, key) for key in keys}
        for other in board.apart
        for row in other.rows
        if row.ranked_run is ranked_run
    }
    return {"apart": apart, "lacks": lacks(board).get(ranked_run, {})}


def lacks(board: Leaderboard) -> dict[RankedRun, dict[str, str]]:
    """Return, by run and then by task, why a run has no score in one of the board's rankings.

    Where several rankings have a task of the same name, only the first counts.
    """
    reasons: dict[RankedRun, dict[str, str]] = {}
    seen: set[str] = set()
    for part in (board, *board.apart):
        for row in part.unranked:
            unseen = {task: why for task, why in row.lacks.items() if task not in seen}
            if unseen:
                reasons.setdefault(row.ranked_run, {}).update(unseen)
        seen |= {task.name for task in part.table.tasks}
    return reasons


def ranking_table(board: Leaderboard) -> Listing:
    """Return one ranking as a listing: a row for each ranked run, with notes on how to read it."""
    table = board.table
    standard = [task for task in table.tasks if task.scale.is_standard]
    other_scales = [task for task in table.tasks if not task.scale.is_standard]
    rows: list[dict[str, Any]] = [
        {
            "rank": row.rank,
            **identity(row.ranked_run),
            "borda": row.borda,
            "mean": row.mean,
            "rank_interval": row.rank_interval,
            "mean_interval": row.mean_interval,
            "mean_of_families": row.mean_of_families,
            "families": dict(row.family_means),
            "zero_shot_percent": row.contamination.zero_shot,
            "zero_shot_percent_by_source": row.contamination.zero_shot_by_source,
            "paradigm": row.ranked_run.paradigm,
            "input_surface": row.ranked_run.inputs,
            "parameters": row.ranked_run.parameters,
            "protocol": " and ".join(
                sorted({row.ranked_run.run.results[task.name].protocol for task in table.tasks})
            ),
            "marks": list(row.warnings),
            "trained_on": trained_sources(row.contamination),
            **({"chance": {task.name: task.baseline for task in table.tasks}} if table.is_users_data else {}),
            "scores": dict(row.scores),
            **(_elsewhere(board, row.ranked_run) if board.apart else {}),
        }
        for row in board.rows
    ]
    columns = [
        Heading("rank", "Rank", plain),
        Heading("rank_interval", "Rank 95%", plain),
        model_heading(table),
        Heading("borda", "Borda", plain),
    ]
    if standard:
        percent = Scale().text
        columns += [
            Heading("mean", "Mean", percent, foot=baseline_text(standard)),
            Heading("mean_interval", "Mean 95%", percent),
            Heading("mean_of_families", "Family mean", percent, detail=True),
            *(
                Heading(
                    "families",
                    title,
                    percent,
                    item=group,
                    detail=True,
                    foot=baseline_text([task for task in standard if task.group == group]),
                )
                for group, title in group_titles(standard).items()
            ),
        ]
    for task in other_scales:
        for row, ranked in zip(rows, board.rows, strict=True):
            row.setdefault("scales", {})[task.name] = task.scale.range_and_direction()
            row.setdefault("item_interval", {})[task.name] = item_interval(
                ranked.ranked_run.run.results[task.name]
            )
        score = Heading(
            "scores", task.metric_label, task.scale.text, task.name, lowest_first=task.scale.sign < 0
        )
        columns += [
            replace(score, foot=baseline_text([task])),
            replace(score, key="item_interval", title="95% over items"),
        ]
    notes = [*scale_notes(table), *_tie_notes(board)]
    for issue in dict.fromkeys(issue for task in table.tasks for issue in task.known_issues):
        affected = [task.name for task in table.tasks if issue in task.known_issues]
        notes.append(issue if len(affected) == len(table.tasks) else f"{', '.join(affected)}: {issue}")
    if table.is_users_data:
        notes += _clip_notes(board)
    elif rows and len(table.tasks) > 1:
        few = " With so few tasks they are rough." if len(table.tasks) < _FEW_TASKS else ""
        notes.append(f"Intervals are over {TASK_RESAMPLES:,} resamples of the tasks.{few}")
    columns += size_columns(rows)
    if any(task.catalogued for task in table.tasks):
        columns.append(Heading("zero_shot_percent", "Unseen %", plain, absent="NA", detail=True))
        columns.append(Heading("zero_shot_percent_by_source", "By source", plain, absent="NA", detail=True))
        notes.append(
            "Unseen % is mteb's zero-shot percentage: the tasks not among a model's declared training data "
            "(NA: undisclosed). By source also counts tasks that share a source data set with it."
        )
    if any(row["trained_on"] for row in rows):
        columns.append(Heading("trained_on", "Trained on", detail=True))
    if any(row.warnings for row in board.rows):
        columns.append(Heading("marks", "Differs in"))
        notes.append("A row that differs was not made like the others, so its rank is only indicative.")
        if len({row["protocol"] for row in rows}) > 1:
            notes[-1] += " To compare with the paper's models, evaluate with --protocol paper."
    if not rows and board.estimates and not board.unranked:
        notes = []
    elif not rows:
        notes = ["No model has a comparable result for every task. --benchmark and --task choose fewer."]
    if table.is_users_data and (board.apart or board.unranked) and rows:
        notes.insert(0, f"Tasks: {abridged(list(task_titles(table.tasks).values()), 8, '; ')}.")
    title = f"{table.name}: {counted(len(rows), 'model')} on {counted(len(table.tasks), 'task')}"
    finding = overlap_finding([row.contamination for row in board.rows], are_ranked=True)
    return Listing("leaderboard", title, columns, rows, notes, finding)


def _tie_notes(board: Leaderboard) -> Iterator[str]:
    """Yield a note for each tie in rank, and for each set of runs that show one mean but differ in rank."""
    by_rank: dict[int, list[str]] = {}
    by_mean: dict[str, list[LeaderboardRow]] = {}
    for row in board.rows:
        by_rank.setdefault(row.rank, []).append(row.ranked_run.label)
        if row.mean is not None:
            by_mean.setdefault(Scale().text(row.mean), []).append(row)
    for rank, labels in by_rank.items():
        if labels[1:]:
            yield f"{listed(labels, 4)} tie for rank {rank}, with equal Borda points."
    for mean, rows in by_mean.items():
        if rows[0].rank != rows[-1].rank:
            ranks = listed([f"{row.ranked_run.label} (rank {row.rank})" for row in rows], 4)
            yield f"{ranks} tie on the mean as shown, {mean}. Borda points, task by task, set them apart."


def _clip_notes(board: Leaderboard) -> list[str]:
    """Return a note that says how intervals on a user's data were made, or which runs have none."""
    unknown = [row.ranked_run.label for row in board.rows if row.mean is not None and not row.mean_interval]
    if unknown:
        return [
            f"The noise in the scores of {abridged(unknown)} is not known, since that takes predictions/ "
            "and several clips or groups."
        ]
    return [_OVER_CLIPS]


def unranked_table(board: Leaderboard) -> Listing:
    """Return a listing of the runs that lack tasks, with the reasons. Those that lack fewest come first."""
    rows = []
    task_count = len({task.name for part in (board, *board.apart) for task in part.table.tasks})
    for ranked_run, reasons in sorted(lacks(board).items(), key=lambda pair: len(pair[1])):
        by_reason: dict[str, list[str]] = {}
        for task, reason in reasons.items():
            by_reason.setdefault(reason, []).append(task)
        summary = [
            abridged(names) + ("" if reason == MISSING and not board.table.is_users_data else f": {reason}")
            for reason, names in by_reason.items()
        ]
        held_count = task_count - len(reasons)
        rows.append(
            {
                **identity(ranked_run),
                "parameters": ranked_run.parameters,
                "tasks": held_count,
                "summary": summary,
                "lacks": list(reasons),
                "why": reasons,
            }
        )
    columns = [MODEL, *size_columns(rows), Heading("tasks", "Has", plain), Heading("summary", "Lacks")]
    title = "Not in every ranking" if board.apart else "Not ranked"
    lacking = "the task" if task_count == 1 else f"some of the {task_count} tasks"
    return Listing("unranked", f"{title}, for lack of {lacking}", columns, rows)


def contamination_table(table: ScoreTable) -> Listing:
    """Return a listing of how far each run's declared training data overlaps with the table's tasks."""
    audits = contamination(table)
    rows = [
        {
            **identity(audit.ranked_run),
            "zero_shot_percent": audit.zero_shot,
            "zero_shot_percent_by_source": audit.zero_shot_by_source,
            "trained_on": list(audit.by_name),
            "shared_sources": list(audit.by_source),
            "same_source": [task for tasks in audit.by_source.values() for task in tasks],
            "train_split_only": sorted(audit.ranked_run.train_split_only),
            "declared_in": audit.ranked_run.declared_in,
        }
        for audit in sorted(
            audits,
            key=lambda audit: (audit.zero_shot is None, audit.zero_shot_by_source, audit.ranked_run.label),
        )
    ]
    columns = [
        MODEL,
        Heading("zero_shot_percent", "Unseen %", plain, absent="NA"),
        Heading("zero_shot_percent_by_source", "By source", plain, absent="NA"),
        Heading("shared_sources", "Sources that names miss"),
        Heading("trained_on", "Declared tasks", detail=True),
    ]
    if any(row["train_split_only"] for row in rows):
        columns.append(Heading("train_split_only", "Training split only"))
    notes = [
        "Unseen % is mteb's zero-shot percentage, which matches task names. NA: the training data is "
        "undisclosed. All of it is the makers' own word, so 100 does not prove that there is no overlap."
    ]
    stale = [
        audit.ranked_run.label
        for audit in audits
        if not audit.ranked_run.spec and not audit.ranked_run.run.records
    ]
    if stale:
        notes.append(
            f"No installed adapter declares {abridged(stale)}, so model_meta.json was used. "
            "It can predate a disclosure."
        )
    return Listing(
        "contamination",
        f"{table.name}: declared overlap with training data",
        columns,
        rows,
        notes,
        overlap_finding(audits),
    )


def result_metric_title(task: RankedTask, result: StoredResult) -> str:
    """Return the title of the metric that `result` was scored by, which may differ from the task's."""
    if record := result.record:
        task = replace(task, family=record.family, main_score=record.main_score, scale=result.scale)
    return metric_title(task)


@dataclass(frozen=True)
class _MetricHeading(Heading):
    """A column that shows each metric's title, while the rows keep its key for JSON and CSV."""

    titles: Mapping[tuple[str, str], str] = field(default_factory=dict)
    """The titles, by a row's label and task."""

    def value(self, row: Cells) -> str:
        """Return the title of the metric in this row."""
        return self.titles[row["label"], row["task"]]


def task_scores_table(table: ScoreTable) -> Listing:
    """Return a listing with a row for each run and task, including results that cannot be ranked.

    A score has an interval over items where the run's predictions are available.
    """
    rows: list[dict[str, Any]] = []
    metric_titles: dict[tuple[str, str], str] = {}
    for ranked_run in table.ranked_runs:
        for task in table.tasks:
            if result := ranked_run.run.results.get(task.name):
                unranked = task.why_unranked(ranked_run.run)
                metric, scale = (
                    (result.record.main_score, result.scale)
                    if result.record
                    else (task.main_score, task.scale)
                )
                metric_titles[ranked_run.label, task.name] = result_metric_title(task, result)
                rows.append(
                    {
                        **identity(ranked_run),
                        "task": task.name,
                        "family": task.family,
                        "score": result.score if unranked else task.score(ranked_run.run),
                        "interval": item_interval(result),
                        "chance": result.record and result.record.chance.get(metric),
                        "note": unranked,
                        "metric": scale.describe(metric),
                        "scale": scale.range_and_direction(),
                    }
                )
    baseline_column = Heading("chance", "Baseline", Scale.rough_text, by_row_scale=True)
    columns = [
        MODEL,
        Heading("task", "Task"),
        _MetricHeading("metric", "Metric", titles=metric_titles),
        Heading("score", "Score", Scale.text, by_row_scale=True),
        Heading("interval", "95% over items", Scale.text, by_row_scale=True),
        *([baseline_column] if any(row["chance"] is not None for row in rows) else []),
        *([Heading("note", "Note", absent="")] if any(row["note"] for row in rows) else []),
    ]
    return Listing("scores", f"{table.name}: scores by task", columns, rows, mixing_notes(table))


def trained_sources(audit: Contamination) -> list[str]:
    """Return the source data sets of the scores that training may have raised, the most used first.

    A task whose source is unknown is given by its name.
    """
    counts = Counter(source_of(task) or task for task in audit.may_be_too_high)
    return [source for source, _ in counts.most_common()]


def overlap_finding(audits: Sequence[Contamination], are_ranked: bool = False) -> str | None:
    """Return a sentence that says whose scores may be too high through their training data, worst first.

    With `are_ranked`, the audits are those of a ranking's models, and the result is `None` if none of them
    overlaps.
    """
    affected = [
        f"{each.ranked_run.label} ({abridged(trained_sources(each))})" for each in worst_first(audits)
    ]
    if are_ranked and not affected:
        return None
    whom = (
        f"the {len(audits)} ranked models" if are_ranked else f"all {len(audits)} models here, ranked or not,"
    )
    if len(affected) == 1:
        among = f"One of {whom}" if audits[1:] else "The model"
        sentence = f"{among} was trained on some of this data, so its scores here may be too high: "
    else:
        sentence = (
            f"{len(affected)} of {whom} were trained on some of this data, so their scores may be too high: "
        )
    if affected:
        sentence += f"{abridged(affected, 4)}."
    elif any(audit.by_name or audit.by_source for audit in audits):
        sentence = "No model declares that it trained on the test data of a task that it has a score on."
    else:
        sentence = "No model declares that it trained on this data."
    undisclosed = sum(audit.zero_shot is None for audit in audits)
    return sentence + (
        f" For {undisclosed} of {len(audits)}, the training data is undisclosed." if undisclosed else ""
    )
