"""The library's main entry."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Unpack

from mveb_sdk.encoders import Encoder
from mveb_sdk.errors import UsageError
from mveb_sdk.runner.engine import Memory
from mveb_sdk.runner.run import Run
from mveb_sdk.runner.session import run_session
from mveb_sdk.runner.settings import Options, Settings
from mveb_sdk.runner.variants import build_variants
from mveb_sdk.tasks.task import Task

Tasks = str | Path | Task | Iterable[str | Path | Task]


def evaluate(
    model: str | Encoder, tasks: Tasks, *, frames: int | None = None, **options: Unpack[Options]
) -> Run:
    """Score a registered model's name, or a live encoder, on tasks, benchmarks or task files.

    Tasks that the model's input surface cannot serve are skipped. If a task fails, the others
    still run, and `TasksFailedError` is raised at the end.
    """
    return evaluate_many([model], tasks, frames=[] if frames is None else [frames], **options)[0]


def evaluate_many(
    models: Sequence[str | Encoder], tasks: Tasks, *, frames: Sequence[int] = (), **options: Unpack[Options]
) -> list[Run]:
    """One run for each model and frame count, from a single decode of each clip."""
    if not models or isinstance(models, str):
        raise UsageError("Give a list of at least one model.")
    settings = Settings(**options)  # type: ignore[arg-type]
    return run_session(build_variants(models, frames, settings), resolve_tasks(tasks), settings, Memory())


def resolve_tasks(tasks: Tasks) -> list[Task]:
    """Names looked up, and each task once."""
    by_name: dict[str, Task] = {}
    for given in tasks if isinstance(tasks, Iterable) and not isinstance(tasks, str) else [tasks]:
        for task in _look_up(given):
            known = by_name.setdefault(task.name.casefold(), task)
            if known is not task and known != task:
                raise UsageError(
                    f"Two different tasks are named {task.name!r}, so one result would overwrite the "
                    "other. Rename a folder or a task."
                )
    if not by_name:
        raise UsageError("No tasks were given.")
    return list(by_name.values())


def _look_up(given: object) -> list[Task]:
    if isinstance(given, Task):
        return [given]
    if not isinstance(given, str | Path):
        raise UsageError(f"Give tasks, or the names of tasks and benchmarks, not {given!r:.80}.")
    from mveb_sdk.tasks.lookup import get_tasks  # a folder's run need not read the catalogue

    return get_tasks(str(given))
