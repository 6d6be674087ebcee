"""The experiments beside a main run, as `evaluate` prints them: a line each."""

from collections.abc import Sequence
from statistics import fmean

from mveb_sdk.cli.output import print_table
from mveb_sdk.results.record import Scale
from mveb_sdk.runner.run import Run


def show_side_runs(main: Run, others: Sequence[Run]) -> None:
    columns = ["Experiment", "Tasks", "Mean", "Main run", "Note"]
    print_table(columns, [_row(main, run) for run in others], "Beside it, on the tasks that both have")


def _row(main: Run, run: Run) -> list[object]:
    apart = (f"{key}={value}" for key, value in run.experiment.items() if main.experiment.get(key) != value)
    scales = {task: result.record.scale for task, result in run.results.items() if task in main.results}
    tasks = [task for task, scale in scales.items() if scale.is_standard] or list(scales)[:1]
    scale = scales[tasks[0]] if len(tasks) == 1 else Scale()
    means = [scale.text(fmean(each.scores[t] for t in tasks), 2) if tasks else None for each in (run, main)]
    reasons = [reason for task, reason in run.skipped.items() if task not in main.skipped]
    notes = [f"{reasons.count(reason)} skipped: {reason}" for reason in dict.fromkeys(reasons)]
    failed = [f"{len(run.failed)} failed"] if run.failed else []
    return [", ".join(apart), len(tasks), *means, "; ".join([*failed, *notes])]
