"""A task's score recomputed from its predictions under random weights for its clips."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from mveb_sdk.data.item import Item
from mveb_sdk.families.lookup import all_families
from mveb_sdk.families.metric import Statistic, Values, mean_of_items, numbered
from mveb_sdk.families.problem import Prediction
from mveb_sdk.results.record import Record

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

    if not any(row.other for row in rows):
        clip, clips = numbered(_clip(_anchor(row)) for row in rows)
        return Resamples(scores(lambda drawn: drawn[:, clip], clips), None, clips) if clips > 1 else None
    clip, clips = numbered(_clip(item) for row in rows for item in (row.item, row.other or row.item))
    left, right = clip.reshape(-1, 2).T
    pair, pairs = numbered(map(frozenset, zip(left, right, strict=True)))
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


def _statistic(record: Record, rows: Sequence[Prediction]) -> Statistic | None:
    if record.scale.is_mean_of_items:
        return mean_of_items(rows)
    family = all_families().get(record.family)
    metric = family.metric(record.main_score) if family else None
    return metric.statistic(rows) if metric and metric.statistic else None
