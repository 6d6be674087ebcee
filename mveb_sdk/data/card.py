"""Finding the files of each config and split of a data set, by the rules of the `datasets` library."""

import json
import posixpath
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

import yaml

from mveb_sdk.data.paths import VIDEO_SUFFIXES, suffix
from mveb_sdk.errors import DataError

CARD_FILES = ("README.md", ".huggingface.yaml")
TABLE_SUFFIXES = (".parquet", ".jsonl", ".json", ".csv", ".tsv", ".xlsx")
UNNAMED = ""
"""The name of the split for files that name no split. `datasets` calls it `train`."""


@dataclass(frozen=True)
class Config:
    """One config of a data set: a named table, whose files are divided into splits."""

    splits: Mapping[str, Sequence[str]]
    """Each split's files, in the order of their rows."""
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The class names of each column. As in `datasets`, they override those inside a Parquet file."""
    is_default: bool = False
    fault: str | None = None
    """The error message to give if this config is used, or `None` if it can be read."""
    sample_rates: Mapping[str, int | None] = field(default_factory=dict)
    """The rate that the card declares for each column of sound. It overrides that inside a Parquet file."""


def read_card(folder: Path, owner: str) -> dict[str, Any]:
    """Return the keys `configs` and `dataset_info` of a data set's card, which say where its rows are.

    The card is the YAML header of README.md, overridden by .huggingface.yaml. `owner` names the data set in
    the `DataError` for a card that cannot be read.
    """
    readme, standalone = (folder / name for name in CARD_FILES)
    values: dict[str, Any] = {}
    try:
        if readme.is_file():
            from huggingface_hub.repocard import metadata_load

            values = metadata_load(readme) or {}
        if standalone.is_file():
            values |= yaml.safe_load(standalone.read_bytes()) or {}
    except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
        raise DataError(f"The YAML header in the README.md of {owner} cannot be read: {error}") from None
    return {key: values[key] for key in ("configs", "dataset_info") if values.get(key)}


def resolve_configs(owner: str, files: Sequence[str], card: Mapping[str, Any]) -> dict[str, Config]:
    """Return a data set's configs by name, given its file names and its card.

    `datasets` decides from the names and the card alone, so it is shown a temporary folder of empty files,
    and needs no network. `owner` names the data set in the `DataError` for a wrong card.
    """
    import datasets

    # Where there are tables, a clip called `test_01.mp4` must not create a split.
    files = [name for name in files if suffix(name) in TABLE_SUFFIXES] or [
        name for name in files if suffix(name) in VIDEO_SUFFIXES
    ]
    header = {key: _without_blanks(value) for key, value in card.items() if value}
    with tempfile.TemporaryDirectory() as scratch:
        outline = Path(scratch, "outline").resolve()
        for path in (outline / name for name in files):
            if outline in path.resolve().parents:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
        outline.mkdir(exist_ok=True)
        (outline / ".huggingface.yaml").write_text(yaml.safe_dump(header))
        try:
            for config in header.get("configs", []):
                _check_patterns([config.get("data_files"), config.get("data_dir")])
            default = datasets.get_dataset_default_config_name(str(outline))
            names = datasets.get_dataset_config_names(str(outline))
        except Exception as error:  # it raises many unrelated types for a wrong card
            raise DataError(_explained(owner, error, outline)) from None
        return {name: _config(owner, outline, name, name == default, header) for name in names}


def _config(owner: str, outline: Path, name: str, is_default: bool, header: Mapping[str, Any]) -> Config:
    """Ask `datasets` for one config of the folder of empty files `outline`.

    If `datasets` fails, the returned config has no splits, and its `fault` says why. `is_default` says that
    this is the data set's default config, and is only copied to the result.
    """
    import datasets

    try:
        builder = datasets.load_dataset_builder(str(outline), name, cache_dir=str(outline.parent / "cache"))
        splits = {
            str(split): [Path(path).relative_to(outline).as_posix() for path in dict.fromkeys(paths)]
            for split, paths in builder.config.data_files.items()
        }
    except Exception as error:
        return Config({}, is_default=is_default, fault=_explained(owner, error, outline))
    if list(splits) == ["train"] and "train" not in json.dumps([splits["train"], header.get("configs")]):
        splits = {UNNAMED: splits["train"]}
    features = builder.info.features or {}
    class_names = {
        column: feature.names
        for column, feature in features.items()
        if isinstance(feature, datasets.ClassLabel)
    }
    rates = {
        column: feature.sampling_rate
        for column, feature in features.items()
        if isinstance(feature, datasets.Audio)
    }
    tables = {split: _tables_first(files) for split, files in splits.items()}
    return Config(tables, class_names, is_default, sample_rates=rates)


def _tables_first(files: Sequence[str]) -> Sequence[str]:
    """Return only the `metadata.*` files if there are any, and otherwise all the files.

    A media folder's metadata lists its rows, whatever other files lie there.
    """
    return [name for name in files if posixpath.basename(name).casefold().startswith("metadata.")] or files


def _without_blanks(described: Any) -> Any:
    """Return a dict, or each dict of a list, without the keys whose values are empty."""
    if isinstance(described, list):
        return [_without_blanks(each) for each in described]
    return (
        {key: value for key, value in described.items() if value}
        if isinstance(described, dict)
        else described
    )


def _check_patterns(value: Any) -> None:
    """Raise `ValueError` if any text within `value` is a URL, an absolute path or a path with `..`.

    `datasets` would follow a card's file pattern to any URL or folder.
    """
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for member in value:
            _check_patterns(member)
    if not isinstance(value, str):
        return
    path = PureWindowsPath(value)  # which knows both systems' separators and roots
    if "://" in value or path.anchor or ".." in path.parts:
        raise ValueError(f"its card points outside it, to {value!r}")


def _explained(owner: str, error: Exception, outline: Path) -> str:
    """Return the message for an error of `datasets`, with the data set's name for the temporary folder."""
    reason = str(error).replace(str(outline), owner).strip().partition("\n")[0]
    return f"No rows were found in {owner} ({reason}). Check the task's `dataset`, and the card's `configs`."
