"""The report: one HTML file that needs no network."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

import numpy as np
from pydantic import NonNegativeInt

from mveb_sdk.encoders.spec import checked, checked_list
from mveb_sdk.errors import UsageError
from mveb_sdk.families.retrieval import Retrieval
from mveb_sdk.files import local_path, write_atomically
from mveb_sdk.media.workers import Workers
from mveb_sdk.pages import inlined, page_templates
from mveb_sdk.ranking.boards import boards, parts
from mveb_sdk.ranking.leaderboard import Leaderboard, leaderboard, ranked_order
from mveb_sdk.ranking.metric_choice import Rescored, with_metric
from mveb_sdk.ranking.ranked_task import RankedTask, group_titles, metric_title, ranked_tasks, task_titles
from mveb_sdk.ranking.score_table import RankedRun, ScoreTable, score_table
from mveb_sdk.ranking.verdicts import Verdict, verdicts
from mveb_sdk.report import analysis_tables, leaderboard_tables, panels, verdict_text
from mveb_sdk.report.charts import Letters
from mveb_sdk.report.estimate_tables import estimates_table
from mveb_sdk.report.leaderboard_tables import task_scores_table
from mveb_sdk.report.listing import Cells, Listing
from mveb_sdk.report.mistakes import Disagreement, MistakeFinder, TaskMistakes
from mveb_sdk.report.overview import overview
from mveb_sdk.results.in_memory import FinishedRun, stored_runs
from mveb_sdk.results.layout import without_paths
from mveb_sdk.results.reading import StoredResult, StoredRun
from mveb_sdk.wording import counted

_SEARCH_METRICS = ("R@1", "R@5", "R@10")


@dataclass(frozen=True)
class HeatMap:
    """A table of runs by tasks, in which each score has a shade."""

    title: str
    tasks: Sequence[RankedTask]
    rows: Sequence[tuple[RankedRun, Sequence[tuple[float, float] | None]]]
    """Each run with its cells: for each task the score and its shade from 0 to 1, or `None`."""


def heat_maps(table: ScoreTable) -> list[HeatMap]:
    """Return a heat map of the main scores, and one for each of R@1, R@5 and R@10 that the runs have.

    Papers give those three metrics. Their maps cover only the retrieval tasks on a user's data. A published
    run that lacks a task of the main ranking is left out, unless every run lacks one.
    """
    complete = parts(table)[0].complete().ranked_runs
    shown = [
        each for each in ranked_order(table) if each in complete or not (complete and each.run.published)
    ]
    maps = [_heat_map("Main scores", replace(table, ranked_runs=shown))]
    retrieval_tasks = [
        task.name for task in table.tasks if task.is_users_data and task.family == Retrieval.name
    ]
    runs = [
        replace(
            run, results={task: result for task, result in run.results.items() if task in retrieval_tasks}
        )
        for run in (ranked_run.run for ranked_run in shown)
    ]
    for metric in _SEARCH_METRICS:
        with suppress(UsageError):
            rescored = with_metric(runs, metric)
            ranked_runs = [
                replace(ranked_run, run=run) for ranked_run, run in zip(shown, rescored, strict=True)
            ]
            maps.append(
                _heat_map(
                    metric,
                    ScoreTable(table.name, ranked_runs, ranked_tasks(retrieval_tasks, rescored)).held(),
                )
            )
    return [each for each in maps if each.rows]


def _heat_map(title: str, table: ScoreTable) -> HeatMap:
    """Return the table's scores as a heat map, without the runs that have no score."""
    scores, signed_scores = table.scores, table.signed_scores
    low, high = np.fmin.reduce(signed_scores), np.fmax.reduce(signed_scores)
    absolute_shades = np.where([task.scale.is_standard for task in table.tasks], scores.clip(0, 1), 0.5)
    # Tasks differ more than models do, so a shade compares within a task wherever there is a spread.
    shades = np.where(
        high > low, (signed_scores - low) / np.where(high > low, high - low, 1), absolute_shades
    )
    rows = []
    for ranked_run, run_scores, run_shades in zip(
        table.ranked_runs, scores.tolist(), shades.tolist(), strict=True
    ):
        pairs = zip(run_scores, run_shades, strict=True)
        rows.append((ranked_run, [None if np.isnan(score) else (score, shade) for score, shade in pairs]))
    return HeatMap(title, table.tasks, [row for row in rows if any(row[1])])


MISTAKES = 4
"""How many mistakes the page shows for each task by default."""


@dataclass(frozen=True)
class ResultDetails:
    """What the page shows of one run on one task: its row of `task_scores_table`, and its mistakes."""

    task: RankedTask
    row: Cells
    result: StoredResult
    mistakes: TaskMistakes | None


@dataclass(frozen=True)
class RunDetails:
    """A run's part of the page's section "Scores and mistakes"."""

    ranked_run: RankedRun
    results: Sequence[ResultDetails]


