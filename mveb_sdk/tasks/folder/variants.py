"""The tasks that a folder's columns allow, and the way from each to its problem."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from mveb_sdk.encoders import ProtocolName

if TYPE_CHECKING:
    from mveb_sdk.families.problem import Problem
    from mveb_sdk.tasks.folder.contents import Contents

_DIRECTIONS = ("t2v", "v2t", "t2va", "va2t", "a2v", "v2a", "at2v", "vt2a")


class Variant(NamedTuple):
    suffix: str
    family: str
    category: str


def allowed_variants(has: Collection[str]) -> Iterator[Variant]:
    """`has` holds any of label, pairs, caption, answer, question and sound."""
    media = ("v", "va") if "sound" in has else ("v",)
    if "label" in has:
        yield from (Variant(f"classification.{m}", "classification", f"{m}2c") for m in media)
        yield from (Variant(f"zero-shot.{m}", "zero_shot", f"{m}2t") for m in media)
        yield from (Variant(f"clustering.{m}", "clustering", f"{m}2c") for m in media)
    if "label" in has or "pairs" in has:
        yield from (Variant(f"pairs.{m}", "pair_classification", f"{m}2{m}") for m in media)
    for direction in _DIRECTIONS:
        if ("t" not in direction or "caption" in has) and ("a" not in direction or "sound" in has):
            yield Variant(f"retrieval.{direction}", "retrieval", direction)
    if "answer" in has:
        yield from (Variant(f"qa.{m}", "qa", f"{m}t2t" if "question" in has else f"{m}2t") for m in media)


def build_problem(contents: Contents, family: str, category: str, protocol: ProtocolName) -> Problem:
    # Problems bring numpy and scikit-learn with them, which listing tasks should not wait for.
    from mveb_sdk.tasks.folder import classification, labels, pairs, questions, retrieval

    letters, target = category.split("2")
    match family:
        case "classification":
            return classification.classification(contents, letters)
        case "zero_shot":
            return labels.zero_shot(contents, letters, protocol)
        case "clustering":
            return labels.clustering(contents, letters)
        case "pair_classification":
            return pairs.pair_classification(contents, letters)
        case "retrieval":
            return retrieval.retrieval(contents, letters, target)
        case "qa":
            return questions.question_answering(contents, letters)
