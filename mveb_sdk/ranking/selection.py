"""Prune a pool of tasks by the paper's rules, and measure how well a subset stands for its pool."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from mveb_sdk.errors import UsageError
from mveb_sdk.families.retrieval import Retrieval
from mveb_sdk.ranking.costs import encoding_time
from mveb_sdk.ranking.directions import FEWEST_MODELS, defined, pearson, spearman
from mveb_sdk.ranking.ranked_task import RankedTask
from mveb_sdk.ranking.score_table import RankedRun, ScoreTable
from mveb_sdk.wording import abridged

THRESHOLD = 0.85


@dataclass(frozen=True)
class ModelOnSubset:
    """One model's mean score and encoding time, on a subset of tasks and on the whole pool.

    Attributes
    ----------
    ranked_run
        The model's run, with its label and the facts about the model.
    subset_mean
        Its mean score on the subset.
    pool_mean
        Its mean score on the pool's tasks that all the compared models have.
    subset_seconds
        Its seconds for the subset, or `None` if they are unknown.
    pool_seconds
        Its seconds for all the pool's tasks that it has, or `None` if they are unknown.
    """

    ranked_run: RankedRun
    subset_mean: float
    pool_mean: float
    subset_seconds: float | None
    pool_seconds: float | None


@dataclass(frozen=True)
class Agreement:
    """How well the models' means on a subset of tasks agree with their means on the pool.

    Attributes
    ----------
    table
        The models that were compared, on the pool's tasks that they all have.
    subset
        The names of the subset's tasks that were counted.
    models
        Each model's means and times, from the best mean on the pool to the worst.
    pearson
        Pearson's correlation between the models' means on the subset and on the pool, or `None` if all models
        tie on either.
    spearman
        Spearman's rank correlation between the same means, or `None` in the same case.
    time_saved
        The fraction of the pool's time that the subset saves, over the models that record their times. It is
        `None` if none does.
    """

    table: ScoreTable
    subset: Sequence[str]
    models: Sequence[ModelOnSubset]
    pearson: float | None
    spearman: float | None
    time_saved: float | None


@dataclass(frozen=True)
class TaskDecision:
    """Whether one task was kept in the selection, and why.

    Attributes
    ----------
    task
        The task.
    kept
        Whether it was kept.
    reason
        The reason in words, such as `repeats a kept task`.
    nearest
        Of the tasks kept before it, the name of the one that ranks the models most alike. It is `None` if
        there is none, or if all models tie on this task.
    correlation
        Spearman's correlation with `nearest`, over models, or `None` without such a task.
    seconds
        The task's evaluation time, as the median over models, or `None` if no run has a good timing.
    """

    task: RankedTask
    kept: bool
    reason: str
    nearest: str | None
    correlation: float | None
    seconds: float | None


@dataclass(frozen=True)
class TaskSelection:
    """The tasks that were kept and dropped, and how well the kept ones stand for the pool.

    Attributes
    ----------
    threshold
        The correlation above which a task counted as repeating another.
    decisions
        The decision on each task, in the order in which they were made.
    not_judged
        The names of the tasks that some of the compared models lack, or that cannot be averaged with others.
    agreement
        How well the means on the kept tasks agree with those on the pool.
    """

    threshold: float
    decisions: Sequence[TaskDecision]
    not_judged: Sequence[str]
    agreement: Agreement


def subset_agreement(pool: ScoreTable, subset: Collection[str]) -> Agreement:
    """Measure how well a subset of tasks ranks the models as the whole pool does, and the time saved.

    It compares the models that have the whole subset and nearly all of the pool, with one run for each model.

    Parameters
    ----------
    pool
        The scores on all tasks, from `Results.table` or `score_table`.
    subset
        A list of the names of some of the pool's tasks.

    Returns
    -------
    Agreement
        The correlations between the models' means on the subset and on the pool, and the times.

    Raises
    ------
    UsageError
        If the pool lacks one of those tasks, if none can be averaged with the pool, or if fewer than three
        models have them.
    """
    if outside := sorted(set(subset) - {task.name for task in pool.tasks}):
        raise UsageError(f"The pool {pool.name!r} lacks {abridged(outside)}. Name a pool that has them.")
    runs_with_subset = pool.with_tasks(lambda task: task.name in subset).complete().ranked_runs
    dense = _enough_models(
        pool.with_ranked_runs(ranked_run in runs_with_subset for ranked_run in pool.ranked_runs)
    )
    part = dense.with_tasks(lambda task: task.name in subset)
    if not part.tasks:
        raise UsageError(f"{abridged(list(subset))} cannot be averaged with the pool. Choose other tasks.")
    means = np.stack([part.scores.mean(axis=1), dense.scores.mean(axis=1)], axis=1)
    models = [
        ModelOnSubset(ranked_run, on_subset, on_pool, part.seconds(ranked_run), pool.seconds(ranked_run))
        for ranked_run, (on_subset, on_pool) in zip(dense.ranked_runs, means.tolist(), strict=True)
    ]
    times = [
        (model.subset_seconds, model.pool_seconds)
        for model in models
        if model.subset_seconds and model.pool_seconds
    ]
    subset_seconds = sum(seconds for seconds, _ in times)
    pool_seconds = sum(seconds for _, seconds in times)
    return Agreement(
        dense,
        [task.name for task in part.tasks],
        sorted(models, key=lambda model: -model.pool_mean),
        pearson=pearson(*means.T),
        spearman=defined(spearman(means)[0, 1]),
        time_saved=1 - subset_seconds / pool_seconds if times else None,
    )


def select_tasks(pool: ScoreTable, threshold: float = THRESHOLD) -> TaskSelection:
    """Choose a subset of a pool of tasks, by dropping each that repeats a kept one and covers nothing new.

    Tasks that cover more new families, domains and languages are taken first, and then faster ones. Tasks
    that retrieve text come last. A task on which all models tie is dropped too.

    Parameters
    ----------
    pool
        The scores on all tasks, from `Results.table` or `score_table`. Only the models and tasks that
        `ScoreTable.dense` keeps are judged.
    threshold
        A task repeats another if their rank correlation over models is above this value. It must be above 0
        and at most 1.

    Returns
    -------
    TaskSelection
        The decision on each task, and how well the kept ones stand for the pool.

    Raises
    ------
    UsageError
        If the threshold is out of range, if fewer than three models have nearly the same tasks, or if no task
        is kept.
    """
    if not 0 < threshold <= 1:
        raise UsageError(f"The threshold is a correlation above 0 and at most 1, not {threshold}.")
    table = _enough_models(pool)
    correlations = spearman(table.scores)
    seconds = [_median_seconds(table, task) for task in table.tasks]
    covered: set[str] = set()

    def preference(index: int) -> tuple[bool, int, float, str]:
        task = table.tasks[index]
        is_reversed = task.family == Retrieval.name and (task.category or "").endswith("2t")
        return is_reversed, -len(_coverage(task) - covered), seconds[index] or np.inf, task.name

    waiting = set(range(len(table.tasks)))
    decisions = []
    kept: list[int] = []
    while waiting:
        index = min(waiting, key=preference)
        waiting.remove(index)
        task, row = table.tasks[index], correlations[index]
        newly_covered = sorted(_coverage(task) - covered)
        nearest = max(kept, key=row.__getitem__) if kept and not np.isnan(row[index]) else None
        if np.isnan(row[index]):
            keep, reason = False, "all models score the same"
        elif nearest is None or row[nearest] <= threshold:
            keep, reason = True, "ranks the models its own way"
        else:
            keep, reason = (
                bool(newly_covered),
                f"adds {', '.join(newly_covered)}" if newly_covered else "repeats a kept task",
            )
        if keep:
            kept.append(index)
            covered |= _coverage(task)
        nearest_name, correlation = (
            (None, None) if nearest is None else (table.tasks[nearest].name, float(row[nearest]))
        )
        decisions.append(TaskDecision(task, keep, reason, nearest_name, correlation, seconds[index]))
    if not kept:
        raise UsageError("The models score the same on every task, so no task tells them apart.")
    compared = pool.with_ranked_runs(ranked_run in table.ranked_runs for ranked_run in pool.ranked_runs)
    return TaskSelection(
        threshold,
        decisions,
        not_judged=[task.name for task in pool.tasks if task not in table.tasks],
        agreement=subset_agreement(compared, [table.tasks[index].name for index in kept]),
    )


def _enough_models(pool: ScoreTable) -> ScoreTable:
    """Return the pool's `dense` table on the standard scale. Raise `UsageError` if too little is left."""
    table = pool.with_tasks(lambda task: task.scale.is_standard).dense()
    if len(table.ranked_runs) < FEWEST_MODELS or not table.tasks:
        raise UsageError(
            f"Comparing rankings needs {FEWEST_MODELS} models with nearly the same tasks; here "
            f"{len(table.ranked_runs)} share {len(table.tasks)}. Add folders or --published."
        )
    return table


def _coverage(task: RankedTask) -> set[str]:
    """Return what the task covers: its family, and the domains and languages that the catalogue lists."""
    domains, languages = (task.catalogued.domains, task.catalogued.languages) if task.catalogued else ((), ())
    return {
        f"family {task.family}",
        *(f"domain {domain}" for domain in domains),
        *(f"language {language}" for language in languages),
    }


def _median_seconds(table: ScoreTable, task: RankedTask) -> float | None:
    """Return the task's median evaluation time over the runs, or `None` if no run has a good timing."""
    results = [ranked_run.run.results[task.name] for ranked_run in table.ranked_runs]
    times = [each.evaluation_time for each in results if not encoding_time([each]).is_from_busy_machine]
    known = [time for time in times if time is not None]
    return median(known) if known else None
