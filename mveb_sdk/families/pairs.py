"""Pairs of items that match or do not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.data.item import Item
from mveb_sdk.encoders import Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.errors import DataError
from mveb_sdk.families.common.checks import check_main_score, check_one_each
from mveb_sdk.families.common.similarity import paired, unit
from mveb_sdk.families.common.subsets import pick, smallest_scoreable, stratified_rows
from mveb_sdk.families.family import Family
from mveb_sdk.families.metric import Metric, Statistic, details
from mveb_sdk.families.problem import Prediction, Problem, Scored

Flags = NDArray[np.bool_]

_METRICS = ("accuracy", "f1", "precision", "recall", "ap")
_PAIRS_PER_CHUNK = 512


@dataclass(frozen=True)
class Separation:
    metrics: dict[str, float]
    scores: dict[str, Matrix]
    """Each pair's score under each similarity."""


def _similarities(left: Matrix, right: Matrix, similarity: Similarity) -> dict[str, Matrix]:
    return {
        "similarity": paired(left, right, similarity),
        # By way of the distance, as in the reference: a vector paired with itself scores exactly 1.
        "cosine": 1 - np.square(unit(left) - unit(right)).sum(axis=1) / 2,
        "manhattan": -np.abs(left - right).sum(axis=1),
        "euclidean": -np.linalg.norm(left - right, axis=1),
        "dot": np.vecdot(left, right),
    }


def score_pairs(left: Matrix, right: Matrix, matches: Flags, similarity: Similarity) -> Separation:
    chunks = [
        _similarities(
            left[start : start + _PAIRS_PER_CHUNK], right[start : start + _PAIRS_PER_CHUNK], similarity
        )
        for start in range(0, len(left), _PAIRS_PER_CHUNK)
    ]
    scores = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    metrics = {
        f"{name}_{metric}": value
        for name, values in scores.items()
        for metric, value in zip(_METRICS, _at_best_cuts(values, matches), strict=True)
    }
    best = {f"max_{metric}": max(metrics[f"{name}_{metric}"] for name in scores) for metric in _METRICS}
    return Separation(metrics | best, scores)


def _cuts(scores: Matrix, matches: Flags, weights: Matrix) -> tuple[Matrix, Matrix]:
    """The weight of the matches, and of all pairs, down to each distinct score."""
    order = np.argsort(-scores, kind="stable")
    last_of_score = np.append(np.diff(scores[order]) != 0, True)
    weights = weights[..., order]
    hits = np.cumsum(weights * matches[order], axis=-1)
    return hits[..., last_of_score], np.cumsum(weights, axis=-1)[..., last_of_score]


def average_precision(scores: Matrix, matches: Flags, weights: Matrix | None = None) -> Matrix:
    """Step-wise, tied scores forming one threshold. One value for each line of positive `weights`."""
    hits, taken = _cuts(scores, matches, np.ones(len(scores)) if weights is None else weights)
    area: Matrix = np.sum(np.diff(hits, prepend=0) * hits / taken, axis=-1) / hits[..., -1]
    return area


def _at_best_cuts(scores: Matrix, matches: Flags) -> tuple[float, ...]:
    hits, taken = _cuts(scores, matches, np.ones(len(scores)))
    others = taken[-1] - hits[-1]
    accuracy = max(others, np.max(hits + others - (taken - hits))) / len(scores)
    precision, recall = hits / taken, hits / hits[-1]
    f1 = 2 * precision * recall / np.where(hits > 0, precision + recall, 1)
    cut = f1.argmax()
    return tuple(
        map(float, (accuracy, f1[cut], precision[cut], recall[cut], average_precision(scores, matches)))
    )


def decisions(scores: Matrix, matches: Flags) -> Flags:
    """Which pairs the most accurate threshold calls a match."""
    hits, taken = _cuts(scores, matches, np.ones(len(scores)))
    thresholds = np.concatenate(([np.inf], np.unique(scores)[::-1]))
    is_above: Flags = scores >= thresholds[np.append(0, 2 * hits - taken).argmax()]
    return is_above


def concordance(scores: Matrix, matches: Flags) -> Matrix:
    """For each pair, the share of pairs with the other label that it is rightly ordered against."""

    def share_below(among: Flags) -> Matrix:
        ordered = np.sort(scores[among])
        return (ordered.searchsorted(scores) + ordered.searchsorted(scores, "right")) / 2 / len(ordered)

    return np.where(matches, share_below(~matches), 1 - share_below(matches))


_ANSWERS = ("no match", "match")


@dataclass(frozen=True, kw_only=True)
class PairProblem(Problem):
    left: Sequence[Item]
    right: Sequence[Item]
    labels: Sequence[int]
    """1 for a match, 0 otherwise."""

    def __post_init__(self) -> None:
        check_one_each(**{"left items": self.left, "right items": self.right, "labels": self.labels})

    def sides(self) -> Mapping[str, Sequence[Item]]:
        if others := set(self.labels) - {0, 1}:
            raise DataError(f"A pair is labelled {others.pop()!r}. Use 1 for a match and 0 otherwise.")
        if missing := {0, 1} - set(self.labels):
            raise DataError(
                f"No pair is labelled {max(missing)}, and a score needs both labels. Add such pairs."
            )
        return {"left": self.left, "right": self.right}

    def score(self, vectors: Mapping[str, Matrix], similarity: Similarity, main_score: str) -> Scored:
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


def _reweighted_ap(rows: Sequence[Prediction], function: str) -> Statistic:
    matches, scores = np.array(details(rows, "label")) == 1, details(rows, "scores")
    names = list(scores[0]) if function == "max" else [function]
    columns = [np.array([each[name] for each in scores]) for name in names]
    return lambda weights, _: np.max(
        [average_precision(column, matches, weights) for column in columns], axis=0
    )


class PairClassification(Family):
    name = "pair_classification"
    title = "Pairs"
    instruction = "Retrieve text that are semantically similar to the given text."
    mteb_type = "VideoPairClassification"
    metrics = tuple(
        Metric(
            f"{function}_{name}",
            statistic=partial(_reweighted_ap, function=function) if name == "ap" else None,
        )
        for function in ("max", "similarity", "cosine", "dot", "manhattan", "euclidean")
        for name in reversed(_METRICS)
    )
