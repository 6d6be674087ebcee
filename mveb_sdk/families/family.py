"""The seam for a kind of task."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Generic, TypeVar

from mveb_sdk.encoders import ProtocolName
from mveb_sdk.families.definition import Definition
from mveb_sdk.families.metric import Metric
from mveb_sdk.families.problem import Problem
from mveb_sdk.families.roles import Offer, Roles
from mveb_sdk.families.tables import TaskTables

D = TypeVar("D", bound=Definition)


class Family(ABC, Generic[D]):
    name: str
    title: str
    """For people, as in a table's heading."""
    definition: type[D]
    """The keys of its tasks."""
    metrics: Sequence[Metric]
    """Those that a task may take as its main score. The first is the default."""
    instruction: str = ""
    """For a task that has no prompt."""
    has_roles: bool = False
    """Whether a model is told which of the sides `query` and `document` it embeds."""
    columns: Sequence[str] = ()
    """The columns of a folder's table that `offers` looks for, each open to `--column`."""
    other_headers: Mapping[str, str] = MappingProxyType({})
    """Other usual headers, each with the column that it stands for."""
    mteb_type: str | None = None

    @abstractmethod
    def read(self, tables: TaskTables, definition: D) -> Problem:
        """Raises `DataError` for data that is faulty or ambiguous."""

    def offers(self, roles: Roles) -> Iterable[Offer]:
        """The tasks that a folder with these columns gets without a task file."""
        return ()

    def metric(self, name: str) -> Metric | None:
        return next((metric for metric in self.metrics if metric.name == name), None)

    def default_instruction(self, protocol: ProtocolName) -> str:
        return self.instruction