def run_details(table: ScoreTable, order: Sequence[StoredRun], finder: MistakeFinder) -> list[RunDetails]:
    """Return the scores and mistakes of each run that this SDK recorded and that is not published.

    The runs come in `order`, and those that it lacks come last.
    """
    places = {id(run): place for place, run in reversed(list(enumerate(order)))}
    groups = list(group_titles(table.tasks))
    in_order = sorted(table.tasks, key=lambda task: (task.suite or "", groups.index(task.group), task.name))
    tasks = {task.name: task for task in in_order}
    details: list[RunDetails] = []
    for ranked_run in sorted(
        table.ranked_runs, key=lambda ranked_run: places.get(id(ranked_run.run), len(order))
    ):
        if ranked_run.run.records and not ranked_run.run.published:
            results = []
            for row in task_scores_table(replace(table, ranked_runs=[ranked_run], tasks=in_order)).rows:
                result = ranked_run.run.results[row["task"]]
                mistakes = finder.find(result) if result.record else None
                task = tasks[result.task]
                # Releases differ in how they find a baseline, and a page must give a task only one.
                shown = row if row["note"] else {**row, "chance": task.baseline}
                results.append(ResultDetails(task, shown, result, mistakes))
            details += [RunDetails(ranked_run, results)] if results else []
    return details


class PageLinks:
    """The HTML ids of the runs and tasks in the section "Scores and mistakes".

    A result is looked up by the path of its file, but no id contains that path.
    """

    def __init__(self, runs: Sequence[RunDetails]) -> None:
        self._ids = {
            details.result.path: (f"run-{run_number}", f"run-{run_number}-task-{task_number}")
            for run_number, run in enumerate(runs, 1)
            for task_number, details in enumerate(run.results, 1)
        }

    def run(self, ranked_run: RankedRun) -> str | None:
        """Return the id of the run's part of the page, or `None` if it has none."""
        return next(
            (
                self._ids[result.path][0]
                for result in ranked_run.run.results.values()
                if result.path in self._ids
            ),
            None,
        )

    def task(self, ranked_run: RankedRun, task: str) -> str | None:
        """Return the id of the run's result on `task`, or `None` if the page has no details of it."""
        ids = self._ids.get(ranked_run.run.results[task].path)
        return ids[1] if ids else None


def tracks(runs: Sequence[RunDetails]) -> dict[tuple[str, str], tuple[float, float]]:
    """Return, by task and metric, the two ends of the track on which intervals are drawn.

    They are the ends of the metric's scale. Where an end is open, it is the farthest value of any run.
    """
    values: dict[tuple[str, str], list[float]] = {}
    for row, scale in ((details.row, details.result.scale) for run in runs for details in run.results):
        known = (scale.low, scale.high, row["score"], row["chance"], *(row["interval"] or ()))
        values.setdefault((row["task"], row["metric"]), []).extend(
            value for value in known if value is not None
        )
    return {key: (min(each), max(each)) for key, each in values.items()}


@dataclass(frozen=True)
class _Section:
    """The page's section for one benchmark or one folder."""

    table: ScoreTable
    rankings: Sequence[tuple[Leaderboard, Listing]]
    estimates: Listing
    unranked: Listing
    heat_maps: Sequence[HeatMap]
    frontiers: panels.Panels
    audit: Listing | None


