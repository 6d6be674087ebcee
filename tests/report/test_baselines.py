"""The baseline of a task whose answers are classes."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from mveb_sdk.families.classification import ClassificationProblem
from mveb_sdk.families.zero_shot import ArgmaxProblem
from mveb_sdk.footage.baselines import baseline_of
from support import problems

LABELS = [number % 6 for number in range(12)]


def baseline(request, train_groups, test_groups):
    """The accuracy and the kind of the baseline, on six classes of one size."""
    groups = [*test_groups, *train_groups]
    clips = [replace(clip, group=group) for clip, group in zip(problems.clips(24), groups, strict=True)]
    problem = ClassificationProblem(
        test=clips[:12],
        test_labels=LABELS,
        train=clips[12:],
        train_labels=LABELS,
        class_names="uvwxyz",
        n_experiments=1,
    )
    task = SimpleNamespace(name="six classes", family="classification", main_score="accuracy")
    levels, kind = baseline_of(task, [problem], [request.node.name], None)
    return round(levels["accuracy"], 3), kind


@pytest.mark.parametrize(
    "groups", [([None] * 12, [None] * 12), ("aabbccddeeff", "gghhiijjkkll")], ids=["alone", "grouped"]
)
def test_lucky_draws_do_not_raise_it(request, groups):
    assert baseline(request, *groups) == (0.167, "fixed answer")


def test_a_probe_that_learns_from_the_units_that_test_it_does_raise_it(request):
    assert baseline(request, "abcdefghijkl", "abcdefghijkl") == (1, "unit")


def test_the_papers_zero_shot_has_the_exact_one_too():
    problem = ArgmaxProblem(items=problems.clips(12), labels=LABELS, class_texts="uvwxyz")
    task = SimpleNamespace(name="six texts", family="zero_shot", main_score="accuracy")
    levels, kind = baseline_of(task, [problem], ["six texts"], None)
    assert (round(levels["accuracy"], 3), kind) == (0.167, "fixed answer")
