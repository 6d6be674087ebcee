"""A folder's clips with what its table says of them, whether or not it makes any task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mveb_sdk.data.classes import means_no_label, optional_classes
from mveb_sdk.data.local import LAID_OUT, LocalDataset
from mveb_sdk.data.paths import printable
from mveb_sdk.data.splits import split_name
from mveb_sdk.data.text_tables import Reading
from mveb_sdk.media.inspector import Inspector
from mveb_sdk.media.source import Source
from mveb_sdk.tasks.folder import all_rows, folder_root, table_path
from mveb_sdk.tasks.offered import SHARED_ROLES, check_roles, headers_by_role


@dataclass(frozen=True, eq=False)
class ListedClip:
    source: Source
    file_name: str
    """As a table in its folder would name it."""
    label: str | None = None
    split: str | None = None
    group: str | None = None
    is_in_second_folder: bool = False

    @property
    def name(self) -> str:
        """Never an absolute path."""
        lies_elsewhere = self.is_in_second_folder or Path(self.file_name).is_absolute()
        return self.source.name if lies_elsewhere else self.source.name.partition("/")[2]


def listed_clips(
    path: str | Path, inspector: Inspector, cache_dir: Path, *, is_second_folder: bool = False,
    metadata: str | Path | None = None, header: Sequence[str] = (), columns: Mapping[str, str] | None = None,
    group_pattern: str | None = None, allow_paths: Sequence[str | Path] = (),
) -> list[ListedClip]:  # fmt: skip
    """Each clip once, however many rows name it."""
    check_roles(columns := columns or {})
    header = header.split(",") if isinstance(header, str) else header
    root, file_column = folder_root(path), columns.get("file_name") or "file_name"
    allowed = [Path(place).expanduser().absolute() for place in allow_paths]
    dataset = LocalDataset(root, cache_dir, printable(root.name), allowed)
    table_name = str(table_path(root, metadata)) if metadata else LAID_OUT
    headers = headers_by_role(dataset.metadata(table_name, Reading.of([file_column], header)), columns)
    keys = {role: headers[role] for role in SHARED_ROLES if role in headers}
    clips = all_rows(
        dataset, inspector, metadata, header, file_column, group_pattern=group_pattern, **keys
    ).clips()
    table, blank = clips.table, [None] * len(clips.table)
    label, split = (headers.get(role, role) for role in ("label", "split"))
    labels = optional_classes(table, label) if label and table.has(label) and not is_second_folder else blank
    splits = table.optional_texts(split) if split and table.has(split) else blank
    return [
        ListedClip(
            source := item.media["video"],
            (source.path.relative_to(root) if source.path.is_relative_to(root) else source.path).as_posix(),
            next((name for row in rows if (name := labels[row]) and not means_no_label(name)), None),
            next((split_name(name) for row in rows if (name := splits[row])), None),
            item.group,
            is_second_folder,
        )
        for item, rows in zip(clips.listed, clips.rows, strict=True)
    ]
