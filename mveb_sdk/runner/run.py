"""The `Run` that `evaluate` returns, and the error that it raises when tasks fail."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from mveb_sdk.encoders import ModelSpec
from mveb_sdk.errors import MvebError
from mveb_sdk.results.record import TaskResult

_FEED_SHARE_THAT_LIMITS = 0.25


@dataclass
class Run:
    """The outcome of one model under one set of settings, as `evaluate` returns it.

    Each task's name is a key of `results`, of `skipped` or of `failed`. For the numbers alone, read `scores`.

    Attributes
    ----------
    spec
        The model's spec.
    experiment
        The settings that differ from the model's defaults. It is empty for a default run.
    results
        The whole result of each task that was scored.
    skipped
        For each task that was skipped, the reason.
    failed
        For each task that failed, the cause.
    files
        For each task, the path of its result file, if there is an output folder.
    bad_files
        One message for each file that could not be read, with the cause and the remedy.
    encoded
        How many inputs the model ran on, by their modalities, such as `{"video": 214, "text": 580}`.
    reused
        How many vectors came from the cache.
    seconds
        The time spent in each phase. Runs that were evaluated together share it.
    fast_would_save
        About how many of the model's seconds `fast=True` would save. It is estimated only on a CPU.
    is_side_run
        Whether this is an experiment that is shown beside the main run before it, and is not ranked. That is
        a control, a smaller vector size, or a further output or template.
    centered
        The same run with centred queries, on the searches by text. It is `None` where that was not tried.
    """

    spec: ModelSpec
    experiment: Mapping[str, Any]
    results: dict[str, TaskResult] = field(default_factory=dict, repr=False)
    skipped: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    files: dict[str, Path] = field(default_factory=dict, repr=False)
    bad_files: list[str] = field(default_factory=list)
    encoded: dict[str, int] = field(default_factory=dict)
    reused: int = 0
    seconds: Mapping[str, float] = field(default_factory=dict)
    fast_would_save: float = 0
    is_side_run: bool = False
    centered: "Run | None" = field(default=None, repr=False)

    def sort_tasks(self, names: Sequence[str]) -> None:
        """Put `results`, `failed` and `files` in the order of `names`, in place of the plan's order."""
        self.results = {name: self.results[name] for name in names if name in self.results}
        self.failed = {name: self.failed[name] for name in names if name in self.failed}
        self.files = {name: self.files[name] for name in names if name in self.files}

    @property
    def scores(self) -> dict[str, float]:
        """The main score of each task that has a result, by the task's name. An accuracy of 25 points is
        0.25.
        """
        return {name: result.main_score for name, result in self.results.items()}

    @property
    def limited_by(self) -> Literal["model", "feed", "download"] | None:
        """What limited the speed: the model, decoding ("feed") or downloads. `None` if no model ran."""
        model = self.seconds.get("model", 0)
        decoding = self.seconds.get("waiting for decoding", 0)
        if not model:
            return None
        downloading = self.seconds.get("waiting for downloads", 0)
        if downloading > _FEED_SHARE_THAT_LIMITS * (model + decoding + downloading):
            return "download"
        return "feed" if decoding > _FEED_SHARE_THAT_LIMITS * (model + decoding) else "model"


def with_centred(runs: Sequence[Run]) -> list[Run]:
    """Return the runs, each followed by its centred experiment if it has one."""
    return [each for run in runs for each in (run, run.centered) if each]


def describe_failures(runs: Sequence[Run]) -> list[str]:
    """Return one line for each cause of failure, naming the tasks that failed by it."""
    tasks_by_cause: dict[str, dict[str, None]] = {}
    for run in runs:
        for task, cause in run.failed.items():
            tasks_by_cause.setdefault(cause, {})[task] = None
    return [f"{', '.join(tasks)} failed: {cause}" for cause, tasks in tasks_by_cause.items()]


class TasksFailedError(MvebError):
    """Some tasks failed. It is raised once the other tasks are done, and its message has each cause.

    Attributes
    ----------
    run
        The first run, with the scores of the tasks that did finish.
    runs
        All the runs of the call.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        super().__init__(runs)
        self.runs = list(runs)
        self.run = self.runs[0]

    def __str__(self) -> str:
        return "\n".join([*describe_failures(self.runs), *self.run.bad_files])
