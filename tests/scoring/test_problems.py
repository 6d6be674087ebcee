"""What holds for every kind of problem."""

import json
import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mveb_sdk import DataError
from mveb_sdk.encoders import Similarity
from mveb_sdk.families.problem import stratified_rows
from support import problems

KINDS = problems.one_of_each_kind()
each_kind = pytest.mark.parametrize(("problem", "family", "main_score"), KINDS.values(), ids=KINDS)


@each_kind
def test_scoring_is_pure(problem, family, main_score):
    vectors = problems.random_vectors(problem)
    for matrix in vectors.values():
        matrix.flags.writeable = False

    def global_state():
        return random.getstate(), repr(np.random.get_state()[1].tolist()), np.random.get_state()[2]

    before = global_state()
    problem.limited(9, seed=1)
    assert problem.score(vectors, "cosine", main_score) == replace(problem).score(
        vectors, "cosine", main_score
    )
    assert global_state() == before


def assert_bounded(problem, main_score, data):
    try:
        sides = problem.sides()
    except DataError:
        assume(False)
    values = st.sampled_from([0, 0, 1, -1, 0.3, 1e-20, 1e4])
    dtype = data.draw(st.sampled_from([np.float32, np.float64]))
    vectors = {
        side: data.draw(arrays(np.float64, (len(items), 3), elements=values)).astype(dtype)
        for side, items in sides.items()
    }
    scored = problem.score(vectors, data.draw(st.sampled_from(get_args(Similarity))), main_score)
    json.dumps([scored.metrics, [row.detail for row in scored.predictions]], allow_nan=False)
    numbers = [
        value
        for name, value in scored.metrics.items()
        if isinstance(value, float) and name not in ("ami", "ari")
    ]
    assert all(0 <= value <= 1 for value in [*numbers, *(row.score for row in scored.predictions)])
    return scored


labels = st.lists(st.integers(0, 3), min_size=6, max_size=20)


@given(
    st.lists(st.dictionaries(st.sampled_from("0123456x"), st.integers(-1, 3)), min_size=1, max_size=6),
    st.data(),
)
def test_ranking_metrics_are_bounded_and_the_mean_of_their_predictions(judgements, data):
    problem = problems.retrieval(range(len(judgements)), 7, events={f"q{n}": str(n % 2) for n in range(6)})
    problem = replace(problem, qrels={f"q{n}": grades for n, grades in enumerate(judgements)})
    scored = assert_bounded(problem, "ndcg_at_10", data)
    assert np.mean([row.score for row in scored.predictions]) == pytest.approx(
        scored.metrics["ndcg_at_10"], abs=1e-5
    )
    for name in ("recall", "map", "mrr", "hit_rate"):
        by_depth = [scored.metrics[f"{name}_at_{k}"] for k in problem.k_values]
        assert by_depth == sorted(by_depth)


@given(labels, st.data())
def test_pair_metrics_are_bounded(labels, data):
    metrics = assert_bounded(problems.pairs([label % 2 for label in labels]), "max_ap", data).metrics
    assert metrics["max_accuracy"] >= 0.5


@given(labels, st.data())
def test_argmax_accuracy_is_bounded(labels, data):
    assert_bounded(problems.argmax(labels), "accuracy", data)


@settings(max_examples=15)
@given(labels, st.none() | labels, st.data())
def test_classification_metrics_are_bounded(labels, train_labels, data):
    assert_bounded(problems.classification(labels, train_labels), "accuracy", data)


@settings(max_examples=4)
@given(labels, st.data())
def test_clustering_metrics_are_bounded(labels, data):
    assert assert_bounded(problems.clustering(labels), "v_measure", data).metrics["ami"] <= 1


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        (problems.classification([0] * 9), "only one class"),
        (problems.classification([]), "no labelled item"),
        (problems.classification([0, 1, 0, 1]), "5 folds"),
        (problems.classification([0] * 9 + [1]), "training items of fold"),
        (problems.classification(list(range(8))), "Each class has one item"),
        (problems.classification([0, 1], [1, 1]), "one class in the training split"),
        (problems.classification([1, 1], [0, 1]), "one class in the test split"),
        (problems.classification([0, 1], [2, 3]), "No class of the test split"),
        (problems.clustering([0, 0, -1]), "only one class"),
        (problems.clustering([0, 1, 2]), "Each class has one item"),
        (problems.pairs([0, 0]), "No pair is labelled 1"),
        (problems.pairs([1, 1]), "No pair is labelled 0"),
        (problems.pairs([0, 1, 2]), "labelled 2"),
        (problems.argmax([0, 0]), "only one class"),
        (replace(problems.argmax([0, 1]), labels=[-1, 7]), "No item is labelled"),
        (replace(problems.retrieval([0], 2), qrels={"other": {"0": 1}}), "No query has a judgement"),
        (replace(problems.retrieval([0], 2), qrels={"q0": {"0": 0}}), "relevant document"),
        (problems.retrieval([5], 2), "relevant document"),
        (problems.retrieval([0, 0], 1), "only one document"),
        (problems.retrieval([0], 3, candidates={"q0": ["1", "2"]}), "relevant document"),
        (problems.retrieval([0], 2, candidates={"q0": ["0", "9"]}), "candidate '9'"),
        (problems.retrieval([0, 1], 2, events={"q0": "a"}), "'q1' has no event"),
    ],
)
def test_data_that_cannot_give_a_score_is_refused_before_anything_is_embedded(problem, cause):
    with pytest.raises(DataError, match=cause):
        problem.sides()
    with pytest.raises(DataError):
        problem.without(lambda item: False).limited(2, seed=0).sides()


