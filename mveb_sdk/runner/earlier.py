"""What the output folder holds of a job already: results on other data of its name, or its very result."""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from mveb_sdk.data.item import Item
from mveb_sdk.embedders.store import Store
from mveb_sdk.errors import StorageError
from mveb_sdk.families.problem import Scored
from mveb_sdk.media.hashing import content_id
from mveb_sdk.media.source import Source
from mveb_sdk.models.file_digests import digest_of_values, file_digests
from mveb_sdk.models.identity import ConfiguredModel
from mveb_sdk.results.earlier import (
    DataOrigin,
    json_object,
    other_data,
    places_of_same_data,
    results_without_place,
)
from mveb_sdk.results.layout import run_folder, task_file
from mveb_sdk.results.predictions import predictions_path, read_predictions
from mveb_sdk.results.record import RECORD_KEY, Entry, Record, TaskResult
from mveb_sdk.runner.plan import Job
from mveb_sdk.runner.settings import Settings

_CLIPS_COMPARED = 20
logger = logging.getLogger(__name__)


def origin_of(job: Job, settings: Settings) -> DataOrigin:
    task = job.task
    definition = task.definitions[settings.protocol]
    path = task.folder / Path(definition.dataset).expanduser()
    place = (
        [task.dataset_id]
        if definition.hub_location
        else [path.resolve(), (path / (definition.metadata or "")).resolve()]
    )
    view = [
        sorted(task.settings.items()),
        settings.protocol,
        settings.limit and (settings.limit, settings.seed),
    ]
    return DataOrigin(digest_of_values(*map(str, place)), digest_of_values(*view, sorted(job.left_out)))


def data_places(job: Job, hashed: Mapping[Source, Source], settings: Settings) -> list[str]:
    """Raises `UsageError` if the output folder holds results on other data of this name."""
    origin = origin_of(job, settings)
    if not settings.output:
        return [origin.place]
    return places_of_same_data(settings.output, job.task.name, origin, lambda: data_revision(job, hashed))


def refuse_other_data(jobs: Iterable[Job], hashed: Mapping[Source, Source], settings: Settings) -> None:
    """Before any encoding is spent."""
    known = {job.task.name: job for job in jobs if job.problems or job.data.revision}
    for job in known.values() if settings.output else ():
        data_places(job, hashed, settings)
        if settings.output and not job.data.revision:
            for path in results_without_place(settings.output, job.task.name):
                with suppress(StorageError):
                    if _shares_no_clip(path, job, hashed):
                        raise other_data(path, job.task.name)


def _shares_no_clip(result_file: Path, job: Job, hashed: Mapping[Source, Source]) -> bool:
    """Only if the earlier clips are still there to be compared."""
    rows = (row for entry in read_predictions(predictions_path(result_file)) for row in entry)
    items = (item for row in rows for item in (row.item, row.expected) if isinstance(item, Item))
    then = list(dict.fromkeys(source.path.resolve() for item in items for source in item.media.values()))
    if not {source.path.resolve() for source in hashed}.isdisjoint(then) or job.variant.experiment.get(
        "limit"
    ):
        return False
    digests = set(file_digests(map(str, then[:_CLIPS_COMPARED])).values()) - {None}
    return bool(digests) and digests.isdisjoint(source.digest for source in hashed.values())


def data_revision(job: Job, hashed: Mapping[Source, Source]) -> str:
    return job.data.revision or _content_revision(job, hashed)


def _content_revision(job: Job, hashed: Mapping[Source, Source]) -> str:
    """Local data's revision: it moves with any clip, text or answer, but not with file names."""

    def plain(value: Any) -> Any:
        if isinstance(value, Item):
            return None
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        if is_dataclass(value):
            return [getattr(value, field.name) for field in fields(value)]
        if isinstance(value, Set):
            return sorted(value, key=str)
        if isinstance(value, Mapping):
            return dict(value)
        return list(value) if isinstance(value, Iterable) else str(value)

    answers = [problem for problem, _ in job.problems]
    inputs = [[item.text, *(content_id(hashed[s]) for s in item.media.values())] for item in job.items()]
    # Groups count by which items share one, since their names may be those of files.
    numbers: dict[str, int] = {}
    for row, item in zip(inputs, job.items(), strict=True):
        row += [str(numbers.setdefault(item.group, len(numbers)))] if item.group else []
    return hashlib.sha256(json.dumps([answers, inputs], default=plain).encode()).hexdigest()[:40]


def adopt_earlier_result(job: Job, hashed: Mapping[Source, Source], store: Store, settings: Settings) -> bool:
    """Whether there is one. A checkpoint's revision, in the file's path, covers all its files."""
    if not settings.output:
        return False
    task, variant, model = job.task, job.variant, job.variant.model
    experiment = {**variant.experiment, **task.settings}
    file = run_folder(settings.output, "results", model.spec, experiment) / task_file(task.name)
    try:
        result = _stored(file, job, experiment)
    except (ValidationError, StorageError, LookupError, TypeError, ValueError):
        return False  # absent or damaged, so it is made anew
    record, revision = result.record, data_revision(job, hashed)
    then = (
        result.dataset_revision,
        record.definition,
        record.task_version,
        record.sampling,
        record.training_run,
    )
    now = (
        revision,
        task.definition_digest(settings.protocol),
        task.version,
        variant.sampling,
        variant.training_run,
    )
    if (
        then != now
        or not model.versions.items() <= record.versions.items()
        or _code_differs(record, model, store)
    ):
        return False
    logger.info("Step %s is done on %s.", settings.step, task.name)
    job.run.results[task.name], job.run.files[task.name] = result, file
    return True


def _stored(file: Path, job: Job, experiment: Mapping[str, object]) -> TaskResult:
    document = json_object(file)
    record = Record.model_validate(document[RECORD_KEY])
    rows = [(split, row) for split, own in document["scores"].items() for row in own]
    entries = [
        Entry(split, row.pop("hf_subset"), row.pop("languages"), Scored(row, predictions))
        for (split, row), predictions in zip(rows, read_predictions(predictions_path(file)), strict=True)
    ]
    return TaskResult(
        job.task.name, job.variant.model.spec, experiment, document["dataset_revision"], entries, record,
        document["evaluation_time"],
    )  # fmt: skip


def _code_differs(record: Record, model: ConfiguredModel, store: Store) -> bool:
    """As far as the cache knows what the adapter read: one under development changes without a version."""
    editions = store.editions(digest_of_values(model.identity))
    for footprint in (edition.footprint for edition in editions if edition.footprint.is_current()):
        (as_cached := replace(model)).footprint = footprint
        if as_cached.weights == record.weights:
            return False
    return bool(editions)
