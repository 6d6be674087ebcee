"""Labelled items for a few-shot probe."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mveb_sdk.data.item import Item
from mveb_sdk.encoders import Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.errors import DataError
from mveb_sdk.families.common.checks import check_main_score, check_one_each, check_two_classes
from mveb_sdk.families.common.similarity import Rows
from mveb_sdk.families.common.subsets import pick, smallest_scoreable, stratified_rows
from mveb_sdk.families.family import Family
from mveb_sdk.families.metric import Metric
from mveb_sdk.families.pairs import average_precision
from mveb_sdk.families.problem import SEED, Prediction, Problem, Scored


@dataclass(frozen=True)
class Experiment:
    train: Rows
    """In the order drawn, which is the order of fitting."""
    test: Rows


def held_out(train_labels: Rows, test_size: int, samples_per_label: int, count: int) -> list[Experiment]:
    orders = zip(range(count), _orders(len(train_labels)), strict=False)
    everything = np.arange(test_size)
    return [Experiment(_draw(order, train_labels, samples_per_label), everything) for _, order in orders]


def cross_validation(labels: Rows, samples_per_label: int, n_folds: int) -> list[Experiment]:
    """The folds of scikit-learn's shuffled `KFold`, which takes a second to import."""
    folds = [
        np.sort(fold)
        for fold in np.array_split(np.random.RandomState(SEED).permutation(len(labels)), n_folds)
    ]
    # As in the reference, the order is sized for the first fold, though later ones may have a row more.
    orders = _orders(len(labels) - len(folds[0]))
    return [
        Experiment(_draw(np.delete(np.arange(len(labels)), fold)[order], labels, samples_per_label), fold)
        for fold, order in zip(folds, orders, strict=False)
    ]


def _orders(size: int) -> Iterator[Rows]:
    """The same shuffle, applied again and again."""
    shuffle, order = np.random.RandomState(SEED).permutation(size), np.arange(size)
    while True:
        order = order[shuffle]
        yield order


def _draw(rows: Rows, labels: Rows, samples_per_label: int) -> Rows:
    seen: Counter[int] = Counter()
    taken = []
    for row, label in zip(rows.tolist(), labels[rows].tolist(), strict=True):
        seen[label] += 1
        if seen[label] <= samples_per_label:
            taken.append(row)
    return np.array(taken, dtype=np.intp)


def score_classification(
    train: Matrix, train_labels: Rows, test: Matrix, test_labels: Rows, experiments: Sequence[Experiment]
) -> tuple[dict[str, Any], list[Rows]]:
    """The metrics, and each experiment's predicted labels for its test rows."""
    predicted = _predict_all(train, train_labels, test, experiments)
    scores = [_metrics(test_labels[e.test], labels) for e, labels in zip(experiments, predicted, strict=True)]
    # A small fold may hold just two classes, and so have an average precision that the others lack.
    columns = {name: [value for each in scores if (value := each[name]) is not None] for name in scores[0]}
    means = {name: float(np.mean(values)) if values else None for name, values in columns.items()}
    return {"scores_per_experiment": scores, **means}, predicted


def _predict_all(train: Matrix, labels: Rows, test: Matrix, experiments: Sequence[Experiment]) -> list[Rows]:
    from joblib import cpu_count
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    def predict(experiment: Experiment) -> Rows:
        probe = LogisticRegression(max_iter=100, random_state=SEED)
        probe.fit(train[experiment.train], labels[experiment.train])
        return np.asarray(probe.predict(test[experiment.test]))

    # A probe gets one thread. With more, its rounding and so its score would depend on the number of cores,
    # and NumPy's and SciPy's thread pools would spend most of the time waiting for each other.
    with warnings.catch_warnings(), threadpool_limits(1, "blas"), ThreadPoolExecutor(cpu_count()) as threads:
        # The protocol accepts a probe that has not converged, and one with a row or two a class.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        return list(threads.map(predict, experiments))


def _metrics(expected: Rows, predicted: Rows) -> dict[str, float | None]:
    classes, numbers = np.unique(np.stack([expected, predicted]), return_inverse=True)
    truth, guess = numbers.reshape(2, -1)
    support, guessed, right = (
        np.bincount(rows, minlength=len(classes)) for rows in (truth, guess, truth[truth == guess])
    )
    metrics: dict[str, float | None] = {"accuracy": float(right.sum() / len(truth))}
    for name, per_class in (
        ("f1", 2 * right / (support + guessed)),
        ("precision", right / np.maximum(guessed, 1)),
        ("recall", right / np.maximum(support, 1)),
    ):
        metrics[name] = float(per_class.mean())
        metrics[f"{name}_weighted"] = float(np.average(per_class, weights=support))
    ap = None
    if np.count_nonzero(support) == 2:
        positive = expected.max()
        ap = float(average_precision((predicted == positive).astype(np.float64), expected == positive))
    return {**metrics, "ap": ap, "ap_weighted": ap}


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

    def sides(self) -> Mapping[str, Sequence[Item]]:
        drawn = self._drawn  # raises if the items cannot be scored
        if self.train is None:
            return {"test": self.test}
        return {"train": pick(self.train, drawn), "test": self.test}

    def score(self, vectors: Mapping[str, Matrix], similarity: Similarity, main_score: str) -> Scored:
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


class Classification(Family):
    name = "classification"
    title = "Classification"
    instruction = "Classify user passages."
    mteb_type = "VideoClassification"
    metrics = (
        Metric("accuracy"),
        *(
            Metric(name + average, statistic=None)
            for name in ("f1", "precision", "recall", "ap")
            for average in ("", "_weighted")
        ),
    )
