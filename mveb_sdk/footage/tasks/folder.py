"""Turning a folder of clips, or rows in memory, into tasks."""

import logging
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack, get_args

from mveb_sdk.data.cells import pattern_fields
from mveb_sdk.data.formats import ANNOTATION_SUFFIXES
from mveb_sdk.data.item import Item
from mveb_sdk.data.paths import files_under, printable, suffix
from mveb_sdk.data.table import Place, Table
from mveb_sdk.data.text_tables import Reading
from mveb_sdk.encoders import Modality
from mveb_sdk.encoders.spec import checked, checked_list, one_or_several
from mveb_sdk.errors import DataError, UsageError, unknown_name
from mveb_sdk.families.definition import ALL_ROWS, LETTERS
from mveb_sdk.families.family import Roles
from mveb_sdk.families.qa import AnswerStyle
from mveb_sdk.families.reading.class_texts import DEFAULT_TEMPLATE
from mveb_sdk.files import default_cache_dir, local_path
from mveb_sdk.footage.local.folder import LAID_OUT, LocalDataset
from mveb_sdk.footage.tables.bad_rows import describe_bad_rows, read_around_bad_rows, without_rows
from mveb_sdk.footage.tables.prepared import PreparedTables
from mveb_sdk.footage.tables.time_columns import span_columns
from mveb_sdk.footage.tables.user_table import UserTable
from mveb_sdk.footage.tasks.offers import (
    SHARED_ROLES,
    check_roles,
    headers_by_role,
    known_roles,
    media_forms,
    offered_tasks,
)
from mveb_sdk.media.inspector import Inspector
from mveb_sdk.rules import V1
from mveb_sdk.tasks.defining import define
from mveb_sdk.tasks.task import Task
from mveb_sdk.wording import some

logger = logging.getLogger(__name__)

_WITHOUT_LABELS = (
    "Without labels, `mveb-sdk search` shows what each model finds and lets you judge it, `embed` writes "
    "the vectors, and `audit` finds copies."
)
_CUTS_OF_ONE_SOURCE = r"_g\d+_"


class NothingToScoreError(DataError):
    """The error for clips that are fine, but whose table makes no task."""


class TableOptions(TypedDict, total=False):
    """The type of the options of `folder_tasks` and `table_tasks`. The first describes each of them."""

    columns: Mapping[str, str] | None
    separators: Mapping[str, str] | None
    template: str | Sequence[str] | None
    answers: AnswerStyle | None
    sound: bool | None
    group_pattern: str | None
    exclude: str | Path | None
    allow_paths: Sequence[str | Path]
    skip_bad: bool


def folder_tasks(
    path: str | Path,
    *,
    metadata: str | Path | None = None,
    header: Sequence[str] = (),
    name: str | None = None,
    **options: Unpack[TableOptions],
) -> list[Task]:
    """Make the tasks that a folder's labels and captions allow.

    The folder has a table such as `metadata.csv`, with `file_name` and columns such as `label` or `caption`,
    or it has one subfolder for each class. The manual's page on tables has every layout and column.

    Parameters
    ----------
    path
        The folder.
    metadata
        Another table than `metadata.csv`. Its file names are relative to the folder too.
    header
        The names of the columns, for a table that has no header.
    name
        The first part of the tasks' names, in place of the folder's name.
    **options
        Any of the options below. Their type is `TableOptions`.

    Other Parameters
    ----------------
    columns
        The header of the column that plays each role, as in `{"label": "category"}`. An empty header turns
        the role off.
    separators
        The text at which to split a role's cells into several values, as in `{"caption": ";"}`.
    template
        The text that stands for a class in zero-shot tasks, as in `"a video of {label}"`. Several templates
        are each scored.
    answers
        How the column `answer` names an option: by its `"text"`, by a `"letter"`, or by a number `"from-0"`
        or `"from-1"`. It is needed only where the table leaves that open.
    sound
        Whether to make the tasks that need audio. By default they are made if the clips have sound.
    group_pattern
        A regular expression. The part of a file's name that it matches is the clip's group, and a group stays
        on one side of every split.
    exclude
        A table of clips to leave out, such as the one that `mveb-sdk audit` writes.
    allow_paths
        Other folders in which the table may name files.
    skip_bad
        Whether to leave out faulty rows with a warning, where by default they fail their tasks.

    Returns
    -------
    list[Task]
        The tasks, named `<folder>.<family>.<variant>`.

    Raises
    ------
    UsageError
        If there is no such folder, or an option is wrong.
    DataError
        If the table as a whole is faulty, or makes no task. A fault that concerns only some tasks fails those
        when they run.

    Examples
    --------
    >>> from mveb_sdk import folder_tasks
    >>> [task.name for task in folder_tasks("clips")]
    ['clips.classification.v', 'clips.zero-shot.v', 'clips.clustering.v', 'clips.pairs.v']
    """
    _check(options)
    root = folder_root(path)
    name = checked("name", name, str | None) or printable(root.name)
    dataset = _dataset(root, name, options)
    chosen_table = table_path(root, metadata) if metadata else None
    header = header.split(",") if isinstance(header, str) else checked("header", header, tuple[str, ...])
    file_column = (options.get("columns") or {}).get("file_name") or "file_name"
    table = dataset.metadata(str(chosen_table or LAID_OUT), Reading.of([file_column], header))
    is_other_table = chosen_table and chosen_table.resolve() != (root / "metadata.csv").resolve()
    settings = {
        "metadata": chosen_table.name if chosen_table and is_other_table else "",
        "header": ",".join(header),
    }
    keys = {"metadata": str(chosen_table or LAID_OUT), "header": header}
    return _tasks(dataset, name, table, keys, settings, options)


