"""`mveb-sdk analyze`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from mveb_sdk.cli import ranking_options as shared
from mveb_sdk.cli.output import JsonFlag, say
from mveb_sdk.errors import UsageError

command_class = shared.CommandWithPublished


class AnalysisName(StrEnum):
    """The analyses that `analyze` can run."""

    audio = "audio"
    contamination = "contamination"
    directions = "directions"
    experiments = "experiments"
    frames = "frames"
    paradigms = "paradigms"
    pareto = "pareto"
    select = "select"
    steps = "steps"
    subset = "subset"


class CostName(StrEnum):
    """The values of `--cost`: what the Pareto analysis holds the score against."""

    parameters = "parameters"
    time = "time"


def command(
    analysis: Annotated[AnalysisName, typer.Argument(metavar="ANALYSIS", help="Run this analysis.")],
    folders: shared.Folders = None,
    benchmark: shared.BenchmarkOption = None,
    task: shared.TaskOption = None,
    published: shared.Published = None,
    refresh: shared.Refresh = False,
    exclude: shared.Exclude = None,
    cost: Annotated[CostName, typer.Option(help="Plot pareto against this.")] = CostName.parameters,
    threshold: Annotated[float, typer.Option(help="In select, drop tasks that correlate above this.")] = 0.85,
    pool: Annotated[str, typer.Option(help="In subset, compare with this benchmark.")] = "MVEB+",
    plot: Annotated[Path | None, typer.Option(help="Also draw it, to a .png, .svg or .pdf file.")] = None,
    form: shared.FormatOption = shared.Format.table,
    as_json: JsonFlag = False,
) -> None:
    """Run one of the paper's analyses on any results.

    \b
    audio          what sound adds, by grounding, paradigm, model and task
    contamination  overlap of the tasks with declared training data
    directions     how alike the retrieval directions rank models
    experiments    layers, smaller vectors, controls and templates
    frames         score against frames, after `evaluate --frames`
    paradigms      scores by paradigm and inputs
    pareto         the frontier of score against size or time
    select         prune the tasks by the paper's rules
    steps          score against step, for each training run
    subset         how well the tasks stand for their pool
    """
    from mveb_sdk.ranking.boards import POOL, boards, parts
    from mveb_sdk.ranking.curves import step_curves
    from mveb_sdk.ranking.paradigms import paradigms
    from mveb_sdk.ranking.pareto import pareto
    from mveb_sdk.ranking.score_table import ScoreTable, score_table
    from mveb_sdk.ranking.selection import select_tasks, subset_agreement
    from mveb_sdk.report import analysis_tables as views
    from mveb_sdk.report.leaderboard_tables import contamination_table

    def table(published_default: str) -> ScoreTable:
        return shared.read_table(folders, benchmark, task, published, refresh, exclude, published_default)

    result: Any = None
    match analysis:
        case _ if analysis in views.ANALYSES:
            result = views.ANALYSES[analysis].compute(table(POOL))
            tables = views.ANALYSES[analysis].tables(result)
        case AnalysisName.contamination:
            tables = [contamination_table(table("MVEB"))]
        case AnalysisName.experiments:
            from mveb_sdk.report.experiments import NO_EXPERIMENT, experiment_views

            runs = shared.read_runs(folders, published, refresh, exclude)
            shown = experiment_views(score_table(runs, benchmark, task or ()), runs)
            if not shown:
                raise UsageError(NO_EXPERIMENT)
            tables, result = [view.listing for view in shown], shown[0].chart
        case AnalysisName.paradigms if benchmark or task:
            tables = [views.paradigm_table([paradigms(table("MVEB"))])]
        case AnalysisName.paradigms:
            main_parts = [
                parts(each)[0] for each in boards(shared.read_runs(folders, published, refresh, exclude))
            ]
            ranked = [
                board for board in main_parts if board.complete().ranked_runs and board.averaged().tasks
            ]
            tables = [views.paradigm_table([paradigms(board) for board in ranked or main_parts])]
        case AnalysisName.pareto:
            result = pareto(table("MVEB"), cost.value)
            tables = [views.pareto_table(result)]
        case AnalysisName.select:
            tables = views.selection_tables(select_tasks(table(POOL), threshold))
        case AnalysisName.steps:
            from mveb_sdk.report.curves import curve_table

            runs = shared.read_runs(folders, published, refresh, exclude)
            names = [each.name for each in score_table(runs, benchmark, task or ()).tasks]
            result = step_curves(runs, names)
            tables = [curve_table(result)]
        case AnalysisName.subset:
            runs = shared.read_runs(folders, published, refresh, exclude)
            chosen = score_table(runs, benchmark or (None if task else "MVEB"), task or ())
            subset = [each.name for each in chosen.tasks]
            tables = views.agreement_tables(subset_agreement(score_table(runs, pool), subset))
    if plot:
        from mveb_sdk.report.plots import save_plot

        if result is None:
            raise UsageError(
                f"{analysis} has no plot here. "
                "audio, directions, experiments, frames, pareto and steps can have one."
            )
        save_plot(result, plot)
        say(f"Plot: {plot}")
    shared.print_tables(tables, form, as_json)
