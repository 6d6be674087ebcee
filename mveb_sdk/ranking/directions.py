"""Correlations over models, and whether the retrieval directions rank the models alike.

scipy.stats is imported where it is used, since the import would double a leaderboard's time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mveb_sdk.errors import UsageError
from mveb_sdk.families.retrieval import Retrieval
from mveb_sdk.ranking.score_table import Scores, ScoreTable

DIRECTIONS = ("t2v", "v2t", "t2va", "va2t", "v2a", "a2v", "vt2a", "at2v")
FEWEST_MODELS = 3
"""The fewest models that a correlation needs. Two always correlate perfectly, one way or the other."""


@dataclass(frozen=True)
class DirectionCorrelation:
    """How alike the retrieval directions, such as text to video, rank the models.

    Attributes
    ----------
    table
        The models and retrieval tasks that were counted.
    directions
        The directions, in the letters `t` for text, `v` for video and `a` for audio. For example, `t2va` is
        text to video with sound.
    matrix
        Spearman's correlation, over models, between their mean scores in two directions. Its shape is
        (directions, directions). It has NaN for a direction in which all models tie.
    """

    table: ScoreTable
    directions: Sequence[str]
    matrix: Scores

    def between(self, first: str, second: str) -> float | None:
        """Return the correlation between two directions.

        Parameters
        ----------
        first
            One of `directions`, such as `t2v`.
        second
            Another of them.

        Returns
        -------
        float | None
            Spearman's correlation, from -1 to 1, or `None` if all models tie in either direction.
        """
        return defined(self.matrix[self.directions.index(first), self.directions.index(second)])


def direction_correlation(table: ScoreTable) -> DirectionCorrelation:
    """Correlate the models' mean scores between each two retrieval directions, such as text to video.

    It counts the models and retrieval tasks that `ScoreTable.nearly_complete` keeps. A model's mean is over
    the tasks that it has.

    Parameters
    ----------
    table
        The scores, from `Results.table` or `score_table`. Pass `table.dense()` to keep only the tasks that
        all models have.

    Returns
    -------
    DirectionCorrelation
        The rank correlation of each pair of directions.

    Raises
    ------
    UsageError
        If fewer than three models or two directions are left.
    """
    table = table.with_tasks(lambda task: task.family == Retrieval.name and task.category in DIRECTIONS)
    table = table.averaged().nearly_complete()
    shared = {task.category for task in table.dense().tasks}
    directions = [direction for direction in DIRECTIONS if direction in shared]
    if len(directions) < 2 or len(table.ranked_runs) < FEWEST_MODELS:
        raise UsageError(
            f"Correlating directions needs {FEWEST_MODELS} models with the same retrieval tasks in two "
            f"directions; here {len(table.ranked_runs)} share {len(directions)}. Add folders or --published."
        )
    categories = np.array([task.category for task in table.tasks])
    means = np.stack([np.nanmean(table.scores[:, categories == name], axis=1) for name in directions], axis=1)
    return DirectionCorrelation(table, directions, spearman(means))


def pearson(first: Scores, second: Scores) -> float | None:
    """Return Pearson's correlation between two arrays, or `None` if either is constant."""
    from scipy import stats

    return float(stats.pearsonr(first, second).statistic) if np.ptp(first) and np.ptp(second) else None


def spearman(values: Scores) -> Scores:
    """Return the matrix of Spearman's correlations between the columns, with NaN for a constant column."""
    from scipy import stats

    # spearmanr gives one number, not a matrix, for two columns or where one of the first two is constant.
    with np.errstate(invalid="ignore"):
        return np.atleast_2d(np.corrcoef(stats.rankdata(values, axis=0), rowvar=False))


def defined(value: float) -> float | None:
    """Return the value as a float, or `None` if it is NaN."""
    return None if np.isnan(value) else float(value)
