"""Labels that a model's vectors speak against.

A clip's evidence for a class is its likeness to the class's other clips, and to the class's text. The weight
of each, and the share of wrong labels, are fitted to the labels. So a model that knows nothing doubts none.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.preprocessing import normalize

Scores = NDArray[np.float32]

_SHARES_WRONG = (0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2)
_LEAST_VARIANCE = 0.01
_LUCK = 4
"""Standard errors of the own class's lead that are not trusted."""
_LEAST_DOUBT = 0.5


class Suspect(NamedTuple):
    row: int
    suggested: int
    doubt: float


def suspects(
    vectors: Scores, labels: Sequence[int], groups: Sequence[Hashable], text_scores: Scores | None
) -> list[Suspect]:
    """The most doubtful first. `text_scores` has a column a class. No clip vouches for its own group."""
    given, classes = np.array(labels), max(labels) + 1
    likeness, has_peers = _likeness_to_classes(vectors, given, groups)
    kinds = [likeness] if text_scores is None else [likeness, text_scores[:, :classes]]
    centred = [scores - scores.mean(1, keepdims=True) for scores in kinds]
    evidence = np.stack([scores / (scores.std() or 1) for scores in centred], -1)
    judged = np.flatnonzero(has_peers | (text_scores is not None))
    if classes < 2 or not len(judged):
        return []
    evidence, given = evidence[judged], given[judged]
    scores = evidence @ _discriminant(evidence, given)
    belief = softmax(scores.astype(np.float64), 1)[np.arange(len(judged)), given]
    share_wrong = max(_SHARES_WRONG, key=lambda share: np.log(sum(_odds(belief, share, classes))).sum())
    right, wrong = _odds(belief, share_wrong, classes)
    scores[np.arange(len(judged)), given] = -np.inf
    doubts = wrong / (right + wrong)
    return [
        Suspect(int(judged[n]), int(scores[n].argmax()), float(doubts[n]))
        for n in np.argsort(right / wrong.clip(1e-300), kind="stable")
        if doubts[n] > _LEAST_DOUBT
    ]


def _discriminant(evidence: Scores, labels: NDArray[np.intp]) -> Scores:
    """Fisher's weights for telling a clip's own class from the others. For normal scores, log odds."""
    is_own = labels[:, None] == np.arange(evidence.shape[1])
    own, others = evidence[is_own], evidence[~is_own]
    residuals = np.vstack([own - own.mean(0), others - others.mean(0)])
    spread = residuals.T @ residuals / len(residuals) + _LEAST_VARIANCE * np.eye(evidence.shape[2])
    lead = own.mean(0) - others.mean(0) - _LUCK * np.sqrt(spread.diagonal() / len(own))
    weights: Scores = np.linalg.solve(spread, lead.clip(0)).clip(0).astype(np.float32)
    return weights


def _odds(belief: Scores, share_wrong: float, classes: int) -> tuple[Scores, Scores]:
    """How likely each label is by being right, and by being wrong, given the model's belief in it."""
    return (1 - share_wrong) * belief, share_wrong * (1 - belief) / (classes - 1)


def _likeness_to_classes(
    vectors: Scores, labels: NDArray[np.intp], groups: Sequence[Hashable]
) -> tuple[Scores, NDArray[np.bool_]]:
    """The cosine with each class's mean outside the clip's group, and whether its own class has one."""
    points = normalize(vectors)
    points = normalize(points - points.mean(0))
    counts = np.bincount(labels)
    sums = np.zeros((len(counts), points.shape[1]), np.float32)
    sizes = Counter(zip(groups, labels, strict=True))  # a group counts once in a class
    shares = points / np.array([[sizes[key]] for key in zip(groups, labels, strict=True)], np.float32)
    np.add.at(sums, labels, shares)
    likeness, has_peers = points @ normalize(sums).T, np.ones(len(points), bool)
    members: dict[Hashable, list[int]] = {}
    for row, group in enumerate(groups):
        members.setdefault(group, []).append(row)
    for rows in map(np.array, members.values()):
        for label in np.unique(labels[rows]):
            own = rows[labels[rows] == label]
            has_peers[own] = len(own) < counts[label]
            rest = sums[label] - shares[own].sum(0)
            likeness[rows, label] = has_peers[own[0]] * (points[rows] @ rest) / (np.linalg.norm(rest) or 1)
    return likeness, has_peers
