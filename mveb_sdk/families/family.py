"""The base class of every kind of task, and the types with which it offers tasks for a user's folder."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, Generic, TypeVar

from mveb_sdk.data.cells import column_key
from mveb_sdk.data.table import Table
from mveb_sdk.families.definition import Definition
from mveb_sdk.families.metric import Metric
from mveb_sdk.families.problem import Problem
from mveb_sdk.families.reading.tables import TaskTables
from mveb_sdk.rules import Rules

D = TypeVar("D", bound=Definition)


@dataclass(frozen=True)
class Offer:
    """A task that a family proposes for a user's folder, so that no task file is needed.

    Parameters
    ----------
    name
        The middle of the task's full name, which is `<folder>.<name>.<variant>`.
    variant
        The last part of that name, which says what media the task uses, such as `va` or `t2v`.
    category
        The task's direction, such as `v2c` for video to class. The other letters are a, t and i, for audio,
        text and image.
    keys
        The keys that a task file would give, apart from those that say where the data lies.
    held_out_keys
        The keys that differ under rules that score only held-out rows.
    """

    name: str
    variant: str
    category: str
    keys: Mapping[str, Any] = field(default_factory=dict)
    held_out_keys: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Roles:
    """A folder's table, with the role that each column plays, such as `label` or `caption`.

    Attributes
    ----------
    table
        The table.
    renamed
        The header that the user chose for a role, or "" if the user turned the role off.
    media
        The forms that a clip can take, such as `v` for its frames and `va` for its frames and sound.
    keys
        The keys that all of the folder's tasks share, such as the user's `template`.
    folder
        The folder, if all of it is read.
    has_spans
        Whether the table has times. Faulty times count too, so that the tasks fail and say why.
    """

    table: Table
    renamed: Mapping[str, str]
    media: Sequence[str]
    keys: Mapping[str, Any]
    folder: Path | None = None
    has_spans: bool = False

    def header(self, role: str) -> str:
        """Return the header of the column that plays a role, or "" if the role is turned off.

        Parameters
        ----------
        role
            The role, such as `label`.
        """
        return self.renamed.get(role, role)

    def has(self, role: str) -> bool:
        """Say whether the table has a column for a role, with at least one value in it.

        A header that looks like a misspelling counts too, unless it plays another role. The tasks that would
        use it then fail and say why.

        Parameters
        ----------
        role
            The role, such as `label`.
        """
        header = self.header(role)
        if not header or self.table.has(header):
            return bool(header) and self.table.is_filled(header)
        near = self.table.nearly(header)
        return near is not None and column_key(near) not in map(column_key, self.renamed.values())


class Family(ABC, Generic[D]):
    """A kind of task, such as classification. It reads a task's tables into a `Problem`.

    Subclass it, set the first four attributes, and write `read`. A plugin adds an instance through the hook
    `mveb_families`.

    Attributes
    ----------
    name
        The name that a task file gives as its `family`.
    title
        The name that people see, as in a table's heading.
    definition
        The subclass of `Definition` that lists and checks the keys of its tasks.
    metrics
        The metrics that a task may take as its main score. The first is the default.
    instruction
        The instruction that a model gets for a task that has no prompt.
    has_roles
        Whether a model is told which of the sides `query` and `document` it embeds.
    searches_a_corpus
        Whether its queries look for documents in one corpus, as in retrieval. It then reads a
        `RankingProblem`.
    fits_probes
        Whether it learns from labelled rows. Without a side `train`, it is then taken to cross-validate.
    columns
        The columns of a folder's table that `offers` looks for. `--column` can rename each.
    other_headers
        Other usual headers, each with the column that it stands for.
    mteb_type
        The name that mteb gives to this type of task, if it has one.
    """

    name: str
    title: str
    definition: type[D]
    metrics: Sequence[Metric]
    instruction: str = ""
    has_roles: bool = False
    searches_a_corpus: bool = False
    fits_probes: bool = False
    columns: Sequence[str] = ()
    other_headers: Mapping[str, str] = MappingProxyType({})
    mteb_type: str | None = None

    @abstractmethod
    def read(self, tables: TaskTables, definition: D) -> Problem:
        """Read a task's data, without decoding any media.

        Parameters
        ----------
        tables
            The task's tables.
        definition
            The task's keys.

        Returns
        -------
        Problem
            The items to embed, with their right answers.

        Raises
        ------
        DataError
            If the data is faulty or ambiguous.
        """

    def offers(self, roles: Roles) -> Iterable[Offer]:
        """Propose the tasks that a folder gets without a task file. This base class proposes none.

        Parameters
        ----------
        roles
            The folder's table, with which column holds the labels, the captions and so on.

        Returns
        -------
        Iterable[Offer]
            An offer for each task.
        """
        return ()

    def metric(self, name: str) -> Metric | None:
        """Return the metric of this name, or `None` if it cannot be a main score of this family."""
        return next((metric for metric in self.metrics if metric.name == name), None)

    def metric_called(self, word: str) -> Metric | None:
        """Return the metric that a user means by this name or title, in any case, or `None`."""
        return self.metric(word) or next((metric for metric in self.metrics if metric.is_called(word)), None)

    def default_main_score(self, rules: Rules) -> str:
        """Return the name of the main score for a task that names none."""
        return self.metrics[0].name

    def default_instruction(self, rules: Rules) -> str:
        """Return the instruction for a task that has no prompt."""
        return self.instruction

    def scoring_version(self, rules: Rules) -> int:
        """Return the version of its scoring under these rules. Results of two versions are not compared."""
        return 1
