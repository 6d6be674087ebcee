"""Metrics: what each score means, and how much of it rests on each prediction."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mveb_sdk.data.item import Item
from mveb_sdk.families.problem import Prediction

Values = NDArray[np.floating[Any]]
WHERE_METRICS_ARE = "A search has R@1, MRR@10, MedR and others. docs/scoring.md lists those of each family."


@dataclass(frozen=True)
class Influence:
    """What each prediction does to a score, which is all that an interval needs to know of a metric."""

    weights: Values
    """Each prediction's share of the score. The shares add up to 1."""
    pulls: Values
    """How far each prediction moves the score. For a mean, that is its weight times its distance from it."""
    harm: Callable[[float], float] = float
    """Gives the part of the score that a share of the predictions can spoil. For a mean, it is that share."""
    fit_pulls: Sequence[float] = ()
    """Further pulls that belong to no prediction, for the luck of a fit such as that of k-means."""


Statistic = Callable[[Sequence[Prediction]], Influence]


def numbered(keys: Iterable[Hashable]) -> tuple[NDArray[np.intp], int]:
    """Number the distinct keys from 0, in order of appearance. Return each key's number, and the count."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys]), len(numbers)


def group_numbers(items: Sequence[Item]) -> NDArray[np.intp]:
    """Return the number of each item's group. An item without a group gets a number of its own."""
    return numbered(item.group or row for row, item in enumerate(items))[0]


def baseline_folds(units: Iterable[Hashable]) -> NDArray[np.intp]:
    """Deal items into up to 20 folds, by their `units`. A fixed answer is fitted on the other folds."""
    return numbered(units)[0] % 20


def details(rows: Sequence[Prediction], key: str) -> list[Any]:
    """Return the value under `key` in each prediction's `detail`, or `None` where there is none."""
    return [(row.detail or {}).get(key) for row in rows]


def stratum_weights(strata: Iterable[Hashable]) -> Values:
    """Return each row's share of a score in which every stratum, such as a class or a fold, counts alike."""
    stratum, stratum_count = numbered(strata)
    return 1 / (stratum_count * np.bincount(stratum)[stratum])


def sample_weights(rows: Sequence[Prediction]) -> Values | None:
    """Return the share of the full score that each prediction stands for, or `None` if they are no sample."""
    return np.array(details(rows, "sample_weight")) if "sample_weight" in (rows[0].detail or {}) else None


def _mean_of_strata(rows: Sequence[Prediction], strata: Iterable[Hashable]) -> Influence:
    """Return each prediction's influence on the mean of the strata's mean scores, or on its estimate."""
    scores = np.array([row.score for row in rows])
    weights = sample_weights(rows)
    weights = stratum_weights(strata) if weights is None else weights
    # Pulls are taken from the overall mean, since a stratum of two or three items hides its own spread.
    return Influence(weights, weights * (scores - weights @ scores))


def mean_of_items(rows: Sequence[Prediction]) -> Influence:
    """Return each prediction's influence on a score that is a mean over items.

    If the items have strata, such as folds or EVVE's events, the score is the mean of the strata's means.
    """
    return _mean_of_strata(rows, details(rows, "stratum"))


@dataclass(frozen=True)
class Metric:
    """A score that a task can be ranked by: its range, its direction, and how predictions give it.

    Parameters
    ----------
    name
        Its key among the metrics that `Problem.score` returns.
    low
        The lower end of its range, or `None` if there is none.
    high
        The upper end of its range, or `None` if there is none.
    higher_is_better
        Whether a higher score is the better one.
    statistic
        The function that says how much of the score rests on each prediction, which intervals need. The
        default suits a score that is the mean of the predictions' scores. For any other, `None` gives no
        interval.
    title
        The name that people see, if `name` is not clear enough.
    term
        A function that gives an item's score by this metric, from a prediction that was made for another main
        score.
    of_predictions
        A function that gives the score of some of a task's predictions, for slices. It is needed only if that
        score is not the mean of theirs.
    """

    name: str
    low: float | None = 0
    high: float | None = 1
    higher_is_better: bool = True
    statistic: Statistic | None = mean_of_items
    title: str | None = None
    term: Callable[[Prediction], float] | None = None
    of_predictions: Callable[[Sequence[Prediction]], float] | None = None

    def is_called(self, word: str) -> bool:
        """Say whether `word` is this metric's name or title, in any case."""
        return word.casefold() in (self.name.casefold(), (self.title or self.name).casefold())

    def from_predictions(self, rows: Sequence[Prediction]) -> float | None:
        """Work out the score from predictions that were made for another one, or return `None`.

        That takes a `term` for every item, and so no sample.
        """
        if not self.term or sample_weights(rows) is not None:
            return None
        scored = [replace(row, score=self.term(row)) for row in rows]
        if self.of_predictions:
            score = self.of_predictions(scored)
        else:
            score = float(stratum_weights(details(rows, "stratum")) @ [row.score for row in scored])
        return score if isfinite(score) else None


def median_of_items(rows: Sequence[Prediction]) -> float:
    """Return the median of the predictions' scores."""
    return float(np.median([row.score for row in rows]))


def class_mean(classes: Iterable[Hashable], scores: ArrayLike) -> float:
    """Return the mean over classes of each class's mean score. `classes` has the class of each score."""
    numbers, _ = numbered(classes)
    return float(np.mean(np.bincount(numbers, np.asarray(scores, float)) / np.bincount(numbers)))


def mean_of_classes(rows: Sequence[Prediction]) -> Influence:
    """Return each prediction's influence on `class_mean` over the expected classes."""
    return _mean_of_strata(rows, (row.expected for row in rows))


BALANCED_ACCURACY = Metric(
    "balanced_accuracy",
    statistic=mean_of_classes,
    title="Balanced accuracy",
    of_predictions=lambda rows: class_mean((row.expected for row in rows), [row.score for row in rows]),
)
