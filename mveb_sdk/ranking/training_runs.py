"""Results that are steps of one training run, and the step that stands for it in a ranking."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from mveb_sdk.errors import UsageError
from mveb_sdk.ranking.ranked_task import Edition
from mveb_sdk.results.reading import StoredResult, StoredRun, read_results


@dataclass(frozen=True, eq=False)
class TrainingRun:
    model: str
    settings: Mapping[str, Any]
    steps: Mapping[int, StoredRun]
    """In order. Where a step was evaluated again with other weights, as after resuming, the later."""
    repeated: Sequence[int]

    def results(self, task: str) -> dict[int, StoredResult]:
        """By step, those on the same items and definition as the one written last."""
        held = {step: run.results[task] for step, run in self.steps.items() if task in run.results}
        editions = {step: Edition.of(result) for step, result in held.items()}
        if len(set(editions.values())) < 2:
            return held
        latest = editions[max(held, key=lambda step: _date(held[step]))]
        return {step: result for step, result in held.items() if editions[step] == latest}

    def best_step(self, tasks: Collection[str]) -> int:
        """The first with the best mean, of those with the most tasks. Without a mean, by steps beaten."""
        columns = [column for task in tasks if (column := self.results(task))]

        def merit(step: int) -> tuple[float, float]:
            own = [(column[step], column.values()) for column in columns if step in column]
            if fractions := [result.score for result, _ in own if result.scale.is_standard]:
                return len(own), fmean(fractions)
            return len(own), sum(r.scale.sign * (r.score - o.score) > 0 for r, others in own for o in others)

        return max(self.steps, key=merit)


def step_of(run: StoredRun) -> int | None:
    """mteb's files may have a setting of this name, with any meaning."""
    step = run.experiment.get("step")
    return step if isinstance(step, int) and run.records else None


def training_runs(runs: Sequence[StoredRun]) -> list[TrainingRun]:
    groups: dict[tuple[object, ...], dict[int, list[StoredRun]]] = {}
    for run in runs:
        if (step := step_of(run)) is not None:
            output = next((folder for folder in run.folder.parents if folder.name == "results"), None)
            key = (run.model, json.dumps(_settings(run), sort_keys=True), run.records[0].training_run, output)
            groups.setdefault(key, {}).setdefault(step, []).append(run)
    found = []
    for by_step in groups.values():
        steps = {step: _latest(by_step[step]) for step in sorted(by_step)}
        first = steps[min(steps)]
        repeated = [step for step in steps if len(by_step[step]) > 1]
        found.append(TrainingRun(first.model, _settings(first), steps, repeated))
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


def _settings(run: StoredRun) -> dict[str, Any]:
    return {name: value for name, value in run.experiment.items() if name != "step"}


def _latest(runs: Sequence[StoredRun]) -> StoredRun:
    return runs[0] if len(runs) == 1 else max(runs, key=lambda run: max(map(_date, run.results.values())))


def _date(result: StoredResult) -> float:
    """Not the file's, which copying changes."""
    return float(json.loads(result.path.read_bytes()).get("date") or 0)
