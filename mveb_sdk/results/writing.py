"""Writing a finished task's files, with the keys and values that mteb accepts."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from mveb_sdk.encoders import MODALITIES, ModelSpec
from mveb_sdk.errors import StorageError
from mveb_sdk.files import parsed_object, write_atomically
from mveb_sdk.results.earlier import (
    announce_replacement,
    filed_by_weights,
    json_object,
    keeps_its_evaluator,
)
from mveb_sdk.results.layout import META_FILE, NO_REVISION, SETTINGS_FILE, publishable, run_folder, task_file
from mveb_sdk.results.predictions import predictions_path, predictions_text
from mveb_sdk.results.record import CLIP_LISTS, RECORD_KEY, RESULT_FORMAT, TaskResult

_LOGGED_PACKAGES = ("mteb", "torch", "sentence-transformers", "flash-attn", "transformers")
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
    """Writes the task's result file, whose path is returned, with its predictions and the run's metadata."""
    try:
        # The lock stays behind, so it is kept out of results/, which people publish.
        (output / "predictions").mkdir(parents=True, exist_ok=True)
        with FileLock(output / "predictions" / ".lock"):
            return _write(output, publishable(result))
    except OSError as error:
        raise StorageError(f"Cannot write {error.filename or output}: {error.strerror}.") from error


def _write(output: Path, result: TaskResult) -> Path:
    result = filed_by_weights(output, result, json.loads(_json(_document(result)))["scores"])
    folder = run_folder(output, "results", result.spec, result.experiment)
    result_file = folder / task_file(result.task)
    earlier, earlier_meta = json_object(result_file), json_object(folder / META_FILE)
    result = keeps_its_evaluator(earlier, result)
    sizes = {
        "embed_dim": result.record.dimensions or result.spec.embed_dim,
        "n_parameters": result.spec.n_parameters or result.record.cost.parameters,
    }
    measured = result.spec.model_copy(update=sizes)
    meta = _json(model_meta(measured, result.experiment, earlier_meta), indent=2)
    _check_same_run(folder, earlier_meta, json.loads(meta))
    _check_replaceable(result_file, result.task)
    announce_replacement(earlier, result)
    result_text = _json(_document(result), indent=2)
    files = {
        folder / META_FILE: meta,
        folder / SETTINGS_FILE: _settings_text(_content(folder / SETTINGS_FILE), result),
        predictions_path(result_file): predictions_text(result, result_text),
        result_file: result_text,
    }
    _replace_together(files)
    return result_file


def _json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, allow_nan=False) + "\n"


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _rounded(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _rounded(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_rounded(entry) for entry in value]
    return round(value, 6) if isinstance(value, float) else value


def _document(result: TaskResult) -> dict[str, Any]:
    record = result.record.model_dump(mode="json")
    scores: dict[str, list[dict[str, Any]]] = {}
    for entry in result.entries:
        metrics = _rounded(entry.scored.metrics)
        labels = {"hf_subset": entry.subset, "languages": list(entry.languages)}
        scores.setdefault(entry.split, []).append(
            {**metrics, "main_score": metrics[result.record.main_score], **labels}
        )
    return {
        "dataset_revision": result.dataset_revision,
        "task_name": result.task,
        "mteb_version": None,
        "scores": scores,
        "evaluation_time": result.evaluation_time,
        "kg_co2_emissions": None,
        "date": time.time(),
        RECORD_KEY: record | {name: len(record[name]) for name in CLIP_LISTS},
    }


def _settings_text(earlier: bytes, result: TaskResult) -> str:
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
    """Folder names lose detail: `a/b` and `a__b` share one, as do one checkpoint's runs by two recipes."""
    for key, what in _RUN_IDENTITY.items():
        if earlier.get(key) and earlier[key] != meta[key]:
            raise StorageError(
                f"{folder} holds the results of {what} {earlier[key]!r}, not {meta[key]!r}. "
                "Choose another output folder."
            )


def _check_replaceable(result_file: Path, task: str) -> None:
    earlier = json_object(result_file)
    other = earlier.get("task_name", task)
    if other != task:
        raise StorageError(f"{result_file} holds the task {other!r}, not {task!r}. Rename one of them.")
    match earlier.get(RECORD_KEY):
        case {"format": int(number)} if number > RESULT_FORMAT:
            raise StorageError(
                f"{result_file} has format {number}. Upgrade mveb-sdk, or choose another folder."
            )


def _replace_together(files: Mapping[Path, str]) -> None:
    """Nothing is replaced until all is written, so a full disk leaves an old result its predictions."""
    drafts = {path: path.with_name(f".{path.name}.tmp") for path in files}
    try:
        for path, draft in drafts.items():
            try:
                write_atomically(draft, files[path])
            except StorageError as error:
                raise StorageError(str(error).replace(draft.name, path.name)) from error
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def model_meta(
    spec: ModelSpec, experiment: Mapping[str, Any] | None = None, earlier: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The keys of mteb's `ModelMeta`.

    What an `earlier` file says beyond the spec, such as a citation that mteb wrote, is kept.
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
    if name.startswith(("https://", "http://")):
        return name
    return name.lower() if name.lower() in LICENSES else None
