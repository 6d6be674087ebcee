"""Which files make up which config and split, by the rules of the `datasets` library."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import yaml
from fsspec.utils import glob_translate
from huggingface_hub.repocard import metadata_load
from pydantic import BaseModel, ValidationError, field_validator

from mveb_sdk.encoders.schema import explain
from mveb_sdk.errors import DataError

CARD_FILES = ("README.md", ".huggingface.yaml")
TABLE_SUFFIXES = (".parquet", ".jsonl", ".json", ".csv", ".tsv")
VIDEO_SUFFIXES = (".mp4", ".mkv", ".avi", ".mpeg", ".mov", ".webm")
UNNAMED = ""
"""The split of files that name none. `datasets` calls it `train`."""

_NOT_DATA = {"config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json"}
_SHARD = re.compile(r"data/(\w[\w.]*)-\d{5}-of-\d{5}[^/]*\.[^/]*")
_SPLIT_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_GAP = "[-._ 0-9]"
_STARTS = ("(^|/)", _GAP)
_IN_FOLDER_NAME = [f"{start}%s{end}" for start in _STARTS for end in ("/", f"{_GAP}[^/]*/")]
_IN_FILE_NAME = [f"{start}%s{_GAP}[^/]*$" for start in _STARTS]


class _SplitFiles(BaseModel):
    split: str
    path: str | list[str]


class _Described(BaseModel, coerce_numbers_to_str=True):
    config_name: str = "default"
    features: list[dict[str, Any]] = []


class Config(_Described):
    data_files: str | list[str] | list[_SplitFiles] | None = None
    data_dir: str = ""
    default: bool = False

    def splits(self, files: Sequence[str]) -> dict[str, list[str]]:
        """Split name to its files, in the order of their rows."""
        if self.data_files is None:
            return _splits_by_name(self._matching("**", files), self.data_dir)
        entries = [self.data_files] if isinstance(self.data_files, str) else self.data_files
        splits: dict[str, list[str]] = {}
        for entry in entries:
            split, paths = (UNNAMED, entry) if isinstance(entry, str) else (entry.split, entry.path)
            for pattern in [paths] if isinstance(paths, str) else paths:
                splits.setdefault(split, []).extend(self._matching(pattern, files))
        return {split: data_files(list(dict.fromkeys(found))) for split, found in splits.items()}

    def _matching(self, pattern: str, files: Sequence[str]) -> list[str]:
        pattern = posixpath.normpath(posixpath.join(self.data_dir, pattern))
        try:
            matches = re.compile(glob_translate(pattern)).match
        except ValueError as error:
            raise DataError(f"The card's pattern {pattern!r} is wrong: {error}.") from None
        return sorted(
            name
            for name in files
            if name == pattern
            or (
                matches(name)
                and _hidden_parts(name) <= _hidden_parts(pattern)
                and posixpath.basename(name) not in _NOT_DATA
            )
        )


class Card(BaseModel):
    configs: list[Config] = []
    dataset_info: list[_Described] = []

    @field_validator("configs", "dataset_info", mode="before")
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict) else value or []

    @property
    def default_config(self) -> str | None:
        for config in self.configs:
            if config.default or config.config_name == "default" or len(self.configs) == 1:
                return config.config_name
        return self.dataset_info[0].config_name if self.configs and len(self.dataset_info) == 1 else None

    def class_names(self, config: str) -> dict[str, list[str]]:
        """Column to class names. As in `datasets`, these outrank the ones inside a Parquet file."""
        found = {}
        for described in [*self.dataset_info, *self.configs]:
            for feature in described.features if described.config_name == config else ():
                dtype = feature.get("dtype", feature)
                if isinstance(dtype, Mapping) and (names := dtype.get("class_label", {}).get("names")):
                    ordered = (
                        [names[key] for key in sorted(names, key=int)] if isinstance(names, dict) else names
                    )
                    found[feature["name"]] = list(map(str, ordered))
        return found


@dataclass(frozen=True)
class Contents:
    files: Sequence[str]
    card: Card


def read_card(folder: Path, owner: str) -> Card:
    readme, standalone = (folder / name for name in CARD_FILES)
    try:
        values = (metadata_load(readme) or {}) if readme.is_file() else {}
        if standalone.is_file():
            values |= yaml.safe_load(standalone.read_bytes()) or {}
        return Card.model_validate(values)
    except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
        reason = explain(error) if isinstance(error, ValidationError) else error
        raise DataError(f"The YAML header in the README.md of {owner} cannot be read: {reason}") from None


def data_files(files: Sequence[str]) -> list[str]:
    """A media folder's metadata; else the tables of the commonest format; else the bare clips."""
    tables = [name for name in files if suffix(name) in TABLE_SUFFIXES]
    tables = [name for name in tables if PurePosixPath(name).stem.lower() == "metadata"] or tables
    if not tables:
        return [name for name in files if suffix(name) in VIDEO_SUFFIXES]
    counts = Counter(map(suffix, tables))
    commonest = max(TABLE_SUFFIXES, key=counts.__getitem__)
    return [name for name in tables if suffix(name) == commonest]


def suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def _hidden_parts(path: str) -> int:
    return sum(part.startswith((".", "__")) for part in path.split("/"))


def _splits_by_name(files: Sequence[str], folder: str) -> dict[str, list[str]]:
    # Where there are tables, a clip called `test_01.mp4` must not found a split.
    files = [name for name in files if suffix(name) in TABLE_SUFFIXES] or data_files(files)
    inner = {name: posixpath.relpath(name, folder or ".") for name in files}
    splits: dict[str, list[str]] = {}
    for name in files:
        if shard := _SHARD.fullmatch(inner[name]):
            splits.setdefault(shard[1], []).append(name)
    for rules in (_IN_FOLDER_NAME, _IN_FILE_NAME):
        if splits:
            break
        for split, words in _SPLIT_WORDS.items():
            searches = [re.compile(rule % word).search for word in words for rule in rules]
            if found := [name for search in searches for name in files if search(inner[name])]:
                splits[split] = list(dict.fromkeys(found))
    return {split: data_files(found) for split, found in (splits or {UNNAMED: files}).items()}
