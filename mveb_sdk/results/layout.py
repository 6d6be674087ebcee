"""Where a run's files lie. The names are mteb's, except for those that would be unsafe as a path."""

import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from mveb_sdk.encoders import ModelSpec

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
