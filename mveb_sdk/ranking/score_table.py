"""The table of scores, as runs by tasks, that the leaderboard and every analysis start from."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from operator import attrgetter
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.encoders import ModelSpec
from mveb_sdk.encoders.spec import one_or_several
from mveb_sdk.errors import UsageError, unknown_name
from mveb_sdk.plugins.registry import official_adapters, registry
from mveb_sdk.ranking.costs import RunCost, cost_of, encoding_seconds
from mveb_sdk.ranking.ranked_task import RankedTask, ranked_tasks
from mveb_sdk.ranking.related_runs import beside, with_skip_bad_joined
from mveb_sdk.ranking.training_runs import best_steps
from mveb_sdk.results.layout import without_paths
from mveb_sdk.results.reading import StoredResult, StoredRun
from mveb_sdk.results.record import CENTER, Scale
from mveb_sdk.tasks.lookup import all_tasks, get_benchmark
from mveb_sdk.wording import abridged


@dataclass(frozen=True, eq=False)
class RankedRun:
    """One row of a score table: a stored run, with its label and the facts about its model.

    Attributes
    ----------
    run
        The stored run, with its results.
    label
        The model's name, with whatever tells this run from the others, as in `me/mine [num_frames=16]`.
    spec
        The spec from an installed adapter that registers this model at this revision, or else `None`.
    paradigm
        The kind of model, or `None` if it is not declared.
    inputs
        The inputs that the model takes, as the paper writes them: `v` for video, `t+v` with text, and `a+t+v`
        with sound too. It is `None` if they are unknown.
    parameters
        The number of the model's parameters, or `None` if it is unknown.
    training_data
        The tasks that the model and its ancestors declare as training data. It is `None` if the model itself
        does not disclose its training data.
    train_split_only
        The part of `training_data` of which the model and its ancestors saw only the training split.
    centred
        The same run with centred queries, or `None` if that was not tried.
    """

    run: StoredRun
    label: str
    spec: ModelSpec | None
    paradigm: str | None
    inputs: str | None
    parameters: int | None
    training_data: frozenset[str] | None
    train_split_only: frozenset[str] = frozenset()
    centred: StoredRun | None = None

    @cached_property
    def cost(self) -> RunCost:
        """The run's speed and the bytes of its vectors for a clip, from what its results record."""
        return cost_of(self.run)

    @property
    def declared_in(self) -> Literal["adapter", "model_meta.json"]:
        """Where the facts about the model come from."""
        return "adapter" if self.spec else "model_meta.json"


def ranked_runs(runs: Sequence[StoredRun]) -> list[RankedRun]:
    """Give each run a unique label and the facts about its model, in the same order.

    The facts come from an installed adapter where there is one, and otherwise from the result files.
    """
    specs = {name: registered.value.spec for name, registered in registry().models().items()}
    paradigms = {
        model: adapter.removeprefix("mveb-adapter-")
        for adapter, models in official_adapters().items()
        for model in models
    }
    # A result file keeps what was declared on the day of the run; an adapter has the later corrections.
    lineage: dict[str, tuple[Sequence[str] | None, str | None]] = {
        **{run.model: (run.meta.training_datasets, run.meta.adapted_from) for run in runs},
        **{name: (spec.training_datasets, spec.adapted_from) for name, spec in specs.items()},
    }
    split_only = {
        **{run.model: _recorded_split_only(run) for run in runs},
        **{name: frozenset(spec.train_split_only) for name, spec in specs.items()},
    }
    lineage_in_full = {
        name: (None if declared is None else sorted(set(declared) - split_only[name]), parent)
        for name, (declared, parent) in lineage.items()
    }
    labelled = []
    for run, label in zip(runs, _labels(runs), strict=True):
        spec = specs.get(run.model)
        if spec and spec.revision != run.revision:
            spec = None
        facts = spec or run.meta
        recorded_paradigm = next((record.paradigm for record in run.records), None)
        letters = sorted(name[0] for name in facts.modalities or () if name in ("audio", "text", "video"))
        training_data = _inherited(facts.training_datasets, facts.adapted_from, lineage)
        own_split_only = frozenset(spec.train_split_only) if spec else _recorded_split_only(run)
        used_in_full = [name for name in facts.training_datasets or () if name not in own_split_only]
        seen_in_full = _inherited(used_in_full, facts.adapted_from, lineage_in_full) or frozenset()
        labelled.append(
            RankedRun(
                run,
                label,
                spec,
                paradigm=recorded_paradigm or (spec and spec.paradigm) or paradigms.get(run.model),
                inputs="+".join(letters) or None,
                parameters=run.meta.n_parameters or facts.n_parameters,
                training_data=training_data,
                train_split_only=(training_data or frozenset()) - seen_in_full,
            )
        )
    return labelled