def all_rows(
    dataset: LocalDataset,
    inspector: Inspector,
    metadata: str | Path | None,
    header: Sequence[str],
    file_column: str,
    skip_bad: bool = False,
    **keys: Any,
) -> PreparedTables:
    """Return the tables that give all of a folder's rows as a task would read them, whatever their split.

    This is for commands that make no task. `keys` are further keys of a task file. Only files with equal
    bytes count as copies. With `skip_bad`, bad rows are left out with a warning.
    """
    keys |= {
        "family": "classification",
        "category": "v2c",
        "dataset": str(dataset.root),
        "split": ALL_ROWS,
        "metadata": str(table_path(dataset.root, metadata)) if metadata else LAID_OUT,
        "header": header.split(",") if isinstance(header, str) else header,
        "columns": {"video": file_column},
    }
    definition = define(keys, dataset.root.name)

    def read_without(bad_rows: Set[Place]) -> PreparedTables:
        tables = PreparedTables(
            dataset, definition, "default", V1, inspector, finds_near_copies=False, bad_rows=bad_rows
        )
        tables.rows()
        return tables

    if not skip_bad:  # some commands have no `--skip-bad` for an error to name
        return read_without(frozenset())
    tables, bad_rows = read_around_bad_rows(read_without, skip_bad)
    for message in describe_bad_rows(bad_rows):
        logger.warning("%s", message)
    return tables


def folder_clips(
    path: str | Path,
    modalities: Set[Modality],
    inspector: Inspector,
    *,
    metadata: str | Path | None = None,
    header: Sequence[str] = (),
    name: str | None = None,
    **options: Unpack[TableOptions],
) -> list[Item]:
    """Return an item for each of a folder's clips in every form that `modalities` allow.

    A form is, for example, the frames alone or the frames with their sound. The folder need not make any
    task. The other options are those of `folder_tasks`.
    """
    _check(options)
    root = folder_root(path)
    renamed = options.get("columns") or {}
    exclude = options.get("exclude")
    dataset = _dataset(root, name or printable(root.name), options)
    keys = {role: renamed[role] for role in SHARED_ROLES if role in renamed}
    tables = all_rows(
        dataset,
        inspector,
        metadata,
        header,
        renamed.get("file_name") or "file_name",
        options.get("skip_bad", False),
        exclude=exclude and str(table_path(root, exclude)),
        **keys,
    )
    table = tables.rows()
    if table.places and table.places[0].row is None:  # no table lists the clips, so all files are meant
        table = replace(tables, adds_unlisted_clips=True).rows()
    clips = list(dict.fromkeys(item.media["video"] for item in table.items(tables.definition.columns)))
    sound = options.get("sound") if "audio" in modalities else False
    forms: list[Any] = [[LETTERS[letter] for letter in form] for form in media_forms(clips, sound)]
    parts: list[Any] = [
        dict.fromkeys(form, clip) for form in forms if modalities >= set(form) for clip in clips
    ]
    return [Item(**item_parts) for item_parts in parts]


