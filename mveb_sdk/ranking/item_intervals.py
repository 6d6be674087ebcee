"""Confidence intervals: how far a score, or a difference of two, could move on other clips of its kind."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, sqrt
from statistics import fmean
from typing import cast

import numpy as np

from mveb_sdk.errors import UsageError
from mveb_sdk.families.metric import median_of_items
from mveb_sdk.families.problem import Pool, Prediction
from mveb_sdk.footage.families.search import JudgedSearch
from mveb_sdk.ranking.bootstrap import Units, mean_units
from mveb_sdk.ranking.metric_choice import stored_predictions
from mveb_sdk.ranking.units import metric_of, units_of
from mveb_sdk.ranking.unjudged import Pools
from mveb_sdk.results.predictions import stored_pools
from mveb_sdk.results.reading import StoredResult
from mveb_sdk.results.record import Record, Scale, TaskResult

CONFIDENCE = 0.95
_Z_OF_CONFIDENCE = 1.96
_Z_OF_POWER = 0.84
NO_PREDICTIONS = "there are no predictions"


@dataclass(frozen=True)
class Interval:
    """A value, with the two ends of its confidence interval. All three are in the units of the score.

    Attributes
    ----------
    estimate
        The value that was measured, such as a score or the lead of one score over another.
    low
        The lower end of the interval.
    high
        The upper end of the interval.
    """

    estimate: float
    low: float
    high: float


def score_interval(result: StoredResult, *, confidence: float = CONFIDENCE) -> Interval | None:
    """Return the confidence interval of a result's score, which says how far other clips could move it.

    For an estimate that `within` made from a sample, it says where the full score lies instead.

    Parameters
    ----------
    result
        One of the `results` of a `StoredRun`. A `Run` has results of another class, so pass it through
        `Results` first, as the example does.
    confidence
        The confidence of the interval, between 0 and 1.

    Returns
    -------
    Interval | None
        The score with its interval. It is `None` if there can be none, such as without predictions, as for
        mteb's results, or with only one clip.

    Raises
    ------
    UsageError
        If the confidence is out of range.

    Examples
    --------
    >>> from mveb_sdk import Results, evaluate
    >>> from mveb_sdk.ranking.item_intervals import score_interval
    >>> run = Results(evaluate("org/model", "starter.zero-shot.v", workers=0)).run("org/model")
    >>> score_interval(run.results["starter.zero-shot.v"])
    Interval(estimate=0..., low=0..., high=0...)
    """
    if not isinstance(result, StoredResult):
        raise UsageError("Give a stored result. For that of a `Run`, take `Results(run).run(name).results`.")
    check_confidence(confidence)
    return estimate_of(result).interval(confidence)


def check_confidence(confidence: float) -> None:
    """Raise `UsageError` unless the confidence lies between 0 and 1."""
    if not 0 < confidence < 1:
        raise UsageError(f"The confidence is {confidence}. Give a fraction such as 0.95.")


def _tail(confidence: float, comparisons: int = 1) -> float:
    """Return how often one end of an interval may be wrong, if `comparisons` intervals are all to hold."""
    return (1 - confidence) / 2 / comparisons


@dataclass(frozen=True)
class Estimate:
    """A score, with what is needed to give its interval and to compare it with another score.

    Both rest on the score's units. A unit is a clip, or several clips that are not independent because they
    share a group, a file or their footage.

    Attributes
    ----------
    score
        The score.
    scale
        Its range and direction.
    units
        How far each unit moves the score, in a form that only these methods read. It is `None` if the score
        has no interval, and for a median rank, whose interval is found in another way.
    why_no_interval
        Why the score has no interval, in words, or `None` if it has one.
    pools
        The hits and their grades, for a search in which only some clips were judged. Otherwise it is `None`.
    """

    score: float
    scale: Scale
    units: Units | None
    why_no_interval: str | None = None
    pools: Pools | None = None

    @classmethod
    def of(
        cls, score: float, record: Record, entries: Sequence[Sequence[Prediction]], pools: Sequence[Pool] = ()
    ) -> "Estimate":
        """Build the estimate of a score from its predictions.

        Parameters
        ----------
        score
            The task's main score.
        record
            The record of the result.
        entries
            The predictions, with one list for each split and subset.
        pools
            The top hits and the grades of each query, for a search with judged hits.

        Returns
        -------
        Estimate
            The estimate. If it can have no interval, its `why_no_interval` says why.
        """
        metric = metric_of(record)
        if metric and metric.of_predictions is median_of_items and len(entries) == 1:
            return MedianEstimate.of_items(score, record, entries[0])
        units = units_of(record, entries, score)
        scores = [row.score for entry in entries for row in entry]
        judged = Pools(record.main_score, pools, scores) if pools else None
        if isinstance(units, str):
            return cls(score, record.scale, None, units, judged)
        return cls(score, record.scale, units, None, judged)

    @classmethod
    def of_result(cls, result: TaskResult) -> "Estimate":
        """Build the estimate of a result that is still in memory.

        Parameters
        ----------
        result
            One of the `results` of a `Run`.

        Returns
        -------
        Estimate
            The estimate of its main score. It takes no account of a search's unjudged hits.
        """
        return cls.of(
            result.main_score, result.record, [entry.scored.predictions for entry in result.entries]
        )

    @property
    def has_interval(self) -> bool:
        """Whether the score has an interval."""
        return self.units is not None

    def interval(self, confidence: float = CONFIDENCE) -> Interval | None:
        """Return the confidence interval of the score.

        Parameters
        ----------
        confidence
            The confidence of the interval, between 0 and 1.

        Returns
        -------
        Interval | None
            The interval, which stays within the scale, or `None` if the score can have none.
        """
        if not self.units:
            return None
        tail = _tail(confidence)
        low = self.score - self.units.reach_below(tail)
        high = self.score + (-self.units).reach_below(tail)
        return Interval(
            self.score,
            low if self.scale.low is None else max(low, self.scale.low),
            high if self.scale.high is None else min(high, self.scale.high),
        )

    def is_better_than(self, level: float) -> bool:
        """Say whether the score is clearly better than a fixed level.

        Parameters
        ----------
        level
            The level, such as the task's baseline.

        Returns
        -------
        bool
            Whether the whole 95% interval is on the good side of it. It is false without an interval.
        """
        distance = self.scale.sign * (self.score - level)
        units = self.units and (self.units if self.scale.higher_is_better else -self.units)
        return bool(units and units.stays_within(distance, _tail(CONFIDENCE)))

    def lead_over(
        self, other: "Estimate", comparisons: int = 1, confidence: float = CONFIDENCE
    ) -> Interval | None:
        """Return the interval of this score's lead over another, which is above 0 where this is the better.

        For a search, the interval also covers whatever the unjudged hits may turn out to be.

        Parameters
        ----------
        other
            The score to compare with. The two are paired wherever they share a unit.
        comparisons
            How many such intervals must all hold together. A higher number widens the interval.
        confidence
            The confidence with which they must hold, between 0 and 1.

        Returns
        -------
        Interval | None
            The lead with its interval, or `None` if either score can have no interval. Neither end goes
            beyond the whole range of the scale.
        """
        if not (self.units and other.units):
            return None
        tail = _tail(confidence, comparisons)
        least, most = (
            min(lead - units.reach_below(tail) for lead, units in first._leads(second))
            for first, second in ((self, other), (other, self))
        )
        widest = max(self.scale.width, other.scale.width)
        lead = self.scale.sign * (self.score - other.score)
        return Interval(lead, max(least, -widest), min(-most, widest))

    def beats(self, other: "Estimate", comparisons: int = 1) -> bool:
        """Say whether this score is clearly better than another.

        Parameters
        ----------
        other
            The score to compare with.
        comparisons
            How many such comparisons must all hold together, as for `lead_over`.

        Returns
        -------
        bool
            Whether the whole 95% interval of `lead_over` is above 0. It is false without an interval.
        """
        tail = _tail(CONFIDENCE, comparisons)
        leads = self._leads(other)
        return bool(leads) and all(units.stays_within(lead, tail) for lead, units in leads)

    def growth_to_beat(self, other: "Estimate") -> float:
        """Estimate how much more data would show this score's lead over another, if that lead is real.

        Parameters
        ----------
        other
            The score to compare with.

        Returns
        -------
        float
            How many times as many units would show the lead four times in five. It is infinite without a lead
            or without `units`.
        """
        lead, units = next(iter(self._leads(other)), (0, None))
        if not units or lead <= 0:
            return inf
        # The noise shrinks with the root of the growth, and the rest of the reach with the growth itself.
        noise = sqrt(np.square(units.pulls).sum())
        rest = max(0, units.reach_below(_tail(CONFIDENCE)) - _Z_OF_CONFIDENCE * noise)
        needed = (_Z_OF_CONFIDENCE + _Z_OF_POWER) * noise
        return ((needed + sqrt(needed**2 + 4 * lead * rest)) / (2 * lead)) ** 2

    def _leads(self, other: "Estimate") -> list[tuple[float, Units]]:
        """Return the lead over `other` with its units, or nothing if either score has no units.

        A search with unjudged hits has a second lead, in which they all turn out against this score.
        """
        if not (self.units and other.units):
            return []
        units = self.units - other.units if self.scale.higher_is_better else other.units - self.units
        leads = [(self.scale.sign * (self.score - other.score), units)]
        if self.pools and other.pools and self.pools.has_unjudged(other.pools):
            leads.append(self.pools.least_lead(other.pools))
        return leads


@dataclass(frozen=True, kw_only=True)
class MedianEstimate(Estimate):
    """A median rank. It has no units of its own, since a single item moves it by nothing or by a step.

    Its interval is Woodruff's: that of the share of items below the median, read off the items' quantiles.
    """

    ranks: Sequence[float]
    share_below: Units
    share_up_to: Units
    """The units of the share of ranks below the median, and of the share that also counts those at it."""

    @classmethod
    def of_items(cls, score: float, record: Record, rows: Sequence[Prediction]) -> Estimate:
        """Build the estimate of `score`, which is the median of the rows' scores."""
        as_share = record.model_copy(update={"scale": Scale(is_mean_of_items=True)})

        def share(is_counted: list[bool]) -> Units | str:
            counted = [replace(row, score=float(each)) for row, each in zip(rows, is_counted, strict=True)]
            return units_of(as_share, [counted], fmean(is_counted))

        ranks = [min(row.score, record.scale.high or inf) for row in rows]
        below, up_to = share([rank < score for rank in ranks]), share([rank <= score for rank in ranks])
        if isinstance(below, str) or isinstance(up_to, str):
            return Estimate(score, record.scale, None, str(below))
        return cls(score, record.scale, None, ranks=ranks, share_below=below, share_up_to=up_to)

    @property
    def has_interval(self) -> bool:
        """Whether the score has an interval, which is always so."""
        return True

    def interval(self, confidence: float = CONFIDENCE) -> Interval:
        """Return the median's confidence interval. With few items, it runs to the ends of the scale."""
        tail = _tail(confidence)
        lower, upper = 0.5 - (-self.share_below).reach_below(tail), 0.5 + self.share_up_to.reach_below(tail)
        # The ends of the scale stand for the further unit.
        ranks = [self.scale.low or 1, *self.ranks, self.scale.high or max(self.ranks)]
        low, high = np.quantile(ranks, np.clip([lower, upper], 0, 1), method="inverted_cdf").tolist()
        return Interval(self.score, min(low, self.score), max(high, self.score))

    def is_better_than(self, level: float) -> bool:
        """Say whether the whole interval is below `level`."""
        return self.interval().high < level

    def lead_over(
        self, other: Estimate, comparisons: int = 1, confidence: float = CONFIDENCE
    ) -> Interval | None:
        """Return the interval of how far this median is below the other's, or `None` if that has none.

        It spans every difference of the two intervals, so it gains nothing from the pairing of the queries.
        """
        each = 1 - (1 - confidence) / (2 * comparisons)
        mine, theirs = self.interval(each), other.interval(each)
        return theirs and Interval(other.score - self.score, theirs.low - mine.high, theirs.high - mine.low)

    def beats(self, other: Estimate, comparisons: int = 1) -> bool:
        """Say whether the whole interval of `lead_over` is above 0."""
        lead = self.lead_over(other, comparisons)
        return bool(lead and lead.low > 0)


