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

_MOST_VALUES, _DEEPEST = 1000, 6
_MOST_VALUES_IN_A_MODULE = 20_000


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
    return digest_of_values(_Description(module).of_attributes(sys.modules[module], _DEEPEST))


class _Description:
    """The same in every process, so never an address or a set's order. It is made for each batch."""

    def __init__(self, module: str) -> None:
        self._module, self._left = module, _MOST_VALUES_IN_A_MODULE

    def of_attributes(self, owner: object, depth: int) -> object:
        held = list(getattr(owner, "__dict__", {}).items())
        return [(name, self._of(v, depth - 1)) for name, v in held if not name.startswith(("__", "_abc_"))]

    def _of(self, value: object, depth: int) -> object:
        self._left -= 1
        if isinstance(value, int | float | str | bytes | PurePath | Enum | np.generic | None):
            return value
        if inspect.isfunction(value):
            return value.__module__, value.__qualname__, value.__code__.co_firstlineno
        if isinstance(value, np.ndarray) and value.size <= _MOST_VALUES and not value.dtype.hasobject:
            return value.tobytes()
        goes_deeper = depth > 0 and self._left > 0
        if isinstance(value, dict | list | tuple | set | frozenset):
            if not goes_deeper or len(value) > _MOST_VALUES:
                return len(value)
            members = [
                self._of(m, depth - 1) for m in list(value.items() if isinstance(value, dict) else value)
            ]
            return sorted(map(ascii, members)) if isinstance(value, set | frozenset) else members
        kind = value if inspect.isclass(value) else type(value)
        is_own = kind.__module__ == self._module if value is kind else _holds_settings(value)
        return kind.__qualname__, self.of_attributes(value, depth) if goes_deeper and is_own else None


def _holds_settings(value: object) -> bool:
    file = getattr(sys.modules.get(type(value).__module__), "__file__", None)
    is_record = isinstance(value, Namespace | SimpleNamespace) or is_dataclass(value)
    return is_record or bool(file and not is_library(file))
