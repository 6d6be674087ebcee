"""A plot of scores against one number, in named series."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from textwrap import fill
from typing import Literal

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from mveb_sdk.report.plot_labels import Point, name_points


@dataclass(frozen=True)
class Series:
    label: str
    points: Sequence[Point]
    detail: str = ""
    """What sets it apart from the model's other series."""


@dataclass(frozen=True)
class Chart:
    x_label: str
    y_label: str
    series: Sequence[Series]
    kind: Literal["steps", "doublings", "points"]
    levels: Sequence[tuple[str, float]] = ()
    """Named scores to hold the series against."""


def draw_chart(
    figure: Figure, chart: Chart, colour: Callable[[int], str], short: Callable[[str], str]
) -> None:
    axes = figure.add_subplot()
    axes.set(xlabel=chart.x_label, ylabel=fill(chart.y_label, 40))
    axes.grid(linewidth=0.5)
    labels = list(dict.fromkeys(series.label for series in chart.series))
    details = list(dict.fromkeys(series.detail for series in chart.series))
    handles, names = [], []
    for series in chart.series:
        model, detail = labels.index(series.label), details.index(series.detail)
        handles += axes.plot(
            *zip(*sorted(series.points), strict=True), marker="osD^v"[detail % 5],
            markersize=3.5 if chart.kind == "steps" else 5, color=colour(model if labels[1:] else detail),
        )  # fmt: skip
        names.append(", ".join(filter(None, [short(series.label), series.detail])))
    if chart.kind == "points":
        axes.margins(0.15)
        axes.set_xlim(left=0)
        name_points(figure, axes, [(short(series.label), series.points[0]) for series in chart.series])
        return
    for index, (name, score) in enumerate(chart.levels):
        handles.append(axes.axhline(score, color="grey", linewidth=0.9, linestyle=("--", ":")[index % 2]))
        names.append(name)
    if chart.kind == "doublings":
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    figure.set_figheight(figure.get_figheight() + 0.21 * len(names))
    figure.legend(handles, names, loc="outside lower center", handletextpad=0.4)
