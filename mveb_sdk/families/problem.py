"""A loaded task: its items, their right answers, how it is scored, and how to take a subset of it."""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypedDict, TypeVar

from mveb_sdk.data.item import Item
from mveb_sdk.data.table import pick
from mveb_sdk.encoders import Similarity
from mveb_sdk.errors import DataError
from mveb_sdk.rules import V1, Rules

if TYPE_CHECKING:
    from mveb_sdk.encoders.dispatch import Matrix

SEED = 42
"""The protocol's one seed. Every draw starts from a fresh generator, never from global state."""


@dataclass(frozen=True, slots=True)
class Prediction:
    """The result for one evaluated item, which is a row, a pair or a query.

    Parameters
    ----------
    id
        A name that is unique within the task, and the same for every model.
    item
        The item. Its `text` and the `name` of its `video` say which one it is.
    expected
        A right answer. A query may have several, so test `is_wrong` to find mistakes. It is a label in
        classification, and an `Item` where answers are embedded, such as a class's text in zero-shot.
    predicted
        The model's answer, likewise.
    score
        The item's score, which is better in the same direction as the main score. If the main score is a mean
        over items, this is the item's term of that mean.
    other
        A pair's right-hand item.
    detail
        Any other JSON values that are needed to compute the main score's interval, or another metric.
    """

    id: str
    item: Item
    expected: str | Item
    predicted: str | Item
    score: float
    other: Item | None = None
    detail: Mapping[str, Any] | None = None

    @property
    def is_wrong(self) -> bool:
        """Whether the model's first answer is none of the right ones. The report counts mistakes by it."""
        if self.detail and "rank" in self.detail:
            return bool(self.detail["rank"] != 1)
        return self.expected != self.predicted


POOL_DEPTH = 10
"""How many of a query's best documents a `Pool` keeps."""


class Pool(TypedDict):
    """One query's best hits and its grades, in a search where only some clips were judged.

    Documents are named by their ids.
    """

    top: list[str]
    grades: dict[str, float]


class SamplingError(NamedTuple):
    """The error of an estimate, beyond what the spread of its predictions shows."""

    variance: float = 0
    """The variance from other draws than that of the rows, such as of the corpus or of the probes."""
    bias: float = 0
    """The most that the estimate may be off on average, in either direction."""


class Sampler(NamedTuple):
    """The means to draw samples of one problem, from which `--within` estimates its full score."""

    draw: Callable[[float], Problem]
    """Gives the `Sample` of a share of the units. It holds the items of any smaller one."""
    least_share: float


@dataclass(frozen=True)
class Scored:
    """The result of scoring a problem.

    Parameters
    ----------
    metrics
        Each metric's value by its name, as JSON values. The main score must be a float among them.
    predictions
        A prediction for each evaluated item. Intervals and the report's mistakes come from them.
    note
        A remark that a reader must see beside the score.
    pools
        In a search where only some clips were judged, each query's hits and grades. They tell how far
        unjudged hits could move the score.
    error
        The error of the sample, if the main score is an estimate.
    """

    metrics: Mapping[str, Any]
    predictions: Sequence[Prediction]
    note: str | None = None
    pools: Sequence[Pool] = ()
    error: SamplingError | None = None


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    """One subset of a loaded task. It lists the items to embed, and scores their vectors.

    Subclass it as a frozen dataclass with `kw_only=True`. If the rows are independent, subclass `RowProblem`,
    which writes `limited` and `without` for you. The core sets the first three attributes.

    Attributes
    ----------
    split
        The name of the split that is scored.
    subset
        The name of the subset, such as a language.
    rules
        The choices of the protocol that scores it, such as how ties count.
    baseline_draws
        A class attribute: the most times that random vectors are scored for the baseline. Raise it if scoring
        is quick.
    """

    split: str = "test"
    subset: str = "default"
    rules: Rules = V1
    baseline_draws: ClassVar[int] = 10

    def __init_subclass__(cls) -> None:
        # An inherited estimate would be of another score than the subclass gives.
        if "score" in vars(cls) and "sampler" not in vars(cls):
            cls.sampler = Problem.sampler  # type: ignore[method-assign]

    @abstractmethod
    def sides(self) -> Mapping[str, Sequence[Item]]:
        """List the items to embed, and only those that scoring needs.

        Returns
        -------
        Mapping[str, Sequence[Item]]
            The items of each side, by a name such as `test`, or `query` and `document`.

        Raises
        ------
        DataError
            If the items cannot give a score. The task then fails before the model loads.
        """

    @abstractmethod
    def score(self, vectors: Mapping[str, Matrix], similarity: Similarity, main_score: str) -> Scored:
        """Score a model's vectors.

        Parameters
        ----------
        vectors
            A matrix for each side, with one row for each of that side's items.
        similarity
            How the model's vectors are compared.
        main_score
            The name of the metric that the predictions' scores must follow.

        Returns
        -------
        Scored
            The metrics, and a prediction for each evaluated item.
        """

    def fixed_answer_scores(self, main_score: str) -> Mapping[str, Any]:
        """Return, by metric, the best score of a model that gives the same answer to everything.

        This is a baseline. Override it where such an answer can beat random vectors.

        Parameters
        ----------
        main_score
            The name of the task's main metric.
        """
        return {}

    def sampler(self, main_score: str, seed: int) -> Sampler | None:
        """Return the means to estimate the main score from a sample, or `None` if there is no valid estimate.

        The problem is then scored whole. So is a subclass that overrides `score` and not this method.
        """
        return None

    @abstractmethod
    def limited(self, size: int, seed: int) -> Self:
        """Return a stratified subset that can still be scored, for the option `limit`.

        Parameters
        ----------
        size
            About how many items each side should keep.
        seed
            The seed of the draw.
        """

    @abstractmethod
    def without(self, is_bad: Callable[[Item], bool]) -> Self:
        """Return a copy of the problem without the bad items and whatever depends on them, for the option
        `skip_bad`.

        Parameters
        ----------
        is_bad
            A function that says whether an item's media cannot be read.
        """


