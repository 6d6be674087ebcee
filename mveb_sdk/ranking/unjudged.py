"""How far the hits that nobody has judged could move one model's lead over another."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import log2

import numpy as np

from mveb_sdk.families.problem import POOL_DEPTH, Pool
from mveb_sdk.ranking.bootstrap import Units

_BOUNDED_EXACTLY = f"ndcg_at_{POOL_DEPTH}"


@dataclass(frozen=True)
class Pools:
    """One result's top hits and known grades for each query of a search, and the metric that scores it.

    A query without any grade has not been reached yet, and takes no part in a comparison.
    """

    metric: str
    queries: Sequence[Pool]
    scores: Sequence[float]
    """The scores of the first queries, which are those that have a relevant clip."""

    def has_unjudged(self, other: "Pools") -> bool:
        """Say whether both are of the same queries, and one that was reached has a hit without a grade."""
        pairs = zip(self.queries, other.queries, strict=False)
        is_open = any(pool["grades"] and _unjudged([pool, rival]) for pool, rival in pairs)
        return is_open and len(self.queries) == len(other.queries)

    def least_lead(self, other: "Pools") -> tuple[float, Units]:
        """Return this result's lead over `other` and its units, if each unjudged hit hurts it the most."""
        best_grade = max(grade for pool in self.queries for grade in pool["grades"].values())
        leads = []
        for number, (pool, rival) in enumerate(zip(self.queries, other.queries, strict=True)):
            if pool["grades"] and _unjudged([pool, rival]):
                is_exact = self.metric == _BOUNDED_EXACTLY
                leads.append(_worst_case(pool, rival["top"], best_grade) if is_exact else -1.0)
            elif number < len(self.scores):
                leads.append(self.scores[number] - other.scores[number])
        return float(np.mean(leads)), Units.of_mean(np.array(leads), -1, 1)


@dataclass(frozen=True)
class JudgingProgress:
    """How far the judging of several models' hits has come.

    Attributes
    ----------
    hits
        The number of top hits that any of the models has, summed over the queries.
    judged_hits
        How many of those have a grade.
    queries
        The number of queries.
    judged_queries
        The number of queries whose hits are all judged.
    """

    hits: int
    judged_hits: int
    queries: int
    judged_queries: int

    @classmethod
    def of(cls, results: Sequence[Pools]) -> "JudgingProgress":
        """Count the top hits that any of several results has, and those that are judged.

        Parameters
        ----------
        results
            The `pools` of each result's `Estimate`. They must be of the same queries.

        Returns
        -------
        JudgingProgress
            The counts.
        """
        by_query = list(zip(*(result.queries for result in results), strict=True))
        hits = sum(len({hit for pool in pools for hit in pool["top"]}) for pools in by_query)
        unjudged = [len(_unjudged(pools)) for pools in by_query]
        return cls(hits, hits - sum(unjudged), len(by_query), unjudged.count(0))

    @property
    def is_done(self) -> bool:
        """Whether every hit is judged."""
        return self.judged_hits == self.hits


def _unjudged(pools: Sequence[Pool]) -> set[str]:
    """Return the top hits without a grade, among several results' pools of one query."""
    return {hit for pool in pools for hit in pool["top"] if hit not in pool["grades"]}


def _worst_case(pool: Pool, rival: Sequence[str], best_grade: float) -> float:
    """Return the smallest lead in nDCG that `pool` can have over the hits in `rival`, on one query.

    Any unjudged hit may turn out to have `best_grade`. For each number of such hits, this takes the ones that
    hurt the lead most.
    """
    grades = pool["grades"]
    advantage = dict.fromkeys([*pool["top"], *rival], 0.0)
    for sign, hits in ((1, pool["top"]), (-1, rival)):
        for rank, hit in enumerate(hits):
            advantage[hit] += sign * _discount(rank)
    judged_lead = sum(max(0, grades.get(hit, 0)) * weight for hit, weight in advantage.items())
    unjudged_gains = sorted(best_grade * weight for hit, weight in advantage.items() if hit not in grades)
    relevant = sorted((grade for grade in grades.values() if grade > 0), reverse=True)

    def ideal(added: int) -> float:
        """Return the best possible DCG if `added` more hits have the best grade, or 1 if that is 0."""
        best_first = [*[best_grade] * added, *relevant][:POOL_DEPTH]
        return sum(grade * _discount(rank) for rank, grade in enumerate(best_first)) or 1

    return min(
        lead / ideal(added) for added, lead in enumerate(accumulate(unjudged_gains, initial=judged_lead))
    )


def _discount(rank: int) -> float:
    """Return the weight that DCG gives to a hit at `rank`, which counts from 0."""
    return 1 / log2(rank + 2)
