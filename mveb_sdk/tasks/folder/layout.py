"""Finding a folder's table, or making one from its subfolders."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from mveb_sdk.errors import DataError
from mveb_sdk.tasks.folder.faults import some
from mveb_sdk.tasks.folder.paths import file_name_fault, is_stray, printable
from mveb_sdk.tasks.folder.splits import SPLITS
from mveb_sdk.tasks.folder.table import Row, Table, column_key, read_table, tidy

logger = logging.getLogger(__name__)

TABLE_SUFFIXES = ("csv", "tsv", "jsonl")
_UNREADABLE_TABLES = (
    "json",
    "xlsx",
    "xls",
    "ods",
    "numbers",
    "parquet",
    "txt",
    "csv.txt",
    "csv.csv",
    "csv.gz",
)
VIDEO_SUFFIXES = frozenset({
    ".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv", ".gif", ".h264", ".hevc", ".ivf", ".m2ts",
    ".m2v", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpe", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogg",
    ".ogv", ".qt", ".rm", ".rmvb", ".ts", ".vob", ".webm", ".wmv", ".y4m",
})  # fmt: skip


def has_table(directory: Path, stem: str) -> bool:
    return bool(_named(directory, stem, TABLE_SUFFIXES + _UNREADABLE_TABLES))


def find_table(directory: Path, stem: str) -> Path | None:
    """`<stem>.csv`, `.tsv` or `.jsonl`, in any case."""
    found = _named(directory, stem, TABLE_SUFFIXES)
    if len(found) > 1:
        choose = ", or choose one with `--metadata`" if stem == "metadata" else ""
        raise DataError(f"{directory} has both {some(found)}. Keep one{choose}.")
    if not found and (others := _named(directory, stem, _UNREADABLE_TABLES)):
        raise DataError(f"{directory / others[0]}: save it as {stem}.csv (UTF-8) or {stem}.jsonl.")
    return directory / found[0] if found else None


def _named(directory: Path, stem: str, suffixes: Sequence[str]) -> list[str]:
    names = {f"{stem}.{suffix}" for suffix in suffixes}
    return [entry.name for entry in _entries(directory) if entry.name.casefold() in names]


def folder_table(root: Path, file_column: str) -> Table:
    """The folder's metadata, else that of its split folders, else a row for each clip in its subfolders."""
    if path := find_table(root, "metadata"):
        return read_table(path, file_column)
    splits = [
        root / entry.name for entry in _entries(root) if entry.is_dir() and entry.name.casefold() in SPLITS
    ]
    paths = {split: find_table(split, "metadata") for split in splits}
    if not any(paths.values()):
        return _subfolder_table(root)
    tables = []
    for split, path in paths.items():
        if path is None:
            raise DataError(
                f"{split} has no metadata.csv or metadata.jsonl, as the other splits do. Add one."
            )
        tables.append(_within_split(read_table(path, file_column), split.name, column_key(file_column)))
    headers: list[str] = []
    for table in tables:
        known = {column_key(header) for header in headers}
        repeated = len({column_key(header) for header in table.headers}) < len(table.headers)
        headers += [header for header in table.headers if repeated or column_key(header) not in known]
    return Table(root, headers, [row for table in tables for row in table.rows])


def _within_split(table: Table, split: str, file_key: str) -> Table:
    rows = []
    for row in table.rows:
        cells = {"split": split, **row.cells}
        if isinstance(name := cells.get(file_key), str) and not file_name_fault(name):
            cells[file_key] = Path(split, name).as_posix()
        rows.append(replace(row, cells=cells))
    has_split = "split" in map(column_key, table.headers)
    return Table(table.path, table.headers if has_split else [*table.headers, "split"], rows)


def _subfolder_table(root: Path) -> Table:
    clips = sorted(_clips_under(root, (), frozenset()), key=lambda parts: [tidy(part) for part in parts])
    if not clips:
        raise DataError(
            f"{root} has no metadata.csv or metadata.jsonl, and no video files in a subfolder for each class."
        )
    # Folders that hold all the clips, such as `videos/`, are no classes.
    filed = [parts for parts in clips if len(parts) > 1] or clips
    depth = len(
        list(
            takewhile(lambda names: len(set(names)) == 1, zip(*(parts[:-1] for parts in filed), strict=False))
        )
    )
    classed = [parts for parts in filed if len(parts) > depth + 1]
    split_level = _split_level(root, [parts[depth:-1] for parts in classed])
    if classed and len(classed) < len(clips):
        loose = ("/".join(parts) for parts in clips if len(parts) <= depth + 1)
        logger.warning("%s: left out, since they are in no class folder: %s.", root, some(loose))
    class_depth = depth + (1 if split_level is None else 2)
    if nested := ["/".join(parts[:-1]) for parts in classed if len(parts) > class_depth + 1]:
        logger.warning(
            "%s: a clip's class is its outermost folder, also in %s.", root, some(dict.fromkeys(nested), 3)
        )
    rows = []
    for parts in classed or clips:
        levels = [tidy(printable(part)) for part in parts[depth:-1] if classed]
        cells = {"filename": "/".join(parts)}
        if split_level is not None:
            cells["split"] = levels.pop(split_level)
        if levels:
            cells["label"] = levels[0]
        rows.append(Row(root.joinpath(*parts), None, cells))
    return Table(root, list({key: None for row in rows for key in row.cells}), rows)


def _split_level(root: Path, folders: Sequence[tuple[str, ...]]) -> int | None:
    """0 for `train/cat/`, 1 for `cat/train/`."""
    distinct = set(folders)
    in_splits = [
        {parts for parts in distinct if len(parts) > level and parts[level].casefold() in SPLITS}
        for level in (0, 1)
    ]
    if distinct and distinct in in_splits:
        return in_splits.index(distinct)
    for level, splits in enumerate(in_splits):
        if any(len(parts) > 1 for parts in splits):
            others = sorted({"/".join(parts[: level + 1]) for parts in distinct - splits})
            raise DataError(
                f"{root} has clips in split folders, and also in {some(others)}. "
                "Move those into train or test, or out of the folder."
            )
    return None


def _clips_under(
    directory: Path, parts: tuple[str, ...], above: frozenset[Path]
) -> Iterator[tuple[str, ...]]:
    if (real := directory.resolve()) in above:  # a link back to a parent
        return
    for entry in _entries(directory):
        if entry.name.startswith(".") or is_stray(entry.name):
            continue
        if entry.is_dir():
            yield from _clips_under(directory / entry.name, (*parts, entry.name), above | {real})
        elif Path(entry.name).suffix.casefold() in VIDEO_SUFFIXES:
            yield (*parts, entry.name)


def _entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError as error:
        raise DataError(f"{directory}: cannot be listed ({error.strerror}).") from None
