"""Several results under one resampling of their clips, so that any two can be held against each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from mveb_sdk.ranking.item_bootstrap import Resamples, resample
from mveb_sdk.ranking.item_intervals import (
    RESAMPLES,
    Interval,
    difference_interval,
    interval,
    stored_predictions,
)
from mveb_sdk.ranking.units import Units
from mveb_sdk.results.reading import StoredResult
from mveb_sdk.results.record import Scale

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Estimate:
    score: float
    scale: Scale
    drawn: Resamples | None
    """`None` without predictions, or where they give no interval."""

    def interval(self, confidence: float = CONFIDENCE) -> Interval | None:
        return interval(self.score, self.scale, self.drawn, confidence) if self.drawn else None

    def lead_over(self, other: "Estimate", comparisons: int = 1) -> Interval | None:
        """Above 0 where this is the better score. The intervals of `comparisons` leads hold together."""
        worse, better = (other, self) if self.scale.higher_is_better else (self, other)
        confidence = 1 - (1 - CONFIDENCE) / comparisons
        low, high = worse.interval(confidence), better.interval(confidence)
        if low and high and worse.drawn and better.drawn:
            return difference_interval(low, worse.drawn, high, better.drawn)
        return None


def estimates(results: Sequence[StoredResult], seed: int) -> list[Estimate]:
    """A clip has the same weights in every result that holds it, whatever the task or the model."""
    predictions = [stored_predictions(result) or [] for result in results]
    units = Units.of(row for entries in predictions for entry in entries for row in entry)
    return [
        Estimate(
            result.score,
            result.scale,
            resample(result.record, entries, RESAMPLES, seed, units) if result.record and entries else None,
        )
        for result, entries in zip(results, predictions, strict=True)
    ]


def mean_of(parts: Sequence[Estimate]) -> Estimate:
    """Over tasks, whose errors go together as far as they share clips."""
    if len(parts) == 1:
        return parts[0]
    score, drawn = float(np.mean([part.score for part in parts])), [p.drawn for p in parts if p.drawn]
    if len(drawn) < len(parts):
        return Estimate(score, Scale(), None)
    # The resamples of a pair task have less than its variance.
    deviations = [
        (each.by_clip - each.by_clip.mean()) * sqrt(each.variance / (each.by_clip.var() or 1))
        for each in drawn
    ]
    scale = Scale(low=min(part.scale.low or 0 for part in parts))
    return Estimate(score, scale, Resamples(np.mean(deviations, axis=0), None, min(d.units for d in drawn)))


def rank_intervals(grid: Sequence[Sequence[Estimate]]) -> list[tuple[int, int]]:
    """For models by tasks: each one's best and worst Borda rank, if open comparisons may go either way.

    Ranking each resample would give narrower intervals, which miss the truth where models are nearly equal.
    """
    count = len(grid)
    # One wrong call can spoil an interval: against any other model, or on any task.
    chances = max(count - 1, len(grid[0]))
    least_lead = np.zeros((count, count))
    for column in zip(*grid, strict=True):
        beats = np.array([[a is not b and _surely_beats(a, b, chances) for b in column] for a in column])
        fewest, most = beats.sum(axis=1), count - 1 - beats.sum(axis=0)
        lead = fewest[:, None] - most[None, :]
        least_lead += np.where(beats, np.maximum(lead, 1), lead)
    is_above = least_lead > 0
    return [(1 + int(is_above[:, n].sum()), count - int(is_above[n].sum())) for n in range(count)]


def _surely_beats(a: Estimate, b: Estimate, comparisons: int) -> bool:
    lead = a.lead_over(b, comparisons)
    return lead is not None and lead.low > 0
