"""The same results, read by another of their metrics than the main one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from math import isfinite

from mveb_sdk.errors import unknown_name
from mveb_sdk.families.lookup import all_families
from mveb_sdk.families.metric import Metric, mean_of_items
from mveb_sdk.families.problem import Prediction
from mveb_sdk.results.reading import StoredResult, StoredRun
from mveb_sdk.results.record import Scale
from mveb_sdk.tasks.catalogue import catalogue


@dataclass(frozen=True)
class Rescored(StoredResult):
    metric: Metric
    as_recorded: StoredResult

    def rescored(self, entries: list[list[Prediction]]) -> list[list[Prediction]] | None:
        """The predictions hold terms of the main score. `None` if they do not give this metric's."""
        if term := self.metric.term:
            return [[replace(row, score=term(row)) for row in entry] for entry in entries]
        return None if self.metric.statistic is mean_of_items else entries


def with_metric(runs: Sequence[StoredRun], wanted: str) -> list[StoredRun]:
    """Only the results that have this metric, which is given by name or title: `hit_rate_at_1` or `R@1`."""
    families, known, chosen = all_families(), set[str](), []
    for run in runs:
        results = {}
        for task, result in run.results.items():
            facts = result.record or catalogue().get(task)
            family = families.get(facts.family) if facts else None
            for name, entries in _metrics(result).items():
                metric = family.metric(name) if family else None
                names = {name, metric.title or name} if metric else set()
                known |= names
                if metric and wanted.casefold() in map(str.casefold, names):
                    results[task] = _rescored(result, metric, entries)
        chosen.append(replace(run, results=results))
    if not any(run.results for run in chosen):
        raise unknown_name("metric", wanted, known, "None of these results has it.")
    return chosen


def _metrics(result: StoredResult) -> dict[str, dict[tuple[str, str], float]]:
    """Those that every split and subset has."""
    found: dict[str, dict[tuple[str, str], float]] = {}
    for split, entries in json.loads(result.path.read_bytes())["scores"].items():
        for entry in entries:
            for name, value in entry.items():
                if isinstance(value, int | float) and isfinite(value):
                    found.setdefault(name, {})[split, entry.get("hf_subset", "default")] = value
    return {name: values for name, values in found.items() if values.keys() == result.entries.keys()}


def _rescored(result: StoredResult, metric: Metric, entries: dict[tuple[str, str], float]) -> StoredResult:
    record = result.record
    if record and record.main_score == metric.name:
        return result
    record = record and record.model_copy(
        update={"main_score": metric.name, "scale": Scale.of(metric), "chance_by": None}
    )
    given = {field.name: getattr(result, field.name) for field in fields(StoredResult) if field.init}
    given.update(entries=entries, record=record)
    return Rescored(**given, metric=metric, as_recorded=result)
