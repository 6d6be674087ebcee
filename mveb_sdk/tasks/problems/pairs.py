"""Pairs of items that match or do not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mveb_sdk.encoders import Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.errors import DataError
from mveb_sdk.scoring.pairs import concordance, decisions, score_pairs
from mveb_sdk.tasks.item import Item
from mveb_sdk.tasks.problem import Prediction, Problem, Scored, SideName
from mveb_sdk.tasks.problems.checks import check_main_score, check_one_each
from mveb_sdk.tasks.problems.subsets import pick, smallest_scoreable, stratified_rows

_ANSWERS = ("no match", "match")


@dataclass(frozen=True, kw_only=True)
class PairProblem(Problem):
    left: Sequence[Item]
    right: Sequence[Item]
    labels: Sequence[int]
    """1 for a match, 0 otherwise."""

    def __post_init__(self) -> None:
        check_one_each(**{"left items": self.left, "right items": self.right, "labels": self.labels})

    def sides(self) -> Mapping[SideName, Sequence[Item]]:
        if others := set(self.labels) - {0, 1}:
            raise DataError(f"A pair is labelled {others.pop()!r}. Use 1 for a match and 0 otherwise.")
        if missing := {0, 1} - set(self.labels):
            raise DataError(
                f"No pair is labelled {max(missing)}, and a score needs both labels. Add such pairs."
            )
        return {"left": self.left, "right": self.right}

    def score(self, vectors: Mapping[SideName, Matrix], similarity: Similarity, main_score: str) -> Scored:
        matches = np.array(self.labels) == 1
        separation = score_pairs(vectors["left"], vectors["right"], matches, similarity)
        check_main_score(main_score, separation.metrics)
        best = separation.scores[max(separation.scores, key=lambda name: separation.metrics[f"{name}_ap"])]
        called, ordered = decisions(best, matches), concordance(best, matches)
        predictions = [
            Prediction(
                id=str(row),
                item=left,
                other=right,
                expected=_ANSWERS[int(label)],
                predicted=_ANSWERS[int(called[row])],
                score=float(ordered[row]),
                detail={
                    "label": int(label),
                    "scores": {name: float(scores[row]) for name, scores in separation.scores.items()},
                },
            )
            for row, (left, right, label) in enumerate(zip(self.left, self.right, self.labels, strict=True))
        ]
        return Scored(separation.metrics, predictions)

    def limited(self, size: int, seed: int) -> Self:
        return smallest_scoreable(self, self._subset, size, seed, len(self.labels))

    def _subset(self, size: int, seed: int) -> Self:
        return self._with_rows(stratified_rows(self.labels, size, seed))

    def without(self, is_bad: Callable[[Item], bool]) -> Self:
        pairs = enumerate(zip(self.left, self.right, strict=True))
        return self._with_rows([row for row, pair in pairs if not any(map(is_bad, pair))])

    def _with_rows(self, rows: Sequence[int]) -> Self:
        return replace(
            self, left=pick(self.left, rows), right=pick(self.right, rows), labels=pick(self.labels, rows)
        )
