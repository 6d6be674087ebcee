"""The commands on worlds in which the truth is known. `pytest -s` prints the shares."""

from statistics import fmean

import pytest
from joblib import Parallel, delayed

from support.world_runs import WORTHLESS, play
from support.worlds import TASKS, write_footage


def check(outcomes):
    assert [each for each in outcomes if each.perfect < 1 - 1e-6] == []
    assert [each for each in outcomes if each.moved_by_rescaling > 0.01] == []
    verdicts = [each.winner for each in outcomes if len(each.covered) > 1]
    wins = {model: verdicts.count(model) / len(verdicts) for model in WORTHLESS}
    covered = {
        task: fmean(c for each in outcomes if each.task == task for c in each.covered) for task in TASKS
    }
    print(f"Declared best, in {len(verdicts)} verdicts: {wins}\nIntervals that cover the truth: {covered}")
    assert max(wins.values()) <= 0.05
    return fmean(covered.values())


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    return write_footage(tmp_path_factory.mktemp("worlds") / "footage")


@pytest.mark.slow
def test_two_worlds_for_each_task(footage):
    assert check([play(seed, footage) for seed in range(2 * len(TASKS))]) >= 0.8  # of so few


@pytest.mark.exhaustive
def test_500_worlds(footage):
    assert check(Parallel(-1)(delayed(play)(seed, footage) for seed in range(500))) >= 0.9
