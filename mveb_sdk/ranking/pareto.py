"""Which models no smaller, or faster, model matches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mveb_sdk.errors import UsageError
from mveb_sdk.ranking.boards import parts
from mveb_sdk.ranking.score_table import RankedRun, ScoreTable

Cost = Literal["parameters", "time"]


@dataclass(frozen=True)
class ParetoPoint:
    entrant: RankedRun
    cost: float
    """Parameters, or seconds for all tasks."""
    mean: float
    group: str
    """Times compete only with those of the same harness and devices. Empty for parameters."""
    on_frontier: bool


@dataclass(frozen=True)
class Pareto:
    table: ScoreTable
    cost: Cost
    points: Sequence[ParetoPoint]
    """Cheapest first."""
    without_cost: Sequence[RankedRun]

    @property
    def frontier(self) -> list[ParetoPoint]:
        return [point for point in self.points if point.on_frontier]


def pareto(table: ScoreTable, cost: Cost = "parameters") -> Pareto:
    table = parts(table)[0].complete()
    measured, without_cost = [], []
    for entrant, mean in zip(table.entrants, table.means(), strict=True):
        amount = entrant.parameters if cost == "parameters" else table.seconds(entrant)
        if amount:
            measured.append((entrant, amount, mean, _timed_by(entrant) if cost == "time" else ""))
        else:
            without_cost.append(entrant)
    if not measured:
        raise UsageError(
            f"No model has both every task of {table.name!r} and a record of its {cost}. "
            "Choose tasks with --benchmark or --task."
        )
    points, sign = [], table.mean_scale.sign
    for entrant, amount, mean, group in measured:
        no_worse = {
            (a, m) for _, a, m, g in measured if g == group and a <= amount and sign * m >= sign * mean
        }
        points.append(ParetoPoint(entrant, amount, mean, group, on_frontier=no_worse == {(amount, mean)}))
    return Pareto(
        table, cost, sorted(points, key=lambda point: (point.cost, -sign * point.mean)), without_cost
    )


def _timed_by(entrant: RankedRun) -> str:
    records = entrant.run.records
    if not records:
        return "mteb, published" if entrant.run.published else "mteb"
    devices = ", ".join(sorted({device for record in records for device in record.devices}))
    return f"mveb-sdk on {entrant.cost.hardware or devices}"
