"""The report: one HTML file that needs no network."""

import base64
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import jinja2
import numpy as np
from markupsafe import Markup

from mveb_sdk.errors import UsageError
from mveb_sdk.files import write_atomically
from mveb_sdk.media.workers import Workers
from mveb_sdk.ranking.audio_gain import audio_gain
from mveb_sdk.ranking.boards import boards
from mveb_sdk.ranking.curves import StepCurves, step_curves
from mveb_sdk.ranking.directions import direction_correlation
from mveb_sdk.ranking.entrants import Entrant
from mveb_sdk.ranking.frames import frame_curves
from mveb_sdk.ranking.leaderboard import Leaderboard, leaderboard
from mveb_sdk.ranking.paradigms import paradigms
from mveb_sdk.ranking.pareto import Cost, pareto
from mveb_sdk.ranking.parts import parts
from mveb_sdk.ranking.score_table import ScoreTable, score_table
from mveb_sdk.report import analysis_tables, leaderboard_tables
from mveb_sdk.report.curves import curve_table, curve_title
from mveb_sdk.report.listing import Cells, Listing
from mveb_sdk.report.mistakes import MistakeFinder, TaskMistakes
from mveb_sdk.report.plots import inline_svg
from mveb_sdk.results.private_paths import without_paths
from mveb_sdk.results.reading import StoredResult, StoredRun

MISTAKES = 4


@dataclass(frozen=True)
class _Panel:
    title: str
    svg: str | None
    tables: Sequence[Listing]


@dataclass(frozen=True)
class _Board:
    board: Leaderboard
    ranking: Listing
    unranked: Listing
    heat: Sequence[tuple[Entrant, Sequence[tuple[float, float] | None]]]
    """For each task, the score and its shade from 0 to 1."""
    panels: Sequence[_Panel]
    audit: Listing | None


@dataclass(frozen=True)
class _OwnRun:
    entrant: Entrant
    tasks: Sequence[tuple[Cells, StoredResult, TaskMistakes | None]]


