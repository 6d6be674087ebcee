"""Each task's scores, as tables."""

from typing import Any

import numpy as np

from mveb_sdk.ranking.leaderboard import ranked_order
from mveb_sdk.ranking.score_table import ScoreTable
from mveb_sdk.ranking.titles import metric_title, task_titles
from mveb_sdk.report.leaderboard_tables import (
    MODEL,
    chance_text,
    identity,
    item_interval,
    mixing_notes,
    model_heading,
)
from mveb_sdk.report.listing import Heading, Listing
from mveb_sdk.results.record import Scale


def by_task_table(table: ScoreTable) -> Listing:
    titles, scores = task_titles(table.tasks), dict(zip(table.entrants, table.scores.tolist(), strict=True))
    rows: list[dict[str, Any]] = [
        {
            **identity(entrant),
            "scores": {
                task.name: None if np.isnan(score) else score
                for task, score in zip(table.tasks, scores[entrant], strict=True)
            },
            "chance": {task.name: task.chance for task in table.tasks if task.is_own},
        }
        for entrant in ranked_order(table)
    ]
    columns = [
        Heading(
            "scores",
            f"{titles[task.name]} ({metric_title(task)})",
            task.scale.text,
            task.name,
            lowest_first=task.scale.sign < 0,
            foot=chance_text([task]),
        )
        for task in table.tasks
    ]
    notes = mixing_notes(table)
    if any(None in row["scores"].values() for row in rows):
        notes.append("A dash is a result that is missing or not comparable. --unranked says why.")
    return Listing("by_task", f"{table.name}: models by task", [model_heading(table), *columns], rows, notes)


def task_scores_table(table: ScoreTable) -> Listing:
    """Every score, with its interval over items where the run's predictions are at hand."""
    rows: list[dict[str, Any]] = []
    for entrant in table.entrants:
        for task in table.tasks:
            if result := entrant.run.results.get(task.name):
                unranked = task.why_unranked(entrant.run)
                metric, scale = (
                    (result.record.main_score, result.scale)
                    if result.record
                    else (task.main_score, task.scale)
                )
                rows.append(
                    {
                        **identity(entrant),
                        "task": task.name,
                        "family": task.family,
                        "score": result.score if unranked else task.score(entrant.run),
                        "interval": item_interval(result),
                        "chance": result.record and result.record.chance.get(metric),
                        "note": unranked,
                        "metric": scale.describe(metric),
                        "scale": scale.range_and_direction(),
                    }
                )
    chance = Heading("chance", "Chance", Scale.rough_text, by_row_scale=True)
    columns = [
        MODEL,
        Heading("task", "Task"),
        Heading("score", "Score", Scale.text, by_row_scale=True),
        Heading("interval", "95% over items", Scale.text, by_row_scale=True),
        *([chance] if any(row["chance"] is not None for row in rows) else []),
        *([] if all(Scale(**row["scale"]).is_standard for row in rows) else [Heading("metric", "Metric")]),
        *([Heading("note", "Note", absent="")] if any(row["note"] for row in rows) else []),
    ]
    return Listing("scores", f"{table.name}: scores by task", columns, rows, mixing_notes(table))
