"""The method behind the intervals, held against its exact form and against random draws."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score, v_measure_score

from mveb_sdk.families.clustering import Clustering
from mveb_sdk.families.scoring.separation import AveragePrecision
from mveb_sdk.ranking.bootstrap import Units, mean_units
from support import problems
from support.scored import estimate, predictions

BALANCED = {"family": "zero_shot", "main_score": "balanced_accuracy"}


def balanced(right_by_class):
    """`right_by_class` has the number of right clips and of all clips in each class."""
    labels = np.repeat(range(len(right_by_class)), [size for _, size in right_by_class])
    scores = np.concatenate([np.arange(size) < right for right, size in right_by_class])
    rows = [replace(row, expected=str(label)) for row, label in zip(predictions(scores), labels, strict=True)]
    return estimate(rows, np.mean([right / size for right, size in right_by_class]), **BALANCED)


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.99999])
@pytest.mark.parametrize(
    ("right", "count"), [(0, 5), (1, 2), (5, 5), (9, 10), (40, 40), (300, 500), (3, 5000)]
)
def test_right_or_wrong_items_get_clopper_and_pearsons_interval(right, count, confidence):
    interval = estimate(predictions(np.arange(count) < right)).interval(confidence)
    exact = stats.binomtest(right, count).proportion_ci(confidence)
    assert (interval.low, interval.high) == pytest.approx(tuple(exact), abs=0.06 / count)


@pytest.mark.parametrize("seed", range(5))
def test_the_formula_gives_the_percentile_of_random_draws(seed):
    generator = np.random.default_rng(seed)
    weights, outcomes = generator.dirichlet([0.5] * 12), generator.beta(2, 0.5, 12)
    score, heaviest = weights @ outcomes, weights.max()
    further_pulls = (-heaviest * score, heaviest * (1 - score))
    units = Units(
        np.arange(12, dtype=np.uint64), weights, weights * (outcomes - score), heaviest, further_pulls
    )
    drawn = generator.exponential(size=(200_000, 13)) * [*weights, heaviest]
    percentile = np.quantile(drawn @ [*outcomes, 0] / drawn.sum(axis=1), 0.025)
    assert score - units.reach_below(0.025) == pytest.approx(percentile, abs=0.005)


def test_a_rare_class_that_is_all_right_keeps_its_doubt():
    perfect, misses_one = balanced([(600, 600), (10, 10)]), balanced([(600, 600), (9, 10)])
    # Ten of ten may be a recall of 69, which is a score of 84.6.
    assert perfect.interval().low == pytest.approx(0.846, abs=0.01)
    assert not perfect.beats(misses_one)
    assert perfect.lead_over(perfect).low < -0.1


@pytest.mark.parametrize("group_size", [1, 25])
def test_a_better_score_never_gets_a_worse_bound(group_size):
    items = [replace(item, group=str(n // group_size)) for n, item in enumerate(problems.clips(200))]
    order = np.random.default_rng(0).permutation(200)
    intervals = [estimate(predictions(order < right, items)).interval() for right in range(201)]
    assert all(worse.low <= better.low and worse.high <= better.high for worse, better in pairwise(intervals))


def test_a_lead_is_clear_exactly_where_its_interval_is_above_zero():
    generator = np.random.default_rng(0)
    pairs = [[estimate(predictions(generator.random(60) < share)) for share in (0.8, 0.6)] for _ in range(60)]
    are_clear = [a.beats(b) for a, b in pairs]
    assert are_clear == [a.lead_over(b).low > 0 for a, b in pairs]
    assert 10 < sum(are_clear) < 50


def test_a_lead_stays_within_the_range_of_the_score():
    labels = np.arange(12) % 3

    def clustered(clusters):
        rows = [
            replace(row, detail={"label": label, "clusters": [cluster] * 2})
            for row, label, cluster in zip(predictions([0] * 12), labels, clusters, strict=True)
        ]
        return estimate(rows, v_measure_score(labels, clusters), family="clustering", main_score="v_measure")

    perfect, blind = clustered(labels), clustered(np.arange(12) // 3 % 3)
    assert 0 < perfect.lead_over(blind).low < perfect.lead_over(blind).high == 1
    assert blind.lead_over(perfect).low == -1


def test_one_group_has_no_interval_and_says_why():
    found = estimate(predictions([0, 1] * 20, [replace(item, group="all") for item in problems.clips(40)]))
    assert (found.interval(), found.why_no_interval) == (None, "all items are of one clip or group")


def test_a_rows_pull_on_the_average_precision_is_the_derivative_by_its_weight():
    generator = np.random.default_rng(0)
    matches = generator.random(30) < 0.4
    scores = (matches + generator.normal(size=30)).round()  # with ties
    curve = AveragePrecision(scores, matches)
    moved = [average_precision_score(matches, scores, sample_weight=1 + 1e-6 * row) for row in np.eye(30)]
    assert curve.influence().pulls == pytest.approx((np.array(moved) - curve.value) / 1e-6, abs=1e-5)


def test_a_groups_pull_on_the_v_measure_is_what_leaving_it_out_changes():
    generator, groups = np.random.default_rng(0), np.arange(60) % 4
    labels, clusters = generator.integers(3, size=(2, 60))
    items = [replace(item, group=f"group {n}") for item, n in zip(problems.clips(60), groups, strict=True)]
    rows = [
        replace(row, detail={"label": label, "clusters": [cluster] * 2})
        for row, label, cluster in zip(predictions([0] * 60, items), labels, clusters, strict=True)
    ]
    without = np.array([v_measure_score(labels[groups != n], clusters[groups != n]) for n in range(4)])
    pulls = Clustering().metric("v_measure").statistic(rows).pulls
    assert np.bincount(groups, pulls) == pytest.approx((without.mean() - without) * 3 / 4)


def test_an_exact_score_in_a_mean_halves_the_reach():
    units = Units.of_mean(np.arange(100) % 2, 0, 1)
    assert mean_units([units, Units.exact()]).reach_below(0.025) == pytest.approx(
        units.reach_below(0.025) / 2
    )
