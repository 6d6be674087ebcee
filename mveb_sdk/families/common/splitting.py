"""Parting clips into those to learn from and those to test, with nothing on both sides."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mveb_sdk.data.clips import Clips
from mveb_sdk.data.faults import refuse, some
from mveb_sdk.data.splits import split_name
from mveb_sdk.data.table import Table
from mveb_sdk.errors import DataError
from mveb_sdk.families.roles import Roles
from mveb_sdk.families.tables import TaskTables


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