def check_one_each(**columns: Sized) -> None:
    """Raise `DataError` unless all columns have the same length. The message uses their keywords."""
    if len({len(column) for column in columns.values()}) > 1:
        counts = ", ".join(f"{len(column)} {name}" for name, column in columns.items())
        raise DataError(f"The task has {counts}. Give as many of each.")


def check_two_classes(labels: Iterable[int], where: str) -> None:
    """Raise `DataError` if the labels hold fewer than two classes. `where` names the data in the message."""
    count = len(set(labels))
    if count < 2:
        shortage = "only one class" if count else "no labelled item"
        raise DataError(
            f"There is {shortage} in {where}, and a score needs two classes. Add items of another."
        )


def check_main_score(main_score: str, metrics: Mapping[str, Any]) -> None:
    """Raise `DataError` unless `metrics` holds a float under the name `main_score`."""
    numbers = [name for name, value in metrics.items() if isinstance(value, float)]
    if main_score not in numbers:
        raise DataError(f"The task gives no score {main_score!r}. Choose one of: {', '.join(numbers)}.")


P = TypeVar("P", bound=Problem)


@dataclass(frozen=True, kw_only=True)
class RowProblem(Problem):
    """A problem of independent rows. A subclass adds its fields, sets `per_row`, and writes `sides` and
    `score`.

    Attributes
    ----------
    per_row
        A class attribute: the names of the fields that hold one value for each row.
    stratified_by
        A class attribute: the field whose values keep their shares in a subset, such as the labels.
    least_per_stratum
        A class attribute: the fewest rows that a subset takes from a stratum that it keeps, if the stratum
        has them.
    """

    per_row: ClassVar[tuple[str, ...]]
    stratified_by: ClassVar[str | None] = None
    least_per_stratum: ClassVar[int] = 1

    def __post_init__(self) -> None:
        check_one_each(**self._columns())

    def _columns(self) -> dict[str, Any]:
        """Return the values of each field in `per_row`, by the field's name."""
        return {name: getattr(self, name) for name in self.per_row}

    def take(self, rows: Sequence[int]) -> Self:
        """Return a copy of the problem that has only these rows, in this order."""
        taken: dict[str, Any] = {name: pick(values, rows) for name, values in self._columns().items()}
        return replace(self, **taken)

    def limited(self, size: int, seed: int) -> Self:
        """Return a seeded, stratified subset of `size` rows, or more if fewer cannot be scored."""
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
        """Return a copy of the problem without the rows that hold a bad item."""
        rows = enumerate(zip(*self._columns().values(), strict=True))
        return self.take(
            [row for row, cells in rows if not any(isinstance(cell, Item) and is_bad(cell) for cell in cells)]
        )


def stratified_rows(strata: Sequence[Hashable], size: int, seed: int, least: int = 1) -> list[int]:
    """Draw `size` row numbers so that each stratum keeps its share, and return them in ascending order.

    `strata` has each row's stratum. Each stratum gets `least` rows if it has them. Where `size` is too small
    for that, fewer strata are kept.
    """
    if size >= len(strata):
        return list(range(len(strata)))
    generator = random.Random(seed)
    members: dict[Hashable, list[int]] = {}
    for row in generator.sample(range(len(strata)), len(strata)):
        members.setdefault(strata[row], []).append(row)
    kept_strata: list[list[int]] = []
    room = size
    for rows in members.values():
        if room >= min(least, len(rows)):
            room -= min(least, len(rows))
            kept_strata.append(rows)
    # Sainte-Laguë apportionment: a stratum's n-th row has the key (n - 1/2) / its size, and the lowest win.
    keyed_rows = [
        (0 if nth < least else (nth + 0.5) / len(rows), row)
        for rows in kept_strata
        for nth, row in enumerate(rows)
    ]
    return sorted(row for _, row in sorted(keyed_rows, key=lambda entry: entry[0])[:size])


def smallest_scoreable(whole: P, subset: Callable[[int, int], P], size: int, seed: int, total: int) -> P:
    """Return `subset(size, seed)`, with `size` raised until the subset can be scored.

    `total` is the size of the larger side of `whole`. Once `size` reaches it, `whole` itself is returned.
    """
    size = max(size, 2)
    while size < total:
        smaller = subset(size, seed)
        try:
            smaller.sides()
        except DataError:
            size += 1 + size // 4
        else:
            return smaller
    return whole
