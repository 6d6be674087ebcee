"""Expected against answered, over all items of a task whose answers are classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from mveb_sdk.data.item import Item
from mveb_sdk.families.problem import Prediction

_WIDEST_MATRIX = 20


def is_wrong(prediction: Prediction) -> bool:
    # A query may have several right answers, of which `expected` is only one.
    if prediction.detail and "rank" in prediction.detail:
        return bool(prediction.detail["rank"] != 1)
    return prediction.expected != prediction.predicted


@dataclass(frozen=True)
class ClassScore:
    name: str
    score: float
    """The mean of its items' scores."""
    answers: Counter[str]


@dataclass(frozen=True)
class Confusion:
    classes: Sequence[ClassScore]
    """The worst first."""

    @property
    def columns(self) -> list[str]:
        """The answers, in the order of the classes. Empty if there are too many for a matrix."""
        answers = (answer for each in self.classes for answer in each.answers)
        names = list(dict.fromkeys([*(each.name for each in self.classes), *answers]))
        return names if len(names) <= _WIDEST_MATRIX else []


def _class_name(answer: str | Item) -> str | None:
    return answer if isinstance(answer, str) else None if answer.media else answer.text


def confusion(predictions: Sequence[Prediction]) -> Confusion | None:
    """`None` unless the answers are texts that recur, as classes do and captions do not."""
    by_class: dict[str, list[tuple[str, float]]] = {}
    for row in predictions:
        expected, answered = _class_name(row.expected), _class_name(row.predicted)
        if expected is None or answered is None:
            return None
        by_class.setdefault(expected, []).append((answered if is_wrong(row) else expected, row.score))
    if not 2 <= len(by_class) <= len(predictions) / 2:
        return None
    classes = [
        ClassScore(name, fmean(score for _, score in rows), Counter(answer for answer, _ in rows))
        for name, rows in by_class.items()
    ]
    return Confusion(sorted(classes, key=lambda each: (each.score, each.name)))
