"""What `evaluate` prints: its plan for --dry-run, and its scores at the end."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from statistics import fmean

from rich.filesize import decimal

from mveb_sdk.cli.output import print_json, print_lines, print_table, say
from mveb_sdk.lookup import get_model
from mveb_sdk.report.listing import duration
from mveb_sdk.results.record import Scale
from mveb_sdk.runner.downloads import TaskEstimate, estimates
from mveb_sdk.runner.run import Run, describe_failures
from mveb_sdk.runner.settings import Settings
from mveb_sdk.tasks.task import Task

_SECONDS_WORTH_NAMING = 0.05
_SECONDS_WORTH_SAVING = 20
_MOST_SKIPPED_LISTED = 5
_Plan = Mapping[str, TaskEstimate | str]
"""By task, its estimate or why it is skipped."""


def show_runs(runs: Sequence[Run], tasks: Sequence[Task], as_json: bool) -> None:
    for line in describe_failures(runs):
        say(line, style="red")
    for issue in dict.fromkeys(i for task in tasks for i in task.known_issues if _ran(task, runs)):
        say(f"Note: {issue}")
    _say_cost(runs)
    starts = [index for index, run in enumerate(runs) if not run.is_side_run]
    mains = [runs[index] for index in starts]
    for folder in dict.fromkeys(file.parent for run in mains for file in run.files.values()):
        say(f"Results: {folder}")
    if as_json:
        print_json([_described(run) for run in runs])
    else:
        _show_tables(runs, tasks, starts)
    if runs[0].fast_would_save > _SECONDS_WORTH_SAVING:
        spent, saved = duration(runs[0].seconds["model"]), duration(runs[0].fast_would_save)
        say(f"With --fast, the model's {spent} would be about {saved} shorter, if it passes the check.")


def _show_tables(runs: Sequence[Run], tasks: Sequence[Task], starts: Sequence[int]) -> None:
    """`starts` are the positions of the main runs, each of which its experiments follow."""
    mains = [runs[index] for index in starts]
    for run, start, end in zip(mains, starts, [*starts[1:], len(runs)], strict=True):
        settings = ", ".join(f"{name}={value}" for name, value in run.experiment.items())
        is_shared = len({other.spec.revision for other in runs if other.spec.name == run.spec.name}) > 1
        name = f"{run.spec.name} @{run.spec.revision:.12}" if is_shared else run.spec.name
        title = f"{name} ({settings})" if settings else name
        has_chance = any(result.record.chance for result in run.results.values())
        columns = ["Task", "Metric", "Score", *(["Chance"] if has_chance else []), "Note"]
        rows = _rows(run, tasks)
        print_table(columns, [[row.get(column) for column in columns] for row in rows], title)
        if others := runs[start + 1 : end]:
            show_experiments(run, others)
    if len(mains) > 1:
        _show_verdicts(mains)


def _show_verdicts(runs: Sequence[Run]) -> None:
    """Of these runs alone, whatever else the output folder holds."""
    from mveb_sdk.ranking.score_table import score_table
    from mveb_sdk.ranking.verdicts import verdicts
    from mveb_sdk.report.verdict_text import verdict_lines
    from mveb_sdk.results.reading import read_results

    files = {file.resolve() for run in runs for file in run.files.values()}
    stored = [
        replace(run, results=own)
        for run in read_results(*sorted({file.parent for file in files}))
        if (own := {task: result for task, result in run.results.items() if result.path.resolve() in files})
    ]
    if len(stored) > 1 and (found := verdicts(score_table(stored, all_steps=True))):
        print_lines(["", *verdict_lines(found)])


def _ran(task: Task, runs: Sequence[Run]) -> bool:
    return any(task.name in run.results for run in runs)


def _rows(run: Run, tasks: Sequence[Task]) -> list[dict[str, str | None]]:
    """Many skipped tasks get one row for each reason, so that they do not bury the scores."""
    if len(run.skipped) <= _MOST_SKIPPED_LISTED:
        return [_row(run, task) for task in tasks]
    rows = [_row(run, task) for task in tasks if task.name not in run.skipped]
    reasons = Counter(run.skipped.values())
    return rows + [{"Task": f"{count} more", "Note": f"skipped: {why}"} for why, count in reasons.items()]


def _row(run: Run, task: Task) -> dict[str, str | None]:
    row: dict[str, str | None] = {"Task": task.name, "Metric": task.main_score}
    result = run.results.get(task.name)
    if result is None:
        note = f"skipped: {run.skipped[task.name]}" if task.name in run.skipped else "failed"
        return row | {"Note": note}
    record = result.record
    counts = {"damaged": record.damaged, "without sound": record.no_audio, "left out": record.left_out}
    notes = [f"{len(names)} {what}" for what, names in counts.items() if names] + record.notes
    notes += [f"in {precision}" for precision in record.reduced_precision]
    if not record.comparable:
        notes.append("trial, never ranked" if record.limit else "not comparable")
    chance = record.chance.get(record.main_score)
    return row | {
        "Score": record.scale.text(result.main_score, 2).rjust(6),
        "Chance": None if chance is None else record.scale.rough_text(chance).rjust(6),
        "Note": ", ".join(notes),
    }


def _described(run: Run) -> dict[str, object]:
    fields = (
        "experiment",
        "scores",
        "skipped",
        "failed",
        "bad_files",
        "encoded",
        "reused",
        "seconds",
        "limited_by",
    )
    files = {task: str(file) for task, file in run.files.items()}
    chance = {task: r.record.chance.get(r.record.main_score) for task, r in run.results.items()}
    named = {name: getattr(run, name) for name in fields}
    return {"model": run.spec.name, **named, "chance": chance, "files": files}


def _say_cost(runs: Sequence[Run]) -> None:
    encoded = sum((Counter(run.encoded) for run in runs), Counter[str]())
    inputs = ", ".join(f"{count} {mix}" for mix, count in encoded.items()) or "none"
    say(f"Inputs encoded: {inputs}. From the cache: {sum(run.reused for run in runs)}.")
    first = runs[0]
    turns = {tuple(run.seconds.items()) for run in runs}  # runs that were evaluated together share theirs
    total: Counter[str] = Counter()
    for turn in turns:
        total.update(dict(turn))
    longest, *others = sorted(total.items(), key=lambda phase: -phase[1])
    named = [longest, *(phase for phase in others if phase[1] > _SECONDS_WORTH_NAMING)]
    limit = f" The {first.limited_by} was the limit." if first.limited_by else ""
    say(f"Time: {', '.join(f'{name} {seconds:.1f} s' for name, seconds in named)}.{limit}")


def show_experiments(main: Run, others: Sequence[Run]) -> None:
    columns = ["Experiment", "Tasks", "Mean", "Main run", "Note"]
    print_table(
        columns, [_experiment_row(main, run) for run in others], "Beside it, on the tasks that both have"
    )


def _experiment_row(main: Run, run: Run) -> list[object]:
    apart = (f"{key}={value}" for key, value in run.experiment.items() if main.experiment.get(key) != value)
    scales = {task: result.record.scale for task, result in run.results.items() if task in main.results}
    tasks = [task for task, scale in scales.items() if scale.is_standard] or list(scales)[:1]
    scale = scales[tasks[0]] if len(tasks) == 1 else Scale()
    means = [scale.text(fmean(each.scores[t] for t in tasks), 2) if tasks else None for each in (run, main)]
    reasons = [reason for task, reason in run.skipped.items() if task not in main.skipped]
    notes = [f"{reasons.count(reason)} skipped: {reason}" for reason in dict.fromkeys(reasons)]
    failed = [f"{len(run.failed)} failed"] if run.failed else []
    return [", ".join(apart), len(tasks), *means, "; ".join([*failed, *notes])]


def show_dry_run(models: Sequence[str], tasks: Sequence[Task], settings: Settings, as_json: bool) -> None:
    plans = {name: _plan(name, tasks, settings) for name in models}
    faults = (
        each.fault for plan in plans.values() for each in plan.values() if isinstance(each, TaskEstimate)
    )
    for fault in dict.fromkeys(filter(None, faults)):
        say(f"Some sizes are unknown: {fault}", style="yellow")
    if as_json:
        print_json(
            [_described_plan(name, task, plan[task.name]) for name, plan in plans.items() for task in tasks]
        )
        return
    for name, plan in plans.items():
        amounts = {t.name: _amounts(t, each) for t in tasks if isinstance(each := plan[t.name], TaskEstimate)}
        rows = [
            [t.name, *_cells(amounts[t.name]), ""]
            if t.name in amounts
            else [t.name, None, None, None, None, f"skipped: {plan[t.name]}"]
            for t in tasks
        ]
        on_hub = [amounts[t.name] for t in tasks if t.name in amounts and t.revision(settings.protocol)]
        totals = [
            sum(own[nth] or 0 for own in amounts.values())
            if all(own[nth] is not None for own in on_hub)
            else None
            for nth in range(4)
        ]
        rows.append([f"{len(amounts)} of {len(tasks)} tasks", *_cells(totals), ""])
        print_table(["Task", "New clips", "Hours", "To fetch", "To keep", "Note"], rows, name)


def _plan(model: str, tasks: Sequence[Task], settings: Settings) -> _Plan:
    spec = get_model(model).spec
    skipped = {task.name: reason for task in tasks if (reason := task.skip_reason(spec))}
    able = [task for task in tasks if task.name not in skipped]
    return {**skipped, **{t.name: each for t, each in zip(able, estimates(able, settings), strict=True)}}


def _described_plan(model: str, task: Task, planned: TaskEstimate | str) -> dict[str, object]:
    skipped, estimate = (planned, TaskEstimate()) if isinstance(planned, str) else (None, planned)
    whole = {"clips": task.clips, "video_seconds": task.video_seconds}
    return {"model": model, "name": task.name, "skipped": skipped, **whole, **asdict(estimate)}


def _amounts(task: Task, estimate: TaskEstimate) -> list[float | None]:
    seconds = (estimate.new_clips or 0) * (task.video_seconds or 0) / (task.clips or 1)
    return [estimate.new_clips, seconds, estimate.fetch_bytes, estimate.keep_bytes]


def _cells(amounts: Sequence[float | None]) -> list[object]:
    clips, seconds, *sizes = amounts
    hours = f"{seconds / 3600:.1f}" if seconds else None
    return [clips, hours, *(None if size is None else decimal(int(size)) for size in sizes)]
