"""The options of every command that runs a model."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from mveb_sdk.errors import UsageError

MODEL, SPEED = "Model", "Speed"
if TYPE_CHECKING:
    from mveb_sdk.tasks.task import Task


def option(panel: str, text: str, *names: str) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel)


TrustFlag = Annotated[bool, option(MODEL, "Run code from the model's repository.", "--trust-remote-code")]
DeviceOption = Annotated[str | None, option(SPEED, "Default: CUDA, else MPS, else the CPU.")]
BatchSizeOption = Annotated[int | None, option(SPEED, "Default: the model's.")]
WorkersOption = Annotated[int | None, option(SPEED, "Decoding processes. Default: one a core.")]
TimeoutOption = Annotated[float | None, option(SPEED, "Seconds a file may take to decode.")]
CacheFlag = Annotated[bool, option(SPEED, "Store vectors and reuse them.")]
CacheDirOption = Annotated[Path | None, option(SPEED, "Default: $MVEB_CACHE_DIR, else the user's.")]
CacheLimitOption = Annotated[float | None, option(SPEED, "The most that stored vectors take.")]


def _option(text: str, *names: str) -> Any:
    return option("Reading a folder", text, *names)


ColumnOption = Annotated[
    list[str] | None, _option("ROLE=HEADER, such as label=category or 'file_name={id}.mp4'.", "--column")
]
MetadataOption = Annotated[Path | None, _option("Another table than metadata.csv.", "--metadata")]
HeaderOption = Annotated[str | None, _option("For a table without one, such as file_name,label.", "--header")]
TemplateOption = Annotated[
    list[str] | None, _option("A class's text, with {label}. Repeat it for several.", "--template")
]
AnswersOption = Annotated[
    Literal["text", "letter", "from-0", "from-1"] | None,
    _option("How the answer column names an option.", "--answers"),
]
SoundOption = Annotated[bool | None, _option("Make the tasks that need audio.", "--sound/--no-sound")]
NameOption = Annotated[str | None, _option("The folder's name in the tasks' names.", "--name")]
GroupPatternOption = Annotated[
    str | None,
    _option("A regular expression for the part of a file's name that is its group.", "--group-pattern"),
]
ExcludeOption = Annotated[Path | None, _option("A table of clips to leave out.", "--exclude-clips")]
AllowPathOption = Annotated[
    list[Path] | None, _option("A place outside the folder that its table may name.", "--allow-path")
]


def folder_keywords(columns: Sequence[str] | None, **given: Any) -> dict[str, Any]:
    if wrong := [column for column in columns or () if "=" not in column]:
        raise UsageError(f"--column takes ROLE=HEADER, such as label=category, not {wrong[0]!r}.")
    given["columns"] = dict(column.split("=", 1) for column in columns or ()) or None
    return {name: value for name, value in given.items() if value is not None}


def tasks_of_folders(
    folders: Sequence[Path], columns: Sequence[str] | None = None, **given: Any
) -> "list[Task]":
    """`given` holds keywords of `folder_tasks`, `None` for those that the user left out."""
    from mveb_sdk.tasks.folder import folder_tasks

    options = folder_keywords(columns, **given)
    if options and not folders:
        raise UsageError(f"The option for {min(options)} describes a folder, so it needs --data.")
    distinct = {folder.expanduser().absolute(): folder for folder in folders}
    return [task for folder in distinct.values() for task in folder_tasks(folder, **options)]
