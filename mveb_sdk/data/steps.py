"""The steps that a task can apply to its data."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from mveb_sdk.data.classes import class_order, row_classes
from mveb_sdk.data.table import Column, Table
from mveb_sdk.errors import DataError
from mveb_sdk.wording import some


class Block(BaseModel):
    """A part of a task file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class RowStep(Block):
    split: str | None = None
    """For a step that selects rows. By default, the split that is evaluated."""


class StratifiedSubsample(RowStep):
    op: Literal["stratified_subsample"]
    column: str
    n: PositiveInt
    seed: NonNegativeInt = 42

    def rows(self, table: Table) -> list[int]:
        if len(table) <= self.n:
            return list(range(len(table)))
        classes = row_classes(table, self.column)
        numbers = {
            name: number for number, name in enumerate(class_order(table, self.column, sorted(classes)))
        }
        return stratified_subsample([numbers[name] for name in classes], self.n, self.seed)


class DropClass(RowStep):
    op: Literal["drop_class"]
    column: str
    class_name: str

    def rows(self, table: Table) -> list[int]:
        classes = row_classes(table, self.column)
        if self.class_name not in class_order(table, self.column, classes):
            raise DataError(
                f"{table.title} has no class {self.class_name!r} to drop, only {some(sorted(set(classes)))}."
            )
        return [row for row, name in enumerate(classes) if name != self.class_name]


class FirstRowPerValue(RowStep):
    op: Literal["first_row_per_value"]
    column: str

    def rows(self, table: Table) -> list[int]:
        first_rows: dict[str, int] = {}
        return [
            row
            for row, value in enumerate(table.texts(self.column))
            if first_rows.setdefault(value, row) == row
        ]


class Head(RowStep):
    op: Literal["head"]
    n: PositiveInt

    def rows(self, table: Table) -> list[int]:
        return list(range(min(self.n, len(table))))


class ConcatText(Block):
    op: Literal["concat_text"]
    into: str
    columns: tuple[str, ...] = Field(min_length=1)
    separator: str = " "

    def added(self, table: Table, _: Callable[[str], Table]) -> list[Column]:
        texts = [self.separator.join(parts) for parts in zip(*map(table.texts, self.columns), strict=True)]
        return [Column(self.into, table.places, partial(list, texts))]


class Join(Block):
    op: Literal["join"]
    config: str
    key: str
    take: tuple[str, ...] = Field(min_length=1)

    def added(self, table: Table, table_of_config: Callable[[str], Table]) -> list[Column]:
        other = table_of_config(self.config).rows_with(self.key, table.texts(self.key))
        return [replace(other.column(name), header=name) for name in self.take]


class JudgementStep(Block):
    """Works on queries, corpus and judgements together, so only on `retrieval_tables`."""


class SwapSides(JudgementStep):
    op: Literal["swap_sides"]


class DropDocuments(JudgementStep):
    op: Literal["drop_documents"]
    ids: tuple[str, ...]


Step = Annotated[
    StratifiedSubsample | DropClass | FirstRowPerValue | Head | ConcatText | Join | SwapSides | DropDocuments,
    Field(discriminator="op"),
]


def stratified_subsample(classes: Sequence[int], keep: int, seed: int) -> list[int]:
    generator = np.random.default_rng(seed)
    _, members, counts = np.unique(classes, return_inverse=True, return_counts=True)
    dropped = _apportion(counts, len(classes) - keep, generator)
    kept = _apportion(counts - dropped, keep, generator)
    dropped_rows: list[int] = []
    kept_rows: list[int] = []
    for number, count in enumerate(counts):
        rows = np.flatnonzero(members == number)[generator.permutation(count)].tolist()
        dropped_rows += rows[: dropped[number]]
        kept_rows += rows[dropped[number] :][: kept[number]]
    generator.permutation(dropped_rows)  # unused, but it moves the generator on
    return [int(row) for row in generator.permutation(kept_rows)]


def _apportion(counts: NDArray[np.intp], total: int, generator: np.random.Generator) -> NDArray[np.int64]:
    exact = total * counts / counts.sum()
    shares: NDArray[np.int64] = np.floor(exact).astype(np.int64)
    fractions = exact - shares
    for fraction in np.unique(fractions)[::-1]:
        missing = total - int(shares.sum())
        if missing == 0:
            break
        tied = np.flatnonzero(fractions == fraction)
        shares[generator.choice(tied, size=min(len(tied), missing), replace=False)] += 1
    return shares
