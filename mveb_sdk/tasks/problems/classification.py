"""Labelled items for a few-shot probe."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mveb_sdk.encoders import Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.errors import DataError
from mveb_sdk.scoring.classification import Experiment, cross_validation, held_out, score_classification
from mveb_sdk.tasks.item import Item
from mveb_sdk.tasks.problem import Prediction, Problem, Scored, SideName
from mveb_sdk.tasks.problems.checks import check_main_score, check_one_each, check_two_classes
from mveb_sdk.tasks.problems.subsets import pick, smallest_scoreable, stratified_rows


def class_name(class_names: Sequence[str], label: int) -> str:
    # Hub data may hold a label without a name, such as -1, which the reference scores as a class.
    return class_names[label] if 0 <= label < len(class_names) else str(label)


@dataclass(frozen=True, kw_only=True)
class ClassificationProblem(Problem):
    test: Sequence[Item]
    test_labels: Sequence[int]
    class_names: Sequence[str]
    train: Sequence[Item] | None = None
    """`None` for cross-validation on `test`."""
    train_labels: Sequence[int] | None = None
    samples_per_label: int = 8
    n_experiments: int = 10
    n_folds: int = 5

    def __post_init__(self) -> None:
        check_one_each(items=self.test, labels=self.test_labels)
        check_one_each(items=self.train or (), labels=self._train_labels)

    @cached_property
    def _experiments(self) -> list[Experiment]:
        if self.train is not None:
            check_two_classes(self.test_labels, "the test split")
            check_two_classes(self._train_labels, "the training split")
            if set(self._train_labels).isdisjoint(self.test_labels):
                raise DataError("No class of the test split is in the training split. Check the labels.")
            labels = np.array(self._train_labels)
            return held_out(labels, len(self.test), self.samples_per_label, self.n_experiments)
        check_two_classes(self.test_labels, "the data")
        if len(self.test) < self.n_folds:
            raise DataError(
                f"Cross-validation needs an item for each of its {self.n_folds} folds, and there are only "
                f"{len(self.test)}. Add items, or give a training split."
            )
        if len(set(self.test_labels)) == len(self.test):
            raise DataError(
                "Each class has one item, so none can be learnt and tested. Add items to the classes."
            )
        labels = np.array(self.test_labels)
        experiments = cross_validation(labels, self.samples_per_label, self.n_folds)
        for fold, experiment in enumerate(experiments, start=1):
            check_two_classes(labels[experiment.train], f"the training items of fold {fold}")
        return experiments

    @property
    def _train_labels(self) -> Sequence[int]:
        return () if self.train_labels is None else self.train_labels

    @cached_property
    def _drawn(self) -> list[int]:
        return sorted({row for experiment in self._experiments for row in experiment.train.tolist()})

    def sides(self) -> Mapping[SideName, Sequence[Item]]:
        drawn = self._drawn  # raises if the items cannot be scored
        if self.train is None:
            return {"test": self.test}
        return {"train": pick(self.train, drawn), "test": self.test}

    def score(self, vectors: Mapping[SideName, Matrix], similarity: Similarity, main_score: str) -> Scored:
        test, test_labels = vectors["test"], np.array(self.test_labels)
        train, train_labels, experiments = test, test_labels, self._experiments
        if self.train is not None:
            train, train_labels = vectors["train"], np.array(pick(self._train_labels, self._drawn))
            experiments = [replace(e, train=np.searchsorted(self._drawn, e.train)) for e in experiments]
        metrics, predicted = score_classification(train, train_labels, test, test_labels, experiments)
        check_main_score(main_score, metrics)

        votes: list[Counter[int]] = [Counter() for _ in self.test]
        folds = {}
        for fold, (experiment, labels) in enumerate(zip(experiments, predicted, strict=True)):
            for row, label in zip(experiment.test.tolist(), labels.tolist(), strict=True):
                votes[row][label] += 1
                folds[row] = fold
        predictions = [
            Prediction(
                id=str(row),
                item=item,
                expected=class_name(self.class_names, label),
                predicted=class_name(self.class_names, votes[row].most_common(1)[0][0]),
                score=votes[row][label] / votes[row].total(),
                detail={"stratum": folds[row]} if self.train is None else None,
            )
            for row, (item, label) in enumerate(zip(self.test, self.test_labels, strict=True))
        ]
        return Scored(metrics, predictions)

    def limited(self, size: int, seed: int) -> Self:
        return smallest_scoreable(
            self, self._subset, size, seed, max(len(self.test), len(self._train_labels))
        )

    def _subset(self, size: int, seed: int) -> Self:
        test = stratified_rows(self.test_labels, size, seed, least=2 if self.train is None else 1)
        tested = set(pick(self.test_labels, test))
        eligible = [row for row, label in enumerate(self._train_labels) if label in tested]
        train = stratified_rows(pick(self._train_labels, eligible), size, seed)
        return self._with_rows(test, pick(eligible, train))

    def without(self, is_bad: Callable[[Item], bool]) -> Self:
        test, train = (
            [row for row, item in enumerate(items) if not is_bad(item)]
            for items in (self.test, self.train or ())
        )
        return self._with_rows(test, train)

    def _with_rows(self, test: Sequence[int], train: Sequence[int]) -> Self:
        problem = replace(self, test=pick(self.test, test), test_labels=pick(self.test_labels, test))
        if self.train is None:
            return problem
        return replace(problem, train=pick(self.train, train), train_labels=pick(self._train_labels, train))