def _recorded_split_only(run: StoredRun) -> frozenset[str]:
    """Return the data sets of which the run's results say that only the training split was used."""
    return frozenset(name for record in run.records for name in record.train_split_only)


def _inherited(
    datasets: Sequence[str] | None,
    parent: str | None,
    lineage: Mapping[str, tuple[Sequence[str] | None, str | None]],
) -> frozenset[str] | None:
    """Return the training data in `datasets`, with that of `parent` and of its ancestors.

    `lineage` gives each model's training data and parent. The walk stops at an ancestor that is unknown or
    discloses nothing. Return `None` if `datasets` is `None`.
    """
    if datasets is None:
        return None
    names, visited = set(datasets), set()
    while parent and parent in lineage and parent not in visited:
        visited.add(parent)
        declared, parent = lineage[parent]
        if declared is None:
            break
        names.update(declared)
    return frozenset(names)


def with_settings(model: str, settings: Mapping[str, object]) -> str:
    """Return the label `model [key=value, ...]`, or the model's name alone if there are no settings.

    Paths, which mteb's files and those of earlier releases may hold, are removed because a report is shared.
    """
    model = without_paths(model)
    listed = ", ".join(f"{key}={without_paths(value)}" for key, value in sorted(settings.items()))
    return f"{model} [{listed}]" if listed else model


def short_labels(runs: Sequence[RankedRun]) -> tuple[dict[RankedRun, str], dict[str, object]]:
    """Return a shorter label for each run, and the settings that all runs share.

    A label leaves out those settings, and also the model's organisation if it stays unique without it.
    """
    first, *others = (ranked_run.run.experiment for ranked_run in runs)
    shared = {
        key: value for key, value in first.items() if all((key, value) in other.items() for other in others)
    }
    full = {}
    for ranked_run in runs:
        run = ranked_run.run
        ending = ranked_run.label.removeprefix(with_settings(run.model, run.experiment))
        full[ranked_run] = with_settings(run.model, run.settings_without(shared)) + ending
    short = {ranked_run: re.sub(r"^[^/ ]+/(?=.)", "", label) for ranked_run, label in full.items()}
    counts = Counter(short.values())
    labels = {run: label if counts[label] == 1 else full[run] for run, label in short.items()}
    return labels, shared


def _labels(runs: Sequence[StoredRun]) -> list[str]:
    """Return a unique label for each run, which starts with its model and settings.

    Runs that would read alike get whatever tells them apart: being published, the revision, the fingerprint,
    the output folder, the identity, and at last a number.
    """
    distinctions: list[Callable[[StoredRun], str]] = [
        lambda run: " (published)" if run.published else "",
        lambda run: f" @{without_paths(run.revision or 'no revision')[:12]}",
        lambda run: "".join(
            {f" ({without_paths(record.fingerprint)})" for record in run.records if record.fingerprint}
        ),
        lambda run: f" in {_output_name(run)}",
        lambda run: f" (weights {min(run.weights, default='unknown')[:8]})",
    ]
    labels = [with_settings(run.model, run.experiment) for run in runs]
    for distinction in distinctions:
        endings: dict[str, set[str]] = {}
        for label, run in zip(labels, runs, strict=True):
            endings.setdefault(label, set()).add(distinction(run))
        labels = [
            label + distinction(run) if len(endings[label]) > 1 else label
            for label, run in zip(labels, runs, strict=True)
        ]
    total = Counter(labels)
    seen = Counter[str]()
    for index, label in enumerate(labels):
        seen[label] += 1
        if total[label] > 1:
            labels[index] = f"{label} #{seen[label]}"
    return labels


def _output_name(run: StoredRun) -> str:
    """Return the name of the run's output folder, without the path, which a shared report would reveal."""
    results = next((folder for folder in run.folder.parents if folder.name == "results"), None)
    return (results.parent if results else run.folder).name