def table_tasks(
    rows: Any, root: str | Path = ".", name: str | None = None, **options: Unpack[TableOptions]
) -> list[Task]:
    """Make the tasks that rows in memory allow, as `folder_tasks` does for a folder.

    Parameters
    ----------
    rows
        A list of dicts, a DataFrame, an Arrow table or a `datasets.Dataset`, with the columns of a folder's
        table.
    root
        The folder that the rows' file names start from.
    name
        The first part of the tasks' names. The default is the name of `root`.
    **options
        The options of `folder_tasks`. Their type is `TableOptions`.

    Returns
    -------
    list[Task]
        The tasks, named `<name>.<family>.<variant>`.

    Raises
    ------
    UsageError
        If an argument is wrong.
    DataError
        If the rows as a whole are faulty, or make no task.

    Examples
    --------
    >>> from mveb_sdk import table_tasks
    >>> rows = [{"file_name": f"{name}/0.mp4", "caption": f"a {name} wall"} for name in ("red", "blue")]
    >>> [task.name for task in table_tasks(rows, root="clips", name="walls")]
    ['walls.retrieval.t2v', 'walls.retrieval.v2t']
    """
    _check(options)
    folder = folder_root(root)
    name = checked("name", name, str | None) or printable(folder.name)
    dataset = _dataset(folder, name, options)
    table = dataset.hold(name, rows)
    if not table.has("file_name") and (media := next(filter(table.has, ("video", "audio", "image")), None)):
        return _tasks(dataset, name, table, {"metadata": name}, {}, options, media)
    return _tasks(dataset, name, table, {"metadata": name}, {}, options)


def _tasks(
    dataset: LocalDataset,
    name: str,
    rows: Table,
    keys: Mapping[str, Any],
    settings: Mapping[str, str],
    options: TableOptions,
    file_column: str = "file_name",
) -> list[Task]:
    """Return the tasks that these rows get without a task file, and log warnings about the table.

    Every task's definition gets `keys`. `settings`, with the options that are not defaults, name the tasks'
    experiment. Raise `NothingToScoreError` if the columns suit no family of tasks.
    """
    table = UserTable.tracking(rows)
    renamed = options.get("columns") or {}
    headers = {"file_name": file_column, **headers_by_role(table, renamed)}
    skip_bad = options.get("skip_bad", False)
    sources, nameless = read_around_bad_rows(
        lambda bad: without_rows(table, bad).sources(headers["file_name"] or file_column), skip_bad
    )
    table, files = without_rows(table, set(nameless)), list(dict.fromkeys(sources))
    exclude = options.get("exclude")
    templates = _templates(options)
    separators = options.get("separators") or {}
    separator_by_header = {headers.get(role, role): separator for role, separator in separators.items()}
    table = table.separated(separator_by_header)
    chosen_keys = {
        "template": next(iter(templates), None),
        "answers": options.get("answers"),
        "group_pattern": options.get("group_pattern"),
        "exclude": exclude and str(table_path(dataset.root, exclude)),
    }
    keys = {
        **keys,
        **chosen_keys,
        "dataset": str(dataset.root),
        "clips": len(files),
        "separators": separator_by_header,
        "allow_paths": _allowed(options),
    }
    folder = dataset.root if dataset.is_whole_folder else None
    roles = Roles(table, headers, media_forms(files, options.get("sound")), keys, folder)
    if _has_spans(roles):
        roles = replace(roles, has_spans=True, keys={**keys, "clips": len(table)})
    tasks = offered_tasks(name, roles, dataset.cached_in)
    if not tasks:
        raise NothingToScoreError(f"{table.title}: {_nothing_to_score(table, dataset.root)}")
    if all(task.category in ("a2v", "v2a") for task in tasks):
        table.warn(f"only a2v and v2a retrieval can run: {_nothing_to_score(table, dataset.root)}")
    for role in known_roles():
        header = roles.header(role)
        if header and table.has(header) and not roles.has(role):
            table.warn(f"the {role} column is blank in every row, so it is not used.")
    has_groups = roles.has("group") or chosen_keys["group_pattern"]
    if not has_groups and all(re.search(_CUTS_OF_ONE_SOURCE, file.name) for file in files):
        table.warn(
            f"the file names seem to hold a group. If so, pass `--group-pattern '{_CUTS_OF_ONE_SOURCE}'`."
        )
    for note in table.usage.notes:
        logger.warning("%s", note)
    settings = {
        **settings,
        **{key: value or "" for key, value in chosen_keys.items()},
        "columns": ",".join(f"{role}={header}" for role, header in sorted(renamed.items())),
        "separators": " ".join(f"{role}={separator}" for role, separator in sorted(separators.items())),
        "exclude": Path(exclude).name if exclude else "",
    }
    template_settings = {
        template: "" if template == DEFAULT_TEMPLATE and roles.media[0] == "v" else template
        for template in templates
    }
    settings["template"] = template_settings.get(settings["template"], "")
    settings = {key: value for key, value in settings.items() if value}
    tasks = [task.skipping_bad_rows() if skip_bad else task for task in tasks]
    return [
        replace(task, settings=settings, templates=template_settings if templates[1:] else {})
        for task in tasks
    ]


