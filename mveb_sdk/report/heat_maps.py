"""Models by tasks, with a shade for each score."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mveb_sdk.errors import UsageError
from mveb_sdk.families.retrieval import Retrieval
from mveb_sdk.ranking.boards import parts
from mveb_sdk.ranking.entrants import RankedRun
from mveb_sdk.ranking.leaderboard import ranked_order
from mveb_sdk.ranking.metric_choice import with_metric
from mveb_sdk.ranking.ranked_task import RankedTask, ranked_tasks
from mveb_sdk.ranking.score_table import ScoreTable

_SEARCH_METRICS = ("R@1", "R@5", "R@10")


@dataclass(frozen=True)
class HeatMap:
    title: str
    tasks: Sequence[RankedTask]
    rows: Sequence[tuple[RankedRun, Sequence[tuple[float, float] | None]]]
    """For each task, the score and its shade from 0 to 1."""


def heat_maps(table: ScoreTable) -> list[HeatMap]:
    """By the main scores and, for retrieval on own data, by the metrics that papers give."""
    ranked = parts(table)[0].complete().entrants
    shown = [e for e in ranked_order(table) if e in ranked or not (ranked and e.run.published)]
    maps = [_heat_map("Main scores", replace(table, entrants=shown))]
    names = [task.name for task in table.tasks if task.is_own and task.family == Retrieval.name]
    runs = [replace(e.run, results={n: r for n, r in e.run.results.items() if n in names}) for e in shown]
    for metric in _SEARCH_METRICS:
        with suppress(UsageError):
            chosen = with_metric(runs, metric)
            entrants = [replace(entrant, run=run) for entrant, run in zip(shown, chosen, strict=True)]
            maps.append(
                _heat_map(metric, ScoreTable(table.name, entrants, ranked_tasks(names, chosen)).held())
            )
    return [each for each in maps if each.rows]


def _heat_map(title: str, table: ScoreTable) -> HeatMap:
    scores, signed_scores = table.scores, table.signed_scores
    low, high = np.fmin.reduce(signed_scores), np.fmax.reduce(signed_scores)
    alone = np.where([task.scale.is_standard for task in table.tasks], scores.clip(0, 1), 0.5)
    # Tasks differ more than models do, so a shade compares within a task wherever there is a spread.
    shades = np.where(high > low, (signed_scores - low) / np.where(high > low, high - low, 1), alone)
    rows = [
        (entrant, [None if np.isnan(score) else (score, shade) for score, shade in zip(*own, strict=True)])
        for entrant, *own in zip(table.entrants, scores.tolist(), shades.tolist(), strict=True)
    ]
    return HeatMap(title, table.tasks, [row for row in rows if any(row[1])])
