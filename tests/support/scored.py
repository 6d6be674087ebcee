"""Results on own data, with predictions, from each clip's score."""

import numpy as np

from mveb_sdk.families.problem import Prediction, Scored
from mveb_sdk.ranking.item_intervals import ResampledScore
from mveb_sdk.ranking.resampling import resample
from mveb_sdk.results.record import Scale
from mveb_sdk.results.writing import write_result
from support import problems

MEAN = {"family": "classification", "main_score": "accuracy", "scale": Scale(is_mean_of_items=True)}


def predictions(scores, items=None):
    items = items or problems.clips(len(scores))
    return [
        Prediction(str(n), item, "right", "right" if score else "wrong", float(score))
        for n, (item, score) in enumerate(zip(items, scores, strict=True))
    ]


def write_scores(output, model, task, scores, takes="video text", items=None, **changes):
    scored = Scored({"accuracy": float(np.mean(scores))}, predictions(scores, items))
    spec = problems.SPEC.replace(name=model, modalities=set(takes.split()))
    options = {**MEAN, "category": "v2c", "suite": "clips", **changes}
    result = problems.task_result(scored, task=task, spec=spec, **options)
    return write_result(output, result)


def estimate(rows, score=None, **record):
    """As `paired.estimates` gives it, without files and from fewer resamples."""
    record = problems.task_result(**record or MEAN).record
    score = np.mean([row.score for row in rows]) if score is None else score
    return ResampledScore(float(score), record.scale, resample(record, [rows], 200, 0))
