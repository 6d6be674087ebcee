"""Reading result files, ours and mteb's, from any number of folders."""

import logging
import os
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, Literal, TypeVar

from packaging.version import InvalidVersion, Version
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from mveb_sdk.encoders import ProtocolName
from mveb_sdk.encoders.spec import explain
from mveb_sdk.errors import StorageError, UsageError
from mveb_sdk.results.layout import EXPERIMENTS, META_FILE, NO_REVISION, task_file
from mveb_sdk.results.migration import migrated
from mveb_sdk.results.predictions import clip_names
from mveb_sdk.results.record import (
    CENTER,
    CLIP_LISTS,
    ESTIMATE_MARK,
    RECORD_KEY,
    RESULT_FORMAT,
    Record,
    Scale,
)
from mveb_sdk.results.task_key import TaskKey
from mveb_sdk.rules import OWN, RULES

logger = logging.getLogger(__name__)


StoredProtocol = ProtocolName | Literal["unknown"]

# mteb took frames by stride up to 2.24.3, and has spread them evenly since.
_FIRST_V1_MTEB = Version("2.24.4")
# These tasks went on training on the paper's first 2,048 rows, under the same name and data revision.
_LATER_V1_MTEB = dict.fromkeys(
    ("AVEDatasetClassification", "AVEDatasetVideoClassification"), Version("2.26.21")
)


class ModelMeta(BaseModel):
    """The facts about a model that rankings read from its `model_meta.json`.

    Each is `None` where the file does not state it.

    Attributes
    ----------
    name
        The model's name, as `org/model`.
    revision
        The revision of its weights, as the file spells it.
    n_parameters
        The number of its parameters.
    modalities
        The modalities that it takes, such as `video` and `text`.
    training_datasets
        The tasks or data sets that it declares as training data. An empty list means none.
    adapted_from
        The name of the model that it was fine-tuned from.
    experiment_kwargs
        The settings of the run that differ from the model's defaults.
    """

    name: str | None = None
    revision: str | None = None
    n_parameters: int | None = None
    modalities: list[str] | None = None
    training_datasets: list[str] | None = None
    adapted_from: str | None = None
    experiment_kwargs: dict[str, Any] | None = None


@dataclass(frozen=True)
class StoredResult:
    """The result of one task, as read from a file that this SDK or mteb wrote.

    Attributes
    ----------
    task
        The task's name.
    path
        The result file.
    entries
        The main score of each pair of split and subset, such as `("test", "default")`.
    dataset_revision
        The revision of the data that was scored, or `None` if the file does not say.
    evaluation_time
        The seconds that the task took, or `None` if the file does not say.
    protocol
        The protocol of the score: `own`, `v1`, `paper` or `unknown`. This SDK's files record it. For mteb's
        files, it follows from the version of mteb.
    record
        The record of how the result was made. It is `None` for a file that mteb wrote.
    date
        When this SDK scored the task, in seconds since 1970, or 0 for mteb's files. It is not the file's
        date, which copying changes.
    worked_out
        The SDK's own cache of what a report needs many times, such as the predictions.
    """

    task: str
    path: Path
    entries: Mapping[tuple[str, str], float]
    dataset_revision: str | None
    evaluation_time: float | None
    protocol: StoredProtocol
    record: Record | None
    date: float = field(default=0, kw_only=True)
    worked_out: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def score(self) -> float:
        """The mean of the main score over the task's splits and subsets."""
        return fmean(self.entries.values())

    @property
    def comparable(self) -> bool:
        """Whether the result covers the whole task, so that no option left items out."""
        return self.record is None or self.record.comparable

    @property
    def is_trial(self) -> bool:
        """Whether `limit` kept only some of the items. Such a result is never ranked."""
        return bool(self.record and self.record.limit)

    @property
    def is_estimate(self) -> bool:
        """Whether its run was sampled by `within`. Such a result is shown beside a ranking, never in it."""
        return bool(self.record and self.record.sample)

    @property
    def is_partial(self) -> bool:
        """Whether it is a trial or an estimate."""
        return self.is_trial or self.is_estimate

    @property
    def scale(self) -> Scale:
        """The range and direction of the main score. A result without our record has the default scale."""
        return self.record.scale if self.record else Scale()

    @property
    def follows_mteb(self) -> bool:
        """Whether some release of mteb gives this score."""
        return self.record is None or RULES[self.record.protocol].follows_mteb

    @property
    def key(self) -> TaskKey:
        """What this result measured, which decides whether it can be compared with another."""
        return TaskKey.of(self.record, self.dataset_revision)


