"""The leaderboards that a set of runs calls for, when nobody names one."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from mveb_sdk.errors import UsageError
from mveb_sdk.ranking.score_table import ScoreTable, score_table
from mveb_sdk.results.reading import StoredRun
from mveb_sdk.tasks.catalogue import catalogue
from mveb_sdk.tasks.lookup import all_benchmarks

POOL = "MVEB+"
_REST = "Other tasks"


def boards(runs: Sequence[StoredRun]) -> list[ScoreTable]:
    """One for each of the user's folders and task files, one for each benchmark that some run completes,
    and one for the rest of the user's results."""
    own = [run for run in runs if not run.published]
    completed = [
        benchmark
        for benchmark in all_benchmarks()
        if benchmark.name != POOL and any(run.results.keys() >= set(benchmark.task_names) for run in runs)
    ]
    suites = {
        task: result.record.suite
        for run in runs
        for task, result in run.results.items()
        if result.record and result.record.suite
    }
    groups: dict[str, set[str]] = {}
    for run in own:
        shown = {task for b in completed if run.results.keys() >= set(b.task_names) for task in b.task_names}
        for task, result in run.results.items():
            if task in catalogue():
                # mteb's runs of a benchmark bring much of the pool along, which the analyses cover.
                if task not in shown and (result.record or not shown):
                    groups.setdefault(_REST, set()).add(task)
            elif not any(task in benchmark.task_names for benchmark in completed):
                groups.setdefault(suites.get(task, _REST), set()).add(task)
    tables = [replace(_board(runs, b.name, b.task_names), is_whole=True) for b in completed]
    tables += [_board(runs, name, sorted(tasks)) for name, tasks in sorted(groups.items())]
    if not tables:
        raise UsageError("These folders hold no readable result. Run `mveb-sdk evaluate` first.")
    return sorted(tables, key=_is_of_others)


def _is_of_others(table: ScoreTable) -> bool:
    return all(entrant.run.published for entrant in table.complete().entrants or table.entrants)


def _board(runs: Sequence[StoredRun], name: str, tasks: Collection[str]) -> ScoreTable:
    present = [run for run in runs if not run.results.keys().isdisjoint(tasks)]
    return replace(score_table(present, tasks=list(tasks)), name=name)
