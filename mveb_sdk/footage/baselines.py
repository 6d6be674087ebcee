"""A task's baseline: the most that a model scores without seeing the answer.

That is the best of random vectors, vectors that know only each clip's unit, and one fixed answer.
"""

import inspect
import json
import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from math import ceil, isfinite
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from mveb_sdk.data.item import Item
from mveb_sdk.encoders.dispatch import unit
from mveb_sdk.errors import StorageError
from mveb_sdk.families.classification import ClassificationProblem
from mveb_sdk.families.lookup import get_family
from mveb_sdk.families.metric import Metric, numbered
from mveb_sdk.families.problem import SEED, Problem
from mveb_sdk.families.scoring.ranking import RankingProblem
from mveb_sdk.families.zero_shot import ArgmaxProblem
from mveb_sdk.files import baseline_cache, write_atomically
from mveb_sdk.media.hashing import stamp_of
from mveb_sdk.tasks.task import Baseline, Task

logger = logging.getLogger(__name__)

_FORMAT = 2
_FIXED = "fixed answer"
_DIMENSIONS = 32
_SPREAD_IN_A_UNIT = 0.1
_ENOUGH_ITEMS = 6000
"""The number of scored items, over all draws, that is enough for an accuracy good to about half a point."""
Levels = dict[str, float]
"""The baseline score of each metric, by the metric's name."""
_known: dict[str, dict[str, Levels]] = {}


def baseline_of(
    task: Task, problems: Sequence[Problem], about: Sequence[object], cache_dir: Path | None
) -> Baseline:
    """Return the task's baseline: for each metric, the best score that any kind of baseline reaches.

    `about` identifies the problems in the cache. The baseline is empty if they cannot score random vectors.
    """
    by_kind = _remembered(task, problems, about, cache_dir)
    if by_kind and all(map(_no_guess_beats_a_fixed_class, problems)):
        by_kind = _without_luck(by_kind)
    family = get_family(task.family)

    def best_kind(name: str) -> str:
        best = max if (family.metric(name) or Metric(name)).higher_is_better else min
        return best((kind for kind in by_kind if name in by_kind[kind]), key=lambda kind: by_kind[kind][name])

    levels = {
        name: by_kind[best_kind(name)][name] for kind_levels in by_kind.values() for name in kind_levels
    }
    return Baseline(levels, best_kind(task.main_score) if task.main_score in levels else None)


def _no_guess_beats_a_fixed_class(problem: Problem) -> bool:
    """Say whether the answers are classes, and no blind model does better on average than naming one.

    A blind model can do better only where a probe learns from a unit on which it is also tested.
    """
    if isinstance(problem, ClassificationProblem):
        if problem.train is not None:
            return set(map(_unit_of, problem.test)).isdisjoint(map(_unit_of, problem.train))
        # Cross-validation keeps each group in one fold, so only a repeated item can be on both sides.
        ungrouped = [item for item in problem.test if item.group is None]
        return len(set(ungrouped)) == len(ungrouped)
    if isinstance(problem, RankingProblem):
        return problem.documents_are_classes
    return isinstance(problem, ArgmaxProblem)


def _without_luck(by_kind: Mapping[str, Levels]) -> dict[str, Levels]:
    """Drop each drawn score of a metric for which the fixed answer has an exact one."""
    exact = by_kind[_FIXED]
    drawn = {
        kind: {name: level for name, level in levels.items() if name not in exact}
        for kind, levels in by_kind.items()
    }
    return drawn | {_FIXED: exact}


def _remembered(
    task: Task, problems: Sequence[Problem], about: Sequence[object], cache_dir: Path | None
) -> dict[str, Levels]:
    """Return the scores of each kind of baseline, as a mean over the problems.

    They are computed once for all models, and kept in memory and in `cache_dir`. If the problems cannot score
    random vectors, it logs a warning and returns an empty dict.
    """
    facts = (_FORMAT, *about, stamp_of(Path(inspect.getfile(type(problems[0]).score))))
    key = sha256(json.dumps(facts).encode()).hexdigest()[:32]
    path = cache_dir and baseline_cache(cache_dir) / f"{key}.json"
    if path and key not in _known:
        with suppress(OSError, ValueError):
            _known[key] = TypeAdapter(dict[str, Levels]).validate_json(path.read_bytes())
    if key not in _known:
        try:
            of_problems = [baselines(problem, task.main_score) for problem in problems]
        except Exception as error:
            logger.warning("%s has no baseline: it does not score random vectors (%s).", task.name, error)
            return {}
        _known[key] = {kind: _mean([by_kind[kind] for by_kind in of_problems]) for kind in of_problems[0]}
        if path:
            with suppress(StorageError):
                write_atomically(path, json.dumps(_known[key]))
    return _known[key]


def baselines(problem: Problem, main_score: str) -> dict[str, Levels]:
    """Return the problem's scores for each kind of baseline: `random`, `unit` and `fixed answer`."""
    items = {item for side in problem.sides().values() for item in side}
    has_units = len(set(map(_unit_of, items))) < len(items)
    random = _random_scores(problem, main_score, lambda item: item)
    return {
        "random": random,
        "unit": _random_scores(problem, main_score, _unit_of) if has_units else random,
        _FIXED: _mean([problem.fixed_answer_scores(main_score)]),
    }


def _unit_of(item: Item) -> Hashable:
    """Return a key that the items of one unit share, or the item itself if it has no group or no media.

    The key differs between modalities. Knowing the unit of each item is not enough to match a recording's
    sound with its pictures.
    """
    return (item.group, item.modalities, item.text) if item.group and item.media else item


def _random_scores(problem: Problem, main_score: str, key_of: Callable[[Item], Hashable]) -> Levels:
    """Return the problem's scores on random vectors, as a mean over several seeded draws.

    Items for which `key_of` gives the same key get nearly the same vector. As with a real model, an item that
    occurs several times has the same vector each time.
    """
    sides = problem.sides()
    items = [item for side in sides.values() for item in side]
    item_numbers, count = numbered(items)
    key_numbers, _ = numbered(map(key_of, items))
    side_ends = np.cumsum([len(side) for side in sides.values()])[:-1]
    generator = np.random.default_rng(SEED)
    draws: list[Mapping[str, Any]] = []
    most_draws = problem.baseline_draws
    while len(draws) < most_draws:
        centres, spread = generator.standard_normal((2, count, _DIMENSIONS), dtype=np.float32)
        vectors = unit(centres[key_numbers] + _SPREAD_IN_A_UNIT * spread[item_numbers])
        scored = problem.score(
            dict(zip(sides, np.split(vectors, side_ends), strict=True)), "cosine", main_score
        )
        draws.append(scored.metrics)
        most_draws = min(most_draws, ceil(_ENOUGH_ITEMS / (len(scored.predictions) or count)))
    return _mean(draws) if draws else {}


def _mean(scores: Sequence[Mapping[str, Any]]) -> Levels:
    """Return the mean of each metric that is a finite number in all of `scores`, rounded to six places."""

    def is_number(value: Any) -> bool:
        return isinstance(value, int | float) and isfinite(value)

    return {
        name: round(fmean(metrics[name] for metrics in scores), 6)
        for name in scores[0]
        if all(is_number(metrics.get(name)) for metrics in scores)
    }
