"""The leaderboard, the scores behind it and the contamination audit, as tables."""

from typing import Any

from mveb_sdk.ranking.contamination import contamination
from mveb_sdk.ranking.entrants import Entrant
from mveb_sdk.ranking.leaderboard import RESAMPLES, Leaderboard
from mveb_sdk.ranking.ranked_task import MISSING
from mveb_sdk.ranking.score_table import ScoreTable, abridged
from mveb_sdk.report.table import Column, Table, percent, plain, size

MODEL = Column("label", "Model")
GROUP_TITLES = {
    "retrieval": "Retrieval",
    "reranking": "Reranking",
    "multilingual_retrieval": "Multilingual",
    "qa": "QA",
    "classification": "Classif.",
    "clustering": "Cluster.",
    "pair_classification": "Pairs",
    "zero_shot": "Zero-shot",
    "other": "Other",
}
_FEW_TASKS = 8


def identity(entrant: Entrant) -> dict[str, Any]:
    run = entrant.run
    return {
        "model": run.model,
        "label": entrant.label,
        "revision": run.revision,
        "experiment": dict(run.experiment),
        "published": run.published,
    }


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def mixing_notes(table: ScoreTable) -> list[str]:
    marked = [f"{entrant.label} ({'; '.join(marks)})" for entrant, marks in table.marks.items() if marks]
    return [f"Not all of these results were made alike: {abridged(marked, 5)}."] if marked else []


def ranking_table(board: Leaderboard) -> Table:
    table = board.table
    rows = [
        {
            "rank": row.rank,
            **identity(row.entrant),
            "borda": row.borda,
            "mean": row.mean,
            "rank_interval": row.rank_interval,
            "mean_interval": row.mean_interval,
            "mean_of_families": row.mean_of_families,
            "families": dict(row.family_means),
            "zero_shot_percent": row.contamination.zero_shot,
            "zero_shot_percent_by_source": row.contamination.zero_shot_by_source,
            "paradigm": row.entrant.paradigm,
            "input_surface": row.entrant.surface,
            "parameters": row.entrant.parameters,
            "protocol": " and ".join(
                sorted({row.entrant.run.results[task.name].protocol for task in table.tasks})
            ),
            "marks": list(row.marks),
            "scores": dict(row.scores),
        }
        for row in board.rows
    ]
    groups = {task.group for task in table.tasks}
    columns = [
        Column("rank", "Rank", plain),
        Column("rank_interval", "Rank 95%", plain),
        MODEL,
        Column("borda", "Borda", plain),
        Column("mean", "Mean", percent),
        Column("mean_interval", "Mean 95%", percent),
        Column("mean_of_families", "Family mean", percent, detail=True),
        *(
            Column("families", title, percent, item=group, detail=True)
            for group, title in GROUP_TITLES.items()
            if group in groups
        ),
    ]
    notes = []
    for issue in dict.fromkeys(issue for task in table.tasks for issue in task.known_issues):
        affected = [task.name for task in table.tasks if issue in task.known_issues]
        notes.append(issue if len(affected) == len(table.tasks) else f"{', '.join(affected)}: {issue}")
    if rows and len(table.tasks) > 1:
        few = " With so few tasks they are rough." if len(table.tasks) < _FEW_TASKS else ""
        notes.append(f"Intervals are over {RESAMPLES:,} resamples of the tasks.{few}")
    if any(row.entrant.parameters for row in board.rows):
        columns.append(Column("parameters", "Size", size, detail=True))
    if any(task.listed for task in table.tasks):
        columns.append(Column("zero_shot_percent", "Unseen %", plain, absent="NA", detail=True))
        columns.append(Column("zero_shot_percent_by_source", "By source", plain, absent="NA", detail=True))
        notes.append(
            "Unseen % is mteb's zero-shot percentage: the tasks not among a model's declared training data "
            "(NA: undisclosed). By source also counts tasks that share a source data set with it."
        )
    if any(row.marks for row in board.rows):
        columns.append(Column("marks", "Differs in"))
        notes.append(
            "A row that differs was not made like the others, so its rank is only indicative. To compare "
            "with the paper's models, evaluate with --protocol paper."
        )
    if not rows:
        notes = ["No model has a comparable result for every task. --benchmark and --task choose fewer."]
    title = f"{table.name}: {counted(len(rows), 'model')} on {counted(len(table.tasks), 'task')}"
    return Table("leaderboard", title, columns, rows, notes)


def unranked_table(board: Leaderboard) -> Table:
    rows = []
    for row in board.unranked:
        by_reason: dict[str, list[str]] = {}
        for task, reason in row.lacks.items():
            by_reason.setdefault(reason, []).append(task)
        summary = [
            abridged(tasks) + ("" if reason == MISSING else f": {reason}")
            for reason, tasks in by_reason.items()
        ]
        has = len(board.table.tasks) - len(row.lacks)
        rows.append({**identity(row.entrant), "tasks": has, "summary": summary, "lacks": list(row.lacks)})
    columns = [MODEL, Column("tasks", "Has", plain), Column("summary", "Lacks")]
    return Table(
        "unranked", f"Not ranked, for lack of some of the {len(board.table.tasks)} tasks", columns, rows
    )


def task_scores_table(table: ScoreTable) -> Table:
    """Every score, with its interval over items where the run's predictions are at hand."""
    from mveb_sdk.ranking.item_intervals import score_interval  # brings scipy, which a ranking does not need

    rows = []
    for entrant in table.entrants:
        for task in table.tasks:
            if result := entrant.run.results.get(task.name):
                gap, interval = task.gap(entrant.run), score_interval(result)
                rows.append(
                    {
                        **identity(entrant),
                        "task": task.name,
                        "family": task.family,
                        "score": result.score if gap else task.score(entrant.run),
                        "interval": interval and (interval.low, interval.high),
                        "note": gap,
                    }
                )
    columns = [
        MODEL,
        Column("task", "Task"),
        Column("score", "Score", percent),
        Column("interval", "95% over items", percent),
        *([Column("note", "Note", absent="")] if any(row["note"] for row in rows) else []),
    ]
    return Table("scores", f"{table.name}: scores by task", columns, rows, mixing_notes(table))


def contamination_table(table: ScoreTable) -> Table:
    audits = contamination(table)
    rows = [
        {
            **identity(audit.entrant),
            "zero_shot_percent": audit.zero_shot,
            "zero_shot_percent_by_source": audit.zero_shot_by_source,
            "trained_on": list(audit.by_name),
            "shared_sources": list(audit.by_source),
            "same_source": [task for tasks in audit.by_source.values() for task in tasks],
            "declared_in": audit.entrant.declared_in,
        }
        for audit in sorted(
            audits, key=lambda a: (a.zero_shot is None, a.zero_shot_by_source, a.entrant.label)
        )
    ]
    columns = [
        MODEL,
        Column("zero_shot_percent", "Unseen %", plain, absent="NA"),
        Column("zero_shot_percent_by_source", "By source", plain, absent="NA"),
        Column("shared_sources", "Sources that names miss"),
        Column("trained_on", "Declared tasks", detail=True),
    ]
    notes = [
        "Unseen % is mteb's zero-shot percentage, which matches task names. NA: the training data is "
        "undisclosed. All of it is the makers' own word, so 100 does not prove that there is no overlap."
    ]
    if stale := [a.entrant.label for a in audits if not a.entrant.spec and not a.entrant.run.records]:
        notes.append(
            f"No installed adapter declares {abridged(stale)}, so model_meta.json was used. "
            "It can predate a disclosure."
        )
    return Table("contamination", f"{table.name}: declared overlap with training data", columns, rows, notes)