def test_items_and_labels_must_be_as_many():
    with pytest.raises(DataError, match="3 items, 2 labels"):
        replace(problems.clustering([0, 1, 1]), labels=[0, 1])


def test_an_unknown_main_score_is_refused_with_the_choices():
    problem = problems.retrieval(range(3), 3)
    with pytest.raises(DataError, match=r"'ndcg_at_7'.*ndcg_at_10"):
        problem.score(problems.random_vectors(problem), "cosine", "ndcg_at_7")


def test_unjudged_queries_and_documents_that_are_no_candidates_are_not_embedded():
    problem = problems.retrieval([0, 2], 9, candidates={"q0": ["1", "0"], "q1": ["2", "3"]})
    sides = replace(problem, qrels={"q0": {"0": 1}}).sides()
    assert sides == {"query": [problem.queries["q0"]], "document": [problem.documents[n] for n in "10"]}


@each_kind
@pytest.mark.parametrize("size", [1, 3, 8, 20])
def test_a_limited_problem_is_a_seeded_subset_that_can_be_scored(problem, family, main_score, size):
    for seed in range(20):
        evaluated = next(
            items for side, items in problem.limited(size, seed).sides().items() if side != "train"
        )
        assert size <= len(evaluated) <= max(size, 10)
    assert problem.limited(size, 1) == problem.limited(size, 1) != problem.limited(size, 2)
    assert problem.limited(10_000, 1) == problem


def test_a_subset_keeps_class_shares_or_else_fewer_classes():
    strata = ["a"] * 600 + ["b"] * 300 + ["c"] * 99 + ["d"]
    assert Counter(strata[row] for row in stratified_rows(strata, 21, 0)) == {"a": 12, "b": 6, "c": 2, "d": 1}
    assert list(Counter(problems.clustering(list(range(50)) * 4).limited(12, 0).labels).values()) == [2] * 6


def test_a_limited_ranking_keeps_answers_candidates_and_classes():
    retrieval = KINDS["retrieval"][0].limited(8, 0)
    answers = {name for grades in retrieval.qrels.values() for name in grades}
    assert len(answers) == 8 and answers < retrieval.documents.keys() and len(retrieval.documents) <= 12

    whole = KINDS["qa"][0]
    assert all(names == whole.candidates[query] for query, names in whole.limited(8, 0).candidates.items())

    zero_shot = problems.retrieval(list(range(30)) * 2, 30, documents_are_classes=True)
    assert zero_shot.limited(4, 0).documents == zero_shot.documents
    assert len(problems.argmax(list(range(30)) * 2).limited(4, 0).sides()["document"]) == 30


@each_kind
def test_bad_items_are_gone_from_every_side(problem, family, main_score):
    def is_bad(item):
        return str(item).endswith("7.mp4")

    assert any(is_bad(item) for items in problem.sides().values() for item in items)
    assert not any(is_bad(item) for items in problem.without(is_bad).sides().values() for item in items)
    assert problem.without(lambda item: False) == problem


def test_whatever_depends_on_a_bad_item_goes_with_it():
    def is_bad(item):
        return str(item) in ("clip1.mp4", "right0.mp4")

    problem = problems.retrieval([0, 1, 1], 4, candidates={f"q{n}": list("0123") for n in range(3)})
    left = replace(problem, qrels={**problem.qrels, "q2": {"1": 1, "2": 1}}).without(is_bad)
    assert left.qrels == {"q0": {"0": 1}, "q2": {"2": 1}}
    assert left.candidates == {"q0": list("023"), "q2": list("023")}
    assert problems.pairs([1, 0, 1]).without(is_bad).labels == [0, 1]
    assert problems.classification([0, 1, 2], [2, 1, 0]).without(is_bad).test_labels == [0, 2]


def test_only_fitting_imports_scikit_learn():
    program = """
import sys
from support import problems
for kind, (problem, _, main_score) in problems.one_of_each_kind().items():
    if kind not in ("cross-validation", "held-out", "clustering"):
        problem.score(problems.random_vectors(problem), "cosine", main_score)
print(*sorted({"sklearn", "scipy", "torch"} & sys.modules.keys()))
"""
    tests = problems.__file__.rpartition("support")[0]
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tests, text=True).strip() == ""
