"""The class of each clip, for the families that use labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mveb_sdk.data.cells import whole_number
from mveb_sdk.data.classes import UNLABELLED, class_order, optional_classes
from mveb_sdk.data.clips import Clips
from mveb_sdk.data.faults import refuse, some
from mveb_sdk.errors import DataError
from mveb_sdk.families.definition import Definition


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
