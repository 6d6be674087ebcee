"""Borda ranks and means, with bootstrap intervals over tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from mveb_sdk.ranking.contamination import Contamination, contamination
from mveb_sdk.ranking.entrants import Entrant
from mveb_sdk.ranking.score_table import Scores, ScoreTable
from mveb_sdk.ranking.statistics import average_ranks

SEED = 42
RESAMPLES = 10_000
_TAILS = (0.025, 0.975)


@dataclass(frozen=True)
class Row:
    entrant: Entrant
    rank: int
    borda: float
    mean: float
    """Over tasks: the paper's mean."""
    family_means: Mapping[str, float]
    scores: Mapping[str, float]
    rank_interval: tuple[int, int] | None
    mean_interval: tuple[float, float] | None
    """95%. Both intervals are `None` for a single task, which cannot be resampled."""
    contamination: Contamination
    marks: Sequence[str]

    @property
    def mean_of_families(self) -> float:
        return fmean(self.family_means.values())


@dataclass(frozen=True)
class Unranked:
    entrant: Entrant
    lacks: Mapping[str, str]
    """Task name to why it has no score."""


@dataclass(frozen=True)
class Leaderboard:
    table: ScoreTable
    rows: Sequence[Row]
    """The entrants that have every task, best first."""
    unranked: Sequence[Unranked]


def leaderboard(table: ScoreTable, *, seed: int = SEED) -> Leaderboard:
    ranked = table.complete()
    unranked = [
        Unranked(entrant, {task.name: gap for task in table.tasks if (gap := task.gap(entrant.run))})
        for entrant in table.entrants
        if entrant not in ranked.entrants
    ]
    unranked.sort(key=lambda row: (len(row.lacks), row.entrant.label))
    return Leaderboard(table, _rows(ranked, seed) if ranked.entrants else [], unranked)


def _rows(table: ScoreTable, seed: int) -> list[Row]:
    scores = table.scores
    points = len(scores) - average_ranks(-scores)
    totals = points.sum(axis=1)
    draws = _draws([task.name for task in table.tasks], seed)
    drawn_totals = draws @ points.T
    groups = np.array([task.group for task in table.tasks])
    audit = contamination(table)
    rows = []
    for index, entrant in enumerate(table.entrants):
        drawn_ranks = 1 + (drawn_totals > drawn_totals[:, [index]]).sum(axis=1)
        best, worst = np.quantile(drawn_ranks, _TAILS, method="inverted_cdf").tolist()
        low, high = np.quantile(draws @ scores[index] / len(groups), _TAILS).tolist()
        rows.append(
            Row(
                entrant,
                rank=1 + int((totals > totals[index]).sum()),
                borda=float(totals[index]),
                mean=fmean(scores[index]),
                family_means={task.group: fmean(scores[index, groups == task.group]) for task in table.tasks},
                scores=dict(zip((task.name for task in table.tasks), scores[index].tolist(), strict=True)),
                rank_interval=(best, worst) if len(groups) > 1 else None,
                mean_interval=(low, high) if len(groups) > 1 else None,
                contamination=audit[index],
                marks=table.marks[entrant],
            )
        )
    return sorted(rows, key=lambda row: (row.rank, -row.mean, row.entrant.label))


def _draws(tasks: Sequence[str], seed: int) -> Scores:
    """How often each resample holds each task, whatever order the tasks were named in."""
    count = len(tasks)
    draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), size=RESAMPLES)
    return draws[:, np.argsort(np.argsort(tasks))].astype(np.float64)
