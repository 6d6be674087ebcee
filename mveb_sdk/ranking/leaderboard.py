"""Borda ranks and means, with intervals over clips for a user's data, and over tasks for public data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from mveb_sdk.ranking.boards import parts
from mveb_sdk.ranking.contamination import Contamination, contamination
from mveb_sdk.ranking.item_intervals import estimate_of, mean_of, rank_intervals
from mveb_sdk.ranking.placement import Placement, placements
from mveb_sdk.ranking.score_table import RankedRun, Scores, ScoreTable

SEED = 42
TASK_RESAMPLES = 10_000
_TAILS = (0.025, 0.975)


@dataclass(frozen=True)
class LeaderboardRow:
    """One run's rank and scores on a leaderboard.

    Attributes
    ----------
    ranked_run
        The run, with its label and the facts about its model.
    rank
        The rank by `borda`, from 1. Runs with equal points share a rank.
    borda
        The sum over tasks of one point for each run beaten, and half a point for each tie.
    mean
        The paper's mean score, over the tasks that may be averaged. It is `None` if there are none.
    family_means
        The mean score of each family of tasks, by the family's name.
    scores
        The score of each task, by the task's name.
    rank_interval
        The best and the worst rank that the data cannot rule out, at 95% confidence. It is `None` if there is
        nothing to resample: a single public task, or a user's tasks without predictions.
    mean_interval
        The two ends of the 95% interval of `mean`. It is `None` in the same cases, and if the mean is of a
        single public task or has no interval.
    contamination
        How far the model's declared training data overlaps the tasks.
    warnings
        The ways in which the run's results were made differently from most others, such as by another
        protocol.
    """

    ranked_run: RankedRun
    rank: int
    borda: float
    mean: float | None
    family_means: Mapping[str, float]
    scores: Mapping[str, float]
    rank_interval: tuple[int, int] | None
    mean_interval: tuple[float, float] | None
    contamination: Contamination
    warnings: Sequence[str]

    @property
    def mean_of_families(self) -> float | None:
        """The mean of its families' means, so that each family weighs the same. `None` if it has none."""
        return fmean(self.family_means.values()) if self.family_means else None


@dataclass(frozen=True)
class Unranked:
    """A run that is left out of a ranking, because it lacks a score on some task.

    Attributes
    ----------
    ranked_run
        The run, with its label and the facts about its model.
    lacks
        For each task that it lacks, by name, the reason why it has no score.
    """

    ranked_run: RankedRun
    lacks: Mapping[str, str]


@dataclass(frozen=True)
class Leaderboard:
    """A ranking of runs on a table's tasks, with the runs that could not be ranked.

    Attributes
    ----------
    table
        The tasks of this ranking, with both the ranked and the unranked runs.
    rows
        The runs that have every task, best first.
    unranked
        The runs that lack a task, starting with those that lack the fewest.
    apart
        Further rankings of the other tasks. On a user's data, the tasks with sound are ranked apart, and so
        are those that only some runs have, and any public tasks.
    estimates
        The runs that `within` sampled. They are in no ranking, and not among the unranked.
    """

    table: ScoreTable
    rows: Sequence[LeaderboardRow]
    unranked: Sequence[Unranked]
    apart: Sequence["Leaderboard"] = ()
    estimates: Sequence[Placement] = ()


def leaderboard(table: ScoreTable, *, seed: int = SEED) -> Leaderboard:
    """Rank a table's runs by Borda count, with intervals for each rank and mean.

    On each task, a run gets a point for each run that it beats, and half a point for each tie. Only the runs
    that have every task are ranked. On a user's data, the intervals say what other clips of the same kind
    could change. On public tasks, they come from 10,000 resamples of the tasks.

    Parameters
    ----------
    table
        The scores to rank, from `Results.table` or `score_table`.
    seed
        The seed for the resamples of public tasks, and for the ranks of estimates.

    Returns
    -------
    Leaderboard
        The main ranking. The tasks outside it are ranked in its `apart`.

    Examples
    --------
    >>> from mveb_sdk import Results, evaluate_many
    >>> from mveb_sdk.ranking.leaderboard import leaderboard
    >>> runs = evaluate_many(["org/model"], "starter.zero-shot.v", frames=[1, 3], workers=0)
    >>> for row in leaderboard(Results(runs).table()).rows:
    ...     print(row.rank, row.ranked_run.label, row.rank_interval)
    1 org/model [num_frames=...] (1, 2)
    ... org/model [num_frames=...] (1, 2)
    """
    estimates = placements(table, seed)
    estimated = [each.ranked_run for each in estimates]
    table = table.with_ranked_runs(ranked_run not in estimated for ranked_run in table.ranked_runs)
    main, *apart = (_leaderboard(part, seed) for part in parts(table))
    return replace(main, apart=apart, estimates=estimates)


