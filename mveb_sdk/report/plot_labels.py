"""Text in a plot that covers no other text."""

from collections.abc import Sequence
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.path import Path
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


def name_points(figure: Figure, axes: Axes, points: Sequence[tuple[str, Point]]) -> None:
    """Beside each point where there is room. Otherwise it gets a number, which a key below names.

    It fixes the figure's layout, so it comes last.
    """
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    taken = [Bbox([spot - 4, spot + 4]) for spot in axes.transData.transform([place for _, place in points])]

    drawn = (line for line in axes.lines if line.get_linestyle() != "None")
    lines = [line.get_transform().transform_path(line.get_path()) for line in drawn]

    def write(text: str, place: Point, reach: int = 1, avoided: Sequence[Path] = ()) -> bool:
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

    key: list[str] = []
    for name, place in points:
        if len(points) > _ROOM_FOR_NAMES or not (write(name, place, avoided=lines) or write(name, place)):
            key.append(f"{len(key) + 1}: {name}")
            any(write(str(len(key)), place, reach) for reach in range(1, _FARTHEST_REACH))
    if key:
        _key_below(figure, axes, key)


def _key_below(figure: Figure, axes: Axes, key: Sequence[str]) -> None:
    columns = 2 if max(map(len, key)) < 40 else 1
    rows = -(-len(key) // columns)
    old, added, box = figure.get_figheight(), _LINE_INCHES * (rows + 0.5), axes.get_position()
    height = old + added
    figure.set_figheight(height)
    axes.set_position((box.x0, (box.y0 * old + added) / height, box.width, box.height * old / height))
    for index, line in enumerate(key):
        column, row = divmod(index, rows)
        figure.text(0.02 + column / 2, (rows - row - 0.6) * _LINE_INCHES / height, line, size=_SIZE)


def thin_ticks(figure: Figure) -> None:
    """Drops every other label of a horizontal axis until none touches the next."""
    figure.draw_without_rendering()
    for axes in figure.axes:
        low, high = sorted(axes.get_xlim())
        labels = [each for each in axes.get_xticklabels() if low <= each.get_position()[0] <= high]
        kept = labels
        while any(a.get_window_extent().x1 + 6 > b.get_window_extent().x0 for a, b in pairwise(kept)):
            kept = kept[::2]
        if kept is not labels:
            axes.set_xticks([each.get_position()[0] for each in kept], [each.get_text() for each in kept])
