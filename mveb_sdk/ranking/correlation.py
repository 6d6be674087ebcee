"""Correlations over models. scipy.stats is imported on use: it would double a leaderboard's time."""

import numpy as np

from mveb_sdk.ranking.score_table import Scores

FEWEST_MODELS = 3
"""Two models always correlate perfectly, one way or the other."""


def pearson(first: Scores, second: Scores) -> float | None:
    from scipy import stats

    return float(stats.pearsonr(first, second).statistic) if np.ptp(first) and np.ptp(second) else None


def spearman(values: Scores) -> Scores:
    """Between columns. NaN for a column that does not vary."""
    from scipy import stats

    # spearmanr gives one number, not a matrix, for two columns or where one of the first two is constant.
    with np.errstate(invalid="ignore"):
        return np.atleast_2d(np.corrcoef(stats.rankdata(values, axis=0), rowvar=False))


def defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
