"""`mveb-sdk compare`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from mveb_sdk.cli.output import JsonFlag, print_json, print_table, say
from mveb_sdk.errors import UsageError

_TASK_KEYS = ("task", "a", "b", "difference", "interval", "note", "better")


def command(
    a: Annotated[Path, typer.Argument(help="An output folder with one run, or one run's folder in it.")],
    b: Annotated[Path | None, typer.Argument(help="The same for the other run.")] = None,
    steps: Annotated[str | None, typer.Option(help="Two steps of training, such as 500,2000.")] = None,
    confidence: Annotated[float, typer.Option(help="Of the intervals, as a fraction.")] = 0.95,
    seed: Annotated[int, typer.Option(min=0, help="Of the resampling of clips.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Show by how much run B differs from run A on each task, how sure that is, and which settings differ."""
    from mveb_sdk.ranking.compare import compare

    pair: tuple[int, int] | None
    match (steps or "").replace(",", " ").split():
        case [first, second] if first.isdecimal() and second.isdecimal():
            pair = int(first), int(second)
        case [] if b:
            pair = None
        case _:
            raise UsageError("Give two folders, or one and two of its steps, such as --steps 500,2000.")
    comparison = compare(a, b or a, steps=pair, confidence=confidence, seed=seed)
    overall = comparison.overall
    runs = {"a": comparison.a, "b": comparison.b}
    if as_json:
        print_json(
            {
                **{
                    name: {"model": run.model, "revision": run.revision, "folder": str(run.folder)}
                    for name, run in runs.items()
                },
                "confidence": confidence,
                "tasks": [
                    {
                        **{key: getattr(task, key) for key in _TASK_KEYS},
                        "scale": task.scale.range_and_direction(),
                    }
                    for task in comparison.tasks
                ],
                "overall": overall and {key: getattr(overall, key) for key in _TASK_KEYS},
                "settings": [asdict(setting) for setting in comparison.settings],
            }
        )
        return
    for name, run in runs.items():
        say(f"{name.upper()}: {run.folder}")
    rows = []
    for task in [*comparison.tasks, *([overall] if overall and len(comparison.tasks) > 1 else [])]:
        signed = partial(task.scale.text, decimals=2, signed=True)
        verdict = task.note or (f"{task.better.upper()} is better" if task.better else "no clear difference")
        rows.append(
            (
                task.task,
                None if task.a is None else task.scale.text(task.a, 2),
                None if task.b is None else task.scale_b.text(task.b, 2),
                None if task.difference is None else signed(task.difference),
                task.interval and " to ".join(map(signed, task.interval)),
                verdict if task.scale.higher_is_better else f"{verdict} (lower is better)",
            )
        )
    print_table(["Task", "A", "B", "B - A", f"{100 * confidence:g}% interval", "Verdict"], rows)
    if comparison.settings:
        print()
        print_table(["Setting", "A", "B"], [(s.name, s.a, s.b) for s in comparison.settings])
    else:
        say("No recorded setting differs.")
