"""From tasks to jobs. Hub data is read in steps: what is cached, then the annotations, then the media."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from mveb_sdk.copies.inspector import Inspector
from mveb_sdk.data.item import Item
from mveb_sdk.data.references import Needs, NotFetchedError, Reach
from mveb_sdk.data.table import Usage
from mveb_sdk.data.table import logger as table_logger
from mveb_sdk.data.unused import summary_of_use
from mveb_sdk.errors import MvebError
from mveb_sdk.media.source import Source
from mveb_sdk.progress import Progress
from mveb_sdk.runner.plan import Job, reason_for
from mveb_sdk.runner.run import Run
from mveb_sdk.runner.settings import Settings
from mveb_sdk.runner.variants import Variant
from mveb_sdk.tasks.task import Task, TaskData

logger = logging.getLogger(__name__)


@dataclass
class Outline:
    """A task, as far as it could be read."""

    data: TaskData | None
    needs: Needs = field(default_factory=Needs)
    media: set[Source] = field(default_factory=set)
    """All that its problems will ask for, if they are of Hub data."""

    @property
    def is_hashed(self) -> bool:
        """Its vectors can be looked up, though the media may have been dropped."""
        return bool(self.data and all(source.digest for source in self.media if source in self.data.absent))


def outline_of(task: Task, settings: Settings, inspector: Inspector, reach: Reach) -> Outline:
    load = partial(task.load_within, reach) if task.revision(settings.protocol) else task.load
    try:
        data = load(settings.protocol, settings.cache_dir, inspector)
    except NotFetchedError as error:
        return Outline(None, error.needs)
    if settings.limit:
        data = replace(data, problems=[p.limited(settings.limit, settings.seed) for p in data.problems])
    items = _items(data, settings.skip_bad) if data.revision else []
    outline = Outline(data, media={source for item in items for source in item.media.values()})
    rows = (data.absent[source] for source in outline.media if source in data.absent)
    for piece, row in sorted(rows, key=lambda each: each[0].key):
        outline.needs.add({piece: [row]})
    return outline


def _items(data: TaskData, may_be_redrawn: bool) -> list[Item]:
    items: list[Item] = []

    def note(item: Item) -> bool:
        items.append(item)
        return False

    for problem in data.problems:
        with suppress(Exception):  # the plan meets it too, and fails the task
            items.extend(item for side in problem.sides().values() for item in side)
            if may_be_redrawn:
                problem.without(note)
    return items


@dataclass(eq=False)
class Stage:
    """The tasks of one data set on the Hub. They are planned together, as they share clips."""

    dataset: str
    tasks: list[Task]
    needs: Needs = field(default_factory=Needs)


@dataclass
class Loader:
    """A task that cannot be run is entered in its runs' `skipped` or `failed`."""

    runs: Mapping[Variant, Run]
    settings: Settings
    inspector: Inspector
    progress: Progress
    kept: dict[str, TaskData] | None

    def __post_init__(self) -> None:
        self._usages: list[Usage] = []
        self._seconds: dict[str, float] = {}
        self._said: set[str] = set()

    def at_hand(
        self, tasks: Sequence[Task], is_cached: Callable[[list[Job]], bool]
    ) -> tuple[list[Job], list[Stage]]:
        """The jobs that need no download, and a stage for each data set of the other tasks."""
        for task in tasks:
            for variant, run in self.runs.items():
                if reason := variant.skip_reason(task):
                    run.skipped[task.name] = reason
        outlines = self._outlines(tasks, "cache")
        self._summarise()
        jobs = {task.name: self._jobs(task, outline) for task, outline in outlines}
        by_dataset: dict[str, list[tuple[Task, Outline]]] = {}
        for task, outline in outlines:
            if location := task.definitions[self.settings.protocol].hub_location:
                by_dataset.setdefault(location[0], []).append((task, outline))

        def is_ready(task: Task, outline: Outline) -> bool:
            with suppress(MvebError):
                return outline.is_hashed and (not outline.needs or is_cached(jobs[task.name]))
            return False

        stages = [
            Stage(dataset, [] if all(is_ready(*each) for each in own) else [task for task, _ in own])
            for dataset, own in by_dataset.items()
        ]
        waiting = {task.name for stage in stages for task in stage.tasks}
        # A stage without tasks comes first, and only has what an earlier run left to drop.
        stages.sort(key=lambda stage: bool(stage.tasks))
        return [job for name, own in jobs.items() if name not in waiting for job in own], stages

    def waiting_models(self, stages: Iterable[Stage]) -> list[str]:
        variants = (variant for stage in stages for task in stage.tasks for variant in self._able(task))
        return list(dict.fromkeys(v.model.spec.name for v in variants if not v.model.external))

    def give_up(self, stages: Iterable[Stage], reasons: Mapping[str, str]) -> None:
        """For the models that `reasons` names."""
        for task in (task for stage in stages for task in stage.tasks):
            for variant, run in self._able(task).items():
                if reason := reasons.get(variant.model.spec.name):
                    run.failed[task.name] = reason

    def annotate(self, stages: Sequence[Stage]) -> list[Job]:
        """Fills in each stage's needs. The jobs that it gives cannot be run yet."""
        stage_of = {task.name: stage for stage in stages for task in stage.tasks}
        outlines = self._outlines([task for stage in stages for task in stage.tasks], "annotations")
        for task, outline in outlines:
            stage_of[task.name].needs.add(outline.needs.rows)
        self._usages.clear()
        return [job for task, outline in outlines for job in self._jobs(task, outline)]

    def arrived(self, stage: Stage) -> list[Job]:
        """Whatever is still absent is fetched now, so that a failure falls on the tasks that it concerns."""
        outlines = self._outlines(stage.tasks, "annotations", is_final=True)
        self._summarise()
        return [job for task, outline in outlines for job in self._jobs(task, outline)]

    def _able(self, task: Task) -> dict[Variant, Run]:
        return {
            v: r for v, r in self.runs.items() if task.name not in r.skipped and task.name not in r.failed
        }

    def _jobs(self, task: Task, outline: Outline) -> list[Job]:
        data, seconds = outline.data, self._seconds[task.name]
        return [Job(variant, run, task, data, seconds) for variant, run in self._able(task).items() if data]

    def _outlines(
        self, tasks: Sequence[Task], reach: Reach, is_final: bool = False
    ) -> list[tuple[Task, Outline]]:
        outlines, tasks = [], [task for task in tasks if self._able(task)]
        shown = 0 if is_final else len(tasks)
        with self.progress.phase("loading data"), self.progress.bar("Loading tasks", shown) as bar:
            for task in tasks:
                started = time.perf_counter()
                table_logger.addFilter(self._is_news)
                try:
                    outlines.append((task, self._outline(task, reach, is_final)))
                except Exception as error:
                    for run in self._able(task).values():
                        run.failed[task.name] = reason_for(error)
                finally:
                    table_logger.removeFilter(self._is_news)
                self._seconds[task.name] = self._seconds.get(task.name, 0) + time.perf_counter() - started
                bar.advance(1)
        return outlines

    def _outline(self, task: Task, reach: Reach, is_final: bool) -> Outline:
        if self.kept and task.name in self.kept:
            return Outline(self.kept[task.name])
        is_temporary = bool(self.settings.disk_budget_gb)
        outline = outline_of(task, self.settings, self.inspector, reach)
        while is_final and outline.needs:
            outline.needs.fetch(is_temporary)
            outline = outline_of(task, self.settings, self.inspector, reach)
        if outline.data:
            self._usages.append(outline.data.usage)
            outline.data = replace(outline.data, usage=Usage())
            may_be_dropped = is_temporary and outline.data.revision
            if self.kept is not None and not (outline.needs or may_be_dropped):
                self.kept[task.name] = outline.data
        return outline

    def _is_news(self, record: logging.LogRecord) -> bool:
        """A task is read up to three times."""
        is_news = record.getMessage() not in self._said
        self._said.add(record.getMessage())
        return is_news

    def _summarise(self) -> None:
        for line in summary_of_use(self._usages):
            logger.warning("%s", line)
        self._usages.clear()
