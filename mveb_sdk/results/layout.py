"""Where a run's files lie, under mteb's names where those are safe, and without this machine's paths."""

import re
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from mveb_sdk.encoders import ModelSpec
from mveb_sdk.results.record import CLIP_LISTS, TaskResult

META_FILE = "model_meta.json"
SETTINGS_FILE = "run_settings.jsonl"
EXPERIMENTS = "experiments"
NO_REVISION = "no_revision_available"

_LONGEST_NAME = 200
_RESERVED = re.compile(r'[<>:"|?*\\/\x00]')
_UNSAFE = re.compile(rf"{_RESERVED.pattern}|[\x01-\x1f\x7f\ud800-\udfff]|^\.")


def _digest(name: str) -> str:
    return sha256(name.encode(errors="surrogatepass")).hexdigest()[:16]


def _disguised(name: str) -> str:
    """A readable stand-in that no other name shares."""
    return f"{_UNSAFE.sub('_', name[:45])}-{_digest(name)}"


def _path_part(name: str) -> str:
    is_safe = name and not _UNSAFE.search(name) and len(name.encode()) <= _LONGEST_NAME
    return name if is_safe else _disguised(name)


def model_folder(name: str) -> str:
    folder = _path_part(name.replace("/", "__").replace(" ", "_"))
    return _disguised(name) if folder == EXPERIMENTS else folder


def task_file(task: str) -> str:
    name = f"{_path_part(task)}.json"
    return f"{_disguised(task)}.json" if name.casefold() == META_FILE else name


def experiment_name(settings: Mapping[str, Any]) -> str:
    """Such as `fps_None__num_frames_8`; empty for no settings."""
    name = "__".join(f"{key}_{_spelled(settings[key])}" for key in sorted(settings))
    return name if not name or _path_part(name) == name else f"exp_{_digest(name)}"


def _spelled(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_spelled, value))}]"
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_spelled(value[key])}" for key in sorted(value)) + "}"
    return _RESERVED.sub("_", str(value))


def run_folder(
    output: Path, kind: Literal["results", "predictions"], spec: ModelSpec, experiment: Mapping[str, Any]
) -> Path:
    folder = output / kind / model_folder(spec.name) / _path_part(spec.revision or NO_REVISION)
    return folder / EXPERIMENTS / experiment_name(experiment) if experiment else folder


def counterpart(file: Path, kind: Literal["results", "predictions"], suffix: str) -> Path:
    """The file of the same run and task in the other tree of an output folder."""
    parts = list(file.absolute().with_suffix(suffix).parts)
    tree = -6 if parts[-3:-2] == [EXPERIMENTS] and len(parts) > 6 else -4
    parts[max(1, len(parts) + tree)] = kind
    return Path(*parts)


_AFTER_A_PREFIX = re.compile(r"([\w.-]+(?:/|:(?!//)))(.+)")
"""As in `server//home/me/weights` or `mteb:/home/me/weights`."""


def _is_absolute(text: str) -> bool:
    """On any system, since results travel. `/word` alone tells nothing, and may be a prompt."""
    path = PureWindowsPath(text)
    return bool(path.root) and len(path.parts) + bool(path.drive) > 2


def file_name(name: str) -> str:
    return PureWindowsPath(name).name if _is_absolute(name) else name


def without_paths(value: Any) -> Any:
    """A name or a setting. A digest stands for the folders, so that values that differed still do."""
    if isinstance(value, Mapping):
        return {key: without_paths(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(without_paths, value))
    if not isinstance(value, str):
        return value
    if _is_absolute(value):
        return f"{file_name(value)}-{sha256(value.encode(errors='surrogatepass')).hexdigest()[:8]}"
    prefixed = _AFTER_A_PREFIX.fullmatch(value)
    return prefixed[1] + without_paths(prefixed[2]) if prefixed and _is_absolute(prefixed[2]) else value


def publishable(result: TaskResult) -> TaskResult:
    spec, record = result.spec, result.record
    names = {key: getattr(spec, key) for key in ("name", "revision", "adapted_from", "training_datasets")}
    files = {key: list(map(file_name, getattr(record, key))) for key in CLIP_LISTS}
    return replace(
        result,
        spec=spec.model_copy(update=without_paths(names)),
        experiment=without_paths(result.experiment),
        record=record.model_validate(without_paths(record.model_dump() | files)),
    )
