"""Dividing a table by its split column."""

from mveb_sdk.data.faults import quoted, refuse, some
from mveb_sdk.data.table import BLANK, Table
from mveb_sdk.errors import DataError

ALL = "all"
"""In place of a split's name: every row."""

_SPELLINGS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}


def usual_split(word: str) -> str | None:
    """`train`, `validation` or `test`, for any usual spelling of them."""
    return _SPELLINGS.get(word.casefold())


def split_name(word: str) -> str:
    return usual_split(word) or word.casefold()


def rows_of_split(
    table: Table, column: str, wanted: str, also_read: str | None, clip_column: str | None
) -> Table:
    """`also_read` is the task's other split. A clip with several rows needs its split in only one of them."""
    words = table.optional_texts(column)
    if clip_column and not all(words):
        clips = table.items({"video": clip_column})
        known = {clip: word for clip, word in zip(clips, words, strict=True) if word}
        words = [word or known.get(clip) for clip, word in zip(clips, words, strict=True)]
    read = {split_name(name) for name in (wanted, also_read) if name}
    refuse([table.fault(column, row, BLANK) for row, word in enumerate(words) if not word])
    splits = [split_name(word or "") for word in words]
    table.irregular([
        f"{place}: unknown split {quoted(split)}. Write 'train', 'val' or 'test'."
        for place, split in zip(table.places, splits, strict=True)
        if not usual_split(split) and split not in read
    ])  # fmt: skip
    wanted = split_name(wanted)
    if wanted == "test" and wanted not in splits and "validation" in splits and "validation" not in read:
        wanted = "validation"
        table.warn("no row is in the test split, so the validation split is scored in its place.")
    if wanted not in splits:
        raise DataError(
            f"{table.title} has no row in the split {wanted!r}, only in {some(sorted(set(splits)))}. "
            "Mark some, set `split` or `train_split` in the task's file, or for a folder "
            "pass `--column split=`."
        )
    if also_read and wanted == "test" and "validation" in splits and "validation" not in read:
        table.warn(f"training and testing leaves out the {splits.count('validation')} validation rows.")
    return table.take([row for row, split in enumerate(splits) if split == wanted])
