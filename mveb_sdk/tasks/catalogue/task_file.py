"""From a task file to its tasks. A task inherits every key of its group and its file."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mveb_sdk.errors import UsageError, unknown_name
from mveb_sdk.families.lookup import all_families
from mveb_sdk.tasks.catalogue.yaml_text import read_yaml
from mveb_sdk.tasks.defining import define, linked
from mveb_sdk.tasks.task import Task

_SAME_IN_BOTH_PROTOCOLS = {"family", "category", "main_score", "prompt", "version", "subsets", "languages"}


def read_task_file(path: str | Path) -> list[Task]:
    path = Path(path).expanduser().absolute()
    content = read_yaml(path)
    keys = frozenset(key for family in all_families().values() for key in family.definition.model_fields)
    tasks: dict[str, Task] = {}
    try:
        for name, values in _flatten(content, {}, keys | {"paper"}):
            # Names become file names, and some file systems ignore case.
            if name.casefold() in map(str.casefold, tasks):
                raise UsageError(f"the task {name!r} is defined twice. Rename one.")
            tasks[name] = _task(name, values, path, keys)
        if not tasks:
            raise UsageError("it defines no task. Name them under `tasks:`.")
        return linked(tasks)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _block(content: Any, keys: frozenset[str], what: str) -> dict[str, Any]:
    if not isinstance(content, dict | None):
        raise UsageError(f"{what} must be lines of `key: value`, with a space after the colon.")
    for key in content or {}:
        if key not in keys:
            hint = f"It is in {what}; docs/task-files.md lists the keys, and a plugin may add others."
            raise unknown_name("key", key, keys, hint)
    return dict(content or {})


def _flatten(
    content: Any, inherited: Mapping[str, Any], keys: frozenset[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    values = {
        **inherited,
        **_block(content, keys | {"tasks", "groups"}, "a group" if inherited else "the file"),
    }
    tasks, groups = values.pop("tasks", None) or {}, values.pop("groups", None) or []
    if not isinstance(tasks, dict):
        raise UsageError("`tasks` maps names to keys: write `MyTask:` with no dash, and indent its keys.")
    if not isinstance(groups, list):
        raise UsageError("`groups` is a list: start each group with a dash.")
    for name, own in tasks.items():
        yield name, {**values, **_block(own, keys, f"the task {name!r}")}
    for group in groups:
        yield from _flatten(group, values, keys)


def _task(name: str, values: dict[str, Any], path: Path, keys: frozenset[str]) -> Task:
    if not re.fullmatch(r"\w[\w .+-]{0,99}", name) or name == "model_meta":
        raise UsageError(f"{name!r} cannot name a result file. Use letters, digits, '.', '_' and '-'.")
    changes = _block(
        values.pop("paper", None), keys - _SAME_IN_BOTH_PROTOCOLS, f"`paper` of the task {name!r}"
    )
    v1 = define(values, f"the task {name!r}")
    paper = define(values | changes, f"`paper` of the task {name!r}") if changes else v1
    return Task(name=name, definitions={"v1": v1, "paper": paper}, folder=path.parent, suite=path.stem)
