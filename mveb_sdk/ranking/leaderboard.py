"""Borda ranks and means, with bootstrap intervals over tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from mveb_sdk.ranking.contamination import Contamination, contamination
from mveb_sdk.ranking.entrants import Entrant
from mveb_sdk.ranking.score_table import Scores, ScoreTable

SEED = 42
TASK_RESAMPLES = 10_000
_TAILS = (0.025, 0.975)


@dataclass(frozen=True)
class Standing:
    entrant: Entrant
    rank: int
    borda: float
    mean: float | None
    """Over the tasks that may be averaged: the paper's mean. `None` if there are none."""
    family_means: Mapping[str, float]
    scores: Mapping[str, float]
    rank_interval: tuple[int, int] | None
    mean_interval: tuple[float, float] | None
    """95%. Both intervals are `None` for a single task, which cannot be resampled."""
    contamination: Contamination
    marks: Sequence[str]

    @property
    def mean_of_families(self) -> float | None:
        return fmean(self.family_means.values()) if self.family_means else None


@dataclass(frozen=True)
class Unranked:
    entrant: Entrant
    lacks: Mapping[str, str]
    """Task name to why it has no score."""


@dataclass(frozen=True)
class Leaderboard:
    table: ScoreTable
    rows: Sequence[Standing]
    """The entrants that have every task, best first."""
    unranked: Sequence[Unranked]


def leaderboard(table: ScoreTable, *, seed: int = SEED) -> Leaderboard:
    ranked = table.complete()
    unranked = [
        Unranked(entrant, {task.name: why for task in table.tasks if (why := task.why_unranked(entrant.run))})
        for entrant in table.entrants
        if entrant not in ranked.entrants
    ]
    unranked.sort(key=lambda row: (len(row.lacks), row.entrant.label))
    return Leaderboard(table, _standings(ranked, seed) if ranked.entrants else [], unranked)


def _standings(table: ScoreTable, seed: int) -> list[Standing]:
    merits, averaged = table.merits, table.averaged()
    # One point for each model beaten, and half a point for each tie with another.
    points = np.array([(own > merits).sum(axis=0) + ((own == merits).sum(axis=0) - 1) / 2 for own in merits])
    totals = points.sum(axis=1)
    draws = _draws(table, seed)
    drawn_totals = draws @ points.T
    groups = np.array([task.group for task in averaged.tasks])
    if 1 < len(groups) < len(table.tasks):
        draws = _draws(averaged, seed)
    audit = contamination(table)
    rows = []
    for index, entrant in enumerate(table.entrants):
        drawn_ranks = 1 + (drawn_totals > drawn_totals[:, [index]]).sum(axis=1)
        best, worst = np.quantile(drawn_ranks, _TAILS, method="inverted_cdf").tolist()
        scores, mean_interval = averaged.scores[index], None
        if len(groups) > 1:
            low, high = np.quantile(draws @ scores / len(groups), _TAILS).tolist()
            mean_interval = (low, high)
        rows.append(
            Standing(
                entrant,
                rank=1 + int((totals > totals[index]).sum()),
                borda=float(totals[index]),
                mean=fmean(scores) if averaged.tasks else None,
                family_means={task.group: fmean(scores[groups == task.group]) for task in averaged.tasks},
                scores={task.name: task.score(entrant.run) for task in table.tasks},
                rank_interval=(best, worst) if len(table.tasks) > 1 else None,
                mean_interval=mean_interval,
                contamination=audit[index],
                marks=table.marks[entrant],
            )
        )
    return sorted(
        rows, key=lambda row: (row.rank, -table.mean_scale.sign * (row.mean or 0), row.entrant.label)
    )


def _draws(table: ScoreTable, seed: int) -> Scores:
    """How often each resample holds each task, whatever order the tasks were named in."""
    tasks = [task.name for task in table.tasks]
    count = len(tasks)
    draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), size=TASK_RESAMPLES)
    return draws[:, np.argsort(np.argsort(tasks))].astype(np.float64)
