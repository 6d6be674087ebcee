"""Groups of options that several commands take. A group is a function from its options to keywords."""

import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from mveb_sdk.errors import UsageError

if TYPE_CHECKING:
    from mveb_sdk.tasks.task import Task

MODEL, TASKS, READING = "The model", "Which tasks and rows", "Reading a folder"
MEDIA, EXPERIMENTS = "Frames and sound", "Experiments beside the main run"
SPEED, CACHE, PRINTING = "Speed", "Cache and disk", "What is printed"
PANELS = (MODEL, TASKS, READING, MEDIA, EXPERIMENTS, SPEED, CACHE, PRINTING)
"""The order of the groups in a command's help. They follow its common options, which have no group."""
SHIPPING = "Vectors as an experiment scored them"
Keywords = dict[str, Any]
Command = Callable[..., None]


def option(panel: str, text: str, *names: str) -> Any:
    """Return a typer option with the help `text`, listed under `panel`. `names` replace its default flag."""
    return typer.Option(*names, help=text, rich_help_panel=panel)


def with_groups(**groups: Callable[..., Keywords]) -> Callable[[Command], Command]:
    """Return a decorator that adds each group's options to a command.

    A group is a function whose parameters are the options, and which returns keywords. The command gets those
    keywords, without any that are `None`, in the parameter that has the group's name.
    """
    options = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            gathered = {}
            for name, group in groups.items():
                keywords = group(**{key: arguments.pop(key) for key in options[name]})
                gathered[name] = {key: value for key, value in keywords.items() if value is not None}
            command(**arguments, **gathered)

        parameters = [
            parameter
            for parameter in inspect.signature(command).parameters.values()
            if parameter.name not in groups
        ]
        parameters += [parameter for group in options.values() for parameter in group.values()]
        # typer finds the options in both the signature and the annotations.
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def reading_options(
    column: Annotated[
        list[str] | None, option(READING, "Name the column for a role, as in label=category.")
    ] = None,
    separator: Annotated[
        list[str] | None, option(READING, "Split a column's cells at this text, as in 'caption=;'.")
    ] = None,
    metadata: Annotated[Path | None, option(READING, "Read this table in place of metadata.csv.")] = None,
    header: Annotated[str | None, option(READING, "Supply a missing header, as in file_name,label.")] = None,
    template: Annotated[
        list[str] | None, option(READING, "Make each class's text from this, which holds {label}.")
    ] = None,
    answers: Annotated[
        Literal["text", "letter", "from-0", "from-1"] | None,
        option(READING, "Say how the answer column names an option."),
    ] = None,
    sound: Annotated[bool | None, option(READING, "Make the tasks that need audio.")] = None,
    name: Annotated[
        str | None, option(READING, "Use this in the tasks' names in place of the folder's.")
    ] = None,
    group_pattern: Annotated[
        str | None, option(READING, "Take a file's group from the part of its name that matches this regex.")
    ] = None,
    exclude_clips: Annotated[Path | None, option(READING, "Leave out the clips in this table.")] = None,
    allow_path: Annotated[
        list[Path] | None, option(READING, "Let the table name files in this other folder.")
    ] = None,
) -> Keywords:
    """Turn the options for reading a folder into the keywords of `folder_tasks`."""
    return {
        "columns": _by_role(column, "--column takes ROLE=HEADER, such as label=category"),
        "separators": _by_role(separator, "--separator takes ROLE=TEXT, such as 'caption=;'"),
        "metadata": metadata,
        "header": header,
        "template": template,
        "answers": answers,
        "sound": sound,
        "name": name,
        "group_pattern": group_pattern,
        "exclude": exclude_clips,
        "allow_paths": allow_path,
    }


def _by_role(pairs: Sequence[str] | None, usage: str) -> dict[str, str] | None:
    """Parse `ROLE=VALUE` texts into a dict, or return `None` if there are none.

    A text without `=` raises `UsageError`, with `usage` at the start of its message.
    """
    values = {}
    for pair in pairs or ():
        role, equals, value = pair.partition("=")
        if not equals:
            raise UsageError(f"{usage}, not {pair!r}.")
        values[role] = value
    return values or None


def running_options(
    trust_remote_code: Annotated[
        bool, option(MODEL, "Run code from the model's repository.", "--trust-remote-code")
    ] = False,
    fingerprint: Annotated[
        str | None,
        option(MODEL, "Name the state of a model that is not pinned, so that its vectors are kept."),
    ] = None,
    device: Annotated[
        str | None, option(SPEED, "Run on this device. The default is CUDA, MPS or the CPU.")
    ] = None,
    fast: Annotated[bool, option(SPEED, "Use reduced precision if it does no harm.", "--fast")] = False,
    batch_size: Annotated[int | None, option(SPEED, "Encode this many inputs at once.")] = None,
    workers: Annotated[int | None, option(SPEED, "Decode in this many processes, not one a core.")] = None,
    decode_timeout: Annotated[
        float | None, option(SPEED, "Allow a file this many seconds to decode.")
    ] = None,
    cache: Annotated[bool, option(CACHE, "Store vectors and reuse them.")] = True,
    cache_dir: Annotated[Path | None, option(CACHE, "Use this cache in place of $MVEB_CACHE_DIR.")] = None,
    cache_limit_gb: Annotated[float | None, option(CACHE, "Keep stored vectors within this size.")] = None,
) -> Keywords:
    """Turn the options for where and how a model runs into keywords of `evaluate`, with progress on."""
    return {**locals(), "progress": True}


def size_options(
    dimensions: Annotated[int | None, option(SHIPPING, "Cut the vectors to this size.")] = None,
    precision: Annotated[
        Literal["float32", "float16", "int8", "binary"] | None,
        option(SHIPPING, "Round the vectors to this precision."),
    ] = None,
) -> Keywords:
    """Turn the options for one size of vectors into keywords of `export_vectors` and `search`."""
    return {**locals()}


def require_folders(folders: Sequence[Path] | None, reading: Keywords) -> None:
    """Raise `UsageError` if an option for reading a folder was given without any folder."""
    if reading and not folders:
        raise UsageError(f"The option for {min(reading)} describes a folder, so it needs --data.")


def tasks_of_folders(
    folders: Sequence[Path] | None, reading: Keywords, skip_bad: bool = False
) -> "list[Task]":
    """Return the tasks of each distinct folder. Options in `reading` without a folder raise `UsageError`."""
    require_folders(folders, reading)
    if not folders:
        return []
    from mveb_sdk.footage.tasks.folder import folder_tasks

    distinct = {folder.expanduser().absolute(): folder for folder in folders}
    return [
        task for folder in distinct.values() for task in folder_tasks(folder, skip_bad=skip_bad, **reading)
    ]
