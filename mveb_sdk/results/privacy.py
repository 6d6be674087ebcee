"""Keeping this machine's paths out of what people publish: results/ and the report."""

import re
from collections.abc import Mapping
from dataclasses import replace
from hashlib import sha256
from pathlib import PureWindowsPath
from typing import Any

from mveb_sdk.results.record import CLIP_LISTS, TaskResult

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
