"""Read stored results by another of their metrics than the main one."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from math import isfinite
from typing import Any, cast

from mveb_sdk.errors import StorageError, UsageError, unknown_name
from mveb_sdk.families.family import Family
from mveb_sdk.families.lookup import all_families
from mveb_sdk.families.metric import WHERE_METRICS_ARE, Metric, mean_of_items
from mveb_sdk.families.problem import Prediction
from mveb_sdk.families.scoring.first_hits import RANK_METRICS
from mveb_sdk.results.predictions import predictions_path, read_predictions
from mveb_sdk.results.reading import StoredResult, StoredRun
from mveb_sdk.results.record import ESTIMATE_MARK, Scale
from mveb_sdk.tasks.catalogue import catalogue

logger = logging.getLogger(__name__)
_Entries = dict[tuple[str, str], float]


@dataclass(frozen=True)
class Rescored(StoredResult):
    """A stored result in which `metric` takes the place of the main score. `as_recorded` is the original."""

    metric: Metric
    as_recorded: StoredResult

    def rescored(self, entries: list[list[Prediction]]) -> list[list[Prediction]] | None:
        """Return predictions that give this metric, from those that were stored for the main score.

        Return `None` if the metric is a mean over items, and the predictions do not give each item's score.
        """
        if term := self.metric.term:
            return [[replace(row, score=term(row)) for row in entry] for entry in entries]
        return None if self.metric.statistic is mean_of_items else entries


def stored_predictions(result: StoredResult) -> list[list[Prediction]] | None:
    """Return the result's predictions, as one list for each split and subset.

    Return `None` if they are missing or cannot be read. They are read once, and then kept on the result.
    """
    if "predictions" not in result.worked_out:
        result.worked_out["predictions"] = _read(result)
    return cast("list[list[Prediction]] | None", result.worked_out["predictions"])


def _read(result: StoredResult) -> list[list[Prediction]] | None:
    """Read the result's predictions, or return `None` if it has none.

    A file that cannot be read gives `None` and a logged warning. A `Rescored` result gets the predictions for
    its chosen metric.
    """
    if isinstance(result, Rescored):
        entries = stored_predictions(result.as_recorded)
        return entries and result.rescored(entries)
    path = predictions_path(result.path)
    if result.record is None or not path.exists():
        return None
    try:
        return read_predictions(path)
    except StorageError as error:
        logger.warning("No interval or mistakes for %s: %s", result.task, error)
        return None


def with_metric(runs: Sequence[StoredRun], wanted: str) -> list[StoredRun]:
    """Return the runs with `wanted` as their main score, and without the results that lack that metric.

    Give the metric by its name or its title, in any case: `hit_rate_at_1` or `R@1`. One that a result's file
    lacks is worked out from its predictions, if they give it. Raise `UsageError` if no result has it.
    """
    families = all_families()
    rescored_runs = []
    for run in runs:
        results = {}
        for task, result in run.results.items():
            family = _family_of(result, families)
            if rescored := family and _with_metric(result, family, wanted):
                results[task] = rescored
        rescored_runs.append(replace(run, results=results))
    if not any(run.results for run in rescored_runs):
        raise _no_such_metric(runs, wanted)
    return rescored_runs


def _family_of(result: StoredResult, families: dict[str, Family[Any]]) -> Family[Any] | None:
    """Return the family of the result's task, or `None` if it is unknown or its plugin is not installed."""
    facts = result.record or catalogue().get(result.task)
    return families.get(facts.family) if facts else None


def _with_metric(result: StoredResult, family: Family[Any], wanted: str) -> StoredResult | None:
    """Return the result with the metric `wanted` as its main score, or `None` if it has no such score."""
    metric = family.metric_called(wanted)
    if not metric:
        return None
    result = result.as_recorded if isinstance(result, Rescored) else result
    entries = _metrics(result).get(metric.name) or _worked_out(result, metric)
    return _rescored(result, metric, entries) if entries else None


def _worked_out(result: StoredResult, metric: Metric) -> _Entries | None:
    """Return the metric of each split and subset from the predictions, or `None` if they do not give it."""
    predictions = stored_predictions(result) if metric.term else None
    scores = [score for rows in predictions or () if (score := metric.from_predictions(rows)) is not None]
    return dict(zip(result.entries, scores, strict=True)) if len(scores) == len(result.entries) else None


def _no_such_metric(runs: Sequence[StoredRun], wanted: str) -> UsageError:
    """Return the error for a metric that no result has, with the reason or with the nearest names."""
    families = all_families()
    known_names = set[str]()
    for result in (result for run in runs for result in run.results.values()):
        if family := _family_of(result, families):
            if (metric := family.metric_called(wanted)) and metric.term:
                return UsageError(
                    f"{metric.title or wanted} needs the rank of each query's answer, which these results "
                    "lack. That takes predictions/, a run without --within, and a whole ranking."
                )
            metrics = filter(None, map(family.metric, [*_metrics(result), *RANK_METRICS]))
            known_names |= {name for each in metrics for name in (each.name, each.title or each.name)}
    return unknown_name("metric", wanted, known_names, f"None of these results has it. {WHERE_METRICS_ARE}")


def _metrics(result: StoredResult) -> dict[str, _Entries]:
    """Read from the result's file each metric that every split and subset has.

    Return the values by metric name, and then by (split, subset).
    """
    by_name: dict[str, _Entries] = {}
    for split, entries in json.loads(result.path.read_bytes())["scores"].items():
        for entry in entries:
            for name, value in entry.items():
                if isinstance(value, int | float) and isfinite(value):
                    by_name.setdefault(name, {})[
                        split.removesuffix(ESTIMATE_MARK), entry.get("hf_subset", "default")
                    ] = value
    return {name: values for name, values in by_name.items() if values.keys() == result.entries.keys()}


def _rescored(result: StoredResult, metric: Metric, entries: _Entries) -> StoredResult:
    """Return the result with `metric` as its main score, whose values are `entries`."""
    record = result.record
    if record and record.main_score == metric.name:
        return result
    if record and metric.name in RANK_METRICS:
        metric = replace(metric, high=record.items.get("document"))  # the worst rank, which intervals need
    record = record and record.model_copy(
        update={"main_score": metric.name, "scale": Scale.of(metric), "chance_by": None}
    )
    arguments = {field.name: getattr(result, field.name) for field in fields(StoredResult) if field.init}
    arguments.update(entries=entries, record=record)
    return Rescored(**arguments, metric=metric, as_recorded=result)
