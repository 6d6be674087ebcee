"""The page's part for each of the user's runs: its scores, task by task, with their mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mveb_sdk.ranking.entrants import Entrant
from mveb_sdk.ranking.ranked_task import RankedTask, group_titles
from mveb_sdk.ranking.score_table import ScoreTable
from mveb_sdk.report.listing import Cells
from mveb_sdk.report.mistakes import MistakeFinder, TaskMistakes
from mveb_sdk.report.task_tables import task_scores_table
from mveb_sdk.results.reading import StoredResult, StoredRun


@dataclass(frozen=True)
class OwnResult:
    task: RankedTask
    row: Cells
    result: StoredResult
    mistakes: TaskMistakes | None


@dataclass(frozen=True)
class OwnRun:
    entrant: Entrant
    results: Sequence[OwnResult]


def own_runs(table: ScoreTable, order: Sequence[StoredRun], finder: MistakeFinder) -> list[OwnRun]:
    places = {id(run): place for place, run in reversed(list(enumerate(order)))}
    groups = list(group_titles(table.tasks))
    in_order = sorted(table.tasks, key=lambda task: (task.suite or "", groups.index(task.group), task.name))
    tasks, found = {task.name: task for task in in_order}, []
    for entrant in sorted(table.entrants, key=lambda entrant: places.get(id(entrant.run), len(order))):
        if entrant.run.records and not entrant.run.published:
            results = []
            for row in task_scores_table(replace(table, entrants=[entrant], tasks=in_order)).rows:
                result = entrant.run.results[row["task"]]
                mistakes = finder.find(result) if result.record else None
                results.append(OwnResult(tasks[result.task], row, result, mistakes))
            found += [OwnRun(entrant, results)] if results else []
    return found


class Links:
    """The ids of the runs' parts of the page. A result is known by its file, which no id names."""

    def __init__(self, runs: Sequence[OwnRun]) -> None:
        self._ids = {
            own.result.path: (f"run-{n}", f"run-{n}-task-{m}")
            for n, run in enumerate(runs, 1)
            for m, own in enumerate(run.results, 1)
        }

    def run(self, entrant: Entrant) -> str | None:
        return next((self._ids[r.path][0] for r in entrant.run.results.values() if r.path in self._ids), None)

    def task(self, entrant: Entrant, task: str) -> str | None:
        ids = self._ids.get(entrant.run.results[task].path)
        return ids[1] if ids else None


def tracks(runs: Sequence[OwnRun]) -> dict[tuple[str, str], tuple[float, float]]:
    """By task and metric, the two ends of the track that intervals are drawn on. Where the scale has an
    open end, that is the farthest value of any run."""
    values: dict[tuple[str, str], list[float]] = {}
    for row, scale in ((own.row, own.result.scale) for run in runs for own in run.results):
        known = (scale.low, scale.high, row["score"], row["chance"], *(row["interval"] or ()))
        values.setdefault((row["task"], row["metric"]), []).extend(v for v in known if v is not None)
    return {key: (min(each), max(each)) for key, each in values.items()}
