"""The rankings within a table. On own data, a task that only some models have must not unrank the others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from mveb_sdk.ranking.ranked_task import RankedTask, editions
from mveb_sdk.ranking.score_table import ScoreTable


def parts(table: ScoreTable) -> list[ScoreTable]:
    """Own tasks are ranked together if the same models have them, and those with sound apart.

    The first part is the main ranking. Each part keeps every entrant. A benchmark stays whole.
    """
    if table.is_whole:
        return [table]
    runs = [entrant.run for entrant in table.entrants]
    groups: dict[tuple[bool, frozenset[int]], list[RankedTask]] = {}
    for column in (each for task in table.tasks if task.is_own for each in editions(task, runs)):
        holders = frozenset(n for n, run in enumerate(runs) if not column.why_unranked(run))
        groups.setdefault((bool(holders) and "audio" in column.inputs, holders), []).append(column)
    nobodys = groups.pop((False, frozenset()), [])
    everyone = {holder for _, holders in groups for holder in holders}
    order = sorted(groups, key=lambda key: (key[0], -len(key[1]), -len(groups[key])))
    found = [(_kind(groups[key], table, key[1] == everyone), groups[key]) for key in order]
    public = [task for task in table.tasks if not task.is_own]
    found += [
        pair for pair in (("public tasks", public), ("tasks with no ranked result", nobodys)) if pair[1]
    ]
    if len(found) == 1:
        return [replace(table, tasks=found[0][1], is_whole=True)]
    seen: Counter[str] = Counter()
    tables = []
    for kind, tasks in found:
        seen[kind] += 1
        number = f" ({seen[kind]})" if seen[kind] > 1 else ""
        tables.append(replace(table, name=f"{table.name}, {kind}{number}", tasks=tasks, is_whole=True))
    return tables


def _kind(tasks: Sequence[RankedTask], table: ScoreTable, is_shared: bool) -> str:
    if not any(task in table.tasks for task in tasks):
        return "other data or definitions"
    if "audio" in tasks[0].inputs:
        return "tasks with sound"
    if is_shared:
        return "shared tasks"
    return "tasks with text" if all("text" in task.inputs for task in tasks) else "tasks that some lack"
