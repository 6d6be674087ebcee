"""Where an estimate from `--within` would land on a leaderboard. It stands beside it, and moves no points."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mveb_sdk.families.metric import numbered
from mveb_sdk.ranking.item_intervals import Estimate, Interval, estimate_of, mean_of
from mveb_sdk.ranking.ranked_task import ESTIMATED, RankedTask
from mveb_sdk.ranking.score_table import RankedRun, Scores, ScoreTable

_DRAWS = 2000
_Z_OF_95_PERCENT = 1.96


@dataclass(frozen=True)
class Placement:
    """A run whose scores `within` estimated from a sample, as it stands beside a leaderboard.

    Attributes
    ----------
    ranked_run
        The run, with its label and the facts about its model.
    tasks
        The table's tasks for which it has an estimate.
    mean
        The estimate of its mean over those tasks, or `None` if none may be averaged.
    mean_interval
        The 95% interval in which the mean of its full scores lies, or `None` if there is none.
    family_means
        The same interval for each family of tasks, by the family's name.
    rank_interval
        The best and the worst rank that its full run could have, at 95% confidence. It is `None` unless the
        run has every task of a public ranking.
    """

    ranked_run: RankedRun
    tasks: Sequence[RankedTask]
    mean: float | None
    mean_interval: Interval | None
    family_means: Mapping[str, Interval | None]
    rank_interval: tuple[int, int] | None


def placements(table: ScoreTable, seed: int) -> list[Placement]:
    """Return a placement for each run that has estimates of the table's tasks, best first."""
    placed = []
    for ranked_run in table.ranked_runs:
        tasks = [task for task in table.tasks if task.why_unranked(ranked_run.run) == ESTIMATED]
        if tasks:
            placed.append(_placement(table, ranked_run, tasks, seed))
    return sorted(placed, key=lambda each: (-len(each.tasks), -(each.mean or 0), each.ranked_run.label))


def _placement(table: ScoreTable, ranked_run: RankedRun, tasks: Sequence[RankedTask], seed: int) -> Placement:
    """Return the means of one run's estimates on `tasks`, with its range of ranks if it can have one."""
    estimates = [estimate_of(ranked_run.run.results[task.name]) for task in tasks]
    by_group: dict[str, list[Estimate]] = {}
    for task, estimate in zip(tasks, estimates, strict=True):
        if task.scale.is_standard:
            by_group.setdefault(task.group, []).append(estimate)
    mean = mean_of([each for group in by_group.values() for each in group]) if by_group else None
    ranked = table.complete()
    # A sample of a user's data does not show whether the rest is what the ranked runs were scored on.
    can_be_placed = ranked.ranked_runs and len(tasks) == len(table.tasks) and not table.is_users_data
    return Placement(
        ranked_run,
        tasks,
        mean.score if mean else None,
        mean.interval() if mean else None,
        {group: mean_of(members).interval() for group, members in by_group.items()},
        rank_range(estimates, ranked, seed) if can_be_placed else None,
    )


def rank_range(estimates: Sequence[Estimate], ranked: ScoreTable, seed: int) -> tuple[int, int] | None:
    """Return the 95% range of the rank that a run would have, if it joined the ranked runs.

    Full scores are drawn from the tasks' intervals, and tasks on one data set move together. Biases may all
    point one way, so they are added for the best rank and taken off for the worst. It is `None` if a task has
    no interval.
    """
    intervals = [interval for estimate in estimates if (interval := estimate.interval())]
    if len(intervals) < len(estimates):
        return None
    scores, lows, highs = np.array([(each.estimate, each.low, each.high) for each in intervals]).T
    biases = np.array([estimate.units.bias if estimate.units else 0 for estimate in estimates])
    data_sets, count = numbered(
        task.catalogued.dataset_id if task.catalogued else task.name for task in ranked.tasks
    )
    noise = np.random.default_rng(seed).standard_normal((_DRAWS, count))[:, data_sets] / _Z_OF_95_PERCENT
    drawn = scores + noise * np.where(noise > 0, highs - scores, scores - lows)
    signs = np.array([task.scale.sign for task in ranked.tasks])
    best, worst = (_ranks(signs * drawn + shift, ranked.signed_scores) for shift in (biases, -biases))
    return int(np.quantile(best, 0.025, method="lower")), int(np.quantile(worst, 0.975, method="higher"))


def _ranks(newcomers: Scores, others: Scores) -> Scores:
    """Return the Borda rank that each row of `newcomers` would have, if it alone joined the other runs."""

    def points(first: Scores, second: Scores) -> Scores:
        """Return what each row of `first` wins against each row of `second`, over all tasks."""
        return np.array([(np.sign(first - row) + 1).sum(axis=1) / 2 for row in second]).T

    won = points(newcomers, others)
    among_others = points(others, others).sum(axis=1) - others.shape[1] / 2  # less the ties with itself
    of_others = among_others + others.shape[1] - won
    return np.asarray(1 + (of_others > won.sum(axis=1, keepdims=True)).sum(axis=1))
