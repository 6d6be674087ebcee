"""The values that a program may set in an adapter's modules, which leave no trace on disk."""

import inspect
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from enum import Enum
from pathlib import PurePath
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from mveb_sdk.models.file_digests import digest_of_values
from mveb_sdk.plugins.reads import is_library

_MOST_VALUES, _DEEPEST = 10_000, 6


class _AfterUse(NamedTuple):
    digest: str | None
    as_set: str | None


_after_use: dict[str, _AfterUse] = {}


def values_as_set(module: str) -> str | None:
    """A digest of them, apart from what the model itself changed. `None` if the program never imported it."""
    digest, known = _digest(module), _after_use.get(module)
    return known.as_set if known and known.digest == digest else digest


@contextmanager
def own_changes_ignored(modules: Iterable[str]) -> Iterator[None]:
    """Around a use of the model, which may import `modules` and keep counts or caches in them."""
    before = {module: values_as_set(module) for module in modules}
    try:
        yield
    finally:
        _after_use.update({module: _AfterUse(_digest(module), then) for module, then in before.items()})


def _digest(module: str) -> str | None:
    if module not in sys.modules:
        return None
    return digest_of_values(_attributes(sys.modules[module], module, _DEEPEST))


def _attributes(owner: object, module: str, depth: int) -> object:
    held = getattr(owner, "__dict__", {})
    return _described({k: v for k, v in held.items() if not k.startswith(("__", "_abc_"))}, module, depth)


def _described(value: object, module: str, depth: int) -> object:
    """The same in every process, so never an address or a set's order."""
    if isinstance(value, int | float | str | bytes | PurePath | Enum | np.generic | None):
        return value
    if inspect.isfunction(value):
        return value.__module__, value.__qualname__, value.__code__.co_firstlineno
    if isinstance(value, np.ndarray) and value.size <= _MOST_VALUES and not value.dtype.hasobject:
        return value.tobytes()
    if depth and isinstance(value, dict | list | tuple | set | frozenset) and len(value) <= _MOST_VALUES:
        members = list(value.items() if isinstance(value, dict) else value)
        described = [_described(member, module, depth - 1) for member in members]
        return sorted(map(ascii, described)) if isinstance(value, set | frozenset) else described
    kind = value if inspect.isclass(value) else type(value)
    is_own = kind.__module__ == module if value is kind else _holds_settings(value)
    return kind.__qualname__, _attributes(value, module, depth) if depth and is_own else None


def _holds_settings(value: object) -> bool:
    file = getattr(sys.modules.get(type(value).__module__), "__file__", None)
    is_record = isinstance(value, Namespace | SimpleNamespace) or is_dataclass(value)
    return is_record or bool(file and not is_library(file))
