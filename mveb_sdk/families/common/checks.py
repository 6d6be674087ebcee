"""Refusals that several problems share."""

from collections.abc import Iterable, Mapping, Sized
from typing import Any

from mveb_sdk.errors import DataError


def check_one_each(**columns: Sized) -> None:
    if len({len(column) for column in columns.values()}) > 1:
        counts = ", ".join(f"{len(column)} {name}" for name, column in columns.items())
        raise DataError(f"The task has {counts}. Give as many of each.")


def check_two_classes(labels: Iterable[int], where: str) -> None:
    if (count := len(set(labels))) < 2:
        found = "only one class" if count else "no labelled item"
        raise DataError(f"There is {found} in {where}, and a score needs two classes. Add items of another.")


def check_main_score(main_score: str, metrics: Mapping[str, Any]) -> None:
    numbers = [name for name, value in metrics.items() if isinstance(value, float)]
    if main_score not in numbers:
        raise DataError(f"The task gives no score {main_score!r}. Choose one of: {', '.join(numbers)}.")
