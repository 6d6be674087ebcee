"""The tables of one subset of a task, with their rows taken as mteb takes them."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from mveb_sdk.data.card import UNNAMED
from mveb_sdk.data.clips import Clips
from mveb_sdk.data.dataset import Dataset
from mveb_sdk.data.steps import ConcatText, Join, JudgementStep, StratifiedSubsample
from mveb_sdk.data.table import Table
from mveb_sdk.data.text_tables import Reading
from mveb_sdk.errors import DataError, NoSuchSplitError
from mveb_sdk.families.definition import ALL_ROWS, Columns, Definition
from mveb_sdk.families.reading.links import Linking
from mveb_sdk.media.inspector import Inspector
from mveb_sdk.rules import Rules

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaskTables:
    """The data that a family's `read` gets. Most families need only `clips`.

    In this base class nothing is tidied, merged or sorted, so no clip is opened and media can stay a
    reference. For a user's data, a subclass prepares the rows before it hands them out.

    Attributes
    ----------
    dataset
        The folder or Hub data set that holds the tables.
    definition
        The task's keys.
    subset
        The name of the subset that is read.
    rules
        The choices of the protocol that scores the task.
    inspector
        The means to learn facts about media files, such as their length.
    """

    dataset: Dataset
    definition: Definition
    subset: str
    rules: Rules
    inspector: Inspector

    def rows(self, split: str | None = None) -> Table:
        """Return the task's table, after the steps of its task file.

        Parameters
        ----------
        split
            The split whose rows are wanted. The default is the evaluated split.
        """
        split = split or self.definition.split
        return self._after_steps(self._stored_rows(split), split)

    def labelled(self, column: str, split: str | None = None) -> Table:
        """Return the rows that a family with labels in this column should use."""
        return self.rows(split)

    def clips(self, table: Table | None = None, columns: Columns | None = None) -> Clips:
        """Return a table's clips, through which a column can be read with one value for each.

        Parameters
        ----------
        table
            The table. The default is that of `rows`.
        columns
            The column that holds each modality. The default is the task's inputs.
        """
        table = self.rows() if table is None else table
        return Clips.one_a_row(table, table.items(columns or self.definition.input_columns))

    def has(self, config: str) -> bool:
        """Say whether the data set has a table of this name."""
        return config.replace("{subset}", self.subset) in self.dataset.configs

    def table(self, config_name: str | None, keys: Sequence[str] = (), split: str | None = None) -> Table:
        """Return one split of a named table, by default the evaluated split. Refuse one without rows.

        The table has one of `keys` as a header, which tells its header row from a title above it.
        """
        dataset = self.dataset
        split = split or self.definition.split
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
        if not len(table):
            raise DataError(f"{table.title} has no rows.")
        columns = [
            replace(column, class_names=config.class_names.get(column.header, column.class_names))
            for column in table.columns
        ]
        table = self._opened(replace(table, columns=columns))
        return self._divided(table, split, keys) if stored == [UNNAMED] else table

    def linked_rows(self, linking: Linking, links: Table, tables: Sequence[Table]) -> Sequence[Table]:
        """Return the rows of queries and documents that are scored. This base class returns them all.

        `tables` has the evaluated rows of each of `linking.parts`, and `links` those of the links.
        """
        return tables

    def unscored_ids(self, config: str, column: str, scored: Collection[str]) -> set[str]:
        """Return the ids in a config's `column`, in any split, that are not among the `scored` ones.

        A link to such a row is left out. This base class returns none, so the link counts as faulty.
        """
        return set()

    def _stored_rows(self, split: str) -> Table:
        """Return one split of the task's main table, before any step."""
        definition, keys = self.definition, self.definition.header_keys
        if not definition.metadata:
            return self.table(definition.config, keys, split)
        whole = self._opened(self.dataset.metadata(definition.metadata, self._reading(keys)))
        return self._divided(whole, split, keys)

    def _after_steps(self, table: Table, split: str) -> Table:
        """Apply the task's steps to the rows of this split, and then set its columns' separators."""
        for step in self.definition.steps:
            if isinstance(step, ConcatText | Join):
                table = table.with_columns(step.added(table, lambda config: self.table(config, (), split)))
            elif not isinstance(step, JudgementStep) and (step.split or self.definition.split) == split:
                table = self._ready_to_draw_from(table) if isinstance(step, StratifiedSubsample) else table
                table = table.take(step.rows(table))
        return table.separated(self.definition.separators)

    def _ready_to_draw_from(self, table: Table) -> Table:
        """Return the rows in the order that a random draw starts from, which for mteb is the written one."""
        return table

    def _reading(self, keys: Sequence[str]) -> Reading:
        """Return the settings that read a text table as it is written, with one of `keys` as a header."""
        return Reading.of(keys, self.definition.header, as_written=True)

    def _opened(self, table: Table) -> Table:
        """Log the reader's notes on a table that was just read, and return the table."""
        for note in table.notes:
            logger.warning("%s", note)
        return table

    def _stored_splits(self, splits: Collection[str], wanted: str, title: str) -> list[str]:
        """Return the names of the stored splits that hold the wanted rows, or raise `NoSuchSplitError`."""
        if wanted in splits:
            return [wanted]
        # Corpora, queries and the like often lie in a split named after themselves.
        if wanted == ALL_ROWS or (len(splits) == 1 and (self.definition.has_links or UNNAMED in splits)):
            return list(splits)
        raise NoSuchSplitError(
            f"{title} has no split {wanted!r}. It has: {', '.join(splits)}. "
            "Set `split` or `train_split` in the task's file."
        )

    def _divided(self, table: Table, split: str, keys: Sequence[str]) -> Table:
        """Return the rows of one split, from a table whose files name no split.

        This base class returns every row, warns if `split` is neither `test` nor `ALL_ROWS`, and raises
        `NoSuchSplitError` for the training split. `keys` are headers that the table is expected to have,
        which only subclasses use.
        """
        if split == self.definition.train_split:
            raise NoSuchSplitError(
                f"{table.title} is not divided into splits. Divide it, or leave `train_split` out to "
                "cross-validate."
            )
        if split not in ("test", ALL_ROWS):
            table.warn(f"it has no split column, so all its rows count as the split {split!r}.")
        return table
