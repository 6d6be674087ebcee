"""Vectors that cannot tell a task's inputs apart. Their score would come from the order of ties."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from statistics import fmean

import numpy as np

from mveb_sdk.embedders.embedder import Embedding, Key
from mveb_sdk.encoders import ModelSpec, Similarity
from mveb_sdk.encoders.dispatch import Matrix, unit
from mveb_sdk.families.metric import class_mean
from mveb_sdk.families.problem import Problem, Scored
from mveb_sdk.families.scoring.ranking import RankingProblem
from mveb_sdk.families.scoring.similarity import paired
from mveb_sdk.runner.plan import Side
from mveb_sdk.runner.sizes import Size

_NEARLY_ALL = 0.9
_SAME_VECTOR, _SAME_SIMILARITY = 1e-5, 2.5e-7
_GOOD_IN_EVERY_CLASS = 0.75
_MOST_ROWS, _MOST_QUERIES = 2000, 50


def _spread(count: int, most: int) -> list[int]:
    return list(range(0, count, count // most + 1))


def find_collapse(
    problem: Problem,
    sides: Mapping[str, Side],
    vectors: Mapping[Key, Embedding],
    matrices: Mapping[str, Matrix],
    spec: ModelSpec,
    scored: Scored,
    has_unit_length: bool,
    size: Size,
) -> str | None:
    """What the model does, if at this size a modality's inputs share a vector or all similarities tie."""

    def share_alike(own: Sequence[Matrix]) -> float:
        """The share of them that are one and the same vector, where that is most of them."""
        returned = np.stack([own[index] for index in _spread(len(own), _MOST_ROWS)])
        some = size.applied({"": unit(returned) if has_unit_length else returned}, spec.similarity)[0][""]
        middle = np.median(some, axis=0)
        return float(np.mean(np.abs(some - middle).max(axis=1) <= _rounding(returned) * np.abs(middle).max()))

    for side in sides.values():
        if fault := _one_vector(side, vectors, share_alike, _is_good_in_every_class(scored)):
            return f"returned one and the same vector for {fault}"
    if _similarities_tie(problem, *size.applied(matrices, spec.similarity)):
        return (
            "finds nearly every query equally similar to all that it ranks, so the order of the rows would "
            "decide the score. Are both sides' vectors in one space?"
        )
    return None


def _rounding(vectors: Matrix) -> float:
    """The last bit of the narrowest type that holds these values, as a share of their size."""
    values = vectors.astype(np.float32)
    if not (values.view(np.uint32) & 0xFFFF).any():
        return 2**-7  # bfloat16
    with np.errstate(over="ignore"):
        return 2**-10 if np.array_equal(values.astype(np.float16), values) else _SAME_VECTOR


def _one_vector(
    side: Side,
    vectors: Mapping[Key, Embedding],
    share_alike: Callable[[Sequence[Matrix]], float],
    scores_well: bool,
) -> str | None:
    """Each modality is judged alone, and files that decode alike count once."""
    by_content: dict[str, dict[Hashable, Matrix]] = {}
    for item, keys in zip(side.items, side.keys, strict=True):
        names = item.modalities if len(keys) > 1 else ["+".join(item.modalities)]
        for name, key in zip(names, keys, strict=True):
            content = key if "text" in name else vectors[key].facts.checksums or key
            by_content.setdefault(name, {})[content] = vectors[key].vector
    # Clips may rightly share one sound track or one picture, as long as the rest tells them apart.
    count = len(set(side.keys))
    decodes_alike = count > 1 and all(len(own) == 1 for own in by_content.values())
    if decodes_alike and share_alike([vectors[keys[0]].vector for keys in side.keys]) == 1:
        name = "+".join(by_content)
        return f"all {count} different {name} inputs, such as {side.items[0]}. Their media decodes alike"
    for name, own in by_content.items():
        share = share_alike(list(own.values())) if len(own) > 1 else 0
        if share == 1 and len(own) <= _MOST_ROWS:
            return (
                f"all {len(own)} different {name} inputs, such as {side.items[0]}. It may not be reading them"
            )
        if share >= _NEARLY_ALL and (name == "text" or not scores_well):
            return (
                f"{share:.0%} of the different {name} inputs, so ties would decide the score. "
                "It may have collapsed in training"
            )
    return None


def _is_good_in_every_class(scored: Scored) -> bool:
    """A model that is right gives one vector to nearly all clips where nearly all show the same."""
    rows = scored.predictions
    expected = [row.expected for row in rows]
    return (
        len(set(expected)) > 1 and class_mean(expected, [row.score for row in rows]) >= _GOOD_IN_EVERY_CLASS
    )


def _similarities_tie(problem: Problem, vectors: Mapping[str, Matrix], similarity: Similarity) -> bool:
    """Whether nearly every query is equally similar to all that it ranks."""
    if vectors.keys() != {"query", "document"}:
        return False
    queries, ties = vectors["query"], []
    rows = _spread(len(queries), _MOST_QUERIES)
    pools: Mapping[int, Sequence[int]] = dict.fromkeys(rows, range(len(vectors["document"])))
    if isinstance(problem, RankingProblem):
        pools = problem.pools(rows)
    for row, pool in pools.items():
        documents = vectors["document"][[pool[index] for index in _spread(len(pool), _MOST_ROWS)]]
        if len(documents) > 1:
            scores = paired(np.broadcast_to(queries[row], documents.shape), documents, similarity)
            scale = 1 if similarity == "cosine" else np.abs(scores).max()
            ties.append(np.ptp(scores) <= _SAME_SIMILARITY * scale)
    return bool(ties) and fmean(ties) >= _NEARLY_ALL
