"""Choosing some rows of a problem."""

import random
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar

from mveb_sdk.data.item import Item
from mveb_sdk.data.table import pick
from mveb_sdk.errors import DataError
from mveb_sdk.families.common.checks import check_one_each
from mveb_sdk.families.problem import Problem

P = TypeVar("P", bound=Problem)


@dataclass(frozen=True, kw_only=True)
class RowProblem(Problem):
    """A problem of independent rows, which gets `--limit` and `--skip-bad` for free."""

    per_row: ClassVar[tuple[str, ...]]
    """The fields that hold one value for each row."""
    stratified_by: ClassVar[str | None] = None
    least_per_stratum: ClassVar[int] = 1

    def __post_init__(self) -> None:
        check_one_each(**self._columns())

    def _columns(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.per_row}

    def take(self, rows: Sequence[int]) -> Self:
        taken: dict[str, Any] = {name: pick(values, rows) for name, values in self._columns().items()}
        return replace(self, **taken)

    def limited(self, size: int, seed: int) -> Self:
        total = len(getattr(self, self.per_row[0]))
        strata = getattr(self, self.stratified_by) if self.stratified_by else [0] * total

        return smallest_scoreable(
            self,
            lambda size, seed: self.take(stratified_rows(strata, size, seed, self.least_per_stratum)),
            size,
            seed,
            total,
        )

    def without(self, is_bad: Callable[[Item], bool]) -> Self:
        rows = enumerate(zip(*self._columns().values(), strict=True))
        return self.take(
            [row for row, values in rows if not any(isinstance(v, Item) and is_bad(v) for v in values)]
        )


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