def write_report(
    runs: Sequence[StoredRun],
    output: str | Path,
    *,
    benchmark: str | None = None,
    tasks: Sequence[str] = (),
    mistakes: int = MISTAKES,
    show_outside: bool = False,
    title: str = "Video embedding results",
) -> Path:
    """On `benchmark` and `tasks` or, with neither, on all that the runs hold. `mistakes` is per task."""
    if benchmark or tasks:
        everything = score_table(runs, benchmark, tasks)
        tables = [everything]
    else:
        tables = boards(runs)
        everything = score_table(runs, tasks=sorted({task for run in runs for task in run.results}))
    assets = files(__package__) / "templates"
    script = (assets / "report.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(counted=leaderboard_tables.counted, without_paths=without_paths)
    with Workers(1) as workers:
        own_runs = list(_own_runs(everything, MistakeFinder(mistakes, workers, show_outside)))
    html = environment.get_template("report.html").render(
        title=title,
        version=version("mveb-sdk"),
        style=Markup((assets / "report.css").read_text(encoding="utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        boards=[_board(each) for table in tables for each in parts(table)],
        curves=_curves(runs, everything),
        analyses=_analyses(everything, tables),
        own_runs=own_runs,
        tracks=_tracks(own_runs),
        everything=everything,
    )
    path = Path(output).expanduser().absolute()
    write_atomically(path, html.encode(errors="replace"))
    return path


def _possible(*panels: Callable[[], _Panel]) -> list[_Panel]:
    """An analysis that these results cannot support is left out of the page."""
    made = []
    for panel in panels:
        with suppress(UsageError):
            made.append(panel())
    return made


def _board(scores: ScoreTable) -> _Board:
    scores = replace(scores, tasks=sorted(scores.tasks, key=lambda task: (task.group, task.name)))
    board = leaderboard(scores)

    def frontier(cost: Cost) -> _Panel:
        result = pareto(scores, cost)
        if len({point.cost for point in result.points}) < 2:
            raise UsageError("One cost makes no frontier.")
        return _Panel(f"Score against {cost}", inline_svg(result), [analysis_tables.pareto_table(result)])

    return _Board(
        board,
        leaderboard_tables.ranking_table(board),
        leaderboard_tables.unranked_table(board),
        _heat(board),
        _possible(partial(frontier, "parameters"), partial(frontier, "time")),
        leaderboard_tables.contamination_table(scores)
        if any(task.catalogued for task in scores.tasks)
        else None,
    )


def _heat(board: Leaderboard) -> list[tuple[Entrant, list[tuple[float, float] | None]]]:
    scores, merits, tasks = board.table.scores, board.table.merits, board.table.tasks
    low, high = np.fmin.reduce(merits), np.fmax.reduce(merits)
    alone = np.where([task.scale.is_standard for task in tasks], scores.clip(0, 1), 0.5)
    # Tasks differ more than models do, so a shade compares within a task wherever there is a spread.
    shades = np.where(high > low, (merits - low) / np.where(high > low, high - low, 1), alone)
    cells = {
        entrant: [
            None if np.isnan(score) else (score, shade) for score, shade in zip(row, shade_row, strict=True)
        ]
        for entrant, row, shade_row in zip(
            board.table.entrants, scores.tolist(), shades.tolist(), strict=True
        )
    }
    partial_rows = [row.entrant for row in board.unranked if not row.entrant.run.published or not board.rows]
    shown = [row.entrant for row in board.rows] + partial_rows
    return [(entrant, cells[entrant]) for entrant in shown if any(cells[entrant])]


def _curves(runs: Sequence[StoredRun], everything: ScoreTable) -> list[_Panel]:
    with suppress(UsageError):
        found = step_curves(runs, [task.name for task in everything.tasks])
        each = {curve_title(curve): StepCurves([curve]) for curve in found.curves}
        return [_Panel(title, inline_svg(one), [curve_table(one)]) for title, one in each.items()]
    return []


def _analyses(everything: ScoreTable, tables: Sequence[ScoreTable]) -> list[_Panel]:
    def frames() -> _Panel:
        result = frame_curves(everything)
        return _Panel("Score against frames", inline_svg(result), [analysis_tables.frame_table(result)])

    def audio() -> _Panel:
        result = audio_gain(everything)
        return _Panel("What sound adds", inline_svg(result), analysis_tables.audio_tables(result))

    def directions() -> _Panel:
        result = direction_correlation(everything)
        return _Panel("Retrieval directions", inline_svg(result), [analysis_tables.direction_table(result)])

    def by_paradigm() -> _Panel:
        results = [
            paradigms(scores)
            for scores in tables
            if parts(scores)[0].complete().entrants and scores.averaged().tasks
        ]
        if all(len(result.cells) < 2 for result in results):
            raise UsageError("One paradigm makes no comparison.")
        return _Panel("Scores by paradigm and inputs", None, [analysis_tables.paradigm_table(results)])

    return _possible(frames, audio, directions, by_paradigm)


def _tracks(own_runs: Sequence[_OwnRun]) -> dict[tuple[str, str], tuple[float, float]]:
    """By task and metric, the two ends of the track that intervals are drawn on. Where the scale has an
    open end, that is the farthest value of any run."""
    values: dict[tuple[str, str], list[float]] = {}
    for row, result, _ in (task for own in own_runs for task in own.tasks):
        known = (result.scale.low, result.scale.high, row["score"], *(row["interval"] or ()))
        values.setdefault((row["task"], row["metric"]), []).extend(v for v in known if v is not None)
    return {key: (min(each), max(each)) for key, each in values.items()}


def _own_runs(everything: ScoreTable, finder: MistakeFinder) -> Iterator[_OwnRun]:
    for entrant in everything.entrants:
        if entrant.run.records and not entrant.run.published:
            rows = leaderboard_tables.task_scores_table(replace(everything, entrants=[entrant])).rows
            results = [entrant.run.results[row["task"]] for row in rows]
            found = [finder.find(result) if result.record else None for result in results]
            if rows:
                yield _OwnRun(entrant, list(zip(rows, results, found, strict=True)))
