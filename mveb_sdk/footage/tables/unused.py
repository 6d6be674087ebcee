"""Telling the user what no task of a run read, and which files were taken for copies."""

import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from mveb_sdk.data.cells import as_text, column_key
from mveb_sdk.data.paths import MEDIA_SUFFIXES, entries, files_under, printable, suffix
from mveb_sdk.data.table import Table
from mveb_sdk.errors import DataError
from mveb_sdk.files import write_atomically
from mveb_sdk.footage.tables.exclusions import file_cell
from mveb_sdk.footage.tables.user_table import Usage
from mveb_sdk.media.scanner import Traits
from mveb_sdk.media.source import Source
from mveb_sdk.results.layout import model_folder
from mveb_sdk.wording import abridged, some

CHECKSUMS = "checksums.json"
"""The name of the file that holds the checksums of the starter suite's rendered files."""
_EXAMPLES = 5
_TRAITS = {
    Traits.VARIABLE_RATE: "Videos of variable frame rate, which the protocol own samples evenly in time",
    Traits.HDR: "HDR videos, which the protocol own tone-maps",
    Traits.FURTHER_TRACKS: "Files with several video tracks, of which only one is read",
}
_NAMES_A_SOURCE = re.compile(
    "group|source|src|speaker|subject|actor|person|patient|participant|session|record|scene|camera|(video|youtube|yt|user)id"
)


logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TaskUsage:
    """What one task has read, as the runner gathers it from all tasks of a run."""

    usage: Usage
    is_reported: bool = True

    def report_with(
        self, others: Sequence[Self], named: Sequence[str], output: Path | None, *, all_were_read: bool
    ) -> None:
        """Warn of what these tasks noticed or left unused, and list the copies that they found."""
        usages = [task.usage for task in (self, *others) if task.is_reported]
        for line in summary_of_use(usages, named) if all_were_read else _noticed(usages):
            logger.warning("%s", line)
        for name, originals in copies_by_folder(usages).items():
            _list_copies(name, originals, output)


def _list_copies(data_name: str, originals: Mapping[str, str], output: Path | None) -> None:
    """Warn of the copies in one data set. With `output`, also write them as a table in `predictions/`.

    `originals` maps each copy's file name to that of the file that stands for it.
    """
    where = f"They are {some(originals)}"
    if output:
        path = output / "predictions" / f"{model_folder(data_name)}.copies.csv"
        write_atomically(path, copies_table(originals))
        where = f"{path} lists them"
    logger.warning(
        "%s: files that are copies of others, and share their unit: %d. %s. With `--copies exact`, only "
        "equal bytes are copies.",
        data_name,
        len(originals),
        where,
    )


def summary_of_use(usages: Sequence[Usage], named: Sequence[str] = ()) -> list[str]:
    """Return lines for the user: the tasks' notes, then the columns, rows and files that no task used.

    The lines also name unusual videos, and exclusions that match no clip. The `named` columns count as used.
    """
    lines = _noticed(usages)
    headers = {header for usage in usages for header in usage.headers}
    rows = {place for usage in usages for place in usage.rows}
    tables_by_file = {table.places[0].file: table for usage in usages for table in usage.tables}
    for table in tables_by_file.values():
        files = {place.file for place in table.places}
        read_headers = {header for file, header in headers if file in files}
        lines += _unused_columns(table, read_headers, named)
        unused_rows = [place for place in table.places if place not in rows and place.row is not None]
        if unused_rows:
            lines.append(
                f"{table.title}: no task uses {len(unused_rows)} of its rows, such as "
                f"{unused_rows[0].seen_from(table.places[0])}."
            )
    matched = {place for usage in usages for place in usage.matched_exclusions}
    missed = {
        place: clip
        for usage in usages
        for place, clip in usage.missed_exclusions.items()
        if place not in matched
    }
    if missed:
        examples = abridged([f"row {place.row} ({clip})" for place, clip in missed.items()], _EXAMPLES)
        lines.append(f"{next(iter(missed)).file}: these exclusions match no clip: {examples}.")
    used = {path for usage in usages for path in usage.files}
    for root, is_whole in dict.fromkeys(usage.folder for usage in usages if usage.folder):
        names = files_under(root) if is_whole else _beside(root, used)
        unused = [name for name in names if (path := root / name) not in used and path.parent not in used]
        lines += describe_unused_files(root, unused, "no task uses")
    return lines


def _noticed(usages: Sequence[Usage]) -> list[str]:
    """Return the tasks' notes, and then a line for each kind of unusual video."""
    notes = dict.fromkeys(note for usage in usages for note in usage.notes)
    traits = {file: traits for usage in usages for file, traits in usage.traits.items()}
    return [*notes, *describe_traits(traits)]


def describe_traits(traits: Mapping[Source, Traits]) -> Iterator[str]:
    """Yield a sentence for each trait that some video has, such as HDR, with a count and an example."""
    for trait, description in _TRAITS.items():
        if names := sorted(file.name for file, file_traits in traits.items() if trait in file_traits):
            yield f"{description}: {len(names)}, such as {names[0]}."


