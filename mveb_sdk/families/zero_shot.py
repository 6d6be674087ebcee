"""Items to match with one text per class, as the paper scored zero-shot."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mveb_sdk.data.item import Item
from mveb_sdk.encoders import Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.errors import DataError
from mveb_sdk.families.classification import class_name
from mveb_sdk.families.common.checks import check_main_score, check_one_each, check_two_classes
from mveb_sdk.families.common.ranking import RankingFamily
from mveb_sdk.families.common.similarity import Corpus, Rows
from mveb_sdk.families.common.subsets import pick, smallest_scoreable, stratified_rows
from mveb_sdk.families.common.trec import score_chunks
from mveb_sdk.families.problem import Prediction, Problem, Scored


def nearest_classes(vectors: Matrix, class_vectors: Matrix, similarity: Similarity) -> Rows:
    """The most similar class for each row. Ties go to the lowest class index."""
    classes = Corpus(class_vectors, similarity)
    return np.concatenate([scores.argmax(axis=1) for scores in score_chunks(vectors, classes)])


@dataclass(frozen=True, kw_only=True)
class ArgmaxProblem(Problem):
    items: Sequence[Item]
    labels: Sequence[int]
    """Positions in `class_texts`."""
    class_texts: Sequence[str]

    def __post_init__(self) -> None:
        check_one_each(items=self.items, labels=self.labels)

    def sides(self) -> Mapping[str, Sequence[Item]]:
        check_two_classes(range(len(self.class_texts)), "the class texts")
        if not any(0 <= label < len(self.class_texts) for label in self.labels):
            raise DataError("No item is labelled with one of the classes. Check the labels.")
        return {"query": self.items, "document": [Item(text=text) for text in self.class_texts]}

    def score(self, vectors: Mapping[str, Matrix], similarity: Similarity, main_score: str) -> Scored:
        nearest = nearest_classes(vectors["query"], vectors["document"], similarity).tolist()
        predictions = [
            Prediction(
                id=str(row),
                item=item,
                expected=class_name(self.class_texts, label),
                predicted=self.class_texts[guess],
                score=float(guess == label),
            )
            for row, (item, label, guess) in enumerate(zip(self.items, self.labels, nearest, strict=True))
        ]
        metrics = {"accuracy": sum(prediction.score for prediction in predictions) / len(predictions)}
        check_main_score(main_score, metrics)
        return Scored(metrics, predictions)

    def limited(self, size: int, seed: int) -> Self:
        return smallest_scoreable(self, self._subset, size, seed, len(self.labels))

    def _subset(self, size: int, seed: int) -> Self:
        return self._with_rows(stratified_rows(self.labels, size, seed))

    def without(self, is_bad: Callable[[Item], bool]) -> Self:
        return self._with_rows([row for row, item in enumerate(self.items) if not is_bad(item)])

    def _with_rows(self, rows: Sequence[int]) -> Self:
        return replace(self, items=pick(self.items, rows), labels=pick(self.labels, rows))


class ZeroShot(RankingFamily):
    name = "zero_shot"
    title = "Zero-shot"
    mteb_type = "VideoZeroshotClassification"
