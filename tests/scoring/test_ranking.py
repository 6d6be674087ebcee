"""Rankings worked out by hand, and the order of ties."""

import math
import tracemalloc
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from mveb_sdk import ModelError
from mveb_sdk.encoders import Similarity
from mveb_sdk.families.scoring import trec
from support import problems

SIMILARITIES = get_args(Similarity)


def score(problem, queries, documents, main_score="ndcg_at_10", similarity="dot"):
    vectors = {"query": np.float32(queries), "document": np.float32(documents)}
    return problem.score(vectors, similarity, main_score)


def test_graded_metrics():
    qrels = {"q0": {"1": 1, "3": 2, "lost": 1, "0": 0}, "q1": {"0": 0}}
    problem = replace(problems.retrieval([0, 0, 0], 5), qrels=qrels, k_values=(3, 10))
    scored = score(problem, [[1], [1]], [[5], [4], [3], [2], [1]])

    ndcg = (1 / math.log2(3) + 2 / math.log2(5)) / (2 + 1 / math.log2(3) + 1 / 2)
    first_query = {
        "ndcg_at_10": ndcg, "map_at_3": 1 / 6, "map_at_10": 1 / 3, "recall_at_10": 2 / 3,
        "precision_at_3": 1 / 3, "precision_at_10": 0.2, "mrr_at_3": 0.5, "hit_rate_at_3": 1, "accuracy": 0,
    }  # fmt: skip
    assert {name: scored.metrics[name] for name in first_query} == {
        name: round(value / 2, 5) for name, value in first_query.items()
    }
    first, second = scored.predictions
    assert (first.expected, first.predicted) == (problem.documents["3"], problem.documents["0"])
    assert (first.score, first.detail) == (pytest.approx(ndcg), {"rank": 2})
    assert (second.expected, second.score, second.detail) == ("", 0, {"rank": None})


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("queries_per_chunk", [1, 7, 1000])
@pytest.mark.parametrize("is_large", [False, True])
def test_copies_of_a_vector_tie_exactly_and_the_greater_id_wins(
    similarity, queries_per_chunk, is_large, monkeypatch
):
    size = 131
    if is_large:
        monkeypatch.setattr("mveb_sdk.families.scoring.similarity._MOST_VALUES_COPIED", 0)
        monkeypatch.setattr("mveb_sdk.families.scoring.similarity._VALUES_IN_A_BLOCK", 17 * 509)
    monkeypatch.setattr(trec, "SCORES_PER_CHUNK", queries_per_chunk * size)
    generator = np.random.default_rng(0)
    documents = generator.standard_normal((size, 509))
    copies = [0, 1, 9, 10, 11, 64, 99, 100, 128, 129, 130]
    documents[copies] = documents[0]
    queries = documents[0] + 0.1 * generator.standard_normal((len(copies) * 3, 509))

    scored = score(problems.retrieval(copies * 3, size), queries, documents, similarity=similarity)
    by_id = sorted(map(str, copies), reverse=True)
    assert [row.detail["rank"] for row in scored.predictions] == [1 + by_id.index(str(n)) for n in copies] * 3


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_copies_tie_among_candidates_and_among_class_texts(similarity):
    generator = np.random.default_rng(1)
    queries, documents = generator.standard_normal((20, 509)), np.tile(generator.standard_normal(509), (7, 1))
    qa = problems.retrieval([6] * 20, 7, candidates={f"q{n}": list("0123456") for n in range(20)})
    assert score(qa, queries, documents, "accuracy", similarity).metrics["accuracy"] == 1

    paper = replace(problems.argmax([0] * 19 + [1]), class_texts=list("abcdefg"))
    scored = score(paper, queries, documents, "accuracy", similarity)
    assert scored.metrics == {"accuracy": 0.95}
    assert {row.predicted for row in scored.predictions} == {"a"}


def test_counting_and_sorting_give_the_same_ranks(monkeypatch):
    generator = np.random.default_rng(2)
    qrels = {f"q{n}": {str(d): int(d % 3) for d in generator.choice(80, 20)} for n in range(30)}
    problem = replace(problems.retrieval(range(30), 80), qrels=qrels)
    vectors = generator.integers(-1, 2, (30, 3)), generator.integers(-1, 2, (80, 3))
    counted = score(problem, *vectors)
    monkeypatch.setattr(trec, "_MOST_TO_COUNT", 0)
    assert score(problem, *vectors) == counted


@pytest.mark.parametrize(
    ("similarity", "best"), [("cosine", "0"), ("dot", "1"), ("euclidean", "2"), ("manhattan", "3")]
)
def test_each_similarity_has_its_own_nearest_document(similarity, best):
    problem = problems.retrieval([0], 4)
    scored = score(problem, [[4, 0]], [[1, 0], [9, 9], [5, 1], [4, 1.5]], similarity=similarity)
    assert scored.predictions[0].predicted == problem.documents[best]


def test_euclidean_tells_near_vectors_apart_far_from_the_origin():
    documents = 1000 + np.outer(np.arange(5), np.full(64, 0.01))
    scored = score(problems.retrieval(range(5), 5), documents, documents, "accuracy", "euclidean")
    assert scored.metrics["accuracy"] == 1


def test_a_query_meets_the_document_with_its_id_unless_the_task_says_otherwise():
    problem = replace(problems.retrieval([0], 3), queries={"0": problems.clip(0)}, qrels={"0": {"1": 1}})
    vectors = [[1]], [[3], [2], [1]]
    assert score(problem, *vectors).metrics["mrr_at_10"] == 0.5
    assert score(replace(problem, ignore_identical_ids=True), *vectors).metrics["mrr_at_10"] == 1


def test_evve_skips_ignored_documents_gives_ties_to_the_smaller_id_and_averages_events():
    problem = problems.retrieval(
        [1, 3, 0], 4, events={"q0": "a", "q1": "a", "q2": "b"}, ignored={"q0": ["0", "1"]}
    )
    metrics = score(problem, [[1]] * 3, [[3], [2], [2], [1]], "evve_avg_map").metrics
    assert metrics["evve_overall_map"] == pytest.approx((1 + 1 / 8 + 1) / 3)
    assert metrics["evve_avg_map"] == pytest.approx(((1 + 1 / 8) / 2 + 1) / 2)


def test_the_whole_score_matrix_is_never_held(monkeypatch):
    monkeypatch.setattr(trec, "SCORES_PER_CHUNK", 1 << 18)
    problem = problems.retrieval(range(1500), 8000)
    vectors = problems.random_vectors(problem)
    tracemalloc.start()
    problem.score(vectors, "cosine", "ndcg_at_10")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1500 * 8000 * 4 / 5


def test_many_queries_for_few_classes_are_not_copied():
    problem = problems.retrieval([0, 1] * 2500, 2)
    vectors = problems.random_vectors(problem, dimensions=2048)
    tracemalloc.start()
    problem.score(vectors, "cosine", "accuracy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < vectors["query"].nbytes / 2


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_vectors_that_would_overflow_give_no_score(similarity):
    with pytest.raises(ModelError, match="too large"):
        score(problems.retrieval([0], 2), [[1, 1]], [[1e30, 1e30], [1, 0]], similarity=similarity)
