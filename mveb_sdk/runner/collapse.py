"""Vectors that cannot tell a task's inputs apart. Their score would come from the order of ties."""

from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean

import numpy as np

from mveb_sdk.embedders.embedder import Embedding, Key
from mveb_sdk.encoders import ModelSpec, Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.errors import ModelError
from mveb_sdk.families.problem import Problem, Scored
from mveb_sdk.families.scoring.ranking import RankingProblem
from mveb_sdk.families.scoring.similarity import paired
from mveb_sdk.runner.plan import Side

_NEARLY_ALL = 0.9
_SAME_VECTOR, _SAME_SIMILARITY = 1e-5, 2.5e-7
_GOOD_IN_EVERY_CLASS = 0.75
_MOST_ROWS, _MOST_QUERIES = 2000, 50


def _spread(count: int, most: int) -> list[int]:
    return list(range(0, count, count // most + 1))


def refuse_collapse(
    problem: Problem,
    sides: Mapping[str, Side],
    vectors: Mapping[Key, Embedding],
    matrices: Mapping[str, Matrix],
    spec: ModelSpec,
    scored: Scored,
) -> None:
    """Raises `ModelError` if the inputs of a modality share a vector, or if all similarities tie."""
    for side in sides.values():
        _refuse_one_vector(side, vectors, spec, scored)
    if similarities_tie(problem, matrices, spec.similarity):
        raise ModelError(
            f"{spec.name} finds nearly every query equally similar to all that it ranks, so the order of "
            "the rows would decide the score. Are both sides' vectors in one space?"
        )


def _refuse_one_vector(side: Side, vectors: Mapping[Key, Embedding], spec: ModelSpec, scored: Scored) -> None:
    """Each modality is judged alone, and files that decode alike count once."""
    by_content: dict[str, dict[Hashable, Matrix]] = {}
    for item, keys in zip(side.items, side.keys, strict=True):
        names = item.modalities if len(keys) > 1 else ["+".join(item.modalities)]
        for name, key in zip(names, keys, strict=True):
            content = key if "text" in name else vectors[key].facts.checksums or key
            by_content.setdefault(name, {})[content] = vectors[key].vector
    start = f"{spec.name} returned one and the same vector for"
    # Clips may rightly share one sound track or one picture, as long as the rest tells them apart.
    count = len(set(side.keys))
    decodes_alike = count > 1 and all(len(own) == 1 for own in by_content.values())
    if decodes_alike and _share_alike([vectors[keys[0]].vector for keys in side.keys]) == 1:
        raise ModelError(
            f"{start} all {count} different {'+'.join(by_content)} inputs, such as {side.items[0]}. "
            "Their media decodes alike"
        )
    for name, own in by_content.items():
        share = _share_alike(list(own.values())) if len(own) > 1 else 0
        if share == 1 and len(own) <= _MOST_ROWS:
            raise ModelError(
                f"{start} all {len(own)} different {name} inputs, such as {side.items[0]}. "
                "It may not be reading them"
            )
        if share >= _NEARLY_ALL and (name == "text" or not _tells_classes_apart(scored)):
            raise ModelError(
                f"{start} {share:.0%} of the different {name} inputs, so ties would decide the score. "
                "It may have collapsed in training"
            )


def _share_alike(vectors: Sequence[Matrix]) -> float:
    """The share of them that are one and the same vector, where that is most of them."""
    some = np.stack([vectors[index] for index in _spread(len(vectors), _MOST_ROWS)])
    middle = np.median(some, axis=0)
    return float(np.mean(np.abs(some - middle).max(axis=1) <= _SAME_VECTOR * np.abs(middle).max()))


def _tells_classes_apart(scored: Scored) -> bool:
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
