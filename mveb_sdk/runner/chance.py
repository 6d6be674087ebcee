"""What a model that knows nothing scores on a task: the mean over seeded random vectors."""

import inspect
import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from math import ceil, isfinite
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from mveb_sdk.errors import StorageError
from mveb_sdk.families.metric import numbered
from mveb_sdk.families.problem import SEED, Problem
from mveb_sdk.files import chance_cache, write_atomically
from mveb_sdk.media.hashing import stamp_of
from mveb_sdk.runner.plan import Job
from mveb_sdk.runner.settings import Settings

logger = logging.getLogger(__name__)

_FORMAT = 1
_DIMENSIONS = 32
_ENOUGH_ITEMS = 6000
"""Over all draws. An accuracy on so many is good to about half a point."""
_Chance = dict[str, float]
_known: dict[str, _Chance] = {}


def chance_of(job: Job, revision: str, settings: Settings) -> _Chance:
    """By metric. Empty for public tasks, and without an output folder, as in a training loop."""
    task, problems = job.task, [problem for problem, _ in job.problems]
    if not settings.output or (task.suite is None and job.data.revision):
        return {}
    facts = (
        _FORMAT,
        revision,
        task.version,
        task.definition_digest(settings.protocol),
        settings.protocol,
        settings.limit,
        settings.seed,
        sorted(job.left_out),
        [item.group for item in job.items()],
        stamp_of(Path(inspect.getfile(type(problems[0]).score))),
    )
    key = sha256(json.dumps(facts).encode()).hexdigest()[:32]
    path = chance_cache(settings.cache_dir) / f"{key}.json"
    if settings.cache and key not in _known:
        with suppress(OSError, ValueError):
            _known[key] = TypeAdapter(_Chance).validate_json(path.read_bytes())
    if key not in _known:
        try:
            _known[key] = _mean([random_scores(problem, task.main_score) for problem in problems])
        except Exception as error:
            logger.warning("%s has no chance level: it does not score random vectors (%s).", task.name, error)
            return {}
        if settings.cache:
            with suppress(StorageError):
                write_atomically(path, json.dumps(_known[key]))
    return _known[key]


def random_scores(problem: Problem, main_score: str) -> _Chance:
    """As from a real model, an item gets the same vector wherever it appears."""
    sides = problem.sides()
    numbers, count = numbered(item for items in sides.values() for item in items)
    rows = np.split(numbers, np.cumsum([len(items) for items in sides.values()])[:-1])
    generator, draws, most = np.random.default_rng(SEED), list[Mapping[str, Any]](), 1
    while len(draws) < most:
        vectors = generator.standard_normal((count, _DIMENSIONS), dtype=np.float32)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        matrices = {side: vectors[own] for side, own in zip(sides, rows, strict=True)}
        scored = problem.score(matrices, "cosine", main_score)
        draws.append(scored.metrics)
        most = min(problem.chance_draws, ceil(_ENOUGH_ITEMS / (len(scored.predictions) or count)))
    return _mean(draws)


def _mean(scores: Sequence[Mapping[str, Any]]) -> _Chance:
    return {
        name: round(fmean(each[name] for each in scores), 6)
        for name in scores[0]
        if all(isinstance(value := each.get(name), int | float) and isfinite(value) for each in scores)
    }
