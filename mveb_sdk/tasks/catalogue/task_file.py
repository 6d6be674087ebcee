"""From a task file to its tasks. A task inherits every key of its group and its file."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mveb_sdk.encoders.schema import explain
from mveb_sdk.errors import UsageError, unknown_name
from mveb_sdk.tasks.catalogue.definition import Definition
from mveb_sdk.tasks.catalogue.task import AudioPartner, CatalogueTask
from mveb_sdk.tasks.catalogue.yaml_text import read_yaml

_TASK_KEYS = frozenset([*Definition.model_fields, "paper"])
_GROUP_KEYS = _TASK_KEYS | {"tasks", "groups"}
_SAME_IN_BOTH_PROTOCOLS = {"family", "category", "main_score", "prompt", "version", "subsets", "languages"}
_PAPER_KEYS = _TASK_KEYS - _SAME_IN_BOTH_PROTOCOLS - {"paper"}


def read_task_file(path: str | Path) -> list[CatalogueTask]:
    path = Path(path).expanduser().absolute()
    content = read_yaml(path)
    tasks: dict[str, CatalogueTask] = {}
    try:
        for name, values in _flatten(content, {}):
            # Names become file names, and some file systems ignore case.
            if name.casefold() in map(str.casefold, tasks):
                raise UsageError(f"the task {name!r} is defined twice. Rename one.")
            tasks[name] = _task(name, values, path)
        if not tasks:
            raise UsageError("it defines no task. Name them under `tasks:`.")
        _link(tasks)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return list(tasks.values())


def _block(content: Any, keys: frozenset[str], what: str) -> dict[str, Any]:
    if not isinstance(content, dict | None):
        raise UsageError(f"{what} must be lines of `key: value`, with a space after the colon.")
    for key in content or {}:
        if key not in keys:
            raise unknown_name("key", key, keys, f"It is in {what}; docs/task-files.md lists the keys.")
    return dict(content or {})


def _flatten(content: Any, inherited: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    values = {**inherited, **_block(content, _GROUP_KEYS, "a group" if inherited else "the file")}
    tasks, groups = values.pop("tasks", None) or {}, values.pop("groups", None) or []
    if not isinstance(tasks, dict):
        raise UsageError("`tasks` maps names to keys: write `MyTask:` with no dash, and indent its keys.")
    if not isinstance(groups, list):
        raise UsageError("`groups` is a list: start each group with a dash.")
    for name, own in tasks.items():
        yield name, {**values, **_block(own, _TASK_KEYS, f"the task {name!r}")}
    for group in groups:
        yield from _flatten(group, values)


def _task(name: str, values: dict[str, Any], path: Path) -> CatalogueTask:
    if not re.fullmatch(r"\w[\w .+-]{0,99}", name) or name == "model_meta":
        raise UsageError(f"{name!r} cannot name a result file. Use letters, digits, '.', '_' and '-'.")
    changes = _block(values.pop("paper", None), _PAPER_KEYS, f"`paper` of the task {name!r}")
    v1 = _definition(values, f"the task {name!r}")
    paper = _definition(values | changes, f"`paper` of the task {name!r}") if changes else v1
    return CatalogueTask(
        name=name,
        family=v1.family,
        category=v1.category,
        main_score=v1.main_score,
        version=v1.version,
        prompt=v1.prompt,
        subsets=v1.subsets or {"default": v1.languages},
        known_issues=v1.known_issues,
        clips=v1.clips,
        video_seconds=v1.video_seconds,
        definitions={"v1": v1, "paper": paper},
        file=path,
    )


def _definition(values: Mapping[str, Any], what: str) -> Definition:
    try:
        # An empty value takes back an inherited one.
        return Definition.model_validate({key: value for key, value in values.items() if value is not None})
    except ValidationError as error:
        raise UsageError(f"in {what}, {explain(error)}.") from None


def _link(tasks: dict[str, CatalogueTask]) -> None:
    """A link stands once in the file, and holds for both of its tasks."""

    def update(name: str, **changes: Any) -> None:
        if name not in tasks:
            raise unknown_name("task", name, tasks, "A link must name a task of the same file.")
        tasks[name] = replace(tasks[name], **changes)

    for name, task in list(tasks.items()):
        definition = task.definitions["v1"]
        if silent := definition.adds_audio_to:
            update(name, audio_partner=AudioPartner(silent, "va", definition.only_audio_differs))
            update(silent, audio_partner=AudioPartner(name, "v", definition.only_audio_differs))
        if definition.supersedes:
            update(definition.supersedes, superseded_by=name)