@dataclass(frozen=True)
class StoredRun:
    """The stored results of one model at one revision with one set of settings.

    Attributes
    ----------
    model
        The model's name.
    revision
        The revision of its weights, or `None` if it has none.
    experiment
        The settings that differ from the model's defaults, such as `{"num_frames": 16}`. It is empty for a
        default run.
    meta
        The facts about the model that were stored with the results.
    folder
        The folder of the result files. If the run was joined from several folders, it is the first.
    results
        The result of each task, by the task's name.
    published
        Whether the run comes from `read_published`, and so is not one of the user's own.
    """

    model: str
    revision: str | None
    experiment: Mapping[str, Any]
    meta: ModelMeta
    folder: Path
    results: Mapping[str, StoredResult]
    published: bool = False

    @property
    def records(self) -> list[Record]:
        """The records of the run's results. The list is empty if mteb wrote every file."""
        return [result.record for result in self.results.values() if result.record]

    @property
    def is_side_run(self) -> bool:
        """Whether this is an experiment that is shown apart from the main run, and never ranked."""
        return any(record.is_side_run for record in self.records)

    @property
    def is_centred(self) -> bool:
        """Whether this is the experiment with centred queries, which a run tries by default."""
        return self.is_side_run and bool(self.experiment.get(CENTER))

    @property
    def weights(self) -> frozenset[str]:
        """The model's identities in the records, if known. A run that was read has at most one per rule."""
        return frozenset(record.weights for record in self.records if record.weights)

    def has_other_identity(self, other: "StoredRun") -> bool:
        """Say whether two runs are known to come from different models, such as from other weights.

        An identity is the hash that the SDK computes of a model. Only identities that were computed by the
        same version of the rule are compared.

        Parameters
        ----------
        other
            The run to compare with.

        Returns
        -------
        bool
            Whether the identities differ. It is false where they are unknown.
        """
        identities = {
            (record.weights_rule, record.weights)
            for record in (*self.records, *other.records)
            if record.weights
        }
        return len(identities) > len({rule for rule, _ in identities})

    def settings_without(self, names: Collection[str]) -> dict[str, Any]:
        """Return the experiment's settings, except the named ones.

        Runs of one model that agree in what is returned differ only in the named settings.

        Parameters
        ----------
        names
            The names of the settings to leave out, such as `["num_frames"]`.

        Returns
        -------
        dict[str, Any]
            The other settings, by name.
        """
        return {name: value for name, value in self.experiment.items() if name not in names}

    @property
    def protocols(self) -> frozenset[StoredProtocol]:
        """The protocols under which its results were made."""
        return frozenset(result.protocol for result in self.results.values())


class _Entry(BaseModel):
    """The part of one subset's scores in a result file that rankings use."""

    main_score: FiniteFloat
    hf_subset: str = "default"


class _TaskFile(BaseModel):
    """The part of a result file that rankings use."""

    task_name: str
    scores: dict[str, Annotated[list[_Entry], Field(min_length=1)]] = Field(min_length=1)
    dataset_revision: str | None = None
    evaluation_time: FiniteFloat | None = None
    mteb_version: str | None = None
    date: Any = None
    record: dict[str, Any] | None = Field(None, validation_alias=RECORD_KEY)


_File = TypeVar("_File", ModelMeta, _TaskFile)


