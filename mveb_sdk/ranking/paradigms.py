"""Scores by how a model was built and by the inputs that it takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from mveb_sdk.errors import UsageError
from mveb_sdk.ranking.entrants import Entrant
from mveb_sdk.ranking.score_table import ScoreTable


@dataclass(frozen=True)
class ParadigmCell:
    paradigm: str
    surface: str
    models: int
    mean: float
    best: Entrant
    best_mean: float


@dataclass(frozen=True)
class Paradigms:
    table: ScoreTable
    cells: Sequence[ParadigmCell]
    """Best first."""


def paradigms(table: ScoreTable) -> Paradigms:
    table = table.complete().one_run_per_model()
    if not table.entrants:
        raise UsageError(
            f"No model has every task of {table.name!r}. Choose tasks with --benchmark or --task."
        )
    groups: dict[tuple[str, str], dict[Entrant, float]] = {}
    for entrant, scores in zip(table.entrants, table.scores, strict=True):
        key = (entrant.paradigm or "undeclared", entrant.surface or "undeclared")
        groups.setdefault(key, {})[entrant] = fmean(scores)
    cells = []
    for (paradigm, surface), means in groups.items():
        best = max(means, key=means.__getitem__)
        cells.append(ParadigmCell(paradigm, surface, len(means), fmean(means.values()), best, means[best]))
    return Paradigms(table, sorted(cells, key=lambda cell: -cell.mean))
