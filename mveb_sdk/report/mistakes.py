"""What a run got wrong: class by class, and the worst items with frames to look at."""

import base64
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from math import inf

from mveb_sdk.data.item import Item
from mveb_sdk.errors import MediaError
from mveb_sdk.families.problem import Prediction
from mveb_sdk.media.hashing import digest_of
from mveb_sdk.media.preview import jpeg_strip
from mveb_sdk.media.source import Source
from mveb_sdk.media.workers import Workers
from mveb_sdk.ranking.metric_choice import Rescored, stored_predictions
from mveb_sdk.results.layout import file_name
from mveb_sdk.results.reading import StoredResult
from mveb_sdk.results.record import Scale

_WIDEST_MATRIX = 20
logger = logging.getLogger(__name__)

_LONGEST_TEXT = 400
_CHANGED = "the clip has moved or changed since the run"
_WIDTH, _LEFT, _CURVE_TOP, _CURVE_HEIGHT = 440, 62, 34, 44
_TRUTH, _ANSWER, _CURVE, _QUIET = "#2c9c6b", "#d6544d", "#4d8ae0", "#7d8697"  # legible in both themes


@dataclass(frozen=True)
class ClassScore:
    """One class, and how often its items got each answer."""

    name: str
    answers: Counter[str]

    @property
    def score(self) -> float:
        """The share of its items that are right."""
        return self.answers[self.name] / self.answers.total()


@dataclass(frozen=True)
class Confusion:
    """The confusion matrix of one result: the answers that the items of each class got."""

    classes: Sequence[ClassScore]
    """The classes, with the lowest score first."""

    @property
    def columns(self) -> list[str]:
        """The matrix's columns: the classes in order, then other answers. Empty if there are too many."""
        answers = (answer for each in self.classes for answer in each.answers)
        names = list(dict.fromkeys([*(each.name for each in self.classes), *answers]))
        return names if len(names) <= _WIDEST_MATRIX else []


def _class_name(answer: str | Item) -> str | None:
    """Return the answer's text, or `None` if it has media and so cannot be a class."""
    if isinstance(answer, str):
        return answer
    return None if answer.media else answer.text


def confusion(predictions: Sequence[Prediction]) -> Confusion | None:
    """Count the answers that each class got, or return `None` if the task has no classes.

    Answers count as classes if they are texts that recur, which captions do not.
    """
    by_class: dict[str, Counter[str]] = {}
    for row in predictions:
        expected, answered = _class_name(row.expected), _class_name(row.predicted)
        if expected is None or answered is None:
            return None
        by_class.setdefault(expected, Counter())[answered if row.is_wrong else expected] += 1
    if not 2 <= len(by_class) <= len(predictions) / 2:
        return None
    classes = [ClassScore(name, answers) for name, answers in by_class.items()]
    return Confusion(sorted(classes, key=lambda each: (each.score, each.name)))


@dataclass(frozen=True)
class ShownItem:
    """An item or an answer, ready for the page."""

    text: str | None
    files: Sequence[str] = ()
    pictures: Sequence[str] = ()
    """The pictures of its frames, as data URLs."""
    withheld: str | None = None
    """Why a clip has no frames."""


@dataclass(frozen=True)
class Mistake:
    """One wrong answer, ready for the page. `other` is the second item of a pair."""

    item: ShownItem
    other: ShownItem | None
    expected: ShownItem
    predicted: ShownItem
    rank: int | None
    """Where the model put the first right answer, if it ranks them."""
    timeline: str | None
    """For a moment in a clip, a picture of the truth and the answer over time, as a data URL."""


@dataclass(frozen=True)
class TaskMistakes:
    """A run's mistakes on one task: the worst ones, and how many of all items are wrong."""

    worst: Sequence[Mistake]
    wrong: int
    items: int
    confusion: Confusion | None