def read_results(*folders: str | Path, tasks: Collection[str] | None = None) -> list[StoredRun]:
    """Read every run that is stored in the folders or below them.

    It reads the files of this SDK and those of mteb. Parts and copies of one run are joined, even from
    different folders. A file that is damaged or is no result is left out, with a warning in the log.

    Parameters
    ----------
    *folders
        The folders to search, such as those that were given to `evaluate` as `output`.
    tasks
        A list of the names of the tasks to read. `None` reads all. A run that has none of these tasks is
        still returned, with no results.

    Returns
    -------
    list[StoredRun]
        One run for each model, revision and experiment. Runs of one name that disagree in their scores or
        their weights stay apart.

    Raises
    ------
    UsageError
        If a folder does not exist, or holds no results.
    StorageError
        If a result has a newer format than this release reads.

    Examples
    --------
    >>> from mveb_sdk import evaluate
    >>> from mveb_sdk.results.reading import read_results
    >>> _ = evaluate("org/model", "starter.classification.v", output="out", workers=0)
    >>> (run,) = read_results("out")
    >>> run.model, run.results["starter.classification.v"].score
    ('org/model', 0...)
    """
    run_folders: dict[Path, Path] = {}
    for folder in folders:
        path = Path(folder).expanduser()
        if not path.is_dir():
            raise UsageError(f"{folder} is not a folder. Name the folder that was given as --output.")
        by_real_path = {run.resolve(): run for run in _run_folders(path)}
        if not by_real_path:
            raise UsageError(f"{folder} holds no results. Name the folder that was given as --output.")
        run_folders |= by_real_path
    files = None if tasks is None else set(map(task_file, tasks))
    return merge_runs(
        [run for folder in run_folders.values() for run in _split_by_identity(_read_run(folder, files))]
    )


def _split_by_identity(run: StoredRun) -> list[StoredRun]:
    """Split a run into one run for each model identity in its results. Those without one come last."""
    groups: dict[str | None, dict[str, StoredResult]] = {}
    for task, result in run.results.items():
        groups.setdefault(result.record.weights if result.record else None, {})[task] = result
    identities = sorted(groups, key=lambda identity: identity or "~")
    return [replace(run, results=groups[identity]) for identity in identities] or [run]


def merge_runs(runs: list[StoredRun]) -> list[StoredRun]:
    """Join the parts and copies of one run. Runs of one name that disagree stay apart."""
    merged: list[StoredRun] = []
    for run in runs:
        for index, known in enumerate(merged):
            if _same_run(known, run):
                merged[index] = replace(known, results={**run.results, **known.results})
                break
        else:
            merged.append(run)
    return merged


def _same_run(run: StoredRun, other: StoredRun) -> bool:
    """Say whether two stored runs are parts or copies of one run, so that they may be merged.

    They must agree in model, revision, experiment and identity, and in each result that both have.
    """
    if (run.model, run.revision, run.experiment) != (other.model, other.revision, other.experiment):
        return False
    shared = [(run.results[task], other.results[task]) for task in run.results.keys() & other.results.keys()]
    if run.has_other_identity(other):
        return False
    if not shared:
        # Without identities, only a revision shows that the models are the same.
        if not (run.revision or (run.weights and other.weights)) and (run.records or other.records):
            return False
        # One run has both of these protocols if it covers a user's data and public tasks.
        defaults = {OWN.name, OWN.for_public_tasks}
        return run.protocols == other.protocols or run.protocols | other.protocols <= defaults
    return all(
        (result.entries, result.protocol) == (other_result.entries, other_result.protocol)
        and not result.key.difference(other_result.key)
        for result, other_result in shared
    )


def _revision_folder(folder: Path) -> Path:
    """Return the folder of a run's revision: two levels up for an experiment, and else the folder itself."""
    return folder.parent.parent if folder.parent.name == EXPERIMENTS else folder


def _run_folders(top: Path) -> Iterator[Path]:
    """Yield each folder at or below `top` that holds a run's files.

    Links are followed, and each folder is visited once. Hidden folders and prediction folders are skipped,
    and an unreadable one is reported to the log.
    """
    visited: set[str] = set()

    def report(error: OSError) -> None:
        logger.warning("Left out %s: %s.", error.filename, error.strerror)

    # Links stay unresolved: if results/ is a link, predictions/ lies beside the link and not its target.
    for name, subfolders, files in os.walk(os.path.abspath(top), onerror=report, followlinks=True):  # noqa: PTH100
        real_path = os.path.realpath(name)
        if real_path in visited:
            subfolders.clear()
            continue
        visited.add(real_path)
        beside_results = {"predictions"} if "results" in subfolders else set()
        subfolders[:] = sorted(
            subfolder
            for subfolder in subfolders
            if not subfolder.startswith(".") and subfolder not in beside_results
        )
        model_folder = _revision_folder(Path(name)).parent
        in_layout = model_folder.parent.name == "results" and any(file.endswith(".json") for file in files)
        if META_FILE in files or in_layout:
            yield Path(name)


