"""What a number means, and how it moves when a task's clips are drawn again."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mveb_sdk.families.problem import Prediction

Values = NDArray[np.floating[Any]]
Statistic = Callable[[Values, np.random.Generator], Values]
"""From (resamples, items) weights to one score for each resample, up to a constant."""


def numbered(keys: Iterable[Hashable]) -> tuple[NDArray[np.intp], int]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys]), len(numbers)


def details(rows: Sequence[Prediction], key: str) -> list[Any]:
    return [(row.detail or {}).get(key) for row in rows]


def mean_of_items(rows: Sequence[Prediction]) -> Statistic:
    """The mean of the strata's means, less its observed value. Strata are folds, or EVVE's events."""
    scores = np.array([row.score for row in rows])
    stratum, strata = numbered(details(rows, "stratum"))
    sizes = np.bincount(stratum)[stratum]
    # An item that is alone in its stratum can only be held against the others.
    centres = np.where(sizes > 1, np.bincount(stratum, scores)[stratum] / sizes, scores.mean())
    terms = (scores - centres) / np.sqrt(sizes * np.maximum(sizes - 1, 1)) / strata
    return lambda weights, _: (weights - 1) @ terms


@dataclass(frozen=True)
class Metric:
    name: str
    low: float | None = 0
    high: float | None = 1
    """Its range. `None` for an end that is open."""
    higher_is_better: bool = True
    statistic: Callable[[Sequence[Prediction]], Statistic] | None = mean_of_items
    """How the predictions give the score, which is what intervals need. `None` if they do not."""
    title: str | None = None
    """For people, if the name will not do."""
    term: Callable[[Prediction], float] | None = None
    """An item's score by this metric, from a prediction that was made for another main score."""
    of_predictions: Callable[[Sequence[Prediction]], float] | None = None
    """The score of some of a task's predictions, for slices, if it is not the mean of their scores."""


def class_mean(classes: Iterable[Hashable], scores: ArrayLike) -> float:
    """The mean over classes of each one's mean score."""
    numbers, _ = numbered(classes)
    return float(np.mean(np.bincount(numbers, np.asarray(scores, float)) / np.bincount(numbers)))


def mean_of_classes(rows: Sequence[Prediction]) -> Statistic:
    """`class_mean`, less its observed value."""
    scores = np.array([row.score for row in rows])
    label, classes = numbered(row.expected for row in rows)
    unit, _ = numbered(row.item.group or row.item for row in rows)
    sizes = np.bincount(label)
    units = np.bincount(np.unique([label, unit], axis=1)[0])
    # A class that lies in one unit can only be held against the others.
    centres = np.where(units > 1, np.bincount(label, scores) / sizes, scores.mean())
    shares = np.sqrt(units / np.maximum(units - 1, 1)) / sizes / classes
    terms = (scores - centres[label]) * shares[label]
    return lambda weights, _: (weights - 1) @ terms


def unweighted(statistic: Callable[[Sequence[Prediction]], Statistic], rows: Sequence[Prediction]) -> float:
    """For `of_predictions`, from a statistic that gives the score itself."""
    return float(statistic(rows)(np.ones((1, len(rows))), np.random.default_rng(0))[0])


BALANCED_ACCURACY = Metric(
    "balanced_accuracy",
    statistic=mean_of_classes,
    title="Balanced accuracy",
    of_predictions=lambda rows: class_mean((row.expected for row in rows), [row.score for row in rows]),
)
