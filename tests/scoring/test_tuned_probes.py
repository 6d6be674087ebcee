"""The probes of the protocol `own`, beside scikit-learn's own search for a setting."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import average_precision_score, balanced_accuracy_score, log_loss
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler, normalize

from mveb_sdk import evaluate, folder_tasks
from support.folders import write_table, write_vectors

C_VALUES = [1e-4, 1e-3, 1e-2, 1e-1, 1, 10]


class OneScale(StandardScaler):
    def transform(self, rows):
        return (rows - self.mean_) / np.sqrt(self.var_.mean())


def searched(step, name, values, loss, vectors, targets, folds):
    search = GridSearchCV(
        Pipeline([("scale", OneScale()), ("probe", step)]),
        [{"scale": [scale], f"probe__{name}": values} for scale in (OneScale(), StandardScaler())],
        scoring=lambda probe, rows, truth: -loss(probe, rows, truth),
        cv=list(folds),
    )
    return search.fit(vectors, targets)


def plain_classifier(vectors, labels, groups=None):
    def loss(probe, rows, truth):
        return log_loss(truth, probe.predict_proba(rows), sample_weight=1 / np.bincount(truth)[truth])

    splitter = StratifiedKFold if groups is None else StratifiedGroupKFold
    folds = splitter(3, shuffle=True, random_state=42).split(vectors, labels, groups)
    probe = LogisticRegression(class_weight="balanced", max_iter=2000)
    return searched(probe, "C", C_VALUES, loss, vectors, labels, folds)


def metrics_of(tmp_path, vectors, family, **columns):
    files = [f"{n:04}.mp4" for n in range(len(vectors))]
    folder = write_table(
        tmp_path / "clips", [["file_name", *columns], *zip(files, *columns.values(), strict=True)]
    )
    (task,) = (task for task in folder_tasks(folder, sound=False) if task.family == family)
    model = write_vectors(tmp_path / "model.parquet", vectors, file_name=files)
    return evaluate(model, task, workers=0).results[task.name].entries[0].scored.metrics


def world(seed, size):
    """Four classes of unlike sizes, in values of unlike spread."""
    random = np.random.default_rng(seed)
    labels = random.choice(4, size, p=[0.5, 0.25, 0.15, 0.1])
    vectors = 0.4 * random.normal(size=(4, 24))[labels] + random.normal(size=(size, 24))
    return 3 + vectors * random.uniform(0.1, 1 + 2 * (seed % 2), 24), labels


@pytest.mark.parametrize("seed", range(4))
def test_a_held_out_probe_is_that_of_a_grid_search(tmp_path, seed):
    vectors, labels = world(seed, 400)
    ours = metrics_of(
        tmp_path, vectors, "classification", label=labels, split=["train"] * 300 + ["test"] * 100
    )
    guesses = plain_classifier(normalize(vectors[:300]), labels[:300]).predict(normalize(vectors[300:]))
    assert ours["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(labels[300:], guesses))
    assert ours["accuracy"] == pytest.approx(np.mean(labels[300:] == guesses))


def test_grouped_folds_are_pooled(tmp_path):
    vectors, labels = world(5, 300)
    groups = np.maximum(np.arange(300) // 6, 15) - 15  # one long recording among short ones
    ours = metrics_of(tmp_path, vectors, "classification", label=labels, group=groups)
    vectors, guesses = normalize(vectors), np.empty(300, int)
    for train, test in StratifiedGroupKFold(5, shuffle=True, random_state=42).split(vectors, labels, groups):
        guesses[test] = plain_classifier(vectors[train], labels[train], groups[train]).predict(vectors[test])
    assert ours["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(labels, guesses))
    assert ours["accuracy"] == pytest.approx(np.mean(labels == guesses))


def test_a_tag_probe_is_that_of_a_grid_search(tmp_path):
    vectors, labels = world(6, 400)
    splits, truth = ["train"] * 300 + ["test"] * 100, np.eye(4)[labels]
    ours = metrics_of(tmp_path, vectors, "tags", tags=["abcd"[label] for label in labels], split=splits)
    vectors = normalize(vectors)

    def loss(probe, rows, expected):
        return np.sum((probe.predict(rows) - expected) ** 2 / truth[:300].var(axis=0))

    folds = StratifiedKFold(3, shuffle=True, random_state=42).split(vectors[:300], labels[:300])
    probe = searched(Ridge(), "alpha", [1 / c for c in C_VALUES], loss, vectors[:300], truth[:300], folds)
    assert ours["map"] == pytest.approx(average_precision_score(truth[300:], probe.predict(vectors[300:])))


def test_the_length_of_vectors_changes_nothing(tmp_path):
    vectors, labels = world(7, 60)
    lengths = 10 ** np.random.default_rng(0).uniform(-3, 3, (60, 1))
    forms = (vectors, normalize(vectors), vectors * lengths)
    found = [metrics_of(tmp_path, own, "classification", label=labels)["balanced_accuracy"] for own in forms]
    assert found[0] == found[1] == found[2] > 0.4


def test_a_model_that_needs_many_labels_gets_them_all(tmp_path):
    random, labels = np.random.default_rng(0), np.arange(1500) % 5
    columns = {"label": labels, "split": ["train"] * 1000 + ["test"] * 500}
    signal = np.eye(5)[labels]
    rich = np.hstack([3 * signal + random.normal(size=(1500, 5)), 3 * random.normal(size=(1500, 59))])
    poor = 1.8 * signal + random.normal(size=(1500, 5))
    scores = [metrics_of(tmp_path, own, "classification", **columns)["accuracy"] for own in (rich, poor)]
    best = [np.mean(own[1000:, :5].argmax(axis=1) == labels[1000:]) for own in (rich, poor)]
    assert scores == pytest.approx(best, abs=0.03)
    assert scores[0] > scores[1] + 0.15
