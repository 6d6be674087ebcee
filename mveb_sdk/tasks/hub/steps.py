"""Carrying out the steps that work on one table."""

from mveb_sdk.errors import DataError
from mveb_sdk.tasks.catalogue.steps import (
    ConcatText,
    DropClass,
    FirstRowPerValue,
    Head,
    Join,
    RowStep,
    Step,
    StratifiedSubsample,
)
from mveb_sdk.tasks.hub.dataset import Dataset
from mveb_sdk.tasks.hub.loose_files import ListedSplit
from mveb_sdk.tasks.hub.sampling import stratified_rows
from mveb_sdk.tasks.hub.table import Column, Table


def prepared_table(dataset: Dataset, split: str, key: str | None) -> Table:
    """`key` is a column that the task needs."""
    definition = dataset.definition
    adds_columns = any(isinstance(step, ConcatText | Join) for step in definition.steps)
    table = dataset.table(definition.config, split, None if adds_columns else key)
    for step in definition.steps:
        if not isinstance(step, RowStep) or (step.split or definition.split) == split:
            table = _apply(step, table, dataset, split)
    return table


def _apply(step: Step, table: Table, dataset: Dataset, split: str) -> Table:
    match step:
        case Head():
            return table.take(range(min(step.n, table.size)))
        case StratifiedSubsample() if table.size > step.n:
            classes = table.classes(step.column)
            order = dict.fromkeys([*table.column(step.column).class_names, *sorted(classes)])
            numbers = {name: number for number, name in enumerate(order)}
            return table.take(stratified_rows([numbers[name] for name in classes], step.n, step.seed))
        case DropClass():
            classes = table.classes(step.column)
            if step.class_name not in {*classes, *table.column(step.column).class_names}:
                raise DataError(
                    f"{table.title} has no class {step.class_name!r} to drop. "
                    f"It has: {', '.join(sorted(set(classes)))}."
                )
            return table.take([row for row, name in enumerate(classes) if name != step.class_name])
        case FirstRowPerValue():
            first_rows: dict[str, int] = {}
            for row, value in enumerate(table.texts(step.column)):
                first_rows.setdefault(value, row)
            return table.take(list(first_rows.values()))
        case ConcatText():
            parts = zip(*map(table.texts, step.columns), strict=True)
            rows = [{step.into: step.separator.join(texts)} for texts in parts]
            made = ListedSplit(rows, [""] * table.size, [table.title] * table.size)
            return table.with_columns({step.into: Column(made, step.into, range(table.size))})
        case Join():
            other = dataset.table(step.config, split, step.key).rows_with(step.key, table.texts(step.key))
            return table.with_columns({name: other.column(name) for name in step.take})
    return table
