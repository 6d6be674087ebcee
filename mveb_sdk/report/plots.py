"""The analyses' plots: files for `analyze --plot`, and inline SVG for the report."""

import html
import io
import re
import warnings
from dataclasses import replace
from math import log10
from pathlib import Path
from textwrap import fill
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from mveb_sdk.errors import UsageError
from mveb_sdk.files import write_atomically
from mveb_sdk.ranking.audio_gain import UNLABELLED, AudioGain
from mveb_sdk.ranking.curves import StepCurves
from mveb_sdk.ranking.directions import DirectionCorrelation
from mveb_sdk.ranking.frames import FrameCurves
from mveb_sdk.ranking.pareto import Pareto
from mveb_sdk.ranking.ranked_task import metric_title
from mveb_sdk.ranking.score_table import ScoreTable
from mveb_sdk.report.charts import Chart, Letters, NamedPoint, draw_chart, name_points, thin_ticks
from mveb_sdk.report.curves import draw_curves
from mveb_sdk.report.listing import size
from mveb_sdk.results.record import Scale

Plotted = AudioGain | Chart | DirectionCorrelation | FrameCurves | Pareto | StepCurves

# report.css turns these two into the page's own colours, so that the plots follow dark mode.
_INK, _RULE = "#1f2430", "#d9dde5"
_SERIES = ["#3b7ddd", "#e08a1e", "#27a17b", "#c75c9a", "#8b6fd6", "#8a94a6"]
_WIDTH, _HEIGHT = 4.8, 3.4
_LONGEST_NAME = 34
_UNITS = {
    "parameters": [(10**9, "B"), (10**6, "M"), (1, "")],
    "time": [(3600, " h"), (60, " min"), (1, " s")],
}
_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # dollar signs in a name must not start a formula
    "svg.fonttype": "none",
    "svg.hashsalt": "mveb-sdk",
    "font.size": 9.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], _INK),
    **dict.fromkeys(["axes.edgecolor", "grid.color", "xtick.color", "ytick.color"], _RULE),
}


def inline_svg(result: Plotted, letters: Letters | None = None) -> str:
    """Draw the result and return it as an `<svg>` element. Each Pareto point has its run as a tooltip.

    The plots of one page must share their `letters`.
    """
    letters = letters or Letters()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    text = _rendered(result, letters, format="svg", transparent=True, metadata=no_metadata).decode()
    for index, point in enumerate(result.points if isinstance(result, Pareto) else ()):
        group = f'<g id="point-{index}">'
        text = text.replace(group, f"<g><title>{html.escape(point.ranked_run.label)}</title>")
    return text[text.index("<svg") :]


def save_plot(result: Plotted, path: Path) -> None:
    """Draw the result and write it to `path`. Raise `UsageError` unless that ends in .png, .svg or .pdf."""
    kind = path.suffix.lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf"):
        raise UsageError(f"Cannot tell the plot's format from {path}. End its name in .png, .svg or .pdf.")
    write_atomically(path, _rendered(result, Letters(), format=kind, dpi=200))


