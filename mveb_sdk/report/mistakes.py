"""The items that a run got most wrong, with frames to look at."""

import base64
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from math import inf

from mveb_sdk.data.item import Item
from mveb_sdk.errors import MediaError, StorageError
from mveb_sdk.families.problem import Prediction
from mveb_sdk.media.hashing import digest_of
from mveb_sdk.media.source import Source
from mveb_sdk.media.strip import jpeg_strip
from mveb_sdk.media.workers import Workers
from mveb_sdk.report.classes import Confusion, confusion, is_wrong
from mveb_sdk.report.timeline import timeline_picture
from mveb_sdk.results.predictions import predictions_path, read_predictions
from mveb_sdk.results.private_paths import file_name
from mveb_sdk.results.reading import StoredResult
from mveb_sdk.results.record import Scale

logger = logging.getLogger(__name__)

_LONGEST_TEXT = 400
_CHANGED = "the clip has moved or changed since the run"


@dataclass(frozen=True)
class ShownItem:
    """An item or an answer, ready for the page."""

    text: str | None
    files: Sequence[str] = ()
    pictures: Sequence[str] = ()
    """Data URLs."""
    withheld: str | None = None
    """Why a clip has no frames."""


@dataclass(frozen=True)
class Mistake:
    item: ShownItem
    other: ShownItem | None
    expected: ShownItem
    predicted: ShownItem
    rank: int | None
    """Where the model put the first right answer, if it ranks them."""
    timeline: str | None


@dataclass(frozen=True)
class TaskMistakes:
    worst: Sequence[Mistake]
    wrong: int
    items: int
    confusion: Confusion | None


@dataclass(frozen=True)
class Disagreement:
    """Between two runs on the same questions."""

    only_first_right: int
    only_second_right: int
    both_wrong: int
    items: int
    examples: Sequence[tuple[Mistake, bool]]
    """Each a mistake of one run alone, and whether that is the first."""


@dataclass
class MistakeFinder:
    """Decodes each clip once, however many tasks and runs get it wrong."""

    most: int
    workers: Workers
    shows_outside: bool = False
    _digests: dict[Source, str] = field(default_factory=dict)
    _pictures: dict[Source, str] = field(default_factory=dict)

    def find(self, result: StoredResult) -> TaskMistakes | None:
        """`None` where the predictions are gone."""
        if (predictions := _predictions(result)) is None:
            return None
        wrong = list(filter(is_wrong, predictions))
        worst = [self._mistake(prediction) for prediction in _worst(wrong, result.scale, self.most)]
        classes = confusion(predictions) if self.most and result.scale.is_standard else None
        return TaskMistakes(worst, len(wrong), len(predictions), classes)

    def disagreement(self, first: StoredResult, second: StoredResult) -> Disagreement | None:
        a, b = _predictions(first), _predictions(second)
        if not (a and b and first.scale.is_standard) or [row.id for row in a] != [row.id for row in b]:
            return None
        pairs = list(zip(a, b, strict=True))
        of_first = [x for x, y in pairs if is_wrong(x) and not is_wrong(y)]
        of_second = [y for x, y in pairs if is_wrong(y) and not is_wrong(x)]
        in_turn = zip_longest(*(_worst(each, first.scale, self.most) for each in (of_second, of_first)))
        examples = [(row, bool(side)) for rows in in_turn for side, row in enumerate(rows) if row]
        return Disagreement(
            len(of_second),
            len(of_first),
            sum(is_wrong(x) and is_wrong(y) for x, y in pairs),
            len(pairs),
            [(self._mistake(row), is_first) for row, is_first in examples[: self.most]],
        )

    def _mistake(self, prediction: Prediction) -> Mistake:
        other = self._shown(prediction.other) if prediction.other else None
        item, expected, predicted = map(
            self._shown, (prediction.item, prediction.expected, prediction.predicted)
        )
        rank = (prediction.detail or {}).get("rank")
        return Mistake(item, other, expected, predicted, rank, timeline_picture(prediction))

    def _shown(self, value: str | Item) -> ShownItem:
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
        seen = (item.video, item.image)
        files = [
            str(replace(source, name=file_name(source.name))) + ("" if source in seen else " (sound only)")
            for source in dict.fromkeys(item.media.values())
        ]
        text = item.text if len(item.text or "") <= _LONGEST_TEXT else f"{(item.text or '')[:_LONGEST_TEXT]}…"
        return ShownItem(text, files, pictures, withheld)

    def _why_withheld(self, source: Source) -> str | None:
        """Only the very bytes that were evaluated are shown: a file's name and date prove nothing."""
        if source.is_outside and not self.shows_outside:
            return "the file lies outside the data folder. --show-outside shows it"
        if source.digest is None:
            return "this run did not record the clip's digest. Evaluate again"
        if source.whole not in self._digests:
            self._digests[source.whole] = digest_of(source.whole)
        return None if self._digests[source.whole] == source.digest else _CHANGED

    def _picture(self, source: Source, is_video: bool) -> str:
        if source not in self._pictures:
            jpeg = self.workers.submit(source, jpeg_strip, source, is_video).result()
            self._pictures[source] = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        return self._pictures[source]


def _predictions(result: StoredResult) -> list[Prediction] | None:
    path = predictions_path(result.path)
    try:
        return [row for entry in read_predictions(path) for row in entry] if path.exists() else None
    except StorageError as error:
        logger.warning("No mistakes are shown for %s: %s", result.task, error)
        return None


def _worst(wrong: Sequence[Prediction], scale: Scale, most: int) -> list[Prediction]:
    """By score, then by how far down the right answer came, then each expected answer in turn."""
    seen: dict[tuple[float, float, str | Item], int] = {}
    order = []
    for prediction in wrong:
        rank = (prediction.detail or {}).get("rank") or inf
        key = (prediction.score, rank, prediction.expected)
        seen[key] = seen.get(key, 0) + 1
        order.append((scale.sign * prediction.score, -rank, seen[key]))
    return [wrong[index] for index in sorted(range(len(wrong)), key=order.__getitem__)[:most]]
