"""How far the hits that nobody has judged could move one model's lead over another."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import log2, sqrt

import numpy as np

from mveb_sdk.families.problem import POOL_DEPTH, Pool

_BOUNDED_EXACTLY = f"ndcg_at_{POOL_DEPTH}"


@dataclass(frozen=True)
class Pools:
    """One result's."""

    metric: str
    queries: Sequence[Pool]

    def unjudged(self, other: "Pools") -> int:
        """How many hits of either have no grade."""
        pairs = zip(self.queries, other.queries, strict=True)
        return sum(len({*own["top"], *theirs["top"]} - own["grades"].keys()) for own, theirs in pairs)

    def least_lead(self, other: "Pools", low: float, confidence: float) -> float:
        """The lower end of the lead's interval, if each unjudged hit turns out as is worst for it.

        `low` is that end where they all count as not relevant.
        """
        from scipy.special import stdtrit

        pairs = list(zip(self.queries, other.queries, strict=True))
        scored = sum(max(own["grades"].values(), default=0) > 0 for own, _ in pairs)
        if self.metric != _BOUNDED_EXACTLY:
            at_stake = sum(not set(theirs["top"]) <= own["grades"].keys() for own, theirs in pairs)
            return max(-1.0, low - at_stake / scored)
        best_grade = max(grade for own, _ in pairs for grade in own["grades"].values())
        leads = np.array([_worst_case(own, theirs["top"], best_grade) for own, theirs in pairs])
        if len(leads) < 2:
            return -1.0
        reach = stdtrit(len(leads) - 1, (1 + confidence) / 2) * leads.std(ddof=1) / sqrt(len(leads))
        # Scores are means over the queries that have a relevant clip.
        return max(-1.0, min(low, float(leads.mean() - reach) * len(leads) / scored))


def _worst_case(own: Pool, rival: Sequence[str], best_grade: float) -> float:
    """The least lead in nDCG. For each number of further relevant hits, it takes those that hurt the most."""
    grades = own["grades"]
    advantage = dict.fromkeys([*own["top"], *rival], 0.0)
    for sign, hits in ((1, own["top"]), (-1, rival)):
        for rank, hit in enumerate(hits):
            advantage[hit] += sign * _discount(rank)
    known = sum(max(0, grades.get(hit, 0)) * weight for hit, weight in advantage.items())
    open_gains = sorted(best_grade * weight for hit, weight in advantage.items() if hit not in grades)
    relevant = sorted((grade for grade in grades.values() if grade > 0), reverse=True)

    def ideal(added: int) -> float:
        best_first = [*[best_grade] * added, *relevant][:POOL_DEPTH]
        return sum(grade * _discount(rank) for rank, grade in enumerate(best_first)) or 1

    return min(lead / ideal(added) for added, lead in enumerate(accumulate(open_gains, initial=known)))


def _discount(rank: int) -> float:
    return 1 / log2(rank + 2)