def _rendered(result: Plotted, letters: Letters, **options: Any) -> bytes:
    """Draw the plot for this type of result, and return the image's bytes. `options` go to `savefig`."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        if options["format"] == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure = Figure(figsize=(_WIDTH, _HEIGHT), layout="constrained")
        match result:
            case AudioGain():
                _draw_audio_gain(figure, figure.add_subplot(), result)
            case DirectionCorrelation():
                _draw_directions(figure.add_subplot(), result)
            case Chart():
                draw_chart(figure, result, _colour, _short, letters)
            case FrameCurves():
                _draw_frames(figure, result)
            case StepCurves():
                draw_curves(figure, result, _colour(0), _colour(1))
            case Pareto():
                _draw_pareto(figure, figure.add_subplot(), result, letters)
        thin_ticks(figure)
        content = io.BytesIO()
        figure.savefig(content, **options)
    return content.getvalue()


def _short(label: str) -> str:
    """Return a run's label, shortened for a plot.

    The organisation is dropped. A long label is cut in the middle, since its settings come last.
    """
    text = "".join(char if char.isprintable() else " " for char in re.sub(r"^[^/ ]+/", "", label))
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[-half + 1 :]}"


def _mean_label(table: ScoreTable) -> str:
    """Return the axis label for the table's mean: "Mean score", or the metric's title on another scale."""
    return "Mean score" if table.mean_scale.is_standard else metric_title(table.tasks[0])


def _colour(index: int) -> str:
    """Return the colour of the series at `index`. Colours repeat when there are many series."""
    return _SERIES[index % len(_SERIES)]


def _legend_below(figure: Figure, handles: list[Any], labels: list[str], columns: int = 1) -> None:
    """Add a legend below the plot, and make the figure taller to hold it."""
    figure.set_figheight(figure.get_figheight() + 0.21 * -(-len(labels) // columns))
    figure.legend(handles, labels, loc="outside lower center", ncols=columns, handletextpad=0.4)


def _draw_pareto(figure: Figure, axes: Axes, result: Pareto, letters: Letters) -> None:
    """Draw each run's mean score against its cost, with a line along each group's frontier."""
    scale = result.table.mean_scale
    groups = list(dict.fromkeys(point.group for point in result.points))
    for index, group in enumerate(groups):
        frontier = [point for point in result.frontier if point.group == group]
        costs = [point.cost for point in frontier]
        means = [scale.factor * point.mean for point in frontier]
        axes.plot(costs, means, color=_colour(index), drawstyle="steps-post", linewidth=1.2, alpha=0.5)
    points = []
    for index, point in enumerate(result.points):
        place = (point.cost, scale.factor * point.mean)
        colour = _colour(groups.index(point.group))
        alpha = 1 if point.on_frontier else 0.4
        axes.plot(*place, "o", color=colour, alpha=alpha, markersize=6, mew=0, gid=f"point-{index}")
        group = f" ({_short(point.group)})" if len(groups) > 1 else ""
        label = point.ranked_run.label
        points.append((not point.on_frontier, NamedPoint(label, _short(label) + group, place)))
    axes.margins(0.09, 0.12)
    _mark_costs(axes, result)
    axes.set(
        xlabel="Time for all tasks" if result.cost == "time" else "Parameters",
        ylabel=_mean_label(result.table),
    )
    axes.grid(linewidth=0.5)
    # The frontier's points are named first, while there is most room.
    name_points(figure, axes, [point for _, point in sorted(points, key=lambda pair: pair[0])], letters)


def _mark_costs(axes: Axes, result: Pareto) -> None:
    """Set the cost axis's ticks to round numbers in the unit that they are written in.

    The axis becomes logarithmic if the costs span a wide range.
    """
    cheapest, dearest = result.points[0].cost, result.points[-1].cost
    decades = log10(dearest / cheapest)
    axes.set_xscale("log" if decades > 0.8 else "linear")
    locator = LogLocator(subs=(1,) if decades > 2.5 else (1, 2, 5)) if decades > 0.8 else MaxNLocator(5)
    unit, symbol = next(pair for pair in _UNITS[result.cost] if dearest >= 2 * pair[0] or pair[0] == 1)
    low, high = axes.get_xlim()
    ticks = [tick for tick in locator.tick_values(low / unit, high / unit) if low <= tick * unit <= high]
    labels = [size(tick * unit) if tick < 1 and symbol == "B" else f"{tick:g}{symbol}" for tick in ticks]
    axes.set_xticks([tick * unit for tick in ticks], labels)
    axes.xaxis.set_minor_locator(NullLocator())


def _draw_audio_gain(figure: Figure, axes: Axes, result: AudioGain) -> None:
    """Draw a row for each model, with its gain from sound for each kind of grounding."""
    models, scale = result.by_model, result.paired.mean_scale
    groundings = sorted(group.name for group in result.by_grounding)
    figure.set_figheight(1.0 + 0.22 * len(models))
    handles = []
    for index, name in enumerate(groundings):
        rows = [row for row, model in enumerate(models) if name in model.by_grounding]
        gains = [scale.factor * models[row].by_grounding[name] for row in rows]
        handles += axes.plot(gains, rows, "osD"[index], color=_colour(index), markersize=5.5)
    if scale.is_standard:
        unit = "Points gained"
    else:
        # The standard scale leaves out "lower is better", since a larger improvement is always better.
        unit = f"Improvement in {metric_title(replace(result.paired.tasks[0], scale=Scale()))}"
    axes.axvline(0, color=_INK, linewidth=0.8)
    axes.set_yticks(range(len(models)), [_short(model.name) for model in models])
    axes.set(ylim=(len(models) - 0.5, -0.5), xlabel=f"{unit} with audio")
    axes.margins(x=0.1)
    axes.grid(axis="y", linewidth=0.5)
    if groundings != [UNLABELLED]:
        _legend_below(figure, handles, groundings, columns=len(groundings))


def _draw_directions(axes: Axes, result: DirectionCorrelation) -> None:
    """Draw the correlations between retrieval directions as a coloured matrix with numbers."""
    names = result.directions
    axes.pcolormesh(result.matrix, cmap="RdBu", vmin=-1, vmax=1)
    for row, first in enumerate(names):
        for column, second in enumerate(names):
            value = result.between(first, second)
            if value is not None:
                colour = "white" if abs(value) > 0.6 else "black"
                axes.text(column + 0.5, row + 0.5, f"{value:z.2f}", ha="center", va="center", color=colour)
    centres = [index + 0.5 for index in range(len(names))]
    axes.set_xticks(centres, names)
    axes.set_yticks(centres, names)
    axes.invert_yaxis()


def _draw_frames(figure: Figure, result: FrameCurves) -> None:
    """Draw score against the number of frames. Raise `UsageError` if there is no curve.

    Curves on different scales get separate axes.
    """
    if not result.curves:
        raise UsageError(f"There is no curve to draw: {', '.join(result.fixed)} takes a fixed frame count.")
    labels = list(dict.fromkeys(curve.metric_label for curve in result.curves))
    figure.set_figheight(_HEIGHT * (1 + len(labels)) / 2)
    by_label = dict(zip(labels, figure.subplots(len(labels), sharex=True, squeeze=False)[:, 0], strict=True))
    handles = []
    for index, curve in enumerate(result.curves):
        counts = [point.frames for point in curve.points]
        means = [curve.scale.factor * point.mean for point in curve.points]
        handles += by_label[curve.metric_label].plot(counts, means, "o-", color=_colour(index), markersize=5)
    counts = sorted({point.frames for curve in result.curves for point in curve.points})
    for label, axes in by_label.items():
        axes.set_xscale("log", base=2)
        axes.set_xticks(counts, map(str, counts))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set(xlabel="Frames per clip", ylabel=fill(label or "Mean score", 24))
        axes.grid(linewidth=0.5)
    _legend_below(figure, handles, [_short(curve.label) for curve in result.curves])
