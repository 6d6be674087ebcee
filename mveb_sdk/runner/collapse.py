"""Vectors that cannot tell a task's inputs apart. Their score would come from the order of ties."""

from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean

import numpy as np

from mveb_sdk.encoders import Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.families.problem import Problem, Scored
from mveb_sdk.families.scoring.ranking import RankingProblem
from mveb_sdk.families.scoring.similarity import paired

_NEARLY_ALL = 0.9
_SAME_VECTOR, _SAME_SIMILARITY = 1e-5, 2.5e-7
_GOOD_IN_EVERY_CLASS = 0.75
_MOST_ROWS, _MOST_QUERIES = 2000, 50


def _spread(count: int, most: int) -> list[int]:
    return list(range(0, count, count // most + 1))


def share_alike(vectors: Sequence[Matrix], contents: Sequence[Hashable]) -> float | None:
    """The share of different inputs that have one and the same vector, if that is nearly all."""
    rows = list({content: row for row, content in enumerate(contents)}.values())
    some = np.stack([vectors[rows[index]] for index in _spread(len(rows), _MOST_ROWS)])
    middle = np.median(some, axis=0)
    share = float(np.mean(np.abs(some - middle).max(axis=1) <= _SAME_VECTOR * np.abs(middle).max()))
    return share if len(some) > 1 and share >= _NEARLY_ALL else None


def tells_classes_apart(scored: Scored) -> bool:
    """A model that names classes rightly gives one vector to nearly all clips where one class has them."""
    by_class: dict[Hashable, list[float]] = {}
    for prediction in scored.predictions:
        by_class.setdefault(prediction.expected, []).append(prediction.score)
    scores = [fmean(own) for own in by_class.values()]
    is_one_class_most = 2 * max(map(len, by_class.values()), default=0) >= len(scored.predictions)
    return len(scores) > 1 and is_one_class_most and fmean(scores) >= _GOOD_IN_EVERY_CLASS


def similarities_tie(problem: Problem, vectors: Mapping[str, Matrix], similarity: Similarity) -> bool:
    """Whether nearly every query is equally similar to all that it ranks."""
    if not isinstance(problem, RankingProblem):
        return False
    queries, ties = vectors["query"], []
    for row, pool in problem.pools(_spread(len(queries), _MOST_QUERIES)).items():
        documents = vectors["document"][[pool[index] for index in _spread(len(pool), _MOST_ROWS)]]
        if len(documents) > 1:
            scores = paired(np.broadcast_to(queries[row], documents.shape), documents, similarity)
            scale = 1 if similarity == "cosine" else np.abs(scores).max()
            ties.append(np.ptp(scores) <= _SAME_SIMILARITY * scale)
    return bool(ties) and fmean(ties) >= _NEARLY_ALL