def _has_spans(roles: Roles) -> bool:
    """Return whether the table has times. Faulty ones count, so that the tasks fail and say why."""
    start, end, duration = map(roles.renamed.get, ("start", "end", "duration"))
    try:
        return bool(
            span_columns(roles.table, start, end, duration, pattern_fields(roles.header("file_name")))
        )
    except DataError:
        return True


def _templates(options: TableOptions) -> list[str]:
    """Return the distinct templates in the options, in the order given."""
    templates = checked_list("template", options.get("template") or (), str)
    return list(dict.fromkeys(templates))


def _check(options: TableOptions) -> None:
    """Raise `UsageError` for an unknown option, column role or answer style.

    A role is what a column holds, such as `label`. A faulty separator or template is refused too.
    """
    for option in options.keys() - TableOptions.__annotations__.keys():
        raise unknown_name("option", option, TableOptions.__annotations__)
    for by_role in ("columns", "separators"):
        check_roles(checked(by_role, options.get(by_role) or {}, dict[str, str]))
    if not all((options.get("separators") or {}).values()):
        raise UsageError("A separator is blank. Write it like `--separator tags=,`.")
    for template in (each for each in _templates(options) if "{label}" not in each):
        raise UsageError(f"The template {template!r} must hold {{label}}, as in {DEFAULT_TEMPLATE!r}.")
    answers = options.get("answers")
    if answers is not None and answers not in get_args(AnswerStyle):
        raise unknown_name(
            "answer style", answers, get_args(AnswerStyle), "Use text, letter, from-0 or from-1."
        )


def _allowed(options: TableOptions) -> list[str]:
    """Return the option `allow_paths` as absolute paths."""
    return [
        str(local_path(path).expanduser().absolute())
        for path in one_or_several(options.get("allow_paths") or ())
    ]


def _dataset(root: Path, name: str, options: TableOptions) -> LocalDataset:
    """Return the folder as a data set that uses the default cache, `allow_paths` and the named columns."""
    dataset = LocalDataset(root, default_cache_dir(), name, _allowed(options))
    dataset.choose_headers((options.get("columns") or {}).values())
    return dataset


def folder_root(path: str | Path) -> Path:
    """Return the folder's absolute path. Raise `UsageError` if it is no folder, or `DataError` if unreadable.

    A link is not resolved, since its name is the one that the user chose.
    """
    root = local_path(path).expanduser().absolute()
    try:
        if root.is_file():
            raise UsageError(f"{path} is a file. Give the folder, and name a table in it with `--metadata`.")
        if not str(path) or not root.is_dir():
            raise UsageError(f"There is no folder '{path}'.")
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror}).") from None
    return root.resolve() if root.name == ".." else root


def table_path(root: Path, name: str | Path) -> Path:
    """Return a table's path: from `root`, or from the current directory if the table exists only there."""
    path = local_path(name).expanduser()
    return path.absolute() if path.exists() and not (root / path).exists() else root / path


def _nothing_to_score(table: Table, root: Path) -> str:
    """Return the message that says why the table in the folder `root` makes no task, and what to add."""
    if table.places[0].row is None:
        causes = [note.removeprefix(f"{table.title}: ") for note in table.notes]
        causes = [cause[0].upper() + cause[1:] for cause in causes]
        if others := [name for name in files_under(root) if suffix(name) in ANNOTATION_SUFFIXES]:
            outermost = some(sorted(others, key=lambda name: name.count("/")), 3)
            causes.append(f"If {outermost} lists the clips, name it with `--metadata`.")
        advice = (
            "Add a metadata.csv with `file_name` and `label` or `caption`, or put them in one subfolder for "
            "each of two or more classes."
        )
        return " ".join(["the clips have no labels or captions.", *causes, advice, _WITHOUT_LABELS])
    return (
        f"no task uses the columns {some(table.headers)}. Fill in `label`, `caption`, or "
        "`option_0`... and `answer`, or name a column, as in `--column label=HEADER`. " + _WITHOUT_LABELS
    )
