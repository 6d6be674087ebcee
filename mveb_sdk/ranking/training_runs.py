"""Results that are steps of one training run, and the step that stands for it in a ranking."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from mveb_sdk.errors import UsageError
from mveb_sdk.results.reading import StoredResult, StoredRun, read_results
from mveb_sdk.results.steps import Evaluation, latest_attempt


@dataclass(frozen=True, eq=False)
class TrainingRun:
    model: str
    settings: Mapping[str, Any]
    steps: Mapping[int, StoredRun]
    """In order. Where training started again, those of the latest attempt."""
    superseded: Sequence[int]
    """The steps that have a result from an earlier attempt."""

    def results(self, task: str) -> dict[int, StoredResult]:
        """By step, those on the same items and definition as the one written last."""
        held = {step: run.results[task] for step, run in self.steps.items() if task in run.results}
        if not held:
            return held
        latest = max(held.values(), key=lambda result: result.date)
        return {step: result for step, result in held.items() if not result.key.difference(latest.key)}

    def best_step(self, tasks: Collection[str]) -> int:
        """The first with the best mean, of those with the most tasks. Without a mean, by steps beaten."""
        columns = [column for task in tasks if (column := self.results(task))]

        def preference(step: int) -> tuple[float, float]:
            own = [(column[step], column.values()) for column in columns if step in column]
            fractions = [result.score for result, _ in own if result.scale.is_standard]
            if fractions:
                return len(own), fmean(fractions)
            return len(own), sum(r.scale.sign * (r.score - o.score) > 0 for r, others in own for o in others)

        return max(self.steps, key=preference)


def step_of(run: StoredRun) -> int | None:
    """mteb's files may have a setting of this name, with any meaning."""
    step = run.experiment.get("step")
    return step if isinstance(step, int) and run.records else None


def training_runs(runs: Sequence[StoredRun]) -> list[TrainingRun]:
    groups: dict[tuple[object, ...], list[Evaluation[StoredRun]]] = {}
    for run in runs:
        step = step_of(run)
        if step is None:
            continue
        output = next((folder for folder in run.folder.parents if folder.name == "results"), None)
        settings = json.dumps(run.settings_without(["step"]), sort_keys=True)
        record = run.records[0]
        evaluation = Evaluation(step, (run.revision, run.weights), record.evaluator, run)
        groups.setdefault((run.model, settings, record.training_run, output), []).append(evaluation)
    found = []
    for evaluations in groups.values():
        evaluations.sort(key=lambda each: max(result.date for result in each.outcome.results.values()))
        steps = latest_attempt(evaluations)
        superseded = {each.step for each in evaluations if steps.get(each.step) is not each.outcome}
        last = evaluations[-1].outcome
        found.append(TrainingRun(last.model, last.settings_without(["step"]), steps, sorted(superseded)))
    return found


def best_steps(runs: Sequence[StoredRun], tasks: Collection[str]) -> list[StoredRun]:
    """`runs`, with only the best step of each training run."""
    best = {id(each.steps[each.best_step(tasks)]) for each in training_runs(runs)}
    return [run for run in runs if step_of(run) is None or id(run) in best]


def run_at_step(folder: str | Path, step: int) -> StoredRun:
    found = training_runs(read_results(folder))
    having = [each.steps[step] for each in found if step in each.steps]
    if not having:
        held = ", ".join(map(str, sorted({held for each in found for held in each.steps})))
        raise UsageError(f"{folder} holds no step {step}. Its steps are: {held or 'none'}.")
    if len(having) > 1:
        choices = "".join(f"\n  {run.folder}" for run in having)
        raise UsageError(
            f"{len(having)} training runs in {folder} have step {step}. Name one folder:{choices}"
        )
    return having[0]
