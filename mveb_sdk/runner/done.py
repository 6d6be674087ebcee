"""Taking a checkpoint's result from the output folder, where evaluating it again would give the same."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from mveb_sdk.embedders.store import Store
from mveb_sdk.errors import StorageError
from mveb_sdk.families.problem import Scored
from mveb_sdk.media.source import Source
from mveb_sdk.models.file_digests import digest_of_values
from mveb_sdk.models.identity import ConfiguredModel
from mveb_sdk.results.earlier import json_object
from mveb_sdk.results.layout import run_folder, task_file
from mveb_sdk.results.predictions import predictions_path, read_predictions
from mveb_sdk.results.record import RECORD_KEY, Entry, Record, TaskResult
from mveb_sdk.runner.origin import data_revision
from mveb_sdk.runner.plan import Job
from mveb_sdk.runner.settings import Settings

logger = logging.getLogger(__name__)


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
