"""The class of each clip, and separating the clips to learn from and those to test."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from mveb_sdk.data.cells import whole_number
from mveb_sdk.data.classes import UNLABELLED, class_order, optional_classes
from mveb_sdk.data.clips import Clips
from mveb_sdk.data.splits import split_name
from mveb_sdk.data.table import Table
from mveb_sdk.errors import DataError
from mveb_sdk.families.definition import Definition
from mveb_sdk.families.family import Roles
from mveb_sdk.families.reading.tables import TaskTables
from mveb_sdk.wording import refuse, some


class LabelledDefinition(Definition):
    label: str = "label"


@dataclass(frozen=True)
class Classes:
    names: list[str]
    of_clip: list[int]
    """Positions in `names`, or -1 for a clip without a label."""


def read_classes(clips: Clips, column: str, allows_unlabelled: bool = False) -> Classes:
    table = clips.table
    labels = clips.values(column, optional_classes(table, column))
    found = sorted(set(labels))
    numbers = [number for name in found if (number := whole_number(name)) is not None]
    if len(numbers) == len(found):
        found.sort(key=lambda name: whole_number(name) or 0)
    is_declared = bool(table.column(column).class_names) or table.keeps_untidy_rows
    # Beside 0 and 1 it is a class, as in a sentiment. Beside 0, 1, 2... it marks the rows that have none.
    if UNLABELLED in found and (
        is_declared or (len(numbers) == len(found) and min(numbers) == -1 < 1 < max(numbers))
    ):
        if not allows_unlabelled:
            row = clips.rows[labels.index(UNLABELLED)][0]
            refuse([table.fault(column, row, "is -1, which means no label. Use only labelled rows.")])
        found.remove(UNLABELLED)
    names = class_order(table, column, found)
    if not table.keeps_untidy_rows:
        if len(found) < 2:
            raise DataError(f"{table.title}: every clip has the label {some(found)}. Two classes are needed.")
        if lone := sorted(name for name, size in Counter(labels).items() if size == 1):
            table.warn(f"these classes have only one clip, so check their spelling: {some(lone)}.")
    positions = {name: position for position, name in enumerate(names)}
    return Classes(names, [positions.get(label, -1) for label in labels])


def class_name(class_names: Sequence[str], label: int) -> str:
    # Hub data may hold a label without a name, such as -1, which the reference scores as a class.
    return class_names[label] if 0 <= label < len(class_names) else str(label)


@dataclass(frozen=True)
class SplitClips:
    clips: Clips
    train: list[int]
    """Empty where the task cross-validates."""
    test: list[int]


def split_clips(tables: TaskTables, keep: Callable[[Table], Table] = lambda table: table) -> SplitClips:
    tested = keep(tables.rows())
    if not tables.definition.train_split:
        clips = tables.clips(tested)
        return SplitClips(clips, [], list(range(len(clips))))
    trained = keep(tables.rows(tables.definition.train_split))
    clips = tables.clips(trained.followed_by(tested))
    train = [clip for clip, rows in enumerate(clips.rows) if min(rows) < len(trained)]
    test = [clip for clip, rows in enumerate(clips.rows) if max(rows) >= len(trained)]
    if tested.keeps_untidy_rows:
        return SplitClips(clips, train, test)
    refuse(list(_on_both_sides(clips, len(trained))))
    seen = {clips.recordings[clip] for clip in test}
    if copies := [str(clips.listed[clip]) for clip in train if clips.recordings[clip] in seen]:
        if len(copies) == len(train):
            raise DataError(
                f"{tested.title}: each of the {len(train)} training clips is a copy of a test clip, such as "
                f"{copies[0]}. A clip cannot be in both splits: add other training clips."
            )
        tested.warn(f"training leaves out {len(copies)} copies of test clips: {some(copies, 5)}.")
    return SplitClips(clips, [clip for clip in train if clips.recordings[clip] not in seen], test)


def _on_both_sides(clips: Clips, training_rows: int) -> Iterable[str]:
    places = clips.table.places
    in_training: dict[tuple[str, object], int] = {}
    for row, clip in enumerate(clips.of_row):
        item = clips.listed[clip]
        file = next((source.whole for source in item.media.values()), None)
        wholes = [
            ("A clip", clip),
            ("The segments of a file", file),
            (f"The group {item.group!r}", item.group),
        ]
        for what, whole in (each for each in wholes if each[1] is not None):
            if row < training_rows:
                in_training.setdefault((what, whole), row)
            elif (first := in_training.pop((what, whole), None)) is not None:
                yield (
                    f"{places[row]}: {item} is tested, but goes with a training row "
                    f"({places[first].seen_from(places[row])}). {what} cannot be in both splits: move it "
                    f"to one."
                )
                break


def split_keys(roles: Roles) -> dict[str, str]:
    """The keys of a folder's task that learns from one split and tests on another, if there are two."""
    table, header = roles.table, roles.header("split")
    if not roles.has("split"):
        return {}
    try:
        splits = {split_name(word) for word in table.optional_texts(header) if word}
    except DataError:
        splits = set()  # the task fails with the cause, and the others run
    if len(splits) == 1:
        table.warn(f"every clip is in the split {splits.pop()!r}, so classifiers are cross-validated.")
        return {}
    return {"split": "test", "train_split": "train", "split_column": header}
