"""The Pareto frontier: the models whose score no smaller, or no faster, model matches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mveb_sdk.encoders.spec import checked
from mveb_sdk.errors import UsageError
from mveb_sdk.ranking.boards import parts
from mveb_sdk.ranking.costs import encoding_time
from mveb_sdk.ranking.score_table import RankedRun, ScoreTable

Cost = Literal["parameters", "time"]
BUSY_MACHINE = "busy machine"


@dataclass(frozen=True)
class ParetoPoint:
    """One run's cost and mean score, and whether it is on the frontier.

    Attributes
    ----------
    ranked_run
        The run, with its label and the facts about its model.
    cost
        The number of parameters, or the seconds for all tasks.
    mean
        The run's mean score.
    group
        The program and the hardware that timed the run, or `busy machine`. It is empty for parameters. Points
        compete only within a group.
    on_frontier
        Whether no other point of its group is at least as good in both score and cost, and better in one. It
        is `None` for a time from a busy machine, which puts no run on or off a frontier.
    """

    ranked_run: RankedRun
    cost: float
    mean: float
    group: str
    on_frontier: bool | None


@dataclass(frozen=True)
class Pareto:
    """The mean score of each run against its cost, and the runs whose cost is unknown.

    Attributes
    ----------
    table
        The tasks of the main ranking, with the runs that have them all.
    cost
        What the cost is: `parameters` or `time`.
    points
        One point for each run with a known cost, cheapest first.
    without_cost
        The runs whose cost is unknown.
    """

    table: ScoreTable
    cost: Cost
    points: Sequence[ParetoPoint]
    without_cost: Sequence[RankedRun]

    @property
    def frontier(self) -> list[ParetoPoint]:
        """The points on the frontier: the runs that no other beats in both score and cost."""
        return [point for point in self.points if point.on_frontier]


def pareto(table: ScoreTable, cost: Cost = "parameters") -> Pareto:
    """Set each run's mean score against its cost, and mark the runs on the Pareto frontier.

    A run is on the frontier unless another is at least as good in both score and cost, and better in one.
    Only the runs with every task of the main ranking count.

    Parameters
    ----------
    table
        The scores, from `Results.table` or `score_table`.
    cost
        `parameters` for the size of the model, or `time` for its seconds on all tasks. Times are compared
        only between runs that the same program timed on the same hardware.

    Returns
    -------
    Pareto
        A point for each run. Its `frontier` lists those on the frontier.

    Raises
    ------
    UsageError
        If no such run records this cost, or if the tasks have no mean.
    """
    cost = checked("cost", cost, Cost)
    table = parts(table)[0].complete()
    measured, without_cost = [], []
    busy = timed_on_busy_machine(table) if cost == "time" else []
    for ranked_run, mean in zip(table.ranked_runs, table.means(), strict=True):
        amount = ranked_run.parameters if cost == "parameters" else table.seconds(ranked_run)
        if amount:
            group = _timed_by(ranked_run) if cost == "time" else ""
            measured.append((ranked_run, amount, mean, BUSY_MACHINE if ranked_run in busy else group))
        else:
            without_cost.append(ranked_run)
    if not measured:
        raise UsageError(
            f"No model has both every task of {table.name!r} and a record of its {cost}. "
            "Choose tasks with --benchmark or --task."
        )
    points = []
    sign = table.mean_scale.sign
    for ranked_run, amount, mean, group in measured:
        no_worse = {
            (other_amount, other_mean)
            for _, other_amount, other_mean, other_group in measured
            if other_group == group and other_amount <= amount and sign * other_mean >= sign * mean
        }
        on_frontier = None if ranked_run in busy else no_worse == {(amount, mean)}
        points.append(ParetoPoint(ranked_run, amount, mean, group, on_frontier))
    return Pareto(
        table, cost, sorted(points, key=lambda point: (point.cost, -sign * point.mean)), without_cost
    )


def timed_on_busy_machine(table: ScoreTable) -> list[RankedRun]:
    """Return the runs whose encoding time for the table's tasks is from a busy machine."""
    return [
        ranked_run
        for ranked_run in table.ranked_runs
        if encoding_time(
            filter(None, (ranked_run.run.results.get(task.name) for task in table.tasks))
        ).is_from_busy_machine
    ]


def _timed_by(ranked_run: RankedRun) -> str:
    """Return the harness that timed the run, with its hardware if that was recorded."""
    records = ranked_run.run.records
    if not records:
        return "mteb, published" if ranked_run.run.published else "mteb"
    devices = ", ".join(sorted({device for record in records for device in record.devices}))
    return f"mveb-sdk on {ranked_run.cost.hardware or devices}"
