"""Each main run beside the experiments on it: other outputs, smaller vectors, controls and templates."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from mveb_sdk.ranking.item_intervals import Interval, estimates
from mveb_sdk.ranking.ranked_task import RankedTask
from mveb_sdk.ranking.score_table import RankedRun, ScoreTable
from mveb_sdk.results.reading import StoredResult, StoredRun

_BITS = {"float32": 32, "float16": 16, "int8": 8, "binary": 1}


@dataclass(frozen=True)
class Sweep:
    """Runs that differ from a main run in one kind of setting alone."""

    main: RankedRun
    others: Sequence[StoredRun]
    tasks: Sequence[RankedTask]
    """Those that all its runs have on the same data, and that a mean may be taken over."""

    @property
    def runs(self) -> list[StoredRun]:
        return [self.main.run, *self.others]

    def mean(self, run: StoredRun) -> float:
        return fmean(task.score(run) for task in self.tasks)

    def encoding_seconds(self) -> float:
        records = (self.main.run.results[task.name].record for task in self.tasks)
        return sum(r.seconds.get("feed", 0) + r.seconds.get("model", 0) for r in records if r)

    def vector_bytes(self, run: StoredRun) -> int:
        record = run.results[self.tasks[0].name].record
        bits = _BITS[run.experiment.get("precision", "float32")] * ((record and record.dimensions) or 0)
        return -(-bits // 8)


@dataclass(frozen=True)
class Change:
    main: RankedRun
    value: str
    """The control or the template."""
    task: RankedTask
    before: float
    after: float
    gain: Interval | None
    """Paired by clip. Below 0 where the score got worse."""


def sweeps(table: ScoreTable, runs: Sequence[StoredRun], settings: Collection[str]) -> list[Sweep]:
    """`table` holds the main runs. Tasks with scales of their own count only where there are no others."""
    found = []
    for main in table.entrants:
        if others := _beside(main.run, runs, settings):
            shared = [t for t in table.tasks if all(_pair(t, main.run, other) for other in others)]
            if tasks := [task for task in shared if task.scale.is_standard] or shared[:1]:
                found.append(Sweep(main, others, tasks))
    return found


def changes(
    table: ScoreTable, runs: Sequence[StoredRun], setting: Literal["control", "template"]
) -> Iterator[Change]:
    """On each task that it bears on. A template is a part of its task's data, and of no other task's."""
    for main in table.entrants:
        for other in _beside(main.run, runs, [setting]):
            for task in table.tasks:
                if pair := _pair(task, main.run, other, is_same_data=setting == "control"):
                    before, after = estimates(pair, seed=0)
                    value = other.experiment.get(setting, "the default")
                    yield Change(main, value, task, before.score, after.score, after.lead_over(before))


def _beside(main: StoredRun, runs: Sequence[StoredRun], settings: Collection[str]) -> list[StoredRun]:
    """The experiments on the same weights that differ from `main` in these settings alone."""
    return [
        run
        for run in runs
        if run.is_side_run
        and run is not main
        and (run.model, run.settings_without(settings)) == (main.model, main.settings_without(settings))
        and not run.has_other_weights(main)
        and (run.weights & main.weights or run.revision == main.revision)
    ]


def _pair(
    task: RankedTask, main: StoredRun, other: StoredRun, is_same_data: bool = True
) -> tuple[StoredResult, StoredResult] | None:
    """An experiment that was left from before an edit of the data is no measure of its setting."""
    a, b = main.results.get(task.name), other.results.get(task.name)
    if not (a and b and a.record and b.record and task.has_score(a) and task.has_score(b)):
        return None
    if a.key._replace(data=None).difference(b.key):
        return None
    if (a.dataset_revision == b.dataset_revision) != is_same_data:
        return None
    return (a, b) if is_same_data or a.record.items == b.record.items else None
