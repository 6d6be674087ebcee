"""`mveb-sdk compare`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from mveb_sdk.cli.output import JsonFlag, print_json, print_table, say


def _points(fraction: float | None, sign: str = "") -> str | None:
    return None if fraction is None else f"{100 * fraction:{sign}.2f}"


def command(
    a: Annotated[Path, typer.Argument(help="An output folder with one run, or one run's folder in it.")],
    b: Annotated[Path, typer.Argument(help="The same for the other run.")],
    confidence: Annotated[float, typer.Option(help="Of the intervals, as a fraction.")] = 0.95,
    seed: Annotated[int, typer.Option(min=0, help="Of the resampling of clips.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Show by how much run B differs from run A on each task, how sure that is, and which settings differ."""
    from mveb_sdk.ranking.compare import compare

    comparison = compare(a, b, confidence=confidence, seed=seed)
    runs = {"a": comparison.a, "b": comparison.b}
    if as_json:
        print_json(
            {
                **{
                    name: {"model": run.model, "revision": run.revision, "folder": str(run.folder)}
                    for name, run in runs.items()
                },
                "confidence": confidence,
                "tasks": [{**asdict(task), "better": task.better} for task in comparison.tasks],
                "settings": [asdict(setting) for setting in comparison.settings],
            }
        )
        return
    for name, run in runs.items():
        say(f"{name.upper()}: {run.folder}")
    rows = [
        (
            task.task,
            _points(task.a),
            _points(task.b),
            _points(task.difference, "+"),
            task.interval and " to ".join(str(_points(end, "+")) for end in task.interval),
            task.note or (f"{task.better.upper()} is better" if task.better else "no clear difference"),
        )
        for task in comparison.tasks
    ]
    print_table(["Task", "A", "B", "B - A", f"{100 * confidence:g}% interval", "Verdict"], rows)
    if comparison.settings:
        print()
        print_table(["Setting", "A", "B"], [(s.name, s.a, s.b) for s in comparison.settings])
    else:
        say("No recorded setting differs.")
