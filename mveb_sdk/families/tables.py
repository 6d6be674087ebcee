"""A data set as one subset of one task reads it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mveb_sdk.data.card import UNNAMED
from mveb_sdk.data.clips import Clips
from mveb_sdk.data.dataset import Dataset
from mveb_sdk.data.splits import ALL, rows_of_split
from mveb_sdk.data.steps import ConcatText, Join, JudgementStep
from mveb_sdk.data.table import Table
from mveb_sdk.encoders import ProtocolName
from mveb_sdk.errors import DataError
from mveb_sdk.families.definition import Columns, Definition
from mveb_sdk.media.inspector import Inspector


@dataclass(frozen=True)
class TaskTables:
    dataset: Dataset
    definition: Definition
    subset: str
    protocol: ProtocolName
    inspector: Inspector

    def rows(self, split: str | None = None) -> Table:
        """The task's own rows after its steps, by default those of the evaluated split."""
        definition, split = self.definition, split or self.definition.split
        sides = (*definition.input_columns.items(), *definition.output_columns.items())
        media = [name for modality, name in sides if modality != "text"]
        has_joins = any(isinstance(step, Join) for step in definition.steps)
        keys = (
            [] if has_joins or not media else [*media, *(f"{name}_file_name" for name in media), "file_name"]
        )
        if definition.metadata:
            table = self._divided(
                self._adopted(self.dataset.metadata(definition.metadata, keys)), split, keys
            )
        else:
            table = self.table(definition.config, keys, split)
        for step in definition.steps:
            if isinstance(step, ConcatText | Join):
                table = table.with_columns(step.added(table, lambda config: self.table(config, (), split)))
            elif not isinstance(step, JudgementStep) and (step.split or definition.split) == split:
                table = table.take(step.rows(table))
        return table

    def clips(self, table: Table | None = None, columns: Columns | None = None) -> Clips:
        """By default of the task's own rows, and of the side before the 2 of its category."""
        table = self.rows() if table is None else table
        return Clips.of(table, columns or self.definition.input_columns, self.inspector)

    def has(self, config: str) -> bool:
        return config.replace("{subset}", self.subset) in self.dataset.configs

    def table(self, config_name: str | None, keys: Sequence[str] = (), split: str | None = None) -> Table:
        """One of `keys` is a column, which tells a header from a title above it."""
        dataset, split = self.dataset, split or self.definition.split
        config_name = config_name and config_name.replace("{subset}", self.subset)
        config = dataset.config(config_name)
        title = dataset.name if config_name in (None, "default") else f"{dataset.name} ({config_name})"
        stored = self._stored_splits(config.splits, split, title)
        as_written = self.definition.untidy_rows == "keep"
        first, *others = (
            dataset.read(config.splits[name], f"{title}, split {name}" if name else title, keys, as_written)
            for name in stored
        )
        table = self._adopted(first.followed_by(*others))
        named = [
            replace(c, class_names=config.class_names.get(c.header, c.class_names)) for c in table.columns
        ]
        table = replace(table, columns=named)
        if not len(table):
            raise DataError(f"{table.title} has no rows.")
        return self._divided(table, split, keys) if stored == [UNNAMED] else table

    def _adopted(self, table: Table) -> Table:
        return replace(
            table, keeps_untidy_rows=self.definition.untidy_rows == "keep", warned=self.dataset.warned
        )

    def _stored_splits(self, splits: Mapping[str, object], wanted: str, title: str) -> list[str]:
        if wanted in splits:
            return [wanted]
        # Corpora, queries and the like often lie in a split named after themselves.
        is_linked = self.definition.shape in ("retrieval_tables", "linked_tables")
        if wanted == ALL or (len(splits) == 1 and (is_linked or UNNAMED in splits)):
            return list(splits)
        raise DataError(
            f"{title} has no split {wanted!r}. It has: {', '.join(splits)}. "
            "Set `split` or `train_split` in the task's file."
        )

    def _divided(self, table: Table, split: str, keys: Sequence[str]) -> Table:
        """For files that name no split."""
        definition, column = self.definition, self.definition.split_column
        if split == ALL:
            return table
        is_misspelt = definition.train_split and not table.has(column) and table.nearly(column)
        if not self.dataset.commit and (table.is_filled(column) or is_misspelt):
            other = definition.split if split == definition.train_split else definition.train_split
            return rows_of_split(table, column, split, other, next(filter(table.has, keys), None))
        if split == definition.train_split:
            raise DataError(
                f"{table.title} is not divided into splits. Divide it, or leave `train_split` out to "
                "cross-validate."
            )
        return table
