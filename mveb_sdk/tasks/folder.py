"""A folder of clips as tasks."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from mveb_sdk.data.dataset import Dataset
from mveb_sdk.data.faults import some
from mveb_sdk.data.headers import column_key
from mveb_sdk.data.local import LAID_OUT, LocalDataset
from mveb_sdk.data.paths import printable
from mveb_sdk.data.splits import ALL
from mveb_sdk.data.table import Table
from mveb_sdk.errors import DataError, UsageError, unknown_name
from mveb_sdk.families.common.answers import AnswerStyle
from mveb_sdk.families.lookup import all_families
from mveb_sdk.families.roles import Roles
from mveb_sdk.families.zero_shot import DEFAULT_TEMPLATE
from mveb_sdk.files import default_cache_dir
from mveb_sdk.media.sound import any_has_sound
from mveb_sdk.tasks.defining import define, linked
from mveb_sdk.tasks.task import Task

VERSION = 2
"""Raise it with any change that can move the score of a folder's task."""


def folder_tasks(
    path: str | Path,
    *,
    columns: Mapping[str, str] | None = None,
    template: str = DEFAULT_TEMPLATE,
    metadata: str | Path | None = None,
    answers: AnswerStyle | None = None,
    sound: bool | None = None,
    name: str | None = None,
) -> list[Task]:
    """The tasks that a folder's metadata or subfolders allow, named `<folder>.<family>.<variant>`.

    A fault in the table as a whole raises `DataError` here. One that concerns only some tasks fails those.

    Args:
        path: The folder.
        columns: Other headers for the roles, as in `{"label": "category"}`. An empty one turns a role off.
        template: The text of a class in zero-shot classification.
        metadata: Another table than `metadata.csv`. Its file names are relative to the folder too.
        answers: How the `answer` column names an option, for a column that could be read in two ways.
        sound: Whether to make the tasks that need audio. By default, if any clip has a sound track.
        name: Replaces the folder's name in the tasks' names.
    """
    columns = columns or {}
    if "{label}" not in template:
        raise UsageError(f"The template {template!r} must hold {{label}}, as in {DEFAULT_TEMPLATE!r}.")
    if answers is not None and answers not in get_args(AnswerStyle):
        raise unknown_name(
            "answer style", answers, get_args(AnswerStyle), "Use text, letter, from-0 or from-1."
        )
    root = _root(path)
    name = name or printable(root.name)
    _check_roles(columns)
    file_column = columns.get("file_name") or "file_name"
    chosen = _metadata_path(root, metadata) if metadata else None
    dataset = LocalDataset(root, default_cache_dir(), name)
    table = replace(dataset.metadata(str(chosen or LAID_OUT), [file_column]), warned=dataset.warned)
    _check_headers(table, columns)
    clips = dict.fromkeys(item.media["video"] for item in table.items({"video": file_column}))
    has_sound = any_has_sound(clips) if sound is None else sound
    keys = {
        "dataset": str(root),
        "metadata": str(chosen or LAID_OUT),
        "clips": len(clips),
        "template": template,
        "answers": answers,
    }
    options = {
        "answers": answers,
        "columns": ",".join(f"{role}={header}" for role, header in sorted(columns.items())),
        "metadata": chosen and chosen.resolve() != (root / "metadata.csv").resolve() and chosen.name,
        "template": template != DEFAULT_TEMPLATE and template,
    }
    roles = Roles(table, columns, ("v", "va") if has_sound else ("v",), keys, root)
    tasks = offered_tasks(name, roles, dataset.cached_in)
    for role in _known_roles():
        if (header := roles.header(role)) and table.has(header) and not roles.has(role):
            table.warn(f"the {role} column is blank in every row, so it is not used.")
    if not tasks:
        raise DataError(f"{table.title}: {_nothing_to_score(table)}")
    if all(task.category in ("a2v", "v2a") for task in tasks):
        table.warn(f"only a2v and v2a retrieval can run: {_nothing_to_score(table)}")
    return [replace(task, settings={key: value for key, value in options.items() if value}) for task in tasks]


def offered_tasks(suite: str, roles: Roles, open_dataset: Callable[[Path], Dataset]) -> list[Task]:
    """What each family makes of the columns, from the keys that a task file would spell out."""
    media = dict.fromkeys(("video", "audio", "image"), roles.header("file_name") or "file_name")
    tasks = {}
    for family in all_families().values():
        offers = {f"{suite}.{offer.name}.{offer.variant}": offer for offer in family.offers(roles)}
        names = {(offer.name, offer.category): name for name, offer in offers.items()}
        for name, offer in offers.items():
            silent = names.get((offer.name, offer.category.replace("va", "v")))
            own: dict[str, Any] = {
                "family": family.name,
                "category": offer.category,
                "adds_audio_to": silent if silent != name else None,
            }
            own |= {**offer.keys, "columns": {**media, **offer.keys.get("columns", {})}}
            definition = define({"split": ALL, "version": VERSION, **roles.keys, **own}, name)
            tasks[name] = Task(
                name=name,
                definitions={"v1": definition, "paper": definition},
                open_dataset=open_dataset,
                suite=suite,
            )
    return linked(tasks)


def _known_roles() -> list[str]:
    return list(
        dict.fromkeys(["file_name", *(role for each in all_families().values() for role in each.columns)])
    )


def _check_roles(renamed: Mapping[str, str]) -> None:
    known = _known_roles()
    for role in renamed:
        if role not in known and not re.fullmatch(r"option_[0-9]{1,3}", role):
            raise unknown_name(
                "column role", role, known, f"Write ROLE=HEADER, where ROLE is one of {', '.join(known)}."
            )


def _check_headers(table: Table, renamed: Mapping[str, str]) -> None:
    for role, header in renamed.items():
        is_stem = role == "option" and any(
            column_key(each).startswith(column_key(header)) for each in table.headers
        )
        if header and not table.has(header) and not is_stem:
            raise unknown_name("column", header, table.headers, f"{table.title} has {some(table.headers)}.")


def _root(path: str | Path) -> Path:
    """A link keeps its own name, since that is the one that the user chose."""
    root = Path(path).expanduser().absolute()
    try:
        if root.is_file():
            raise UsageError(f"{path} is a file. Give the folder, and name a table in it with `--metadata`.")
        if not str(path) or not root.is_dir():
            raise UsageError(f"There is no folder {str(path)!r}.")
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror}).") from None
    return root.resolve() if root.name == ".." else root


def _metadata_path(root: Path, metadata: str | Path) -> Path:
    given = Path(metadata).expanduser()
    return given.absolute() if given.exists() and not (root / given).exists() else root / given


def _nothing_to_score(table: Table) -> str:
    if table.places[0].row is None:
        return (
            "the clips have no labels or captions. Add a metadata.csv with `file_name` and `label` or "
            "`caption`, or put them in one subfolder for each of two or more classes."
        )
    return (
        f"no task uses the columns {some(table.headers)}. Fill in `label`, `caption`, or "
        "`option_0`... and `answer`, or name a column, as in `--column label=HEADER`."
    )
