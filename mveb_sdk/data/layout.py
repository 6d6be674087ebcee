"""Finding a folder's tables, or making rows from its subfolders."""

import logging
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from mveb_sdk.data.faults import some
from mveb_sdk.data.paths import entries, files_under, printable, suffix
from mveb_sdk.data.splits import usual_split
from mveb_sdk.data.text_tables import tidy
from mveb_sdk.errors import DataError

logger = logging.getLogger(__name__)

_READABLE = ("csv", "tsv", "jsonl", "json")
_UNREADABLE = ("xlsx", "xls", "ods", "numbers", "parquet", "txt", "csv.txt", "csv.csv", "csv.gz")
VIDEO_SUFFIXES = frozenset({
    ".3g2", ".3gp", ".asf", ".avi", ".divx", ".dv", ".f4v", ".flv", ".gif", ".h264", ".hevc", ".ivf", ".m2ts",
    ".m2v", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpe", ".mpeg", ".mpg", ".mts", ".mxf", ".nut", ".ogg",
    ".ogv", ".qt", ".rm", ".rmvb", ".ts", ".vob", ".webm", ".wmv", ".y4m",
})  # fmt: skip


def find_table(directory: Path, stem: str) -> Path | None:
    """`<stem>.csv` or the like, in any case."""
    found = _named(directory, stem, _READABLE[:3]) or _named(directory, stem, _READABLE)
    if len(found) > 1:
        choose = ", or choose one with `--metadata`" if stem == "metadata" else ""
        raise DataError(f"{directory} has both {some(found)}. Keep one{choose}.")
    if not found and (others := _named(directory, stem, _UNREADABLE)):
        raise DataError(f"{directory / others[0]}: save it as {stem}.csv (UTF-8) or {stem}.jsonl.")
    return directory / found[0] if found else None


def _named(directory: Path, stem: str, endings: Sequence[str]) -> list[str]:
    names = {f"{stem}.{ending}" for ending in endings}
    return [entry.name for entry in entries(directory) if entry.name.casefold() in names]


def split_tables(root: Path) -> dict[str, Path]:
    """The metadata of each split folder. Empty if none has any."""
    splits = [entry.name for entry in entries(root) if entry.is_dir() and usual_split(entry.name)]
    paths = {split: path for split in splits if (path := find_table(root / split, "metadata"))}
    if paths and (lacking := [split for split in splits if split not in paths]):
        raise DataError(
            f"{root / lacking[0]} has no metadata.csv or metadata.jsonl, as the other splits do. Add one."
        )
    return paths


def clips_in_subfolders(root: Path) -> dict[str, list[str | None]]:
    """The columns `file_name`, and `label` and `split` where the folders give them."""
    clips = [tuple(name.split("/")) for name in files_under(root) if suffix(name) in VIDEO_SUFFIXES]
    clips.sort(key=lambda parts: [tidy(part) for part in parts])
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
    levels = [[tidy(printable(part)) for part in parts[depth:-1]] for parts in classed]
    columns: dict[str, list[str | None]] = {"file_name": ["/".join(parts) for parts in classed or clips]}
    if split_level is not None:
        columns["split"] = [own.pop(split_level) for own in levels]
    if any(levels):
        columns["label"] = [own[0] if own else None for own in levels]
    return columns


def _split_level(root: Path, folders: Sequence[tuple[str, ...]]) -> int | None:
    """0 for `train/cat/`, 1 for `cat/train/`."""
    distinct = set(folders)
    in_splits = [
        {parts for parts in distinct if len(parts) > level and usual_split(parts[level])} for level in (0, 1)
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
