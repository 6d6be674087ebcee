"""Names for people, of tasks, uses and metrics."""

from collections import Counter
from collections.abc import Sequence

from mveb_sdk.families.definition import LETTERS
from mveb_sdk.families.lookup import all_families
from mveb_sdk.families.retrieval import Retrieval
from mveb_sdk.ranking.ranked_task import RankedTask, group_titles


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def _words(letters: str) -> str:
    return listed([LETTERS[letter] for letter in letters if letter in LETTERS]).replace("audio", "sound")


def media_letters(letters: str) -> str:
    return "".join(dict.fromkeys(letter for letter in letters if LETTERS.get(letter, "text") != "text"))


def media_used(task: RankedTask) -> str:
    return _words(media_letters(task.category or ""))


def _direction(task: RankedTask) -> str | None:
    """Only where it is not plain from the family."""
    query, _, target = (task.category or "").partition("2")
    is_needed = task.family == Retrieval.name or not media_letters(query)
    return f"{_words(query)} to {_words(target)}" if is_needed and target else None


def _family_title(task: RankedTask) -> str:
    return group_titles([task])[task.group]


def use_title(task: RankedTask) -> str:
    """What the task stands for, whichever of a clip's media it reads."""
    direction = _direction(task)
    if task.family == Retrieval.name and (task.category or "").startswith("t2"):
        return f"Search by text ({direction})"
    return f"{_family_title(task)} ({direction})" if direction else _family_title(task)


def task_titles(tasks: Sequence[RankedTask]) -> dict[str, str]:
    """By name. A task that a person named keeps its name, as do two that would read alike."""
    suites = {task.suite for task in tasks}
    titles = {}
    for task in tasks:
        direction = _direction(task)
        title = _family_title(task) + (f", {direction}" if direction else f" on {media_used(task)}")
        is_made_up = task.suite and task.name.startswith(f"{task.suite}.")
        titles[task.name] = (
            (f"{task.suite}: {title}" if len(suites) > 1 else title) if is_made_up else task.name
        )
    counts = Counter(titles.values())
    return {name: title if counts[title] == 1 else name for name, title in titles.items()}


def metric_title(task: RankedTask) -> str:
    family = all_families().get(task.family)
    metric = family.metric(task.main_score) if family else None
    return task.scale.describe((metric and metric.title) or task.main_score)
