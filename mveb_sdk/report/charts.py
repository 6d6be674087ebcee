"""A plot of scores against one number, with names that cover no other text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from string import ascii_uppercase
from textwrap import fill
from typing import Literal, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

Point = tuple[float, float]
_SIDES = [
    ((0, 5), "center", "bottom"), ((6, 0), "left", "center"), ((-6, 0), "right", "center"),
    ((0, -6), "center", "top"), ((-3, 5), "left", "bottom"), ((3, 5), "right", "bottom"),
    ((-3, -6), "left", "top"), ((3, -6), "right", "top"),
]  # fmt: skip
_SIZE = 8
_FARTHEST_REACH = 12
_LINE_INCHES = 0.16
_ROOM_FOR_NAMES = 8


class Letters:
    """The letters that stand for runs in crowded plots. Plots that share it give a run the same letter."""

    def __init__(self) -> None:
        self._indices: dict[str, int] = {}

    def of(self, label: str) -> str:
        """Return the letters of the run with this label, which are the next free ones if it has none yet."""
        return _letters(self._indices.setdefault(label, len(self._indices)))


class NamedPoint(NamedTuple):
    """A run's point in a plot. `label` is the run's whole label, and `name` is what the plot shows of it."""

    label: str
    name: str
    place: Point


def name_points(figure: Figure, axes: Axes, points: Sequence[NamedPoint], letters: Letters) -> None:
    """Write each point's name beside it. A point without room gets a letter, which a key below explains.

    This freezes the figure's layout, so call it last.
    """
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    spots = axes.transData.transform([point.place for point in points])
    taken = [Bbox([spot - 4, spot + 4]) for spot in spots]

    drawn = (line for line in axes.lines if line.get_linestyle() != "None")
    lines = [line.get_transform().transform_path(line.get_path()) for line in drawn]

    def write(text: str, place: Point, reach: int = 1, avoided: Sequence[Path] = ()) -> bool:
        """Write `text` on the first free side of `place`, and return whether there was one.

        `reach` multiplies its distance from the point. It may not cross the lines in `avoided`.
        """
        for (x, y), across, up in _SIDES:
            offset = (reach * x, reach * y)
            label = axes.annotate(
                text, place, offset, textcoords="offset points", ha=across, va=up, size=_SIZE
            )
            box = label.get_window_extent()
            is_inside = axes.bbox.x0 <= box.x0 and box.x1 <= figure.bbox.x1 and box.y1 <= figure.bbox.y1
            is_crossed = any(line.intersects_bbox(box, filled=False) for line in avoided)
            if is_inside and not is_crossed and not box.count_overlaps(taken):
                taken.append(box.padded(1))
                if reach > 1:
                    line = {"arrowstyle": "-", "linewidth": 0.4, "color": "grey", "shrinkA": 0}
                    axes.annotate("", place, offset, textcoords="offset points", arrowprops=line)
                return True
            label.remove()
        return False

    key: dict[str, str] = {}
    for label, name, place in points:
        if len(points) > _ROOM_FOR_NAMES or not (write(name, place, avoided=lines) or write(name, place)):
            letter = letters.of(label)
            key[letter] = f"{letter}: {name}"
            any(write(letter, place, reach) for reach in range(1, _FARTHEST_REACH))
    if key:
        in_order = sorted(key, key=lambda letter: (len(letter), letter))
        _key_below(figure, axes, [key[letter] for letter in in_order])


def _letters(index: int) -> str:
    """Return the letters for a point's index: A to Z, then AA. A number would read as a rank."""
    before, last = divmod(index, len(ascii_uppercase))
    return (_letters(before - 1) if before else "") + ascii_uppercase[last]


def _key_below(figure: Figure, axes: Axes, key: Sequence[str]) -> None:
    """Write the key's lines below the axes, and make the figure taller to hold them."""
    columns = 2 if max(map(len, key)) < 40 else 1
    rows = -(-len(key) // columns)
    old_height = figure.get_figheight()
    added = _LINE_INCHES * (rows + 0.5)
    box = axes.get_position()
    height = old_height + added
    figure.set_figheight(height)
    axes.set_position(
        (box.x0, (box.y0 * old_height + added) / height, box.width, box.height * old_height / height)
    )
    for index, line in enumerate(key):
        column, row = divmod(index, rows)
        figure.text(0.02 + column / 2, (rows - row - 0.6) * _LINE_INCHES / height, line, size=_SIZE)


def thin_ticks(figure: Figure) -> None:
    """Drop every other label of each horizontal axis, again and again, until no two labels touch."""
    figure.draw_without_rendering()
    for axes in figure.axes:
        low, high = sorted(axes.get_xlim())
        labels = [label for label in axes.get_xticklabels() if low <= label.get_position()[0] <= high]
        kept = labels
        while any(a.get_window_extent().x1 + 6 > b.get_window_extent().x0 for a, b in pairwise(kept)):
            kept = kept[::2]
        if kept is not labels:
            axes.set_xticks([label.get_position()[0] for label in kept], [label.get_text() for label in kept])


@dataclass(frozen=True)
class Series:
    """One model's points in a chart."""

    label: str
    points: Sequence[Point]
    detail: str = ""
    """What sets this series apart from the model's other series, such as its precision."""


@dataclass(frozen=True)
class Chart:
    """The data and labels of a plot of scores against one number."""

    x_label: str
    y_label: str
    series: Sequence[Series]
    kind: Literal["steps", "doublings", "points"]
    """The form: lines over whole numbers, lines over a base-2 logarithmic axis, or named points."""
    levels: Sequence[tuple[str, float]] = ()
    """Named scores, such as the baseline, that are drawn as horizontal lines for comparison."""


def draw_chart(
    figure: Figure, chart: Chart, colour: Callable[[int], str], short: Callable[[str], str], letters: Letters
) -> None:
    """Draw the chart on `figure`. `colour` gives the colour for an index, and `short` shortens a label."""
    axes = figure.add_subplot()
    axes.set(xlabel=chart.x_label, ylabel=fill(chart.y_label, 40))
    axes.grid(linewidth=0.5)
    labels = list(dict.fromkeys(series.label for series in chart.series))
    details = list(dict.fromkeys(series.detail for series in chart.series))
    handles, names = [], []
    for series in chart.series:
        model, detail = labels.index(series.label), details.index(series.detail)
        handles += axes.plot(
            *zip(*sorted(series.points), strict=True),
            marker="osD^v"[detail % 5],
            markersize=3.5 if chart.kind == "steps" else 5,
            color=colour(model if labels[1:] else detail),
        )
        names.append(", ".join(filter(None, [short(series.label), series.detail])))
    if chart.kind == "points":
        axes.margins(0.15)
        axes.set_xlim(left=0)
        points = [NamedPoint(series.label, short(series.label), series.points[0]) for series in chart.series]
        name_points(figure, axes, points, letters)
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
