"""Reading task files, among them the files beside this module that hold the built-in tasks and benchmarks.

A task inherits every key of its group and its file.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any

import yaml
from pydantic import TypeAdapter

from mveb_sdk.encoders import ProtocolName
from mveb_sdk.errors import UsageError, unknown_name
from mveb_sdk.families.definition import Definition
from mveb_sdk.families.family import Family
from mveb_sdk.families.lookup import PAPER_FAMILIES, all_families
from mveb_sdk.files import local_path
from mveb_sdk.plugins.registry import registry
from mveb_sdk.rules import OWN
from mveb_sdk.tasks.defining import define, linked
from mveb_sdk.tasks.task import Benchmark, Task

__all__ = ["catalogue", "catalogue_benchmarks", "read_task_file"]

_FOLDER = Path(__file__).parent
_SAME_IN_BOTH_PROTOCOLS = {"family", "category", "main_score", "prompt", "version", "subsets", "languages"}


@cache
def catalogue() -> Mapping[str, Task]:
    """Return the built-in tasks by name. Their files are read only once."""
    paths = sorted(_FOLDER.glob("sources/*.yaml"))
    return MappingProxyType({task.name: task for path in paths for task in _read_tasks(path, PAPER_FAMILIES)})


@cache
def catalogue_benchmarks() -> tuple[Benchmark, ...]:
    """Return the built-in benchmarks. Their file is read only once."""
    return TypeAdapter(tuple[Benchmark, ...]).validate_python(read_yaml(_FOLDER / "benchmarks.yaml"))


def read_task_file(path: str | Path) -> list[Task]:
    """Read the tasks that a task file defines. They are ranked together, under the file's name.

    Parameters
    ----------
    path
        The YAML or JSON file. The manual's page on tables has its keys.

    Returns
    -------
    list[Task]
        The tasks, in the file's order.

    Raises
    ------
    UsageError
        If the file cannot be read, has a wrong key, or defines no task.
    """
    path = local_path(path).expanduser().absolute()
    tasks = _read_tasks(path, all_families().values())
    return [registry().prepare_task(replace(task, suite=path.stem), path.parent) for task in tasks]


def _read_tasks(path: Path, families: Iterable[Family[Any]]) -> list[Task]:
    """Return the linked tasks of a task file, which may use the keys of these families.

    Raises `UsageError`, with the file's path, if the file is wrong or defines no task.
    """
    content = read_yaml(path)
    keys = frozenset(key for family in families for key in family.definition.model_fields)
    tasks: dict[str, Task] = {}
    try:
        for name, values in _flatten(content, {}, keys | {"paper"}):
            # Names become file names, and some file systems ignore case.
            if name.casefold() in map(str.casefold, tasks):
                raise UsageError(f"the task {name!r} is defined twice. Rename one.")
            tasks[name] = _task(name, values, keys)
        if not tasks:
            raise UsageError("it defines no task. Name them under `tasks:`.")
        return linked(tasks)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _block(content: Any, keys: frozenset[str], what: str) -> dict[str, Any]:
    """Return one block of a task file as a dict. `None` gives an empty one.

    Raises `UsageError` if it is no mapping or has a key outside `keys`, and `what` names it in that message.
    """
    if not isinstance(content, dict | None):
        raise UsageError(f"{what} must be lines of `key: value`, with a space after the colon.")
    for key in content or {}:
        if key not in keys:
            hint = f"It is in {what}; docs/tables.md lists the keys, and a plugin may add others."
            raise unknown_name("key", key, keys, hint)
    return dict(content or {})


def _flatten(
    content: Any, inherited: Mapping[str, Any], keys: frozenset[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and keys of each task in a file or group and its nested groups, with inherited keys."""
    values = {
        **inherited,
        **_block(content, keys | {"tasks", "groups"}, "a group" if inherited else "the file"),
    }
    tasks = values.pop("tasks", None) or {}
    groups = values.pop("groups", None) or []
    if not isinstance(tasks, dict):
        raise UsageError("`tasks` maps names to keys: write `MyTask:` with no dash, and indent its keys.")
    if not isinstance(groups, list):
        raise UsageError("`groups` is a list: start each group with a dash.")
    for name, task_block in tasks.items():
        yield name, {**values, **_block(task_block, keys, f"the task {name!r}")}
    for group in groups:
        yield from _flatten(group, values, keys)


def _task(name: str, values: dict[str, Any], keys: frozenset[str]) -> Task:
    """Build a task, with a definition for each protocol that applies, from its name and its keys.

    The key `paper`, which holds the changes for that protocol, is removed from `values`. Raises `UsageError`
    for a name that cannot name a file, or for a wrong key.
    """
    if not re.fullmatch(r"\w[\w .+-]{0,99}", name) or name == "model_meta":
        raise UsageError(f"{name!r} cannot name a result file. Use letters, digits, '.', '_' and '-'.")
    changes = _block(
        values.pop("paper", None), keys - _SAME_IN_BOTH_PROTOCOLS, f"`paper` of the task {name!r}"
    )
    v1 = define(values, f"the task {name!r}")
    paper = define(values | changes, f"`paper` of the task {name!r}") if changes else v1
    definitions: dict[ProtocolName, Definition] = {"v1": v1, "paper": paper}
    if v1.untidy_rows != "keep":
        definitions["own"] = define(values, f"the task {name!r}", OWN)
    return Task(name=name, definitions=definitions)


def read_yaml(path: Path) -> Any:
    """Parse a YAML or JSON file, in which every single value stays text and only null becomes `None`.

    Raises `UsageError` if the file is unreadable or invalid.
    """
    try:
        root = yaml.compose(path.read_bytes(), Loader=yaml.CSafeLoader)
        return root and _plain(root, path)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(
            f"{path}{line}: not valid YAML ({error.problem}). Indent with spaces, and put quotes around "
            "a value that holds ': ' or starts with a symbol."
        ) from None
    except yaml.YAMLError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise UsageError(f"{path}: an alias refers to the block that holds it.") from None


def _plain(node: yaml.Node, path: Path) -> Any:
    """Convert a YAML node to lists, dicts, texts and `None`.

    Raises `UsageError` for a repeated or nested key.
    """
    if isinstance(node, yaml.SequenceNode):
        return [_plain(child, path) for child in node.value]
    if not isinstance(node, yaml.MappingNode):
        return None if node.tag.endswith(":null") else node.value
    values = {}
    for key, child in node.value:
        place = f"{path}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise UsageError(f"{place}: a key must be plain text.")
        if key.value in values:
            raise UsageError(f"{place}: {key.value!r} is given twice. Keep one.")
        values[key.value] = _plain(child, path)
    return values
