"""The page's panels: cards with a plot or with tables. A panel that cannot be made says why."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from mveb_sdk.errors import UsageError
from mveb_sdk.ranking.boards import parts
from mveb_sdk.ranking.curves import StepCurves, step_curves
from mveb_sdk.ranking.paradigms import paradigms
from mveb_sdk.ranking.pareto import Cost, pareto
from mveb_sdk.ranking.ranked_task import RankedTask
from mveb_sdk.ranking.score_table import ScoreTable, score_table
from mveb_sdk.ranking.slices import slices
from mveb_sdk.report import analysis_tables
from mveb_sdk.report.charts import Letters
from mveb_sdk.report.curves import curve_table, curve_title
from mveb_sdk.report.experiments import NO_EXPERIMENT, experiment_views
from mveb_sdk.report.listing import Listing
from mveb_sdk.report.plots import inline_svg
from mveb_sdk.report.slice_tables import slice_table, weakest
from mveb_sdk.results.reading import StoredRun


@dataclass(frozen=True)
class Panel:
    """A card on the page: a title, tables, and perhaps a plot."""

    title: str
    svg: str | None
    tables: Sequence[Listing]


@dataclass(frozen=True)
class Panels:
    """The panels of one part of the page."""

    made: list[Panel] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)
    """Why each of the others cannot be made, by its title."""

    def attempt(self, title: str, build: Callable[[str], Sequence[Panel]]) -> None:
        """Add the panels that `build` makes for `title`. If it raises `UsageError`, keep the reason."""
        try:
            self.made.extend(build(title))
        except UsageError as error:
            self.missing[title] = str(error)


def frontiers(table: ScoreTable, letters: Letters) -> Panels:
    """Return the panels of the table's mean score against parameters and against time."""

    def frontier(cost: Cost, title: str) -> list[Panel]:
        result = pareto(table, cost)
        if len({point.cost for point in result.points}) < 2:
            raise UsageError(f"It takes two ranked models that differ in their recorded {cost}.")
        return [Panel(title, inline_svg(result, letters), [analysis_tables.pareto_table(result)])]

    panels = Panels()
    panels.attempt(f"{table.name}: score against parameters", partial(frontier, "parameters"))
    panels.attempt(f"{table.name}: score against time", partial(frontier, "time"))
    return panels


def training_curves(runs: Sequence[StoredRun], chosen: ScoreTable) -> Panels:
    """Return a panel for each curve of a training run on the `chosen` tasks."""

    def curves(_: str) -> list[Panel]:
        found = step_curves(runs, [task.name for task in chosen.tasks])
        by_title = {curve_title(curve): StepCurves([curve]) for curve in found.curves}
        return [Panel(title, inline_svg(curve), [curve_table(curve)]) for title, curve in by_title.items()]

    panels = Panels()
    panels.attempt("Training", curves)
    return panels


def weak_spots(tables: Sequence[ScoreTable], by: str | None, shows_values: bool) -> Panels:
    """Return a panel of each model's weakest slices, for each table with tasks on a user's data.

    Without `shows_values`, no value of the user's columns may be shown. A column `by` that no result has is
    the caller's mistake, so its `UsageError` is raised.
    """
    panels = Panels()
    for table in tables:
        on_users_data = table.with_tasks(lambda task: task.is_users_data)
        if not on_users_data.tasks:
            continue
        title = f"{table.name}: where each model is weakest"
        if not shows_values:
            panels.missing[title] = "--mistakes 0 hides the values of your columns, unless --by names one."
        elif weak_slices := weakest(slices(on_users_data, by)):
            panels.made.append(Panel(title, None, [slice_table(table, weak_slices, title)]))
        else:
            panels.missing[title] = "It takes a column of your table with several values. Name it with --by."
    return panels


def analyses(
    runs: Sequence[StoredRun], chosen: ScoreTable, tables: Sequence[ScoreTable], letters: Letters
) -> Panels:
    """Return the panels of the experiments and the analyses.

    `chosen` has all tasks that the page covers, and `tables` has them by leaderboard.
    """

    def experiments(_: str) -> list[Panel]:
        views = [view for table in tables for view in experiment_views(table, runs)]
        if not views:
            raise UsageError(NO_EXPERIMENT)
        return [
            Panel(listing.title, inline_svg(chart, letters) if chart else None, [listing])
            for listing, chart in views
        ]

    def analysed(analysis: analysis_tables.Analysis, title: str) -> list[Panel]:
        table = _with_pairs_for_sound(runs, chosen) if analysis.pairs_tasks else chosen
        result = analysis.compute(table)
        first, *others = analysis.tables(result)
        if {task.name for task in table.tasks} - {task.name for task in chosen.tasks}:
            scope = "This also uses tasks that the rest of this page leaves out."
            first = replace(first, notes=[scope, *first.notes])
        return [Panel(title, inline_svg(result), [first, *others])]

    def by_paradigm(title: str) -> list[Panel]:
        results = [
            paradigms(table)
            for table in tables
            if parts(table)[0].complete().ranked_runs and table.averaged().tasks
        ]
        if all(len(result.cells) < 2 for result in results):
            raise UsageError("It takes two ranked models with a mean that differ in paradigm or inputs.")
        return [Panel(title, None, [analysis_tables.paradigm_table(results)])]

    panels = Panels()
    panels.attempt("Experiments", experiments)
    for analysis in analysis_tables.ANALYSES.values():
        panels.attempt(analysis.title, partial(analysed, analysis))
    panels.attempt("Scores by paradigm and inputs", by_paradigm)
    return panels


def _with_pairs_for_sound(runs: Sequence[StoredRun], chosen: ScoreTable) -> ScoreTable:
    """Return the table of all tasks that the runs hold, since a benchmark has only one task of each pair.

    A page may be shared, so a task on a user's data must be chosen, or be the partner of a chosen one.
    """
    held = sorted({task for run in runs for task in run.results})
    if {task.name for task in chosen.tasks}.issuperset(held):
        return chosen
    names = {name for task in chosen.tasks for name in (task.name, task.without_audio) if name}

    def may_be_shown(task: RankedTask) -> bool:
        return not task.is_users_data or task.name in names or task.without_audio in names

    return score_table(runs, tasks=held).with_tasks(may_be_shown)