def _read_run(folder: Path, files: Collection[str] | None) -> StoredRun:
    """Read the run in a folder, with all its results or only those whose file names are in `files`.

    The folder's path supplies any model name, revision or experiment that the metadata lacks.
    """
    results = {}
    for path in sorted(folder.glob("[!.]*.json")):
        wanted = path.name != META_FILE and (files is None or path.name in files)
        if wanted and (result := _read_result(path)):
            results[result.task] = result
    meta = _parse(ModelMeta, folder / META_FILE, matters=bool(results)) or ModelMeta()
    revision_folder = _revision_folder(folder)
    revision = meta.revision or revision_folder.name
    return StoredRun(
        model=meta.name or revision_folder.parent.name.replace("__", "/", 1),
        revision=None if revision == NO_REVISION else revision,
        experiment=meta.experiment_kwargs
        or ({} if revision_folder == folder else {"experiment": folder.name}),
        meta=meta,
        folder=folder,
        results=results,
    )


def _parse(schema: type[_File], path: Path, matters: bool = True) -> _File | None:
    """Parse a JSON file by `schema`. If that fails, return `None`, and log a warning if it `matters`."""
    try:
        return schema.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        reason = explain(error)
    except (OSError, UnicodeDecodeError) as error:
        reason = str(error)
    if matters:
        logger.warning("Left out %s, which is half-written or of another kind (%s).", path, reason)
    return None


def _read_result(path: Path) -> StoredResult | None:
    """Read a result file. Log a warning and return `None` if it is damaged or not named after its task.

    Raises `StorageError` if its format is newer than this release reads.
    """
    file = _parse(_TaskFile, path)
    if file is None:
        return None
    if task_file(file.task_name) != path.name:
        logger.warning("Left out %s, which is not named after its task, %s.", path, file.task_name)
        return None
    record = None
    if file.record is not None:
        stored_format = file.record.get("format")
        if isinstance(stored_format, int) and stored_format > RESULT_FORMAT:
            raise StorageError(
                f"{path} has result format {stored_format}, and this mveb-sdk reads up to {RESULT_FORMAT}. "
                "Upgrade mveb-sdk."
            )
        try:
            record = read_record(file.record, file.task_name, path)
        except (ValidationError, UsageError) as error:
            reason = explain(error) if isinstance(error, ValidationError) else str(error)
            logger.warning("Left out %s, whose record of the run is damaged (%s).", path, reason)
            return None
    return StoredResult(
        task=file.task_name,
        path=path,
        entries={
            (split.removesuffix(ESTIMATE_MARK) if record else split, entry.hf_subset): entry.main_score
            for split, entries in file.scores.items()
            for entry in entries
        },
        dataset_revision=file.dataset_revision,
        evaluation_time=file.evaluation_time,
        protocol=record.protocol if record else _mteb_protocol(file.mteb_version, file.task_name),
        record=record,
        date=file.date if record and isinstance(file.date, float | int) else 0,
    )


def read_record(stored: Mapping[str, Any], task: str, result_file: Path) -> Record:
    """Return a stored record in the current format, with its clip names read from the prediction file.

    Raises pydantic's `ValidationError` if the record is damaged.
    """
    record = dict(migrated(stored, task))
    for name in CLIP_LISTS:
        if isinstance(record.get(name), int):
            record[name] = clip_names(result_file, name, record[name])
    return Record.model_validate(record)


def _mteb_protocol(stamp: str | None, task: str) -> StoredProtocol:
    """Return the protocol by which a version of mteb scored a task, or "unknown" if it was neither.

    The stamp may be a range of versions, `A-B`.
    """
    try:
        versions = [Version(part) for part in (stamp or "").split("-")]
    except InvalidVersion:
        return "unknown"
    if max(versions) < _FIRST_V1_MTEB:
        return "paper"
    return "v1" if min(versions) >= _LATER_V1_MTEB.get(task, _FIRST_V1_MTEB) else "unknown"
