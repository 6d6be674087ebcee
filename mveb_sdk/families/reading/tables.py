"""A data set as one subset of one task reads it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from mveb_sdk.data.card import UNNAMED
from mveb_sdk.data.cells import as_text, pattern_fields
from mveb_sdk.data.classes import without_unlabelled
from mveb_sdk.data.clips import Clips, declared_groups
from mveb_sdk.data.dataset import Dataset
from mveb_sdk.data.spans import span_headers, with_spans
from mveb_sdk.data.splits import ALL, rows_of_split
from mveb_sdk.data.steps import ConcatText, Join, JudgementStep, StratifiedSubsample
from mveb_sdk.data.table import Column, Table, Usage
from mveb_sdk.data.text_tables import Reading
from mveb_sdk.encoders import ProtocolName
from mveb_sdk.errors import DataError
from mveb_sdk.families.definition import Columns, Definition
from mveb_sdk.media.source import Source

if TYPE_CHECKING:
    from mveb_sdk.copies.inspector import Inspector


@dataclass(frozen=True)
class TaskTables:
    dataset: Dataset
    definition: Definition
    subset: str
    protocol: ProtocolName
    inspector: "Inspector"
    usage: Usage = field(default_factory=Usage)

    def rows(self, split: str | None = None, with_unlisted_clips: bool = False) -> Table:
        """The task's own rows after its steps, by default those of the evaluated split."""
        definition, split = self.definition, split or self.definition.split
        sides = (definition.input_columns, definition.output_columns)
        media = [name for side in sides for modality, name in side.items() if modality != "text"]
        has_joins = any(isinstance(step, Join) for step in definition.steps)
        keys = (
            [] if has_joins or not media else [*media, *(f"{name}_file_name" for name in media), "file_name"]
        )
        if definition.metadata:
            whole = self._adopted(self.dataset.metadata(definition.metadata, self._reading(keys)))
            table = self._divided(whole, split, keys)
        else:
            table = self.table(definition.config, keys, split)
        for step in definition.steps:
            if isinstance(step, ConcatText | Join):
                table = table.with_columns(step.added(table, lambda config: self.table(config, (), split)))
            elif not isinstance(step, JudgementStep) and (step.split or definition.split) == split:
                table = self._in_order(table, sides) if isinstance(step, StratifiedSubsample) else table
                table = table.take(step.rows(table))
        is_every_row = len(table) == len(self.usage.tables[-1]) if self.usage.tables else False
        return self.located(table, *sides, adds_unlisted=with_unlisted_clips and is_every_row)

    def located(self, table: Table, *sides: Columns, adds_unlisted: bool = False) -> Table:
        """With its media cells as spans of files, their groups known, and its rows in a fixed order."""
        definition = self.definition
        named = {name: modality for side in sides for modality, name in side.items() if modality != "text"}
        taken = [header for name in named for header in pattern_fields(name)]
        columns: dict[str, list[Source]] = {}
        groups: dict[Source, str] = {}
        for name in named:
            header, files = (
                table.column(name).header,
                [item.media["video"] for item in table.items({"video": name})],
            )
            number = (
                re.search(r"\d$", header) if not pattern_fields(name) else None
            )  # file_name_1 has start_1
            bounds = number and span_headers(table, None, None, taken, number[0])
            bounds = bounds or span_headers(table, definition.start, definition.end, taken)
            if bounds and named[name] != "image":
                files, adds_unlisted = with_spans(table, bounds, files, self.inspector), False
            columns[header] = files
            groups |= declared_groups(table, files, definition.group, definition.group_pattern)
        table = replace(table, groups=groups)
        table = table.with_columns(
            [Column(h, table.places, partial(list, files)) for h, files in columns.items()]
        )
        if adds_unlisted and len(columns) == 1:
            table = table.followed_by(*self.dataset.unlisted(*next(iter(columns.items()))))
        return self._in_order(self._without_excluded(table, list(columns)), sides)

    def labelled(self, column: str, split: str | None = None) -> Table:
        """The task's own rows, less those whose label says that they have none."""
        return without_unlabelled(self.rows(split), column)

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
        first, *others = (
            dataset.read(
                config.splits[name], f"{title}, split {name}" if name else title, self._reading(keys)
            )
            for name in stored
        )
        table = first.followed_by(*others)
        named = [
            replace(c, class_names=config.class_names.get(c.header, c.class_names)) for c in table.columns
        ]
        if not len(table):
            raise DataError(f"{table.title} has no rows.")
        table = self._adopted(replace(table, columns=named))
        return self._divided(table, split, keys) if stored == [UNNAMED] else table

    def _in_order(self, table: Table, sides: Iterable[Columns]) -> Table:
        """By file name, then time, then text, so that the order of the table's rows changes no draw."""
        names = sorted(
            ((modality == "text", name) for side in sides for modality, name in side.items()),
            key=lambda n: n[0],
        )
        columns = [table.cells(name) for _, name in names if table.has(name)]
        return table.take(
            sorted(range(len(table)), key=lambda row: [_sort_key(cells[row]) for cells in columns])
        )

    def _reading(self, keys: Sequence[str]) -> Reading:
        return Reading.of(keys, self.definition.header)

    def _adopted(self, table: Table) -> Table:
        self.usage.tables.append(table)
        self.usage.files |= table.usage.files
        self.usage.notes |= table.usage.notes
        return replace(table, usage=self.usage)

    def _without_excluded(self, table: Table, headers: Sequence[str]) -> Table:
        if not self.definition.exclude:
            return table
        listed = self.dataset.metadata(self.definition.exclude, Reading.of(["file_name"]))
        self.usage.files |= listed.usage.files
        excluded = {item.video for item in listed.items({"video": "file_name"})}
        if listed.has("start") and listed.is_filled("start"):
            spanned = listed.take([row for row, start in enumerate(listed.optional_texts("start")) if start])
            files = [item.media["video"] for item in spanned.items({"video": "file_name"})]
            excluded = excluded - set(files) | set(
                with_spans(spanned, ("start", "end"), files, self.inspector)
            )
        rows = enumerate(zip(*map(table.cells, headers), strict=True))
        kept = [row for row, own in rows if not any(s in excluded or s.whole in excluded for s in own)]
        table.warn(f"{listed.title} excludes {len(table) - len(kept)} of its rows.")
        return table.take(kept) if headers else table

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


def _sort_key(cell: Any) -> tuple[str, Sequence[float]]:
    if isinstance(cell, Source):
        return cell.digest or cell.name, cell.span or ()  # embedded media is named after its row
    return as_text(cell), ()