def estimate_of(result: StoredResult) -> Estimate:
    """Return the result's score with its units. They are worked out once, and kept on the result."""
    if "estimate" not in result.worked_out:
        entries = stored_predictions(result)
        estimate = Estimate(result.score, result.scale, None, NO_PREDICTIONS)
        if result.record and entries:
            is_search = result.record.family == JudgedSearch.name
            pools = result.worked_out.get("pools", stored_pools(result.path)) if is_search else ()
            estimate = Estimate.of(result.score, result.record, entries, pools)
        result.worked_out["estimate"] = estimate
    return cast("Estimate", result.worked_out["estimate"])


def mean_of(parts: Sequence[Estimate]) -> Estimate:
    """Return the mean of several tasks' scores. It has an interval only if every task does.

    The tasks' errors are correlated as far as the tasks share clips.
    """
    if len(parts) == 1:
        return parts[0]
    score = fmean(part.score for part in parts)
    scale = Scale(low=min(part.scale.low or 0 for part in parts))
    units = [part.units for part in parts if part.units]
    if len(units) < len(parts):
        return Estimate(score, scale, None, "a task has none")
    return Estimate(score, scale, mean_units(units))


def full_score_interval(results: Sequence[TaskResult]) -> Interval:
    """Return the 95% interval in which the full score of a result lies, or the mean of several.

    An exact result is its own interval.
    """
    mean = mean_of(
        [
            Estimate.of_result(each)
            if each.record.sample
            else Estimate(each.main_score, each.record.scale, Units.exact())
            for each in results
        ]
    )
    return mean.interval() or Interval(mean.score, mean.scale.low or 0, 1)


