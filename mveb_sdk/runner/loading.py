"""Reading tasks into jobs. Each is read once, and one with media on the Hub waits for its data set."""

import logging
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from mveb_sdk.data.cache import is_listed
from mveb_sdk.data.item import Item
from mveb_sdk.data.references import DownloadPlan, Reference
from mveb_sdk.errors import HubUnreachableError, MvebError
from mveb_sdk.media.inspector import Inspector
from mveb_sdk.media.source import Source
from mveb_sdk.progress import Progress
from mveb_sdk.runner.experiments import Experiment
from mveb_sdk.runner.pipeline import Pipeline
from mveb_sdk.runner.plan import Job, reason_for
from mveb_sdk.runner.run import Run
from mveb_sdk.runner.settings import Settings
from mveb_sdk.runner.within import choose_shares, sampled, without_estimate
from mveb_sdk.tasks.task import DataUsage, Task, TaskData
from mveb_sdk.wording import abridged

logger = logging.getLogger(__name__)


@dataclass
class ReadTask:
    """A task with as much of its data as has been read, and the media that it still needs."""

    task: Task
    data: TaskData | None
    """The task's data. `None` if it cannot be read yet, since its checks need the bytes of `references`."""
    references: Collection[Reference] = ()
    """The media that the task needs and that is not on this disk."""
    seconds: float = 0
    """The time spent on reading the task."""


@dataclass(eq=False)
class HubDataSet:
    """A data set on the Hub, with the tasks that wait for it. They share clips, so are planned together."""

    name: str
    tasks: list[ReadTask] = field(default_factory=list)

    def download_plan(self) -> DownloadPlan:
        """Return the plan for fetching the media that the waiting tasks need."""
        return DownloadPlan(reference for read in self.tasks for reference in read.references)


class TaskReader:
    """A reader of tasks' data, as far as `limit` or `within` keeps it. It fetches no media."""

    def __init__(self, settings: Settings, inspector: Inspector, temporary: str | None = None) -> None:
        self._settings = settings
        self._where = (settings.protocol, settings.cache_dir, inspector)
        self._temporary = temporary
        self._read_ahead: dict[str, ReadTask | Exception] = {}
        self.shares: Mapping[str, float] = {}
        """For each task that `within` samples, by name, the share of its units."""

    def choose_sample(self, tasks: Sequence[Task], progress: Progress) -> None:
        """Read all the tasks, and choose the sample that `within` asks for. Do nothing without that option.

        Give it also the tasks that a model skips, so that every model gets the same items.
        """
        settings = self._settings
        if not settings.within:
            return
        # Such a task can be read only once its media is here, and the cache must not decide the sample.
        eligible = [task for task in tasks if not (task.is_prepared and task.revision(settings.protocol))]
        data = {}
        with progress.bar("Choosing the sample", len(eligible)) as bar:
            for task in eligible:
                started = time.perf_counter()
                try:
                    data[task.name] = self._whole(task)
                    seconds = time.perf_counter() - started
                    self._read_ahead[task.name] = ReadTask(task, data[task.name], seconds=seconds)
                except HubUnreachableError:
                    raise  # without the other tasks there would be another sample
                except Exception as error:
                    logger.warning("%s cannot be read, so the sample is chosen without it.", task.name)
                    self._read_ahead[task.name] = error
                bar.advance(1)
        self.shares = choose_shares(tasks, data, settings.within, settings.seed)
        if not self.shares:
            logger.info("The sample would hold every clip, so this run is exact.")
            if names := without_estimate(tasks, data, settings.seed):
                logger.info("These have no estimate, and --only can leave them out: %s.", abridged(names))

    def read(self, task: Task) -> ReadTask:
        """Return the task with its data, and with the media that it needs and that is absent."""
        settings = self._settings
        read = self._read_ahead.pop(task.name, ReadTask(task, None))
        if isinstance(read, Exception):
            raise read
        is_on_hub = task.revision(settings.protocol)
        if not read.data and is_on_hub and (absent := task.media_to_check(*self._where, self._temporary)):
            return ReadTask(task, None, absent)
        data = self._cut(task, read.data or self._whole(task))
        if not data.references:
            return replace(read, data=data)
        needed = [source for source in needed_media(data, settings.skip_bad) if isinstance(source, Reference)]
        return replace(read, data=replace(data, references=()), references=needed)

    def read_with_media(self, task: Task) -> TaskData:
        """Return the data of a task whose checks need its media, which is fetched now if it is absent."""
        return self._cut(task, self._whole(task))

    def _whole(self, task: Task) -> TaskData:
        """Return all of the task's data. Media on the Hub is left as references."""
        task = task.skipping_bad_rows() if self._settings.skip_bad else task
        if task.revision(self._settings.protocol):
            return task.read(*self._where, self._temporary)
        return task.load(*self._where)

    def _cut(self, task: Task, data: TaskData) -> TaskData:
        """Return the data with each problem cut down to `limit`, or to its sample."""
        limit, seed = self._settings.limit, self._settings.seed
        if limit:
            return replace(data, problems=[each.limited(limit, seed) for each in data.problems])
        return sampled(task, data, self.shares.get(task.name, 1), seed)


