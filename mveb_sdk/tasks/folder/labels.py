"""The class of each clip, and the families that need nothing else: zero-shot and clustering."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mveb_sdk.data.item import Item
from mveb_sdk.encoders import ProtocolName
from mveb_sdk.errors import DataError
from mveb_sdk.families.clustering import ClusteringProblem
from mveb_sdk.families.common.ranking import RankingProblem
from mveb_sdk.families.problem import Problem
from mveb_sdk.families.zero_shot import ArgmaxProblem
from mveb_sdk.tasks.folder.contents import Contents, item
from mveb_sdk.tasks.folder.faults import quoted, refuse, some


@dataclass(frozen=True)
class Classes:
    names: Sequence[str]
    """Sorted."""
    of_clip: Sequence[int]


def read_classes(contents: Contents) -> Classes:
    written = contents.columns.texts("label")
    faults = _lookalikes(contents, written)
    labels = contents.per_clip("label", written, faults)
    faults += copies_that_differ(contents, "label", labels)
    refuse(faults)
    names = sorted(set(labels))
    if len(names) < 2:
        raise DataError(f"{contents.path}: every clip has the label {some(names)}. Two classes are needed.")
    if lone := [name for name, size in Counter(labels).items() if size == 1]:
        contents.warn(f"these classes have only one clip, so check their spelling: {some(lone)}.")
    numbers = {name: number for number, name in enumerate(names)}
    return Classes(names, [numbers[label] for label in labels])


def copies_that_differ(contents: Contents, role: str, values: Sequence[str]) -> list[str]:
    clips = contents.clips
    return [
        contents.contradiction(role, clips[copy].rows[0], values[copy], clips[first].rows[0], values[first])
        for copy, first in sorted(contents.copies.items())
        if values[copy] and values[first] and values[copy] != values[first]
    ]


def distinct_clips(contents: Contents) -> list[int]:
    """The clips' numbers, less those of copies."""
    if copies := contents.copies:
        names = some(contents.clips[copy].source.name for copy in sorted(copies))
        contents.warn(f"cross-validation and drawn pairs leave out these copies of other clips: {names}.")
    return [clip for clip in range(len(contents.clips)) if clip not in copies]


def _lookalikes(contents: Contents, labels: Sequence[str]) -> list[str]:
    first_rows: dict[str, int] = {}
    for index, label in enumerate(labels):
        first_rows.setdefault(label, index)
    first_rows.pop("", None)
    spellings: dict[str, str] = {}
    faults = []
    for label, index in first_rows.items():
        other = spellings.setdefault(_plain(label), label)
        if other != label:
            row = contents.rows[index]
            faults.append(
                f"{row}: the label {quoted(label)} differs only in case, spacing or form from "
                f"{quoted(other)} ({contents.rows[first_rows[other]].seen_from(row)}). "
                "Spell them alike, or rename one."
            )
    return faults


def _plain(label: str) -> str:
    label = unicodedata.normalize("NFKC", label).casefold().replace("\u2019", "'")
    return re.sub(r"[\s_\u200b]+|(?<=\w)-(?=\D)|(?<=\d)\.0+$", "", label)


def zero_shot(contents: Contents, letters: str, protocol: ProtocolName) -> Problem:
    classes = read_classes(contents)
    if all(name.isdecimal() for name in classes.names):
        contents.warn("the labels are numbers, so zero-shot, which reads them as words, says little.")
    items = [item(letters, clip.source) for clip in contents.clips]
    texts = [contents.template.replace("{label}", name).strip() for name in classes.names]
    if protocol == "paper":
        return ArgmaxProblem(items=items, labels=classes.of_clip, class_texts=texts)
    return RankingProblem(
        queries={str(number): query for number, query in enumerate(items)},
        documents={str(number): Item(text=text) for number, text in enumerate(texts)},
        qrels={str(number): {str(label): 1} for number, label in enumerate(classes.of_clip)},
        documents_are_classes=True,
    )


def clustering(contents: Contents, letters: str) -> Problem:
    classes = read_classes(contents)
    if len(classes.names) == len(contents.clips) - len(contents.copies):
        raise DataError(
            f"{contents.path}: every class has only one clip, so any model would cluster them perfectly. "
            "Add clips."
        )
    items = [item(letters, clip.source) for clip in contents.clips]
    return ClusteringProblem(items=items, labels=classes.of_clip, class_names=classes.names)
