"""A task's score recomputed from its predictions, under random weights for what is independent in it."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import sqrt
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.data.item import Item
from mveb_sdk.families.lookup import all_families
from mveb_sdk.families.metric import Statistic, Values, mean_of_items, numbered
from mveb_sdk.families.problem import Prediction
from mveb_sdk.grouping import connected
from mveb_sdk.results.record import Record

_BLOCK = 50
"""Resamples held in memory at once."""


def anchors(row: Prediction) -> tuple[Item, ...]:
    """The one item, or the pair, that a row rests on. A text query belongs to the clip that it describes."""
    if row.other:
        return row.item, row.other
    is_text = not row.item.media and row.item.group is None
    return (row.expected if is_text and isinstance(row.expected, Item) else row.item,)


def _file(item: Item) -> Hashable:
    source = item.video or item.audio or item.image
    return item.text if source is None else source.digest or (source.path, source.offset)


@dataclass(frozen=True)
class Units:
    numbers: Mapping[Hashable, int]
    count: int

    @classmethod
    def of(cls, rows: Iterable[Prediction]) -> Self:
        """Groups that share a file are one unit."""
        links = dict.fromkeys((_file(item), item.group) for row in rows for item in anchors(row))
        roots = connected((file, ("group", group)) for file, group in links if group is not None)
        files = dict.fromkeys(file for file, _ in links)
        numbers, count = numbered(roots.get(file, file) for file in files)
        return cls(dict(zip(files, numbers.tolist(), strict=True)), count)

    def of_items(self, items: Sequence[Item]) -> NDArray[np.intp]:
        return np.array([self.numbers[_file(item)] for item in items], dtype=np.intp)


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
    record: Record,
    entries: Sequence[Sequence[Prediction]],
    count: int,
    seed: int,
    among: Units | None = None,
) -> Resamples | None:
    """The same items get the same weights, whatever the model; with `among`, also whatever the task.

    `None` for a single unit, or a main score that predictions do not determine.
    """
    rows = [prediction for entry in entries for prediction in entry]
    items = [item for row in rows for item in anchors(row)]
    is_grouped = any(item.group is not None or any(s.span for s in item.media.values()) for item in items)
    make_statistic = _statistic_of(record)
    if not make_statistic:
        return None
    scored = entries
    if is_grouped and make_statistic is mean_of_items:
        # A fold may be a single group, and then all the noise lies between the folds.
        scored = [[_without_stratum(row) for row in entry] for entry in entries]
    statistics = [make_statistic(entry) for entry in scored]
    units = among or Units.of(rows)
    ends = np.cumsum([len(entry) for entry in entries])[:-1]
    generator = np.random.default_rng(seed)
    # Some statistics draw numbers too, which would put one task's weights out of step with another's.
    weigher = np.random.default_rng([seed, 1]) if among else generator

    def scores(weigh: Callable[[Values], Values], width: int) -> Values:
        blocks = []
        for start in range(0, count, _BLOCK):
            # Exponential weights (the Bayesian bootstrap) never empty a class, as drawing clips can.
            drawn = weigher.standard_exponential((min(_BLOCK, count - start), width))
            weights = np.split(weigh(drawn), ends, 1)
            blocks.append(
                np.mean([f(w, generator) for f, w in zip(statistics, weights, strict=True)], axis=0)
            )
        return np.concatenate(blocks)

    unit = units.of_items(items)
    held = len(np.unique(unit))
    if held < 2:
        return None
    if not any(row.other for row in rows):
        # The statistics allow for few rows, but not for few units.
        widening = sqrt(held / (held - 1) * (len(rows) - 1) / len(rows)) if is_grouped else 1
        return Resamples(widening * scores(lambda drawn: drawn[:, unit], units.count), None, held)
    left, right = (units.of_items([anchors(row)[side] for row in rows]) for side in (0, -1))
    pair, pairs = numbered(map(frozenset, zip(left, right, strict=True)))
    if pairs < 2:
        return None
    by_clip = scores(
        lambda drawn: (drawn[:, left] + np.where(left == right, 1, drawn[:, right])) / 2, units.count
    )
    return Resamples(by_clip, scores(lambda drawn: drawn[:, pair], pairs), min(held, pairs))


def _without_stratum(row: Prediction) -> Prediction:
    return replace(row, detail={**row.detail, "stratum": None}) if row.detail else row


def _statistic_of(record: Record) -> Callable[[Sequence[Prediction]], Statistic] | None:
    if record.scale.is_mean_of_items:
        return mean_of_items
    family = all_families().get(record.family)
    metric = family.metric(record.main_score) if family else None
    return metric.statistic if metric else None