def rank_intervals(grid: Sequence[Sequence[Estimate]]) -> list[tuple[int, int]]:
    """Return each run's best and worst possible Borda rank. `grid` has a row of task scores for each run.

    A comparison that the clips do not settle may go either way. A bootstrap of the ranks would give
    narrower intervals, but those miss the truth where models are nearly equal.
    """
    count = len(grid)
    # One wrong comparison can spoil an interval, and it could be against any other run or on any task.
    comparisons = max(count - 1, len(grid[0]))
    least_lead = np.zeros((count, count))
    for column in zip(*grid, strict=True):
        beats = np.array([[a is not b and a.beats(b, comparisons) for b in column] for a in column])
        fewest_points, most_points = beats.sum(axis=1), count - 1 - beats.sum(axis=0)
        lead = fewest_points[:, None] - most_points[None, :]
        least_lead += np.where(beats, np.maximum(lead, 1), lead)
    is_above = least_lead > 0
    for index, row in enumerate(grid):
        # As in a verdict, beating every other run on every task needs no correction for their number.
        others = [other for other in grid if other is not row]
        if all(a.beats(b) for other in others for a, b in zip(row, other, strict=True)):
            is_above[index] = np.arange(count) != index
    return [(1 + int(is_above[:, index].sum()), count - int(is_above[index].sum())) for index in range(count)]
