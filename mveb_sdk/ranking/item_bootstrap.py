"""A task's score recomputed from its predictions under random weights for its clips."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from mveb_sdk.results.record import Record
from mveb_sdk.scoring.pairs import average_precision
from mveb_sdk.tasks.item import Item
from mveb_sdk.tasks.problem import Prediction

Values = NDArray[np.floating[Any]]
Statistic = Callable[[Values, np.random.Generator], Values]
"""From (resamples, items) weights to one score for each resample, up to a constant."""

_BLOCK = 50
"""Resamples held in memory at once."""


@dataclass(frozen=True)
class Resamples:
    by_clip: Values
    by_pair: Values | None
    """For pair tasks: the scores when whole pairs are weighted instead."""
    units: int
    """How many independent draws the score rests on."""

    def __sub__(self, other: "Resamples") -> "Resamples":
        by_pair = None if self.by_pair is None or other.by_pair is None else self.by_pair - other.by_pair
        return Resamples(self.by_clip - other.by_clip, by_pair, self.units)

    @property
    def variance(self) -> float:
        if self.by_pair is None:
            return float(self.by_clip.var())
        # A pair takes half its weight from each clip. Four times the variance under such weights holds each
        # covariance of pairs that share a clip once, but each pair's own variance twice.
        return float(max(4 * self.by_clip.var() - self.by_pair.var(), self.by_pair.var()))


def resample(
    record: Record, entries: Sequence[Sequence[Prediction]], count: int, seed: int
) -> Resamples | None:
    """The same items get the same weights, whatever the model.

    `None` for a single clip, or a main score that predictions do not determine.
    """
    statistics = [statistic for entry in entries if (statistic := _statistic(record, entry))]
    if not statistics:
        return None
    rows = [prediction for entry in entries for prediction in entry]
    ends = np.cumsum([len(entry) for entry in entries])[:-1]
    generator = np.random.default_rng(seed)

    def scores(weigh: Callable[[Values], Values], units: int) -> Values:
        blocks = []
        for start in range(0, count, _BLOCK):
            # Exponential weights (the Bayesian bootstrap) never empty a class, as drawing clips can.
            weights = np.split(
                weigh(generator.standard_exponential((min(_BLOCK, count - start), units))), ends, 1
            )
            blocks.append(
                np.mean([f(w, generator) for f, w in zip(statistics, weights, strict=True)], axis=0)
            )
        return np.concatenate(blocks)

    if record.family != "pair_classification":
        clip, clips = _numbered(_clip(_anchor(row)) for row in rows)
        return Resamples(scores(lambda drawn: drawn[:, clip], clips), None, clips) if clips > 1 else None
    clip, clips = _numbered(_clip(item) for row in rows for item in (row.item, row.other or row.item))
    left, right = clip.reshape(-1, 2).T
    pair, pairs = _numbered(map(frozenset, zip(left, right, strict=True)))
    if pairs < 2:
        return None
    by_clip = scores(lambda drawn: (drawn[:, left] + np.where(left == right, 1, drawn[:, right])) / 2, clips)
    return Resamples(by_clip, scores(lambda drawn: drawn[:, pair], pairs), min(clips, pairs))


def _anchor(row: Prediction) -> Item:
    """A text query belongs to the clip that it describes."""
    return row.expected if not row.item.media and isinstance(row.expected, Item) else row.item


def _clip(item: Item) -> Hashable:
    source = item.video or item.audio or item.image
    return item.text if source is None else source.digest or (source.path, source.offset)


def _numbered(keys: Iterable[Hashable]) -> tuple[NDArray[np.intp], int]:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys]), len(numbers)


def _column(rows: Sequence[Prediction], key: str) -> list[Any]:
    return [(row.detail or {}).get(key) for row in rows]


def _statistic(record: Record, rows: Sequence[Prediction]) -> Statistic | None:
    match record.family, record.main_score.rsplit("_", 1):
        case "clustering", ["v", "measure"]:
            return _v_measure(rows)
        case "pair_classification", [function, "ap"]:
            return _average_precision(rows, function)
        case ("classification", ["accuracy"]) | ("retrieval" | "qa" | "zero_shot", _):
            return _mean(rows)
    return None


def _mean(rows: Sequence[Prediction]) -> Statistic:
    """The mean of the strata's means, less its observed value. Strata are folds, or EVVE's events."""
    scores = np.array([row.score for row in rows])
    stratum, strata = _numbered(_column(rows, "stratum"))
    sizes = np.bincount(stratum)[stratum]
    # An item that is alone in its stratum can only be held against the others.
    centres = np.where(sizes > 1, np.bincount(stratum, scores)[stratum] / sizes, scores.mean())
    terms = (scores - centres) / np.sqrt(sizes * np.maximum(sizes - 1, 1)) / strata
    return lambda weights, _: (weights - 1) @ terms


def _average_precision(rows: Sequence[Prediction], function: str) -> Statistic:
    matches, scores = np.array(_column(rows, "label")) == 1, _column(rows, "scores")
    names = list(scores[0]) if function == "max" else [function]
    columns = [np.array([each[name] for each in scores]) for name in names]
    return lambda weights, _: np.max(
        [average_precision(column, matches, weights) for column in columns], axis=0
    )


def _v_measure(rows: Sequence[Prediction]) -> Statistic:
    """Less its observed value, from each item's influence by the jackknife.

    Reweighting the table of classes and clusters would understate the variance, as its cells are small.
    """
    labels = _column(rows, "label")
    labelled = _entropies_without_each(labels)
    without_each = []
    for clusters in zip(*_column(rows, "clusters"), strict=True):
        joint = _entropies_without_each(zip(labels, clusters, strict=True))
        apart = np.maximum(labelled + _entropies_without_each(clusters), 1e-12)
        without_each.append(2 * (1 - joint / apart))
    runs = np.mean(without_each, axis=1)
    influence = (runs[:, None] - without_each) * np.sqrt(1 - 1 / len(rows))
    run_terms = (runs - runs.mean()) / np.sqrt(len(runs) * (len(runs) - 1))

    def statistic(weights: Values, generator: np.random.Generator) -> Values:
        # One run for each resample. Their mean would seem steadier than it is, since other clips would
        # move the clusters of all runs together.
        by_items = np.vecdot(weights - 1, influence[np.arange(len(weights)) % len(runs)])
        deviations: Values = by_items + generator.standard_normal((len(weights), len(runs))) @ run_terms
        return deviations

    return statistic


def _entropies_without_each(keys: Iterable[Hashable]) -> Values:
    numbers, _ = _numbered(keys)
    counts, others = np.bincount(numbers), len(numbers) - 1
    entropies: Values = entr(counts / others).sum() - entr(counts / others) + entr((counts - 1) / others)
    return entropies[numbers]
