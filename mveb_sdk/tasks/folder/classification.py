"""Classification: on the folder's own split, or else by cross-validation."""

from collections import Counter
from collections.abc import Sequence

from mveb_sdk.errors import DataError
from mveb_sdk.families.classification import ClassificationProblem
from mveb_sdk.families.problem import Problem
from mveb_sdk.tasks.folder.contents import Contents, item
from mveb_sdk.tasks.folder.faults import quoted, refuse
from mveb_sdk.tasks.folder.labels import Classes, copies_that_differ, distinct_clips, read_classes
from mveb_sdk.tasks.folder.splits import SPLITS

FOLDS = 5


def classification(contents: Contents, letters: str) -> Problem:
    classes = read_classes(contents)
    train, test = _sides(contents)
    refuse(_unlearnable(contents, classes, train, test))
    if not train and len(test) < FOLDS:
        raise DataError(
            f"{contents.path}: cross-validation needs {FOLDS} clips, and there are {len(test)}. "
            "Add clips, or a `split` column."
        )
    return ClassificationProblem(
        test=[item(letters, contents.clips[clip].source) for clip in test],
        test_labels=[classes.of_clip[clip] for clip in test],
        train=[item(letters, contents.clips[clip].source) for clip in train] or None,
        train_labels=[classes.of_clip[clip] for clip in train] or None,
        class_names=classes.names,
        n_folds=FOLDS,
    )


def _sides(contents: Contents) -> tuple[list[int], list[int]]:
    """The training and the test clips. No training clips means cross-validation."""
    members: dict[str, list[int]] = {}
    if contents.columns.has("split"):
        for clip, split in enumerate(_read_splits(contents)):
            members.setdefault(split, []).append(clip)
    if len(members) < 2:
        if members:
            contents.warn(
                f"every clip is in the split {next(iter(members))!r}, so classification cross-validates."
            )
        return [], distinct_clips(contents)
    if "train" not in members:
        raise DataError(
            f"{contents.path}: there are validation and test clips, but none to train on. "
            "Mark some as 'train', or pass `--column split=` to cross-validate."
        )
    if len(members) == 3:
        contents.warn(f"classification leaves out the {len(members['validation'])} validation clips.")
    return members["train"], members.get("test") or members["validation"]


def _read_splits(contents: Contents) -> list[str]:
    written = contents.columns.texts("split")
    faults = [
        f"{row}: unknown split {quoted(word)}. Write 'train', 'val' or 'test'."
        for row, word in zip(contents.rows, written, strict=True)
        if word and word.casefold() not in SPLITS
    ]
    splits = contents.per_clip("split", [SPLITS.get(word.casefold(), word) for word in written], faults)
    refuse(faults + copies_that_differ(contents, "split", splits))
    return splits


def _unlearnable(
    contents: Contents, classes: Classes, train: Sequence[int], test: Sequence[int]
) -> list[str]:
    sizes = Counter(classes.of_clip[clip] for clip in (*train, *test))
    trained = {classes.of_clip[clip] for clip in train or test}
    tested = set(test)
    faults: dict[int, str] = {}
    for clip in sorted((*train, *test)):
        label = classes.of_clip[clip]
        if label not in trained and clip in tested:
            cause = "is in the test split but has no training clip. Move one of its clips to 'train'"
        elif sizes[label] == 1:
            cause = "has only one clip, which cannot be both learnt from and tested. Add clips"
        else:
            continue
        name = quoted(classes.names[label])
        faults.setdefault(label, f"{contents.row_of(clip)}: the class {name} {cause}, or correct the label.")
    return list(faults.values())
