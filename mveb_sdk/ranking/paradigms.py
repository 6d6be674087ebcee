"""Mean scores, grouped by how a model was built and by the inputs that it takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from mveb_sdk.errors import UsageError
from mveb_sdk.ranking.boards import parts
from mveb_sdk.ranking.score_table import RankedRun, ScoreTable


@dataclass(frozen=True)
class ParadigmCell:
    """The models of one paradigm that take the same inputs, with their mean score and the best of them.

    Attributes
    ----------
    paradigm
        The kind of model, or `undeclared`.
    inputs
        The inputs that they take, such as `t+v` for text and video, or `undeclared`.
    models
        The number of these models.
    mean
        The mean of their mean scores.
    best
        The run with the best mean score.
    best_mean
        The mean score of that run.
    """

    paradigm: str
    inputs: str
    models: int
    mean: float
    best: RankedRun
    best_mean: float


@dataclass(frozen=True)
class Paradigms:
    """The mean score of each combination of paradigm and inputs.

    Attributes
    ----------
    table
        The runs and tasks that were counted.
    cells
        One cell for each combination, best mean first.
    """

    table: ScoreTable
    cells: Sequence[ParadigmCell]


def paradigms(table: ScoreTable) -> Paradigms:
    """Group the models of the main ranking by paradigm and inputs, and average each group's scores.

    A paradigm is the kind of model that a spec declares. Each model counts once, and only if it has every
    task of the main ranking.

    Parameters
    ----------
    table
        The scores, from `Results.table` or `score_table`.

    Returns
    -------
    Paradigms
        The groups with their means.

    Raises
    ------
    UsageError
        If no model has every task, or if the tasks have no mean.
    """
    table = parts(table)[0].complete().one_run_per_model()
    if not table.ranked_runs:
        raise UsageError(
            f"No model has every task of {table.name!r}. Choose tasks with --benchmark or --task."
        )
    groups: dict[tuple[str, str], dict[RankedRun, float]] = {}
    for ranked_run, mean in zip(table.ranked_runs, table.means(), strict=True):
        key = (ranked_run.paradigm or "undeclared", ranked_run.inputs or "undeclared")
        groups.setdefault(key, {})[ranked_run] = mean
    cells = []
    sign = table.mean_scale.sign
    for (paradigm, inputs), means in groups.items():
        best = (max if sign > 0 else min)(means, key=means.__getitem__)
        cells.append(ParadigmCell(paradigm, inputs, len(means), fmean(means.values()), best, means[best]))
    return Paradigms(table, sorted(cells, key=lambda cell: -sign * cell.mean))
