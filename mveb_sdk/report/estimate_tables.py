"""The estimates of `--within` as a table, to stand beside a leaderboard."""

from mveb_sdk.ranking.item_intervals import Interval
from mveb_sdk.ranking.leaderboard import Leaderboard
from mveb_sdk.ranking.ranked_task import group_titles
from mveb_sdk.report.leaderboard_tables import MODEL, identity, size_columns
from mveb_sdk.report.listing import Heading, Listing, plain
from mveb_sdk.results.record import Scale


def estimates_table(board: Leaderboard) -> Listing:
    """Return a listing of the estimated runs, each with its mean, its families' means and its ranks."""
    rows = [
        {
            **identity(each.ranked_run),
            "parameters": each.ranked_run.parameters,
            "tasks": len(each.tasks),
            "mean": each.mean,
            "mean_interval": _ends(each.mean_interval),
            "rank_interval": each.rank_interval,
            "family_interval": {group: _ends(interval) for group, interval in each.family_means.items()},
        }
        for each in board.estimates
    ]
    has_ranks = any(each.rank_interval for each in board.estimates)
    percent = Scale().text
    groups = group_titles([task for each in board.estimates for task in each.tasks if task.scale.is_standard])
    columns = [
        *([Heading("rank_interval", "Rank 95%", plain)] if has_ranks else []),
        MODEL,
        *size_columns(rows),
        Heading("tasks", "Tasks", plain),
        Heading("mean", "Mean", percent),
        Heading("mean_interval", "Mean 95%", percent),
        *(Heading("family_interval", title, percent, group, detail=True) for group, title in groups.items()),
    ]
    note = "These are estimates from a sample of the clips. An interval says where the full score lies."
    if has_ranks:
        note += " Rank 95% is where the full run would land among the ranked models, whose points stay."
    return Listing(
        "estimates", f"{board.table.name}: estimates, not ranked", columns, rows, [note] if rows else []
    )


def _ends(interval: Interval | None) -> tuple[float, float] | None:
    return (interval.low, interval.high) if interval else None
