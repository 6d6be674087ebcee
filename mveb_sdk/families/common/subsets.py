"""Choosing some rows of a problem."""

import random
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from mveb_sdk.errors import DataError
from mveb_sdk.families.problem import Problem

T = TypeVar("T")
P = TypeVar("P", bound=Problem)


def pick(values: Sequence[T], rows: Iterable[int]) -> list[T]:
    return [values[row] for row in rows]


def stratified_rows(strata: Sequence[Hashable], size: int, seed: int, least: int = 1) -> list[int]:
    """`size` row numbers in ascending order, with each stratum's share kept.

    Each stratum gets `least` rows if it has them. Where `size` is too small for that, fewer strata are kept.
    """
    if size >= len(strata):
        return list(range(len(strata)))
    generator = random.Random(seed)
    members: dict[Hashable, list[int]] = {}
    for row in generator.sample(range(len(strata)), len(strata)):
        members.setdefault(strata[row], []).append(row)
    kept: list[list[int]] = []
    room = size
    for rows in members.values():
        if room >= min(least, len(rows)):
            room -= min(least, len(rows))
            kept.append(rows)
    # Sainte-Laguë apportionment: a stratum's n-th row is due when (n - 1/2) / its size is the lowest left.
    due = [
        (0 if nth < least else (nth + 0.5) / len(rows), row) for rows in kept for nth, row in enumerate(rows)
    ]
    return sorted(row for _, row in sorted(due, key=lambda entry: entry[0])[:size])


def smallest_scoreable(whole: P, subset: Callable[[int, int], P], size: int, seed: int, total: int) -> P:
    """`subset(size, seed)`, grown until it can be scored. `total` is the size of the whole's larger side."""
    size = max(size, 2)
    while size < total:
        candidate = subset(size, seed)
        try:
            candidate.sides()
        except DataError:
            size += 1 + size // 4
        else:
            return candidate
    return whole
