"""Writing a finished task's files, with the keys and values that mteb accepts."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mveb_sdk.encoders import MODALITIES, ModelSpec
from mveb_sdk.errors import StorageError
from mveb_sdk.files import locked, move_into_place, parsed_object, write_atomically
from mveb_sdk.results.earlier import (
    announce_replacement,
    filed_by_identity,
    json_object,
    keeps_its_evaluator,
)
from mveb_sdk.results.layout import META_FILE, NO_REVISION, SETTINGS_FILE, publishable, run_folder, task_file
from mveb_sdk.results.predictions import predictions_path, predictions_text
from mveb_sdk.results.record import CLIP_LISTS, ESTIMATE_MARK, RECORD_KEY, RESULT_FORMAT, Cost, TaskResult

_LOGGED_PACKAGES = ("mteb", "torch", "sentence-transformers", "flash-attn", "transformers")
_SAME_FOR_A_TIMING = ("weights", "dtype", "reduced_precision", "batch_size", "versions")
_RUN_IDENTITY = {
    "name": "the model",
    "revision": "the revision",
    "experiment_kwargs": "the experiment",
    "adapted_from": "a checkpoint run as",
}
# mteb refuses the whole file over a licence that is neither one of these nor a URL.
LICENSES = frozenset({
    "afl-3.0", "apache-2.0", "bsd-3-clause", "cc-by-2.0", "cc-by-3.0", "cc-by-4.0", "cc-by-nc-3.0",
    "cc-by-nc-4.0", "cc-by-nc-nd-4.0", "cc-by-nc-sa-3.0", "cc-by-nc-sa-4.0", "cc-by-nd-2.1-jp",
    "cc-by-nd-4.0", "cc-by-sa-3.0", "cc-by-sa-4.0", "cc0-1.0", "cdla-sharing-1.0", "eupl-1.2", "gemma",
    "gpl-3.0", "lgpl", "lgpl-3.0", "mit", "mpl-2.0", "msr-la-nc", "multiple", "not specified", "odc-by",
    "openmdw-1.1", "openrail", "openrail++",
})  # fmt: skip
_DESCRIPTION = (
    "languages", "open_weights", "public_training_code", "public_training_data", "reference", "citation",
    "framework",
)  # fmt: skip


def write_result(output: Path, result: TaskResult) -> Path:
    """Write a task's result file, its predictions and the run's metadata, and return the result file's path.

    This machine's paths are kept out of the result. Raises `StorageError` if a file cannot be written, or
    belongs to another run or task.
    """
    try:
        # The lock file is never removed, so it is kept out of results/, which people publish.
        (output / "predictions").mkdir(parents=True, exist_ok=True)
        with locked(output / "predictions" / ".lock"):
            return _write(output, publishable(result))
    except OSError as error:
        raise StorageError(f"Cannot write {error.filename or output}: {error.strerror}.") from error


def _write(output: Path, result: TaskResult) -> Path:
    """Choose the run's folder, check it against what it holds, write all files and return the result's path.

    The caller must hold the output folder's lock.
    """
    scores_as_stored = json.loads(_json(_document(result)))["scores"]
    result = filed_by_identity(output, result, scores_as_stored)
    folder = run_folder(output, "results", result.spec, result.experiment)
    result_file = folder / task_file(result.task)
    earlier = json_object(result_file)
    earlier_meta = json_object(folder / META_FILE)
    result = _keeps_good_timing(earlier, keeps_its_evaluator(earlier, result))
    sizes = {
        "embed_dim": result.record.dimensions or result.spec.embed_dim,
        "n_parameters": result.spec.n_parameters or result.record.cost.parameters,
    }
    measured_spec = result.spec.model_copy(update=sizes)
    meta_text = _json(model_meta(measured_spec, result.experiment, earlier_meta), indent=2)
    _check_same_run(folder, earlier_meta, json.loads(meta_text))
    _check_replaceable(result_file, result.task)
    announce_replacement(earlier, result)
    result_text = _json(_document(result), indent=2)
    files = {
        folder / META_FILE: meta_text,
        folder / SETTINGS_FILE: _settings_text(_content(folder / SETTINGS_FILE), result),
        predictions_path(result_file): predictions_text(result, result_text),
        result_file: result_text,
    }
    _replace_together(files)
    return result_file


def _keeps_good_timing(earlier: Mapping[str, Any], result: TaskResult) -> TaskResult:
    """Return the result with the times of the `earlier` one, if only those are from a quiet machine.

    Both must have timed the same model on the same data and hardware, in the same way.
    """
    record = result.record
    if not (record.cost.is_from_busy_machine and record.weights):
        return result
    with suppress(LookupError, TypeError, ValueError):  # the file is absent or damaged
        stored = earlier[RECORD_KEY]
        cost, model_seconds = Cost.model_validate(stored["cost"]), float(stored["seconds"]["model"])
        is_same_work = (
            earlier["dataset_revision"] == result.dataset_revision
            and (cost.hardware, cost.inputs) == (record.cost.hardware, record.cost.inputs)
            and all(stored[name] == getattr(record, name) for name in _SAME_FOR_A_TIMING)
        )
        if is_same_work and not cost.is_from_busy_machine:
            seconds = record.seconds | {"model": model_seconds}
            record = record.model_copy(update={"cost": cost, "seconds": seconds})
            return replace(result, record=record, evaluation_time=sum(seconds.values()))
    return result


def _json(value: Any, indent: int | None = None) -> str:
    """Return the value as JSON text that ends in a newline. NaN and infinity raise `ValueError`."""
    return json.dumps(value, indent=indent, allow_nan=False) + "\n"


def _content(path: Path) -> bytes:
    """Return the file's bytes, which are empty if it does not exist."""
    return path.read_bytes() if path.exists() else b""


