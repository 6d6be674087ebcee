"""mteb's probes: logistic regressions, fitted on a few rows of each class."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from mveb_sdk.data.item import Item
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.errors import DataError
from mveb_sdk.families.metric import numbered
from mveb_sdk.families.problem import SEED
from mveb_sdk.families.scoring.similarity import Rows
from mveb_sdk.threads import InterruptiblePool


@dataclass(frozen=True)
class Fold:
    """The rows that one probe learns from, and the rows that it is tested on."""

    train: Rows
    """The training rows in the order that they were drawn, which is the order of fitting."""
    test: Rows


def held_out(train_labels: Rows, test_size: int, samples_per_label: int, count: int) -> list[Fold]:
    """Return `count` folds that each draw training rows anew, and test all `test_size` test rows.

    A fold draws up to `samples_per_label` rows of each class.
    """
    orders = zip(range(count), _orders(len(train_labels)), strict=False)
    everything = np.arange(test_size)
    return [Fold(_draw(order, train_labels, samples_per_label), everything) for _, order in orders]


def folds(items: Sequence[Item], count: int, labels: Rows | None = None) -> list[tuple[Rows, Rows]]:
    """Divide items for a seeded cross-validation that keeps each group in one fold.

    The folds are mteb's, unless there are groups, or a fold would test a label that it cannot learn.

    Parameters
    ----------
    items
        The items, whose `group` is read.
    count
        The number of folds. Few groups give fewer.
    labels
        Each item's class as an array of integers, if the classes should be spread over the folds.

    Returns
    -------
    list[tuple[Rows, Rows]]
        The positions of the training items and of the test items in each fold. It fits scikit-learn's `cv=`.

    Raises
    ------
    DataError
        If all items are of one group.

    Examples
    --------
    >>> from mveb_sdk import Item, folds
    >>> items = [Item(text=letter, group=group) for letter, group in zip("abcd", "xxyy")]
    >>> sorted(test.tolist() for train, test in folds(items, 5))
    [[0, 1], [2, 3]]
    """
    from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold

    groups, group_count = numbered(
        row if item.group is None else item.group for row, item in enumerate(items)
    )
    if group_count < 2:
        raise DataError("All clips are of one group or file, so none is left to test. Add others.")
    count = min(count, group_count)
    if group_count == len(items):
        plain = list(KFold(count, shuffle=True, random_state=SEED).split(groups))
        if labels is None or all(set(labels[test]) <= set(labels[train]) for train, test in plain):
            return plain
    if labels is None:
        return list(GroupKFold(count, shuffle=True, random_state=SEED).split(groups, groups=groups))
    # A fold without one of the classes leaves that class more groups to learn from, which pulls scores down.
    groups_per_class = np.unique(np.unique([labels, groups], axis=1)[0], return_counts=True)[1]
    splitter = StratifiedGroupKFold(
        max(2, min(count, int(np.median(groups_per_class)))), shuffle=True, random_state=SEED
    )
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a class that is not in every fold
        return [
            (train, test)
            for train, test in splitter.split(groups, labels, groups)
            if len(test) and len(train)
        ]


def cross_validation(
    labels: Rows, samples_per_label: int, folds: Sequence[tuple[Rows, Rows]], keeps_classes: bool = False
) -> list[Fold]:
    """Return the folds with their training rows cut to `samples_per_label` a class, as mteb draws them.

    mteb's draw can miss a fold's last training row. With `keeps_classes`, that row is put back if its class
    would otherwise be lost.
    """
    # As in the reference, the order is sized for the first fold, though later ones may have a row more.
    sizes = [len(train) for train, _ in folds]
    if sizes == sorted(sizes) and sizes[-1] - sizes[0] == 1:
        sizes = [sizes[0]] * len(sizes)
    drawn_folds = []
    for nth, ((train, test), size) in enumerate(zip(folds, sizes, strict=True)):
        rows = train[next(islice(_orders(size), nth, None))]
        if keeps_classes and not set(labels[train]) <= set(labels[rows]):
            rows = np.append(rows, train[size:])
        drawn_folds.append(Fold(_draw(rows, labels, samples_per_label), test))
    return drawn_folds


@contextmanager
def fitting() -> Iterator[InterruptiblePool]:
    """Yield a pool of threads on which to fit probes, or k-means, side by side.

    Meanwhile each fit is limited to one thread, and warnings about convergence and small classes are hidden.
    Ctrl-C ends the fits that are under way.
    """
    import sklearn.linear_model  # noqa: F401, loads the thread pools that are limited below
    from joblib import cpu_count
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import ThreadpoolController

    # A fit gets one thread. With more, its rounding and so its score would depend on the number of cores,
    # and its threads would spend most of the time waiting for each other, above all on shared cores.
    pools = ThreadpoolController()
    limit_this_thread = partial(pools.limit, limits=1, user_api="openmp")
    with (
        warnings.catch_warnings(),
        pools.limit(limits=1, user_api="blas"),
        InterruptiblePool(cpu_count(), "mveb-fit", limit_this_thread) as threads,
    ):
        # The protocol accepts a probe that has not converged, and one with a row or two a class.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield threads


def _orders(size: int) -> Iterator[Rows]:
    """Yield orders of `size` rows without end, by applying the same seeded shuffle again and again."""
    shuffle, order = np.random.RandomState(SEED).permutation(size), np.arange(size)
    while True:
        order = order[shuffle]
        yield order


def _draw(rows: Rows, labels: Rows, samples_per_label: int) -> Rows:
    """Return the first `samples_per_label` rows of each class, in the order of `rows`."""
    seen: Counter[int] = Counter()
    taken = []
    for row, label in zip(rows.tolist(), labels[rows].tolist(), strict=True):
        seen[label] += 1
        if seen[label] <= samples_per_label:
            taken.append(row)
    return np.array(taken, dtype=np.intp)


def score_classification(
    train: Matrix, train_labels: Rows, test: Matrix, test_labels: Rows, folds: Sequence[Fold]
) -> tuple[dict[str, Any], list[Rows]]:
    """Fit and test a probe on each fold. Return the metrics, and each fold's predicted labels.

    The metrics are means over the folds. Those of each fold are under `scores_per_experiment`.
    """
    predicted = _predict_all(train, train_labels, test, folds)
    scores = [
        class_metrics(test_labels[fold.test], labels) for fold, labels in zip(folds, predicted, strict=True)
    ]
    # A small fold may hold just two classes, and so have an average precision that the others lack.
    columns = {
        name: [value for fold_scores in scores if (value := fold_scores[name]) is not None]
        for name in scores[0]
    }
    means = {name: float(np.mean(values)) if values else None for name, values in columns.items()}
    return {"scores_per_experiment": scores, **means}, predicted


def _predict_all(train: Matrix, labels: Rows, test: Matrix, folds: Sequence[Fold]) -> list[Rows]:
    """Fit a logistic regression on each fold's training rows, and return its labels for the test rows."""
    from sklearn.linear_model import LogisticRegression

    def predict(fold: Fold) -> Rows:
        probe = LogisticRegression(max_iter=100, random_state=SEED)
        probe.fit(train[fold.train], labels[fold.train])
        return np.asarray(probe.predict(test[fold.test]))

    with fitting() as threads:
        return list(threads.map(predict, folds))


def class_metrics(expected: Rows, predicted: Rows) -> dict[str, float | None]:
    """Return the accuracy, and the F1, precision and recall both as macro and as weighted means.

    `ap` and `ap_weighted` are `None` unless `expected` holds exactly two classes.
    """
    from sklearn.metrics import average_precision_score, precision_recall_fscore_support

    metrics: dict[str, float | None] = {"accuracy": float(np.mean(expected == predicted))}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        precision, recall, f1, support = precision_recall_fscore_support(
            expected, predicted, average=None, zero_division=0
        )
    for name, per_class in (("f1", f1), ("precision", precision), ("recall", recall)):
        metrics[name] = float(per_class.mean())
        metrics[f"{name}_weighted"] = float(np.average(per_class, weights=support))
    ap = None
    if np.count_nonzero(support) == 2:
        ap = float(average_precision_score(expected == expected.max(), predicted == expected.max()))
    return {**metrics, "ap": ap, "ap_weighted": ap}
