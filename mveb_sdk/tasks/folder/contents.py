"""A folder's rows and clips, which all its tasks share."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from mveb_sdk.data.item import Item
from mveb_sdk.errors import DataError
from mveb_sdk.media.source import Source
from mveb_sdk.tasks.folder.columns import Columns
from mveb_sdk.tasks.folder.copies import find_copies
from mveb_sdk.tasks.folder.faults import quoted, refuse
from mveb_sdk.tasks.folder.paths import Locator, file_name_fault, is_stray
from mveb_sdk.tasks.folder.table import Row, Table, column_key

logger = logging.getLogger(__name__)

AnswerStyle = Literal["text", "letter", "from-0", "from-1"]
DEFAULT_TEMPLATE = "a video of {label}"


@dataclass(frozen=True, slots=True)
class ListedClip:
    source: Source
    rows: list[int]


class Contents:
    def __init__(
        self,
        root: Path,
        name: str,
        table: Table,
        renamed: Mapping[str, str],
        template: str = DEFAULT_TEMPLATE,
        answers: AnswerStyle | None = None,
    ) -> None:
        self.root, self.template, self.answers = root, template, answers
        self.locator = Locator(root, name)
        file_key = column_key(renamed.get("file_name", "file_name"))
        self.rows = [row for row in table.rows if not _lists_stray_file(row, file_key)]
        self.path = table.path
        if not self.rows:
            raise DataError(f"{self.path}: it lists only system files, and no clip.")
        self.columns = Columns(replace(table, rows=self.rows), renamed)
        self.sources = self.locate(self.rows, self.columns.texts("file_name"))
        by_path: dict[str, ListedClip] = {}
        for index, source in enumerate(self.sources):
            by_path.setdefault(str(source.path), ListedClip(source, [])).rows.append(index)
        self.clips = list(by_path.values())
        self._warned: set[str] = set()

    def locate(self, rows: Sequence[Row], names: Sequence[str]) -> list[Source]:
        refuse(
            [
                f"{row}: {fault}"
                for row, name in zip(rows, names, strict=True)
                if (fault := file_name_fault(name))
            ]
        )
        return [self.locator.source(name) for name in names]

    @cached_property
    def copies(self) -> dict[int, int]:
        """From the number of each clip that is a copy to that of its original."""
        return find_copies([clip.source for clip in self.clips])

    def row_of(self, clip: int) -> Row:
        return self.rows[self.clips[clip].rows[0]]

    def per_clip(self, role: str, values: Sequence[str], faults: list[str]) -> list[str]:
        """One of the rows' `values` for each clip. A clip with several rows needs it in only one of them."""
        chosen = []
        for clip in self.clips:
            first, *others = [index for index in clip.rows if values[index]] or clip.rows[:1]
            chosen.append(values[first])
            if not values[first]:
                faults.append(f"{self.rows[first]}: the {role} is blank. Fill it in, or remove the row.")
            faults += [
                self.contradiction(role, index, values[index], first, values[first])
                for index in others
                if values[index] != values[first]
            ]
        return chosen

    def contradiction(self, role: str, index: int, value: str, first: int, first_value: str) -> str:
        row, source, original = self.rows[index], self.sources[index], self.sources[first]
        subject = "the same clip" if source.path == original.path else f"its identical copy {original.name}"
        remedy = "A clip cannot be in both splits" if role == "split" else f"A clip can have only one {role}"
        return (
            f"{row}: {source.name} has the {role} {quoted(value)}, but {subject} has {quoted(first_value)} "
            f"({self.rows[first].seen_from(row)}). {remedy}: keep one."
        )

    def warn(self, message: str) -> None:
        """Once, however many tasks it concerns."""
        if message not in self._warned:
            self._warned.add(message)
            logger.warning("%s: %s", self.path, message)


def item(letters: str, source: Source, text: str | None = None) -> Item:
    """The parts of a clip and its text that one side of a category names."""
    return Item(
        text=text if "t" in letters else None,
        video=source if "v" in letters else None,
        audio=source if "a" in letters else None,
    )


def _lists_stray_file(row: Row, file_key: str) -> bool:
    """Tables are often made by a script that lists a folder."""
    name = row.cells.get(file_key)
    return isinstance(name, str) and is_stray(name.replace("\\", "/").rpartition("/")[2])
