"""Find the tasks of a benchmark that a model declares that it trained on."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cache

from mveb_sdk.ranking.score_table import RankedRun, ScoreTable
from mveb_sdk.tasks.catalogue import catalogue


@dataclass(frozen=True)
class Contamination:
    """How far one run's declared training data overlaps a table's tasks.

    Attributes
    ----------
    ranked_run
        The run, with its label and the facts about its model.
    zero_shot
        The percentage of the tasks that the model was not trained on, from 0 to 100 and rounded down. Tasks
        are matched by name, as in mteb. It is `None` if the model does not disclose its training data.
    zero_shot_by_source
        The same percentage, where a task also counts as trained on if its source data set was.
    by_name
        The tasks that the model declares, in this or another version.
    by_source
        For each source data set that was trained on, its tasks that matching by name misses.
    may_be_too_high
        The overlapping tasks on which the run has a score, unless it saw only their training split.
    """

    ranked_run: RankedRun
    zero_shot: int | None
    zero_shot_by_source: int | None
    by_name: Sequence[str]
    by_source: Mapping[str, Sequence[str]]
    may_be_too_high: Sequence[str] = ()


def contamination(table: ScoreTable) -> list[Contamination]:
    """Find the tasks of a table that each model declares that it was trained on.

    It reads only what a model and its ancestors declare in `training_datasets`, and compares no clips.

    Parameters
    ----------
    table
        The runs and tasks, from `Results.table` or `score_table`.

    Returns
    -------
    list[Contamination]
        The overlap for each run, in the order of the table's `ranked_runs`.
    """
    names = [task.name for task in table.tasks]
    return [_audit(ranked_run, names) for ranked_run in table.ranked_runs]


def worst_first(audits: Sequence[Contamination]) -> list[Contamination]:
    """Return the audits of the runs whose scores may be too high, from the one with the most such scores."""
    affected = [audit for audit in audits if audit.may_be_too_high]
    return sorted(affected, key=lambda audit: -len(audit.may_be_too_high))


def _audit(ranked_run: RankedRun, names: Sequence[str]) -> Contamination:
    """Match a run's declared training data against the task `names`, by name and by source data set."""
    if ranked_run.training_data is None:
        return Contamination(ranked_run, None, None, [], {})
    declared = _with_other_versions(ranked_run.training_data)
    sources = {source_of(name) for name in declared}
    by_name = [name for name in names if name in declared]
    by_source: dict[str, list[str]] = {}
    for name in names:
        if name not in declared and (source := source_of(name)) and source in sources:
            by_source.setdefault(source, []).append(name)
    seen = len(by_name) + sum(map(len, by_source.values()))
    in_full = _with_other_versions(ranked_run.training_data - ranked_run.train_split_only)
    sources_in_full = set(filter(None, map(source_of, in_full)))
    scored = [name for name in names if name in ranked_run.run.results]
    return Contamination(
        ranked_run,
        _percent_unseen(len(by_name), len(names)),
        _percent_unseen(seen, len(names)),
        by_name,
        by_source,
        [name for name in scored if name in in_full or source_of(name) in sources_in_full],
    )


def _percent_unseen(seen: int, total: int) -> int:
    """Return the percentage of `total` tasks that were not seen in training, rounded down."""
    return int(100 - 100 * (seen / total))


def _with_other_versions(declared: Set[str]) -> set[str]:
    """Return the declared task names, with every task that the catalogue links to them.

    Tasks are linked where one is adapted from or superseded by another, also through a chain of tasks.
    """
    links = [
        {task.name, *task.adapted_from, task.superseded_by or task.name}
        for task in catalogue().values()
        if task.adapted_from or task.superseded_by
    ]
    names = set(declared)
    while reached := [link for link in links if link & names and not link <= names]:
        names.update(*reached)
    return names


@cache
def source_of(name: str) -> str | None:
    """Return the source data set of a task or data set name, or `None` if it is unknown.

    A task of the catalogue declares its source. Any other name gets the longest source that it begins with,
    after its last `/`.
    """
    if task := catalogue().get(name):
        return task.source
    last_part = name.rpartition("/")[2]
    letters = _letters(last_part)
    sources = [source for source, start in _sources() if letters.startswith(start)]
    return next((source for source in sources if _begins_with(last_part, source)), None)


def _letters(name: str) -> str:
    """Return the name's letters and digits, in lower case."""
    return "".join(filter(str.isalnum, name)).lower()


@cache
def _sources() -> list[tuple[str, str]]:
    """Return the catalogue's source data sets, longest name first, each with its `_letters`."""
    sources = sorted({task.source for task in catalogue().values()}, key=lambda name: (-len(name), name))
    return [(source, _letters(source)) for source in sources]


def _begins_with(name: str, source: str) -> bool:
    """Return whether `name` begins with the whole of `source`, whatever the case and the separators.

    `AudioCapsT2ARetrieval` and `audio-caps` begin with `AudioCaps`. `Average` does not begin with `AVE`.
    """
    letters = r"[\W_]?".join(_letters(source))
    follower = "[0-9]" if source[-1].isdigit() else "[a-z]"
    return bool(re.match(f"(?i:{letters})(?!{follower})", name))