def needed_media(data: TaskData, may_be_redrawn: bool) -> set[Source]:
    """Return the media that the task's problems need. Errors in a problem are ignored here.

    With `may_be_redrawn`, add the media that a new draw could take once bad files are left out.
    """
    items: list[Item] = []

    def note(item: Item) -> bool:
        items.append(item)
        return False

    for problem in data.problems:
        with suppress(Exception):  # the plan gets the same error, and fails the task
            items.extend(item for side in problem.sides().values() for item in side)
            if may_be_redrawn:
                problem.without(note)
    return {source for item in items for source in item.media.values()}


def is_new_on_hub(task: Task, settings: Settings) -> bool:
    """Say whether the task's data is on the Hub, and not even the list of its files is in the cache."""
    location = task.definition_for(settings.protocol).hub_location
    return bool(location and not is_listed(*location, settings.cache_dir))


class Loader:
    """A reader that turns tasks into jobs, and holds back those that wait for downloads.

    A task that cannot be run is entered in its runs' `skipped` or `failed`.
    """

    def __init__(
        self, pipeline: Pipeline, reader: TaskReader, runs: Mapping[Experiment, Run], tasks: Sequence[Task]
    ) -> None:
        self._pipeline = pipeline
        self._reader = reader
        self._settings = pipeline.settings
        self._runs = runs
        self._usages: list[DataUsage] = []
        self._all_were_read = True
        self.data_sets: dict[str, HubDataSet] = {}
        """The Hub's data sets by name, each with the tasks that wait for its media."""
        for task in tasks:
            for experiment, run in runs.items():
                if reason := experiment.skip_reason(task):
                    run.skipped[task.name] = reason

    def read(self, tasks: Sequence[Task]) -> list[Job]:
        """Read these tasks, and return the jobs that need no download. The other tasks join `data_sets`."""
        tasks = [task for task in tasks if self._open_runs(task)]
        reads: list[ReadTask] = []
        with self._pipeline.progress.bar("Loading tasks", len(tasks)) as bar:
            for task in tasks:
                reads += self._attempt(ReadTask(task, None), is_final=False)
                bar.advance(1)
        self._summarise()
        waiting_data_sets = {loaded.task.dataset_id for loaded in reads if loaded.references}
        for loaded in reads:
            name = loaded.task.dataset_id
            if loaded.task.revision(self._settings.protocol):
                data_set = self.data_sets.setdefault(name, HubDataSet(name))
                if name in waiting_data_sets:
                    data_set.tasks.append(loaded)
        return self.jobs(loaded for loaded in reads if loaded.task.dataset_id not in waiting_data_sets)

    def waiting(self) -> list[ReadTask]:
        """Return the tasks that wait for their data set's media."""
        return [read for data_set in self.data_sets.values() for read in data_set.tasks]

    def take_cached(self) -> list[Job]:
        """Return the jobs of data sets whose media was dropped, but whose vectors are all in the cache.

        Their tasks no longer wait for a download.
        """
        taken: list[Job] = []
        for data_set in self.data_sets.values():
            references = (reference for read in data_set.tasks for reference in read.references)
            are_all_read = all(read.data for read in data_set.tasks)
            if not are_all_read or not all(reference.digest for reference in references):
                continue
            jobs = self.jobs(data_set.tasks)
            with suppress(MvebError):  # the plan gets the same error, and fails the task
                requests = [request for job in jobs for request in job.requests(self._pipeline)]
                self._pipeline.identify(requests)
                if self._pipeline.holds(requests):
                    taken += jobs
                    data_set.tasks = []
        return taken

    def require_models(self, tasks: Sequence[Task]) -> None:
        """Load the models that these tasks need, so that a bad one fails before anything is fetched for it.

        If a model does not load, the tasks are entered in its runs' `failed`.
        """
        errors = self._pipeline.load(
            experiment.model.spec.name for task in tasks for experiment in self._open_runs(task)
        )
        for task in tasks:
            for experiment, run in self._open_runs(task).items():
                if experiment.model.spec.name in errors:
                    run.failed[task.name] = errors[experiment.model.spec.name]
        for data_set in self.data_sets.values():
            data_set.tasks = [each for each in data_set.tasks if self._open_runs(each.task)]

    def arrived(self, data_set: HubDataSet) -> list[Job]:
        """Finish reading the tasks of a data set whose downloads have ended, and return their jobs.

        Whatever is still absent is fetched now, so that an error fails only the tasks that it concerns.
        """
        tasks, data_set.tasks = data_set.tasks, []
        ready = [read for earlier in tasks for read in self._attempt(earlier, is_final=True)]
        self._summarise()
        return self.jobs(ready)

    def jobs(self, tasks: Iterable[ReadTask]) -> list[Job]:
        """Return a job for each task that has its data, in each run that has not skipped or failed it."""
        return [
            Job(experiment, run, read.task, read.data, read.seconds)
            for read in tasks
            for experiment, run in self._open_runs(read.task).items()
            if read.data
        ]

    def _open_runs(self, task: Task) -> dict[Experiment, Run]:
        """Return the runs, by experiment, in which this task is neither skipped nor failed."""
        name = task.name
        return {
            experiment: run
            for experiment, run in self._runs.items()
            if name not in run.skipped and name not in run.failed
        }

    def _attempt(self, earlier: ReadTask, is_final: bool) -> list[ReadTask]:
        """Read a task, with its media if `is_final`, and return it in a list of one.

        After an error, the task is entered in its runs' `failed` and the list is empty. The data is kept for
        later evaluations if the pipeline keeps data, unless its media is absent or may be dropped.
        """
        task, started = earlier.task, time.perf_counter()
        try:
            with self._pipeline.progress.phase("loading data"):
                read = self._with_media(earlier) if is_final else self._read(task)
        except Exception as error:
            for run in self._open_runs(task).values():
                run.failed[task.name] = reason_for(error)
            self._all_were_read = False
            return []
        read.seconds += earlier.seconds + time.perf_counter() - started
        if read.data:
            self._usages += [read.data.usage] if read.data.usage else []
            read.data = replace(read.data, usage=None)
            may_be_dropped = self._pipeline.temporary_media and read.data.revision
            if self._pipeline.kept.data is not None and not (read.references or may_be_dropped):
                self._pipeline.kept.data[task.name] = read.data
        return [read]

    def _read(self, task: Task) -> ReadTask:
        """Return the task with the data that an earlier evaluation kept, or read it without its media."""
        kept = self._pipeline.kept.data or {}
        if task.name in kept:
            return ReadTask(task, kept[task.name])
        return self._reader.read(task)

    def _with_media(self, read: ReadTask) -> ReadTask:
        """Return the task with all its data, and fetch whatever media is still absent."""
        if read.data:
            return ReadTask(read.task, read.data.with_media(read.references))
        return ReadTask(read.task, self._reader.read_with_media(read.task))

    def _summarise(self) -> None:
        """Have the tasks that were read since the last call say what they noticed and left unused."""
        if self._usages:
            first, *others = self._usages
            first.report_with(
                others, self._settings.by, self._settings.output, all_were_read=self._all_were_read
            )
        self._usages.clear()
