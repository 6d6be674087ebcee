"""What is independent in a task: a file with all its spans and copies, or a group of files."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.data.item import Item
from mveb_sdk.families.metric import numbered
from mveb_sdk.families.problem import Prediction


def anchors(row: Prediction) -> tuple[Item, ...]:
    """The one item, or the pair, that a row rests on. A text query belongs to the clip that it describes."""
    if row.other:
        return row.item, row.other
    is_text = not row.item.media and row.item.group is None
    return (row.expected if is_text and isinstance(row.expected, Item) else row.item,)


def _file(item: Item) -> Hashable:
    source = item.video or item.audio or item.image
    return item.text if source is None else source.digest or (source.path, source.offset)


@dataclass(frozen=True)
class Units:
    numbers: Mapping[Hashable, int]
    count: int

    @classmethod
    def of(cls, rows: Iterable[Prediction]) -> Self:
        """Groups that share a file are one unit."""
        links = dict.fromkeys((_file(item), item.group) for row in rows for item in anchors(row))
        parents: dict[Hashable, Hashable] = {}

        def root(key: Hashable) -> Hashable:
            while (parent := parents.get(key, key)) != key:
                parents[key] = key = parents.get(parent, parent)
            return key

        for file, group in links:
            if group is not None:
                parents[root(file)] = root(("group", group))
        files = dict.fromkeys(file for file, _ in links)
        numbers, count = numbered(map(root, files))
        return cls(dict(zip(files, numbers.tolist(), strict=True)), count)

    def of_items(self, items: Sequence[Item]) -> NDArray[np.intp]:
        return np.array([self.numbers[_file(item)] for item in items], dtype=np.intp)