Scores = NDArray[np.float64]

_NEARLY_ALL = 0.9
_WARNINGS = {
    "data": "data revision",
    "version": "data revision",
    "definition": "task definition",
    "metric": "task definition",
}
"""For each field of `TaskKey`, the words by which a warning says that a result differs in it."""


@dataclass(frozen=True)
class ScoreTable:
    """The scores of some runs on some tasks, which the leaderboard and the analyses start from.

    Get one from `Results.table` or `score_table`. The methods that narrow it return a new table, and leave
    this one as it is.

    Attributes
    ----------
    name
        The table's title, such as the name of its benchmark.
    ranked_runs
        The runs, which are the rows of `scores`. They are not sorted by rank.
    tasks
        The tasks, which are the columns of `scores`.
    is_whole
        Whether the tasks make one ranking whichever runs have them, as those of a benchmark do.
    """

    name: str
    ranked_runs: Sequence[RankedRun]
    tasks: Sequence[RankedTask]
    is_whole: bool = False

    @cached_property
    def scores(self) -> Scores:
        """The main scores as an array of shape (runs, tasks), with NaN where no score may be ranked."""
        cells = [
            [
                np.nan if task.why_unranked(ranked_run.run) else task.score(ranked_run.run)
                for task in self.tasks
            ]
            for ranked_run in self.ranked_runs
        ]
        return np.array(cells, dtype=np.float64).reshape(len(self.ranked_runs), len(self.tasks))

    @property
    def is_users_data(self) -> bool:
        """Whether every task is made of a user's data, so that none is a public task."""
        return all(task.is_users_data for task in self.tasks)

    @property
    def signed_scores(self) -> Scores:
        """The scores, negated where lower is better."""
        return np.where([task.scale.higher_is_better for task in self.tasks], self.scores, -self.scores)

    def averaged(self) -> ScoreTable:
        """Return the table with only the tasks that a mean may be taken over.

        Those are the tasks on the standard scale, whose score is a fraction or a correlation and is better
        when higher. A table of one task keeps it, whatever its scale.
        """
        return self if len(self.tasks) == 1 else self.with_tasks(lambda task: task.scale.is_standard)

    @property
    def mean_scale(self) -> Scale:
        """The scale of the mean: that of the only task, or else the standard one."""
        return self.tasks[0].scale if len(self.tasks) == 1 else Scale()

    def means(self) -> list[float]:
        """Return each run's mean score over the tasks that `averaged` keeps.

        Returns
        -------
        list[float]
            The means, in the order of `ranked_runs`. A run that lacks a score has NaN.

        Raises
        ------
        UsageError
            If no task may be averaged.
        """
        averaged = self.averaged()
        if not averaged.tasks:
            raise UsageError(
                f"The tasks of {self.name!r} have scales of their own, so they have no mean. "
                "Choose one with --task."
            )
        return [fmean(scores) for scores in averaged.scores]

    def with_tasks(self, keep: Callable[[RankedTask], bool]) -> ScoreTable:
        """Return the table with only some of its tasks.

        Parameters
        ----------
        keep
            A function that says whether to keep a task, such as `lambda task: task.family == "retrieval"`.

        Returns
        -------
        ScoreTable
            A table with those tasks and all the runs.
        """
        return replace(self, tasks=[task for task in self.tasks if keep(task)])

    def with_ranked_runs(self, keep: Iterable[bool]) -> ScoreTable:
        """Return the table with only some of its runs.

        Parameters
        ----------
        keep
            One flag for each of `ranked_runs`, in order, which is true to keep that run.

        Returns
        -------
        ScoreTable
            A table with those runs and all the tasks.
        """
        return replace(
            self, ranked_runs=[run for run, kept in zip(self.ranked_runs, keep, strict=True) if kept]
        )

    def complete(self) -> ScoreTable:
        """Return the table with only the runs that have a score on every task."""
        return self.with_ranked_runs(not np.isnan(row).any() for row in self.scores)

    def one_run_per_model(self) -> ScoreTable:
        """Return the table with one run for each model and revision, so that no experiment counts as a model.

        The run with the most scores is kept, and of those the one with the fewest settings. A model with no
        score is dropped.
        """
        counts = (~np.isnan(self.scores)).sum(axis=1)
        by_preference = sorted(
            zip(self.ranked_runs, counts, strict=True),
            key=lambda pair: (-pair[1], len(pair[0].run.experiment)),
        )
        chosen = {
            (ranked_run.run.model, ranked_run.run.revision): ranked_run
            for ranked_run, count in reversed(by_preference)
            if count
        }
        return self.with_ranked_runs(ranked_run in chosen.values() for ranked_run in self.ranked_runs)

    def nearly_complete(self) -> ScoreTable:
        """Return the table without the models and the tasks that lack many scores.

        It keeps one run for each model with at least 90% as many scores as the fullest model, and then the
        tasks that at least 90% of those runs have.
        """
        table = self.one_run_per_model()
        counts = (~np.isnan(table.scores)).sum(axis=1)
        return table.with_ranked_runs(counts >= _NEARLY_ALL * counts.max(initial=0))._held_by(_NEARLY_ALL)

    def dense(self) -> ScoreTable:
        """Return a table with no gaps: the `nearly_complete` models, on the tasks that all of them have."""
        return self.nearly_complete()._held_by(1)

    def held(self) -> ScoreTable:
        """Return the table with only the tasks that some run has a result for."""
        return self.with_tasks(lambda task: any(task.name in each.run.results for each in self.ranked_runs))

    def _held_by(self, share: float) -> ScoreTable:
        """Return the table with only the tasks on which at least this `share` of the runs has a score.

        A task with no score is always dropped.
        """
        held = (~np.isnan(self.scores)).sum(axis=0) >= max(1, share * len(self.ranked_runs))
        return replace(self, tasks=[task for task, kept in zip(self.tasks, held, strict=True) if kept])

    def seconds(self, ranked_run: RankedRun) -> float | None:
        """Return the time that a run's model took to encode the inputs of the table's tasks.

        Only the tasks that the run has count, and inputs that several tasks share count once. For mteb's
        results, it is the sum of the tasks' evaluation times.

        Parameters
        ----------
        ranked_run
            One of the table's runs.

        Returns
        -------
        float | None
            The seconds, or `None` if a result records no time.
        """
        return encoding_seconds(filter(None, (ranked_run.run.results.get(task.name) for task in self.tasks)))

    @cached_property
    def warnings(self) -> dict[RankedRun, list[str]]:
        """For each run, the ways in which its results were made differently from most of the table's."""
        cells = [
            (ranked_run, ranked_run.run.results[task.name])
            for ranked_run in self.ranked_runs
            for task in self.tasks
            if not task.why_unranked(ranked_run.run)
        ]
        warnings: dict[RankedRun, list[str]] = {ranked_run: [] for ranked_run in self.ranked_runs}
        for ranked_run, results in _unusual(cells, _public_protocol).items():
            protocols = " and ".join(sorted({result.protocol for result in results}))
            warnings[ranked_run].append(f"{protocols} protocol")
        by_task: dict[str, list[tuple[RankedRun, StoredResult]]] = {}
        for cell in cells:
            by_task.setdefault(cell[1].task, []).append(cell)
        differing: dict[tuple[RankedRun, str], list[str]] = {}
        for name, column in by_task.items():
            for field, what in _WARNINGS.items():
                for ranked_run in _unusual(column, attrgetter(f"key.{field}")):
                    differing.setdefault((ranked_run, what), []).append(name)
        for (ranked_run, what), names in differing.items():
            warnings[ranked_run].append(f"other {what}: {abridged(list(dict.fromkeys(names)))}")
        return warnings