def write_report(
    runs: FinishedRun | StoredRun | Iterable[FinishedRun | StoredRun],
    output: str | Path,
    *,
    benchmark: str | None = None,
    tasks: str | Sequence[str] = (),
    mistakes: int = MISTAKES,
    show_outside: bool = False,
    by: str | None = None,
    title: str = "Video embedding results",
) -> Path:
    """Write the report of some runs: one HTML file with advice, leaderboards, plots and the worst mistakes.

    The page needs no network, and says why any panel cannot be made. `Results.report` writes the same page.

    What sound adds is worked out from pairs of tasks, with and without sound. So that panel also uses the
    public tasks outside `benchmark` and `tasks`, and the partner of each chosen task.

    Parameters
    ----------
    runs
        A `Run`, a run that `read_results` or `read_published` returned, or a list of them.
    output
        The file to write or replace. Missing folders are created.
    benchmark
        The benchmark whose tasks are ranked, such as `"mveb-text-video"`.
    tasks
        A task's name, or a list of names, in which `*` matches any text. They are added to the benchmark's
        tasks. With neither, the page has a leaderboard for each folder and each complete benchmark, and one
        for your other results.
    mistakes
        How many of the worst mistakes to show for each task, with frames and captions. The default is 4.
        With 0, the page shows no frame or caption.
    show_outside
        Whether to show frames of files that lie outside the data folder.
    by
        A column of your table of clips, such as `"camera"`, among whose values the page looks for each
        model's weak spots. By default it takes the columns that `evaluate` was given as `by`.
    title
        The page's heading.

    Returns
    -------
    Path
        The absolute path of the file.

    Raises
    ------
    UsageError
        If an argument has the wrong type, if `output` is a folder, if no run has any of the chosen tasks, or
        if no result has the column `by`.
    StorageError
        If the file cannot be written.

    Examples
    --------
    >>> import numpy as np
    >>> from mveb_sdk import ModelSpec, Sampling, evaluate
    >>> from mveb_sdk.report.page import write_report
    >>> class Colour:
    ...     spec = ModelSpec(name="me/colour", modalities={"video"}, sampling=Sampling(num_frames=2))
    ...     def encode_video(self, clips, context):
    ...         return np.stack([clip.frames.mean(axis=(0, 1, 2)) for clip in clips])
    >>> run = evaluate(Colour(), "starter.classification.v", workers=0)
    >>> path = write_report(run, "report.html", mistakes=0, title="Colours")
    >>> "<h1>Colours</h1>" in path.read_text(encoding="utf-8")
    True
    """
    benchmark = checked("benchmark", benchmark, str | None)
    tasks = checked_list("tasks", tasks, str)
    mistakes = checked("mistakes", mistakes, NonNegativeInt)
    show_outside = checked("show_outside", show_outside, bool)
    by = checked("by", by, str | None)
    title = checked("title", title, str)
    path = local_path(output).expanduser().absolute()
    if path.is_dir():
        raise UsageError(f"{output} is a folder. Name the report's file, such as report.html.")
    runs = stored_runs(runs)
    if not runs:
        raise UsageError("These runs hold no result.")
    if benchmark or tasks:
        everything = score_table(runs, benchmark, tasks)
        tables = [everything.held() if _is_rescored(runs) else everything]
    else:
        tables = boards(runs)
        everything = score_table(runs, tasks=sorted({task for run in runs for task in run.results}))
    assets = files(__package__) / "templates"
    environment = page_templates(__package__)
    environment.filters.update(
        counted=counted,
        baseline_text=leaderboard_tables.baseline_text,
        without_paths=without_paths,
        task_titles=task_titles,
        metric_title=metric_title,
        result_metric_title=leaderboard_tables.result_metric_title,
    )
    letters = Letters()
    sections = [_section(table, letters) for table in tables]
    users_data = everything.with_tasks(lambda task: task.is_users_data)
    all_verdicts = verdicts(users_data)
    order = [ranked_run.run for section in sections for ranked_run in ranked_order(section.table)]
    with Workers(1) as workers:
        finder = MistakeFinder(mistakes, workers, show_outside)
        details = run_details(everything, order, finder)
        disputes, missing_disputes = _disputes(all_verdicts, finder)
    html = environment.get_template("report.html").render(
        title=title,
        **inlined([assets / "report.css"], assets / "report.js"),
        sections=sections,
        overview=overview(users_data, all_verdicts),
        uses=verdict_text.contested(all_verdicts),
        weak_spots=panels.weak_spots(tables, by, shows_values=bool(mistakes or by)),
        curves=panels.training_curves(runs, everything),
        analyses=panels.analyses(runs, everything, tables, letters),
        run_details=details,
        links=PageLinks(details),
        tracks=tracks(details),
        disputes=disputes,
        missing_disputes=missing_disputes,
        letters_note=analysis_tables.LETTERS_NOTE,
        words=verdict_text,
        everything=everything,
    )
    write_atomically(path, html.encode(errors="replace"))
    return path


def _is_rescored(runs: Sequence[StoredRun]) -> bool:
    """Return whether any result is read by another metric than its recorded main score."""
    return any(isinstance(result, Rescored) for run in runs for result in run.results.values())


def _section(scores: ScoreTable, letters: Letters) -> _Section:
    """Build one table's section: its rankings, heat maps, cost plots and overlap with training data."""
    groups = list(group_titles(scores.tasks))
    scores = replace(
        scores, tasks=sorted(scores.tasks, key=lambda task: (groups.index(task.group), task.name))
    )
    board = leaderboard(scores)
    return _Section(
        scores,
        [(part, leaderboard_tables.ranking_table(part)) for part in (board, *board.apart)],
        estimates_table(board),
        leaderboard_tables.unranked_table(board),
        heat_maps(scores),
        panels.frontiers(scores, letters),
        leaderboard_tables.contamination_table(scores)
        if any(task.catalogued for task in scores.tasks)
        else None,
    )


def _disputes(
    all_verdicts: Sequence[Verdict], finder: MistakeFinder
) -> tuple[list[tuple[Verdict, Disagreement]], dict[str, str]]:
    """Return the uses whose two best models disagree, and by title why the other contested uses show none."""
    disputes, missing = [], {}
    for verdict in all_verdicts:
        if not verdict.rivals:
            continue
        found = finder.disagreement(verdict.best.result, verdict.rivals[0].result)
        title = f"{verdict.suite}: {verdict.title}"
        if found is None:
            missing[title] = "It takes both models' predictions on the same items, scored out of 100."
        elif found.only_first_right or found.only_second_right:
            disputes.append((verdict, found))
        else:
            missing[title] = "The two best models are right on the same items."
    return disputes, missing