def copies_by_folder(usages: Sequence[Usage]) -> dict[str, dict[str, str]]:
    """Return, for each data folder's name, a map from each copy's file name to that of its original.

    Data that is not local goes under the name `hub`.
    """
    by_folder: dict[str, dict[str, str]] = {}
    for usage in usages:
        root = usage.folder[0] if usage.folder else None
        for copy, original in usage.copies.items():
            originals = by_folder.setdefault(printable(root.name) if root else "hub", {})
            if _name_in(root, original) not in originals:
                originals.setdefault(_name_in(root, copy), _name_in(root, original))
    return by_folder


def copies_table(originals: Mapping[str, str]) -> str:
    """Return the CSV text that lists each copy with its original, which `--exclude-clips` can read."""
    text = io.StringIO()
    rows = (map(file_cell, pair) for pair in sorted(originals.items()))
    csv.writer(text).writerows([["file_name", "copy_of"], *rows])
    return text.getvalue()


def _name_in(root: Path | None, file: Source) -> str:
    """Return the file's path relative to `root`, or its display name if it does not lie there."""
    is_inside = root and file.path.is_relative_to(root)
    return printable(file.path.relative_to(root).as_posix()) if root and is_inside else file.name


def _unused_columns(table: Table, read_headers: set[str], named: Sequence[str]) -> Iterator[str]:
    """Yield a warning of the columns that are neither read nor `named`, and of any that is like a group."""
    unused = [header for header in table.headers if header not in read_headers]
    if unnamed := [header for header in unused if column_key(header) not in map(column_key, named)]:
        yield f"{table.title}: no task uses the columns {some(unnamed)}. `--by` can slice by them."
    if any(place.row is not None for place in table.places[:1]) and "group" not in map(
        column_key, read_headers
    ):
        for header in unused:
            if _is_known_to_look_like_groups(table, header, read_headers):
                yield (
                    f"{table.title}: {header!r} looks like a group. If rows that share it come from one "
                    f"source, "
                    f"a model can score by knowing the source: pass `--column group={header}`."
                )


def _is_known_to_look_like_groups(table: Table, header: str, read_headers: set[str]) -> bool:
    """Return whether an unused column looks like a group. One that cannot be fetched does not stop a run."""
    about = ["groups 1", table.title, len(table), header, sorted(read_headers)]
    try:
        return table.media.checked(about, partial(_looks_like_groups, table, header, read_headers))
    except DataError:
        return False


def _looks_like_groups(table: Table, header: str, read_headers: set[str]) -> bool:
    """Return whether an unused column seems to name the source of each row.

    Its values must repeat, and must not match those of a used column one to one. Then either its header names
    a source, or its values subdivide a used column.
    """

    def values(column_header: str) -> list[str]:
        column = table.columns[table.headers.index(column_header)]
        return [] if column.holds_media else [as_text(cell) for cell in column.read()]

    cells = values(header)
    used_columns = [values(other) for other in table.headers if other in read_headers]
    distinct_count = len(set(cells))

    def determines(other: Sequence[str]) -> bool:
        """Return whether each value of this column goes with only one value of `other`."""
        return distinct_count == len(set(zip(cells, other, strict=False)))

    if not 2 < distinct_count < len(cells):
        return False
    if any(len(set(other)) == distinct_count and determines(other) for other in used_columns):
        return False
    subdivides = any(1 < len(set(other)) < distinct_count and determines(other) for other in used_columns)
    return bool(_NAMES_A_SOURCE.search(column_key(header))) or (
        subdivides and distinct_count <= len(cells) / 2
    )


def _beside(root: Path, used: Iterable[Path]) -> Iterator[str]:
    """Yield the media files in the same folders as the `used` files, as paths relative to `root`.

    This is for a table that was given without a whole folder.
    """
    folders = {path.parent for path in used if path.is_relative_to(root) and path.parent.is_dir()}
    for folder in sorted(folders):
        with suppress(DataError):  # its files may open all the same
            names = [entry.name for entry in entries(folder) if suffix(entry.name) in MEDIA_SUFFIXES]
            yield from ((folder / name).relative_to(root).as_posix() for name in names)


def describe_unused_files(root: Path, unused: Sequence[str], verb: str) -> Iterator[str]:
    """Yield warnings of the `unused` names: media files, folders that cannot be listed, and other files.

    `verb` stands before the count of the media files, as in "no task uses".
    """
    media = [name for name in unused if suffix(name) in MEDIA_SUFFIXES]
    if media:
        yield f"{root}: {verb} {len(media)} of its media files: {some(media, _EXAMPLES)}."
    closed = [name for name in unused if name.endswith("/") and not _can_be_listed(root / name)]
    if closed:
        yield f"{root}: these folders cannot be listed, so no clip is looked for in them: {some(closed)}."
    # One of each kind comes first, so that a thousand subtitles do not hide a clip in an unknown format.
    others = [
        name for name in unused if suffix(name) not in MEDIA_SUFFIXES and name not in (CHECKSUMS, *closed)
    ]
    kinds = {name if name.endswith("/") else suffix(name): name for name in reversed(others)}
    if others:
        listed = dict.fromkeys([*sorted(kinds.values()), *others])
        yield f"{root}: not read as clips or tables: {some(listed, max(_EXAMPLES, min(len(kinds), 20)))}."


def _can_be_listed(folder: Path) -> bool:
    """Say whether the system gives the names in this folder."""
    with suppress(DataError):
        entries(folder)
        return True
    return False