def _public_protocol(result: StoredResult) -> str | None:
    """Return the result's protocol if it is one of mteb's, and otherwise `None`.

    The protocol `own` never shares a column with another, so it needs no warning.
    """
    return result.protocol if result.follows_mteb else None


def _unusual(
    cells: Sequence[tuple[RankedRun, StoredResult]], trait: Callable[[StoredResult], Hashable]
) -> dict[RankedRun, list[StoredResult]]:
    """Return, for each run, the results whose `trait` differs from the commonest value.

    If two values tie as the commonest, every result is unusual. A result whose trait is `None` is ignored.
    """
    cells = [cell for cell in cells if trait(cell[1]) is not None]
    commonest = Counter(trait(result) for _, result in cells).most_common(2)
    unusual: dict[RankedRun, list[StoredResult]] = {}
    if len(commonest) == 2:
        for ranked_run, result in cells:
            if commonest[0][1] == commonest[1][1] or trait(result) != commonest[0][0]:
                unusual.setdefault(ranked_run, []).append(result)
    return unusual


def score_table(
    runs: Sequence[StoredRun],
    benchmark: str | None = None,
    tasks: Sequence[str] = (),
    all_steps: bool = False,
) -> ScoreTable:
    """Build the table of some runs' scores on some tasks.

    With neither `benchmark` nor `tasks`, it has every task that the user's own runs have. Controls and other
    experiments that are never ranked stay out, unless there is nothing else.

    Parameters
    ----------
    runs
        The stored runs, as `read_results` and `read_published` return them. For the runs that `evaluate`
        returns, call `Results(runs).table()`.
    benchmark
        The name of a benchmark whose tasks the table gets, or `None` for no benchmark.
    tasks
        A list of the names of further tasks. A `*` in a name matches any text, among the tasks that have
        results.
    all_steps
        Whether each step of a training run gets a row. By default only its best step on these tasks does.

    Returns
    -------
    ScoreTable
        The table. A published run is left out if it has none of the tasks.

    Raises
    ------
    UsageError
        If a name is unknown, or if no run has any of the tasks.

    Examples
    --------
    >>> from mveb_sdk import evaluate_many
    >>> from mveb_sdk.ranking.score_table import score_table
    >>> from mveb_sdk.results.reading import read_results
    >>> _ = evaluate_many(["org/model"], "starter.zero-shot.v", frames=[1, 3], output="out", workers=0)
    >>> table = score_table(read_results("out"))
    >>> [each.label for each in table.ranked_runs]
    ['org/model [num_frames=1]', 'org/model [num_frames=3]']
    >>> table.scores.shape
    (2, 1)
    """
    if not all(isinstance(run, StoredRun) for run in one_or_several(runs)):
        raise UsageError("Give a list of stored runs. For those of `evaluate`, call `Results(runs).table()`.")
    centred = with_skip_bad_joined([run for run in runs if run.is_centred])
    runs = with_skip_bad_joined([run for run in runs if not run.is_side_run] or runs)
    users_runs = [run for run in runs if not run.published]
    tasks_with_results = {task for run in runs for task in run.results}
    title, names = _titled(
        benchmark, [name for task in one_or_several(tasks) for name in _matching(task, tasks_with_results)]
    )
    names = names or sorted({task for run in users_runs or runs for task in run.results})
    present = [run for run in runs if not run.results.keys().isdisjoint(names)]
    if not present:
        raise UsageError(
            f"These folders hold no result for {benchmark or abridged(names) or 'any task'}. "
            "Run `mveb-sdk evaluate` first, or name other folders or tasks."
        )
    # A user's model with none of the tasks is still listed, as lacking them all.
    listed_models = {run.model for run in present if not run.published}
    present += [run for run in users_runs if run.model not in listed_models]
    present = present if all_steps else best_steps(present, names)
    rows = [
        replace(each, centred=next(iter(beside(each.run, centred, [CENTER])), None))
        for each in ranked_runs(present)
    ]
    return ScoreTable(title, rows, ranked_tasks(names, present), benchmark is not None)


def _matching(task: str, held: Set[str]) -> list[str]:
    """Return the task names that a name or a pattern stands for. Raise `UsageError` if there are none.

    `held` has the tasks with results. A pattern is matched against those alone.
    """
    if task in held or task in all_tasks():
        return [task]
    if matches := sorted(name for name in held if fnmatchcase(name, task)):
        return matches
    raise unknown_name("task", task, {*held, *all_tasks()}, "No result has that name.")


def _titled(benchmark: str | None, tasks: Sequence[str]) -> tuple[str, list[str]]:
    """Return the table's title and its task names: those of `benchmark`, if there is one, and `tasks`."""
    if benchmark is None:
        return "Chosen tasks" if tasks else "All tasks", list(dict.fromkeys(tasks))
    known = get_benchmark(benchmark)
    names = list(dict.fromkeys([*known.task_names, *tasks]))
    return known.name if len(names) == len(known.task_names) else f"{known.name} and more", names
