"""Main and secondary scores equal mteb's on seeded vectors with ties and small classes."""

import math
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from mveb_sdk.encoders import Similarity
from support import problems
from support.reference_scores import reference_scores

pytestmark = [pytest.mark.oracle, pytest.mark.filterwarnings("ignore")]

SIMILARITIES = get_args(Similarity)
UNSPECIFIED = ("nauc_", "main_score", "hf_subset", "languages")
TOP_ONE_METRICS = {"f1", "f1_weighted", "precision", "precision_weighted", "recall", "recall_weighted"}


def flat(value, path=""):
    if isinstance(value, dict | list):
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        return {name: leaf for key, entry in entries for name, leaf in flat(entry, f"{path}/{key}").items()}
    return {path: math.nan if value is None else value}


def assert_same_scores(problem, vector_of, main_score, similarity="cosine", unspecified=()):
    vectors = {
        side: np.stack([vector_of[str(item)] for item in items]) for side, items in problem.sides().items()
    }
    ours = problem.score(vectors, similarity, main_score).metrics
    theirs = reference_scores(problem, vector_of, similarity, main_score)
    assert ours[main_score] == pytest.approx(theirs["main_score"], abs=1e-9)
    theirs = {k: v for k, v in theirs.items() if not k.startswith(UNSPECIFIED) and k not in unspecified}
    ours = {k: v for k, v in ours.items() if not k.startswith(("ari", "b_cubed"))}  # mteb has neither
    assert flat(ours) == pytest.approx(flat(theirs), abs=1e-9, nan_ok=True)


def noisy_classes(items, labels, generator, dtype=np.float32):
    centres = np.random.default_rng(0).standard_normal((12, 16))
    vectors = (centres[labels] + 2 * generator.standard_normal((len(labels), 16))).astype(dtype)
    vectors[1::9] = vectors[0]
    return dict(zip(map(str, items), vectors, strict=True))


def uneven_labels(generator, *sizes):
    return generator.permutation(np.repeat(range(len(sizes)), sizes)).tolist()


def tying_vectors(items, generator):
    """Four entries of +-1 or +-2: all arithmetic on them is exact, so ties are many and the same anywhere."""
    items = list(dict.fromkeys(map(str, items)))
    vectors = generator.permuted(np.tile([1, 1, 1, 1, 0, 0], (len(items), 1)), axis=1)
    vectors *= generator.choice([-1, 1], vectors.shape) * generator.choice([1, 2], (len(items), 1))
    return dict(zip(items, vectors.astype(np.float32), strict=True))


def random_vectors(items, generator):
    return {str(item): generator.standard_normal(24, dtype=np.float32) for item in items}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sizes", [(40, 25, 9, 3, 1), (31, 22), (4, 4, 3)], ids=str)
def test_cross_validation(sizes, dtype):
    generator = np.random.default_rng(1)
    problem = problems.classification(uneven_labels(generator, *sizes))
    assert_same_scores(
        problem, noisy_classes(problem.test, problem.test_labels, generator, dtype), "accuracy"
    )


@pytest.mark.parametrize(
    ("test", "train"),
    [((9, 14, 5, 2, 6), (150, 40, 7, 1)), ((20, 11), (30, 90))],
    ids=["unseen class", "binary"],
)
def test_held_out_classification(test, train):
    generator = np.random.default_rng(2)
    problem = problems.classification(uneven_labels(generator, *test), uneven_labels(generator, *train))
    items, labels = [*problem.test, *problem.train], [*problem.test_labels, *problem.train_labels]
    assert_same_scores(problem, noisy_classes(items, labels, generator), "accuracy")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_clustering(dtype):
    generator = np.random.default_rng(3)
    problem = problems.clustering([label - 1 for label in uneven_labels(generator, 6, 50, 30, 12, 2, 1)])
    assert_same_scores(problem, noisy_classes(problem.items, problem.labels, generator, dtype), "v_measure")


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("make_vectors", [tying_vectors, random_vectors])
def test_pairs(similarity, make_vectors):
    generator = np.random.default_rng(4)
    pool = problems.clips(12)
    left, right = generator.integers(12, size=(2, 90))
    if make_vectors is random_vectors:  # their self-similarities differ by rounding alone
        right = (left + 1 + right % 11) % 12
    problem = problems.pairs(uneven_labels(generator, 60, 30))
    problem = replace(problem, left=[pool[i] for i in left], right=[pool[i] for i in right])
    assert_same_scores(problem, make_vectors(pool, generator), "max_ap", similarity)


def graded_retrieval(generator, corpus_size=130, **options):
    """Queries 0 to 3 are unjudged, judged irrelevant, relevant to a lost document, and to many."""
    problem = problems.retrieval(range(40), corpus_size, **options)

    def judgements(count):
        return {
            str(n): int(generator.integers(4)) for n in generator.choice(corpus_size, count, replace=False)
        }

    qrels = {str(n): judgements(generator.integers(1, 7)) for n in range(4, 40)}
    qrels |= {"1": {"5": 0}, "2": {"lost": 2, "2": 1}, "3": judgements(90), "4": {"4": 1}}
    queries = {name.removeprefix("q"): item for name, item in problem.queries.items()}
    return replace(problem, queries=queries, qrels=qrels)


def assert_same_ranking(problem, make_vectors, generator, main_score, similarity="cosine"):
    vector_of = make_vectors([*problem.queries.values(), *problem.documents.values()], generator)
    assert_same_scores(problem, vector_of, main_score, similarity, TOP_ONE_METRICS)


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("make_vectors", [tying_vectors, random_vectors])
def test_retrieval(similarity, make_vectors):
    generator = np.random.default_rng(5)
    assert_same_ranking(graded_retrieval(generator), make_vectors, generator, "ndcg_at_10", similarity)


def test_retrieval_deeper_than_the_cut_and_without_the_query_itself():
    generator = np.random.default_rng(6)
    problem = graded_retrieval(generator, 1200, ignore_identical_ids=True)
    assert_same_ranking(problem, random_vectors, generator, "map_at_100")


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_qa(similarity):
    generator = np.random.default_rng(7)
    candidates = {f"q{n}": [str(n + shift) for shift in range(2 + n % 11)] for n in range(50)}
    answers = [int(generator.choice(names)) for names in candidates.values()]
    problem = problems.retrieval(answers, 70, candidates=candidates)
    assert_same_ranking(problem, tying_vectors, generator, "accuracy", similarity)


def test_a_query_without_candidates_scores_zero():
    generator = np.random.default_rng(8)
    problem = problems.retrieval(range(3), 4, candidates={"q0": ["0", "3"], "q1": ["1", "2"], "q2": []})
    assert_same_ranking(problem, random_vectors, generator, "ndcg_at_10")


def test_zero_shot():
    generator = np.random.default_rng(9)
    problem = problems.retrieval(uneven_labels(generator, *range(1, 14)), 13, documents_are_classes=True)
    assert_same_ranking(problem, tying_vectors, generator, "accuracy")


@pytest.mark.parametrize("make_vectors", [tying_vectors, random_vectors])
def test_evve(make_vectors):
    generator = np.random.default_rng(10)
    problem = graded_retrieval(generator)
    problem = replace(
        problem,
        events={name: f"event {int(name) ** 2 % 7}" for name in problem.queries},
        ignored={name: [str(n) for n in generator.choice(130, 30)] for name in problem.queries},
    )
    assert_same_ranking(problem, make_vectors, generator, "evve_avg_map")