@dataclass(frozen=True)
class Disagreement:
    """How two runs differ on the same questions: counts of who is right, and examples."""

    only_first_right: int
    only_second_right: int
    both_wrong: int
    items: int
    examples: Sequence[tuple[Mistake, bool]]
    """Mistakes that only one run made, each with whether that was the first run."""


@dataclass
class MistakeFinder:
    """Picks a result's worst mistakes, at most `most` of them, and makes pictures of their clips.

    It decodes each clip once, however many tasks and runs get it wrong.
    """

    most: int
    workers: Workers
    shows_outside: bool = False
    _digests: dict[Source, str] = field(default_factory=dict)
    _pictures: dict[Source, str] = field(default_factory=dict)

    def find(self, result: StoredResult) -> TaskMistakes | None:
        """Return the result's mistakes, or `None` if its predictions are not available."""
        predictions = _predictions(result)
        if predictions is None:
            return None
        wrong = [prediction for prediction in predictions if prediction.is_wrong]
        worst = [self._mistake(prediction) for prediction in _worst(wrong, result.scale, self.most)]
        classes = confusion(predictions) if self.most and result.scale.is_standard else None
        return TaskMistakes(worst, len(wrong), len(predictions), classes)

    def disagreement(self, first: StoredResult, second: StoredResult) -> Disagreement | None:
        """Count where only one of two results is right, and take examples from each in turn.

        Return `None` unless both have predictions for the same items, and the scale is the standard one.
        """
        first_rows, second_rows = _predictions(first), _predictions(second)
        if not (first_rows and second_rows and first.scale.is_standard):
            return None
        if [row.id for row in first_rows] != [row.id for row in second_rows]:
            return None
        pairs = list(zip(first_rows, second_rows, strict=True))
        only_first_wrong = [a for a, b in pairs if a.is_wrong and not b.is_wrong]
        only_second_wrong = [b for a, b in pairs if b.is_wrong and not a.is_wrong]
        in_turn = zip_longest(
            *(_worst(wrong, first.scale, self.most) for wrong in (only_second_wrong, only_first_wrong))
        )
        examples = [(row, bool(side)) for rows in in_turn for side, row in enumerate(rows) if row]
        return Disagreement(
            len(only_second_wrong),
            len(only_first_wrong),
            sum(a.is_wrong and b.is_wrong for a, b in pairs),
            len(pairs),
            [(self._mistake(row), is_first) for row, is_first in examples[: self.most]],
        )

    def _mistake(self, prediction: Prediction) -> Mistake:
        """Prepare a wrong prediction for the page, with pictures of its item and both answers."""
        other = self._shown(prediction.other) if prediction.other else None
        item, expected, predicted = map(
            self._shown, (prediction.item, prediction.expected, prediction.predicted)
        )
        rank = (prediction.detail or {}).get("rank")
        return Mistake(item, other, expected, predicted, rank, timeline_picture(prediction))

    def _shown(self, value: str | Item) -> ShownItem:
        """Prepare a text or an item for the page: its shortened text, file names and pictures.

        If a file may not be shown or cannot be decoded, the result says why, and nothing is raised.
        """
        item = Item(text=value) if isinstance(value, str) else value
        pictures, withheld = [], None
        for source in filter(None, (item.image, item.video)):
            try:
                if reason := self._why_withheld(source):
                    withheld = reason
                else:
                    pictures.append(self._picture(source, is_video=source is item.video))
            except MediaError:
                withheld = _CHANGED
        visual_sources = (item.video, item.image)
        files = [
            str(replace(source, name=file_name(source.name)))
            + ("" if source in visual_sources else " (sound only)")
            for source in dict.fromkeys(item.media.values())
        ]
        text = item.text if len(item.text or "") <= _LONGEST_TEXT else f"{(item.text or '')[:_LONGEST_TEXT]}…"
        return ShownItem(text, files, pictures, withheld)

    def _why_withheld(self, source: Source) -> str | None:
        """Return why the file's frames may not be shown, or `None` if they may.

        Only the very bytes that were evaluated are shown, since a file's name and date prove nothing. So this
        hashes each file once. A file outside the data folder also needs `shows_outside`.
        """
        if source.is_outside and not self.shows_outside:
            return "the file lies outside the data folder. --show-outside shows it"
        if source.digest is None:
            return "this run did not record the clip's digest. Evaluate again"
        if source.whole not in self._digests:
            self._digests[source.whole] = digest_of(source.whole)
        return None if self._digests[source.whole] == source.digest else _CHANGED

    def _picture(self, source: Source, is_video: bool) -> str:
        """Return a JPEG strip of the source's frames as a data URL. A worker decodes each source once.

        Unless `is_video` is set, the source is an image, and the JPEG is its thumbnail.
        """
        if source not in self._pictures:
            jpeg = self.workers.submit(source, jpeg_strip, source, is_video).result()
            self._pictures[source] = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        return self._pictures[source]


