"""Pair classification: the folder's own pairs, or a draw from its labels."""

import random
from collections.abc import Sequence
from pathlib import Path

from mveb_sdk.errors import DataError
from mveb_sdk.families.pairs import PairProblem
from mveb_sdk.families.problem import Problem
from mveb_sdk.media.source import Source
from mveb_sdk.tasks.folder.columns import Columns
from mveb_sdk.tasks.folder.contents import Contents, item
from mveb_sdk.tasks.folder.faults import quoted, refuse
from mveb_sdk.tasks.folder.labels import distinct_clips, read_classes
from mveb_sdk.tasks.folder.layout import find_table
from mveb_sdk.tasks.folder.table import read_table, whole_number

SEED = 42
_VERDICTS = {"true": 1, "yes": 1, "same": 1, "false": 0, "no": 0, "different": 0}

Pair = tuple[Source, Source, int]


def pair_classification(contents: Contents, letters: str) -> Problem:
    path = find_table(contents.root, "pairs")
    pairs = _listed(contents, path) if path else _drawn(contents)
    return PairProblem(
        left=[item(letters, left) for left, _, _ in pairs],
        right=[item(letters, right) for _, right, _ in pairs],
        labels=[label for _, _, label in pairs],
    )


def _listed(contents: Contents, path: Path) -> list[Pair]:
    table = read_table(path, "file_name_1")
    table.require("file_name_2", "label")
    columns = Columns(table, {})
    left, right = (
        contents.locate(table.rows, columns.texts(name)) for name in ("file_name_1", "file_name_2")
    )
    pairs, faults = [], []
    seen: dict[frozenset[Path], tuple[int, int | None]] = {}
    for row, one, other, word in zip(table.rows, left, right, columns.texts("label"), strict=True):
        label = _VERDICTS.get(word.casefold(), whole_number(word))
        if label is None or label > 1:
            faults.append(
                f"{row}: the label is {quoted(word)}. Write 1 for a matching pair, and 0 otherwise."
            )
            continue
        first_label, first_number = seen.setdefault(frozenset((one.path, other.path)), (label, row.number))
        if label != first_label:
            faults.append(f"{row}: the same pair has the opposite label in row {first_number}. Keep one.")
        pairs.append((one, other, label))
    refuse(faults)
    if len({label for _, _, label in pairs}) < 2:
        raise DataError(f"{path}: every pair has the label {pairs[0][2]}. Both 0 and 1 are needed.")
    return pairs


def _drawn(contents: Contents) -> list[Pair]:
    classes = read_classes(contents)
    members: list[list[int]] = [[] for _ in classes.names]
    for clip in distinct_clips(contents):
        members[classes.of_clip[clip]].append(clip)
    pairs = _draw(members)
    if not pairs:
        raise DataError(
            f"{contents.path}: every class has only one clip, so there is no matching pair. "
            "Add clips, or a pairs.csv."
        )
    return [(contents.clips[one].source, contents.clips[other].source, label) for one, other, label in pairs]


def _draw(members: Sequence[Sequence[int]]) -> list[tuple[int, int, int]]:
    """For each clip, a partner from its class and one from outside; neither if that would repeat a pair."""
    generator = random.Random(SEED)
    rings = [generator.sample(clips, len(clips)) for clips in members]
    everyone = [clip for ring in rings for clip in ring]
    pairs = []
    seen: set[frozenset[int]] = set()
    end = 0
    for ring in rings:
        end += len(ring)
        for position, clip in enumerate(ring):
            mate = ring[position - 1]
            stranger = everyone[(end + generator.randrange(len(everyone) - len(ring))) % len(everyone)]
            both = {frozenset((clip, mate)), frozenset((clip, stranger))}
            if mate != clip and seen.isdisjoint(both):
                seen |= both
                pairs += [(clip, mate, 1), (clip, stranger, 0)]
    return pairs
