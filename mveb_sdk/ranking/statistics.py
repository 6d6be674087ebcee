"""Ranks and correlations in numpy alone: importing scipy.stats would double a leaderboard's time."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

FEWEST_MODELS = 3
"""Two models always correlate perfectly, one way or the other."""


def average_ranks(values: Array) -> Array:
    """Ranks down each column, 1 for the smallest, with ties sharing their average rank."""
    ranks = np.empty(values.shape)
    for index, column in enumerate(values.T):
        ordered = np.sort(column)
        below, up_to = np.searchsorted(ordered, column), np.searchsorted(ordered, column, side="right")
        ranks[:, index] = (below + up_to + 1) / 2
    return ranks


def pearson(values: Array) -> Array:
    """Between columns. NaN for a column that does not vary."""
    centred = values - values.mean(axis=0)
    lengths = np.where(np.ptp(values, axis=0) > 0, np.linalg.norm(centred, axis=0), np.nan)
    unit = centred / lengths
    return np.asarray(np.clip(unit.T @ unit, -1, 1))


def spearman(values: Array) -> Array:
    return pearson(average_ranks(values))


def defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