def _predictions(result: StoredResult) -> list[Prediction] | None:
    """Return the recorded predictions of all splits and subsets as one list, or `None` if there are none."""
    # The items' scores under another metric would not say which items are the worst.
    entries = stored_predictions(result.as_recorded if isinstance(result, Rescored) else result)
    return None if entries is None else [row for entry in entries for row in entry]


def _worst(wrong: Sequence[Prediction], scale: Scale, most: int) -> list[Prediction]:
    """Return the `most` worst predictions, the worst first.

    They are ordered by score, and then by how far down the right answer came. Ties take each expected answer
    in turn, so that one class does not fill the list.
    """
    repeats: dict[tuple[float, float, str | Item], int] = {}
    order = []
    for prediction in wrong:
        rank = (prediction.detail or {}).get("rank") or inf
        key = (prediction.score, rank, prediction.expected)
        repeats[key] = repeats.get(key, 0) + 1
        order.append((scale.sign * prediction.score, -rank, repeats[key]))
    return [wrong[index] for index in sorted(range(len(wrong)), key=order.__getitem__)[:most]]


def timeline_picture(prediction: Prediction) -> str | None:
    """Return an SVG of a moment's true spans, top answer and similarity over time, as a data URL.

    Return `None` for a prediction that is not of a moment. Only numbers from the prediction enter the SVG, so
    there is nothing to escape.
    """
    detail = prediction.detail or {}
    try:
        duration = float(detail["duration"])
        curve = [float(value) for value in detail["similarity"]]
        scale = (_WIDTH - _LEFT) / duration
        low, high = min(curve), max(curve)
        bars = [
            f'<rect x="{_LEFT + float(start) * scale:.1f}" y="{top}" height="11" fill="{colour}" '
            f'width="{max(1.5, float(end - start) * scale):.1f}"/>'
            for windows, top, colour in ((detail["truths"], 2, _TRUTH), (detail["answers"][:1], 17, _ANSWER))
            for start, end, *_ in windows
        ]
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None
    floor = _CURVE_TOP + _CURVE_HEIGHT
    step = (_WIDTH - _LEFT) / len(curve)
    heights = [
        floor - _CURVE_HEIGHT * ((value - low) / (high - low) if high > low else 0.5) for value in curve
    ]
    steps = "".join(f"V{y:.1f}H{_LEFT + nth * step:.1f}" for nth, y in enumerate(heights, 1))
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{floor + 15}" '
        f'viewBox="0 0 {_WIDTH} {floor + 15}" font-family="sans-serif" font-size="11" fill="{_QUIET}">'
        f'<text y="12">Truth</text><text y="27">Answer</text><text y="60">Similarity</text>{"".join(bars)}'
        f'<path d="M{_LEFT} {floor}{steps}V{floor}Z" fill="{_CURVE}" fill-opacity=".35" stroke="{_CURVE}"/>'
        f'<text x="{_LEFT}" y="{floor + 13}">0 s</text>'
        f'<text x="{_WIDTH}" y="{floor + 13}" text-anchor="end">{duration:,.0f} s</text></svg>'
    )
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
