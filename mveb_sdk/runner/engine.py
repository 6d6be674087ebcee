"""One evaluation from start to end, on the process that leads it."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from mveb_sdk.errors import MvebError
from mveb_sdk.results.writing import write_result
from mveb_sdk.runner.concluding import conclude
from mveb_sdk.runner.encoding import Encoding, Share
from mveb_sdk.runner.feed import InputCache
from mveb_sdk.runner.inventory import Inventory
from mveb_sdk.runner.plan import Job, Planner, group_by_media
from mveb_sdk.runner.progress import Progress
from mveb_sdk.runner.run import Run
from mveb_sdk.runner.store import Store
from mveb_sdk.runner.units import Encoded, Failed, Finished, Key, Outcome, Unit
from mveb_sdk.tasks.task import Task, TaskData

logger = logging.getLogger(__name__)
Encode = Callable[[Share, Callable[[Unit], bool]], Iterator[Outcome]]


@dataclass
class Memory:
    """What a training loop keeps from one evaluation to the next. Never vectors."""

    inputs: InputCache = field(default_factory=InputCache)
    inventory: Inventory = field(default_factory=Inventory)
    data: dict[str, TaskData] = field(default_factory=dict)


def _reason(error: Exception) -> str:
    if isinstance(error, MvebError):
        return str(error)
    logger.debug("A task raised", exc_info=error)
    return f"{type(error).__name__}: {error}"


class Engine:
    def __init__(self, local: Encoding, encode: Encode, store: Store, memory: Memory) -> None:
        self._variants, self._settings, self._clock = local.variants, local.settings, local.clock
        self._local, self._encode, self._store, self._memory = local, encode, store, memory
        self._inventory = memory.inventory
        self._progress = Progress(self._settings.progress)
        self._planner = Planner(self._variants, local.decoder, self._settings.protocol)
        self._runs = [Run(variant.subject.spec, variant.experiment) for variant in self._variants]
        self._jobs: list[Job] = []
        self._vectors: dict[Key, Encoded] = {}
        self._bad_files: dict[str, None] = {}

    def run(self, tasks: Sequence[Task]) -> list[Run]:
        self._inventory.begin_run()
        with self._clock.phase("loading data"), self._progress.bar("Loading tasks", len(tasks)) as advance:
            for task in tasks:
                self._add_jobs(task)
                advance(1)
        # Another round follows only if a file fails to decode, since leaving it out can change a draw.
        while missing := self._plan():
            known_bad = len(self._inventory.bad)
            self._encode_all(missing)
            if len(self._inventory.bad) == known_bad:
                break
        with self._clock.phase("scoring"), self._progress.bar("Scoring", len(self._alive())) as advance:
            for job in self._alive():
                self._conclude(job)
                advance(1)
        for job in self._jobs:
            if job.error:
                self._runs[job.variant].failed[job.task.name] = job.error
        for run in self._runs:
            run.seconds, run.bad_files = dict(self._clock.seconds), list(self._bad_files)
        return self._runs

    def _alive(self) -> list[Job]:
        return [job for job in self._jobs if job.error is None]

    def _add_jobs(self, task: Task) -> None:
        able = []
        for index, run in enumerate(self._runs):
            if reason := task.skip_reason(run.spec):
                run.skipped[task.name] = reason
            else:
                able.append(index)
        if not able:
            return
        started, data, problem = time.perf_counter(), TaskData(()), None
        try:
            data = self._memory.data[task.name] = self._memory.data.get(task.name) or self._load(task)
        except Exception as error:
            problem = _reason(error)
        self._jobs += [Job(index, task, data, time.perf_counter() - started, error=problem) for index in able]

    def _load(self, task: Task) -> TaskData:
        settings = self._settings
        data = task.load(settings.protocol, settings.cache_dir)
        if settings.limit is None:
            return data
        return replace(data, problems=[p.limited(settings.limit, settings.seed) for p in data.problems])

    def _plan(self) -> list[Unit]:
        """The units that are still to encode, for the jobs whose files are all good."""
        inventory, skip_bad = self._inventory, self._settings.skip_bad
        known_bad = -1
        while known_bad < 0 or (skip_bad and len(inventory.bad) > known_bad):
            known_bad = len(inventory.bad)
            with self._clock.phase("planning"):
                self._arrange()
            with self._clock.phase("checking files"):
                self._check_files()
        self._report_bad_files()
        needed = set().union(*(job.needs for job in self._alive())) - self._vectors.keys()
        return [unit for key, unit in self._planner.units.items() if key in needed]

    def _arrange(self) -> None:
        for job in self._alive():
            try:
                job.arrange(self._inventory, self._settings.skip_bad)
            except Exception as error:
                job.error = _reason(error)
        tracks = dict.fromkeys(t for job in self._alive() for item in job.items() for t in item.media.items())
        self._inventory.identify(tracks, self._store, self._progress)
        for job in self._alive():
            self._planner.add(job, self._inventory.hashed)
            if self._variants[job.variant].subject.identity:
                stored = self._store.vectors([key for key in job.needs if key not in self._vectors])
                self._vectors |= stored
                self._runs[job.variant].reused += len(stored)

    def _check_files(self) -> None:
        tracks = dict.fromkeys(
            track
            for job in self._alive()
            for side in job.sides()
            for item, keys in zip(side.items, side.keys, strict=True)
            if not keys or not all(key in self._vectors for key in keys)
            for track in item.media.items()
        )
        self._inventory.check(tracks, self._local.workers, self._progress)

    def _report_bad_files(self) -> None:
        bad = self._inventory.bad
        if new := [message for message in dict.fromkeys(bad.values()) if message not in self._bad_files]:
            fate = "left out" if self._settings.skip_bad else "mend them, or leave them out with --skip-bad"
            logger.warning("Bad files (%d; %s):\n  %s", len(new), fate, "\n  ".join(new))
            self._bad_files |= dict.fromkeys(new)
        for job in self._alive() if bad else ():
            names = {source.name for item in job.items() for _, source in self._inventory.bad_tracks(item)}
            if names:
                job.error = f"{len(names)} of its files cannot be read, such as {min(names)}"

    def _encode_all(self, units: list[Unit]) -> None:
        alive = self._alive()
        clip_keys = {unit.key for unit in units if unit.item.media}
        share = Share(group_by_media(units), self._inventory.stamps)
        with (
            self._progress.bar("Encoding texts", len(units) - len(clip_keys)) as advance_texts,
            self._progress.bar("Encoding media", len(clip_keys)) as advance_media,
        ):
            for outcome in self._encode(share, lambda unit: any(unit.key in job.needs for job in alive)):
                keys = outcome.vectors.keys() if isinstance(outcome, Finished) else outcome.keys
                if isinstance(outcome, Finished):
                    self._keep(outcome)
                elif isinstance(outcome, Failed):
                    for job in alive:
                        job.error = None if job.needs.isdisjoint(keys) else outcome.message
                    alive[:] = self._alive()
                else:
                    self._inventory.mark_bad(outcome.modality, outcome.digest, outcome.message)
                advance_media(clips := len(clip_keys.intersection(keys)))
                advance_texts(len(keys) - clips)

    def _keep(self, batch: Finished) -> None:
        self._vectors |= batch.vectors
        run, subject = self._runs[batch.variant], self._variants[batch.variant].subject
        mixes = Counter("+".join(self._planner.units[key].item.modalities) for key in batch.vectors)
        run.encoded = dict(mixes + Counter(run.encoded))
        if subject.identity:
            with self._clock.phase("saving vectors"):
                self._store.save(subject.spec.name, batch.vectors)

    def _conclude(self, job: Job) -> None:
        run, name, output = self._runs[job.variant], job.task.name, self._settings.output
        variant, hashed = self._variants[job.variant], self._inventory.hashed
        try:
            result = conclude(job, variant, self._vectors, hashed, self._local.decoder, self._settings)
            if output:
                run.files[name] = write_result(output, result)
            run.results[name] = result
        except Exception as error:
            job.error = _reason(error)