def ranked_order(table: ScoreTable) -> list[RankedRun]:
    """Return every run of the table, best first.

    The runs of the main ranking come first, then those of the other rankings, and then the unranked ones.
    """
    order = []
    for part in (part.complete() for part in parts(table)):
        if part.ranked_runs:
            borda = _points(part).sum(axis=1)
            score_sums = part.averaged().signed_scores.sum(axis=1)
            order += [part.ranked_runs[index] for index in np.lexsort((-score_sums, -borda))]
    return list(dict.fromkeys([*order, *table.ranked_runs]))


def _leaderboard(table: ScoreTable, seed: int) -> Leaderboard:
    """Rank the runs that have every task of one part of a table, and list what each other run lacks."""
    ranked = table.complete()
    unranked = [
        Unranked(
            ranked_run, {task.name: why for task in table.tasks if (why := task.why_unranked(ranked_run.run))}
        )
        for ranked_run in table.ranked_runs
        if ranked_run not in ranked.ranked_runs
    ]
    unranked.sort(key=lambda row: (len(row.lacks), row.ranked_run.label))
    return Leaderboard(table, _rows(ranked, seed) if ranked.ranked_runs else [], unranked)


_Intervals = list[tuple[tuple[int, int] | None, tuple[float, float] | None]]
"""For each run, the interval of its rank and the interval of its mean."""


def _points(table: ScoreTable) -> Scores:
    """Return the Borda points, as runs by tasks: one for each run beaten, and a half for each tie."""
    signed_scores = table.signed_scores
    return np.array(
        [
            (row > signed_scores).sum(axis=0) + ((row == signed_scores).sum(axis=0) - 1) / 2
            for row in signed_scores
        ]
    )


def _rows(table: ScoreTable, seed: int) -> list[LeaderboardRow]:
    """Return a row for each run, best first. Every run of `table` must have every task."""
    averaged = table.averaged()
    borda = _points(table).sum(axis=1)
    contaminations = contamination(table)
    groups = np.array([task.group for task in averaged.tasks])
    intervals = _over_clips(table) if table.is_users_data else _over_tasks(table, seed)
    rows = []
    for index, ranked_run in enumerate(table.ranked_runs):
        scores = averaged.scores[index]
        rank_interval, mean_interval = intervals[index]
        rows.append(
            LeaderboardRow(
                ranked_run,
                rank=1 + int((borda > borda[index]).sum()),
                borda=float(borda[index]),
                mean=fmean(scores) if averaged.tasks else None,
                family_means={task.group: fmean(scores[groups == task.group]) for task in averaged.tasks},
                scores={task.name: task.score(ranked_run.run) for task in table.tasks},
                rank_interval=rank_interval,
                mean_interval=mean_interval,
                contamination=contaminations[index],
                warnings=table.warnings[ranked_run],
            )
        )
    return sorted(
        rows, key=lambda row: (row.rank, -table.mean_scale.sign * (row.mean or 0), row.ranked_run.label)
    )


def _over_clips(table: ScoreTable) -> _Intervals:
    """Return each run's intervals of rank and mean over other clips, or `None` if no score has one."""
    grid = [[estimate_of(each.run.results[task.name]) for task in table.tasks] for each in table.ranked_runs]
    if not any(estimate.has_interval for row in grid for estimate in row):
        return [(None, None)] * len(table.ranked_runs)
    averaged = table.averaged().tasks
    intervals: _Intervals = []
    for row, ranks in zip(grid, rank_intervals(grid), strict=True):
        terms = [estimate for estimate, task in zip(row, table.tasks, strict=True) if task in averaged]
        mean = mean_of(terms).interval() if terms else None
        intervals.append((ranks, (mean.low, mean.high) if mean else None))
    return intervals


def _over_tasks(table: ScoreTable, seed: int) -> _Intervals:
    """Return each run's intervals of rank and mean, by resampling tasks, or `None` for a single task."""
    if len(table.tasks) == 1:
        return [(None, None)] * len(table.ranked_runs)
    borda = _draws(table, seed) @ _points(table).T
    averaged = table.averaged()
    count = len(averaged.tasks)
    means = _draws(averaged, seed) @ averaged.scores.T / count if count > 1 else None
    intervals: _Intervals = []
    for index in range(len(table.ranked_runs)):
        ranks = 1 + (borda > borda[:, [index]]).sum(axis=1)
        best, worst = np.quantile(ranks, _TAILS, method="inverted_cdf").tolist()
        mean = None if means is None else tuple(np.quantile(means[:, index], _TAILS).tolist())
        intervals.append(((best, worst), mean))
    return intervals


def _draws(table: ScoreTable, seed: int) -> Scores:
    """Return how often each resample draws each task, as resamples by tasks.

    A task gets the same draws whatever order the tasks were named in.
    """
    tasks = [task.name for task in table.tasks]
    count = len(tasks)
    draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), size=TASK_RESAMPLES)
    return draws[:, np.argsort(np.argsort(tasks))].astype(np.float64)