def _rounded(value: Any) -> Any:
    """Return the value with each float rounded to six decimals, also within mappings and lists."""
    if isinstance(value, Mapping):
        return {key: _rounded(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_rounded(entry) for entry in value]
    return round(value, 6) if isinstance(value, float) else value


def _document(result: TaskResult) -> dict[str, Any]:
    """Return the content of a result file: mteb's keys, and our record with its clip lists as counts."""
    record = result.record.model_dump(mode="json")
    scores: dict[str, list[dict[str, Any]]] = {}
    mark = ESTIMATE_MARK if result.record.sample else ""
    for entry in result.entries:
        metrics = _rounded(entry.scored.metrics)
        labels = {"hf_subset": entry.subset, "languages": list(entry.languages)}
        scores.setdefault(entry.split + mark, []).append(
            {**metrics, "main_score": metrics[result.record.main_score], **labels}
        )
    return {
        "dataset_revision": result.dataset_revision,
        "task_name": result.task,
        "mteb_version": None,
        "scores": scores,
        "evaluation_time": result.evaluation_time,
        "kg_co2_emissions": None,
        "date": result.date,
        RECORD_KEY: record | {name: len(record[name]) for name in CLIP_LISTS},
    }


def _settings_text(earlier: bytes, result: TaskResult) -> str:
    """Return the text of `run_settings.jsonl`: the `earlier` lines of other tasks, then this task's."""
    lines = [
        line for line in map(parsed_object, earlier.splitlines()) if line and line.get("task") != result.task
    ]
    for split in dict.fromkeys(entry.split for entry in result.entries):
        lines.append(
            {
                "task": result.task,
                "splits": [split],
                "subsets": [entry.subset for entry in result.entries if entry.split == split],
                "version": {package: result.record.versions.get(package) for package in _LOGGED_PACKAGES},
                "encode_kwargs": {"batch_size": result.record.batch_size},
            }
        )
    return "".join(map(_json, lines))


def _check_same_run(folder: Path, earlier: Mapping[str, Any], meta: Mapping[str, Any]) -> None:
    """Raise `StorageError` if the folder's `earlier` metadata describes another run than `meta` does.

    Folder names lose detail: `a/b` and `a__b` share a folder, and so do the runs of one checkpoint that was
    run as two different models.
    """
    for key, what in _RUN_IDENTITY.items():
        if earlier.get(key) and earlier[key] != meta[key]:
            raise StorageError(
                f"{folder} holds the results of {what} {earlier[key]!r}, not {meta[key]!r}. "
                "Choose another output folder."
            )


def _check_replaceable(result_file: Path, task: str) -> None:
    """Raise `StorageError` if the existing result file is of another task, or has a newer format."""
    earlier = json_object(result_file)
    stored_task = earlier.get("task_name", task)
    if stored_task != task:
        raise StorageError(f"{result_file} holds the task {stored_task!r}, not {task!r}. Rename one of them.")
    match earlier.get(RECORD_KEY):
        case {"format": int(number)} if number > RESULT_FORMAT:
            raise StorageError(
                f"{result_file} has format {number}. Upgrade mveb-sdk, or choose another folder."
            )


def _replace_together(files: Mapping[Path, str]) -> None:
    """Write each text to a draft, and only then move the drafts to their paths.

    This way, a full disk never separates an old result from its predictions.
    """
    drafts = {path: path.with_name(f".{path.name}.tmp") for path in files}
    try:
        for path, draft in drafts.items():
            try:
                write_atomically(draft, files[path])
            except StorageError as error:
                raise StorageError(str(error).replace(draft.name, path.name)) from error
        for path, draft in drafts.items():
            move_into_place(draft, path)
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def model_meta(
    spec: ModelSpec, experiment: Mapping[str, Any] | None = None, earlier: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Return the content of a model's `model_meta.json`, which has the keys of mteb's `ModelMeta`.

    `evaluate` writes this file beside the results. Call this function to see what a spec would put into it.

    Parameters
    ----------
    spec
        The model's spec.
    experiment
        The settings of the run that differ from the model's defaults, which are stored as
        `experiment_kwargs`. `None` stands for a default run.
    earlier
        The content of an existing file, or `None` if there is none. What it says beyond the spec, such as a
        citation that mteb wrote, is kept.

    Returns
    -------
    dict[str, Any]
        The values by key. The `license` is `None` unless the spec's is a URL or a name that mteb knows.

    Examples
    --------
    >>> from mveb_sdk import ModelSpec, model_meta
    >>> meta = model_meta(ModelSpec(name="me/mine", modalities={"video", "text"}, license="MIT"))
    >>> meta["name"], meta["modalities"], meta["license"]
    ('me/mine', ['text', 'video'], 'mit')
    """
    declared = {
        "name": spec.name,
        "revision": spec.revision or NO_REVISION,
        "release_date": spec.release_date,
        "n_parameters": spec.n_parameters,
        "max_tokens": spec.max_tokens,
        "embed_dim": spec.embed_dim,
        "license": _license(spec.license or ""),
        "similarity_fn_name": spec.similarity,
        "training_datasets": spec.training_datasets,
        "adapted_from": spec.adapted_from,
        "modalities": [modality for modality in MODALITIES if modality in spec.modalities],
        "experiment_kwargs": dict(experiment) if experiment else None,
    }
    megabytes = spec.n_parameters and round(spec.n_parameters * (4 if spec.dtype == "float32" else 2) / 2**20)
    derived = {
        "loader": None,
        "memory_usage_mb": megabytes,
        "use_instructions": "instruction" not in spec.ignores,
    }
    described = {name: getattr(spec, name) for name in _DESCRIPTION}
    stated = {name: value for name, value in described.items() if value not in (None, ())}
    known = {name: value for name, value in (earlier or {}).items() if value is not None}
    return {**declared, **derived, **described, **known, **stated, **declared}


def _license(name: str) -> str | None:
    """Return the licence as mteb accepts it, which is a URL or a known name, or else `None`."""
    if name.startswith(("https://", "http://")):
        return name
    return name.lower() if name.lower() in LICENSES else None
