"""A folder of clips as tasks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from mveb_sdk.encoders import ProtocolName
from mveb_sdk.errors import DataError, UsageError, unknown_name
from mveb_sdk.tasks.folder.columns import check_roles
from mveb_sdk.tasks.folder.contents import DEFAULT_TEMPLATE, AnswerStyle, Contents
from mveb_sdk.tasks.folder.faults import some
from mveb_sdk.tasks.folder.layout import folder_table, has_table
from mveb_sdk.tasks.folder.paths import printable
from mveb_sdk.tasks.folder.sound import any_has_sound
from mveb_sdk.tasks.folder.table import read_table
from mveb_sdk.tasks.folder.variants import allowed_variants, build_problem
from mveb_sdk.tasks.task import MAIN_SCORES, Task, TaskData

__all__ = ["DEFAULT_TEMPLATE", "AnswerStyle", "FolderTask", "folder_tasks"]


@dataclass(frozen=True, kw_only=True)
class FolderTask(Task):
    contents: Contents = field(repr=False)

    def load(self, protocol: ProtocolName, cache_dir: Path, copies: object = None) -> TaskData:
        return TaskData([build_problem(self.contents, self.family, self.category, protocol)])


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
    check_roles(columns)
    if "{label}" not in template:
        raise UsageError(f"The template {template!r} must hold {{label}}, as in {DEFAULT_TEMPLATE!r}.")
    if answers is not None and answers not in get_args(AnswerStyle):
        raise unknown_name(
            "answer style", answers, get_args(AnswerStyle), "Use text, letter, from-0 or from-1."
        )
    root = _root(path)
    name = name or printable(root.name)
    file_column = columns.get("file_name") or "file_name"
    chosen = _metadata_path(root, metadata) if metadata else None
    table = read_table(chosen, file_column) if chosen else folder_table(root, file_column)
    contents = Contents(root, name, table, columns, template, answers)

    options = {
        "answers": answers,
        "columns": ",".join(f"{role}={header}" for role, header in sorted(columns.items())),
        "metadata": chosen and chosen.resolve() != (root / "metadata.csv").resolve() and chosen.name,
        "template": template != DEFAULT_TEMPLATE and template,
    }
    return [
        FolderTask(
            name=f"{name}.{suffix}",
            family=family,
            category=category,
            main_score=MAIN_SCORES[family],
            clips=len(contents.clips),
            settings={key: value for key, value in options.items() if value},
            contents=contents,
            suite=name,
            without_audio=f"{name}.{suffix.replace('va', 'v')}"
            if "va" in suffix.split(".")[1].split("2")
            else None,
        )
        for suffix, family, category in allowed_variants(_features(contents, sound))
    ]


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
    return given if given.exists() and not (root / given).exists() else root / given


def _features(contents: Contents, sound: bool | None) -> set[str]:
    has = {role for role in ("label", "caption", "question") if contents.columns.has(role)}
    if contents.columns.has("answer") or contents.columns.has("option"):
        has.add("answer")
    for role in ("label", "split", "caption"):
        if contents.columns.is_blank(role):
            contents.warn(f"the {role} column is blank in every row, so it is not used.")
    if has_table(contents.root, "pairs"):
        has.add("pairs")
    if any_has_sound(clip.source for clip in contents.clips) if sound is None else sound:
        has.add("sound")
    if has <= {"question"}:
        raise DataError(f"{contents.path}: {_nothing_to_score(contents)}")
    if has <= {"question", "sound"}:
        contents.warn(f"only a2v and v2a retrieval can run: {_nothing_to_score(contents)}")
    return has


def _nothing_to_score(contents: Contents) -> str:
    if contents.rows[0].number is None:
        return (
            "the clips have no labels or captions. Add a metadata.csv with `file_name` and `label` or "
            "`caption`, or put them in one subfolder for each of two or more classes."
        )
    return (
        f"no task uses the columns {some(contents.columns.table.headers)}. Fill in `label`, `caption`, or "
        "`option_0`... and `answer`, or name a column, as in `--column label=HEADER`."
    )
