"""Labelled items that k-means should put together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mveb_sdk.encoders import Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.errors import DataError
from mveb_sdk.scoring.clustering import cluster_majorities, score_clustering
from mveb_sdk.tasks.item import Item
from mveb_sdk.tasks.problem import Prediction, Problem, Scored, SideName
from mveb_sdk.tasks.problems.checks import check_main_score, check_one_each, check_two_classes
from mveb_sdk.tasks.problems.classification import class_name
from mveb_sdk.tasks.problems.subsets import pick, smallest_scoreable, stratified_rows


@dataclass(frozen=True, kw_only=True)
class ClusteringProblem(Problem):
    items: Sequence[Item]
    labels: Sequence[int]
    """An item labelled -1 is left out."""
    class_names: Sequence[str]

    def __post_init__(self) -> None:
        check_one_each(items=self.items, labels=self.labels)

    @property
    def _labelled(self) -> list[int]:
        return [row for row, label in enumerate(self.labels) if label != -1]

    def sides(self) -> Mapping[SideName, Sequence[Item]]:
        labels = pick(self.labels, self._labelled)
        check_two_classes(labels, "the data")
        if len(set(labels)) == len(labels):
            raise DataError("Each class has one item, so any model would score 1. Add items to the classes.")
        return {"test": pick(self.items, self._labelled)}

    def score(self, vectors: Mapping[SideName, Matrix], similarity: Similarity, main_score: str) -> Scored:
        rows = self._labelled
        labels = np.array(pick(self.labels, rows))
        clustered = score_clustering(vectors["test"], labels)
        check_main_score(main_score, clustered.metrics)
        majorities, purities = cluster_majorities(clustered.clusters, labels)
        clusters = clustered.clusters.T.tolist()
        predictions = [
            Prediction(
                id=str(row),
                item=self.items[row],
                expected=class_name(self.class_names, self.labels[row]),
                predicted=class_name(self.class_names, int(majorities[nth])),
                score=float(purities[nth]),
                detail={"label": int(labels[nth]), "clusters": clusters[nth]},
            )
            for nth, row in enumerate(rows)
        ]
        return Scored(clustered.metrics, predictions)

    def limited(self, size: int, seed: int) -> Self:
        return smallest_scoreable(self, self._subset, size, seed, len(self._labelled))

    def _subset(self, size: int, seed: int) -> Self:
        rows = self._labelled
        return self._with_rows(pick(rows, stratified_rows(pick(self.labels, rows), size, seed, least=2)))

    def without(self, is_bad: Callable[[Item], bool]) -> Self:
        return self._with_rows([row for row, item in enumerate(self.items) if not is_bad(item)])

    def _with_rows(self, rows: Sequence[int]) -> Self:
        return replace(self, items=pick(self.items, rows), labels=pick(self.labels, rows))
