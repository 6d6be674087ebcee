"""Giving a user's checkpoint a name and a revision, so that no other weights can pass for it."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from mveb_sdk.errors import UsageError
from mveb_sdk.files import Stamps
from mveb_sdk.media.digests import file_digests
from mveb_sdk.media.hashing import stamp_of
from mveb_sdk.models.weight_files import WEIGHT_SUFFIXES, names_averaged_weights, split_weight_set
from mveb_sdk.results.layout import SETTINGS_FILE

_LORA_CONFIG, _LORA_BASE = "adapter_config.json", "base_model_name_or_path"
_OUTPUT = ("results", "predictions")
_IN_THE_CACHE = ("starter", "mveb-chance")
_BY_PRODUCTS = (
    ".*", "__pycache__", "*.sqlite", "*.sqlite-journal", "mveb-data-cache", "*.html", "*.log",
    "*.out", "*.err", "log.txt", "events.out.tfevents*", "wandb",
)  # fmt: skip

_stamps: dict[tuple[str, str | None], Stamps] = {}


@dataclass(frozen=True)
class UserWeights:
    """A user's checkpoint: a local folder or file, or a Hub repository at one commit."""

    name: str
    revision: str
    """The Hub commit, or a hash of the local files."""
    location: str
    hub_revision: str | None
    weight_set: str | None = None
    """The set of weights that the user named after `#`."""

    def base_commit(self) -> str | None:
        """Return the commit of a LoRA's base on the Hub, which the LoRA's revision does not cover.

        Return `None` if it is no LoRA, or if its base is a local folder. Raise `UsageError` if the Hub does
        not give the base.
        """
        lora = _read_json(self.location, self.hub_revision, _LORA_CONFIG)
        base = lora.get(_LORA_BASE)
        if not base or Path(base).is_dir():
            return None
        try:
            return _commit_of(base, lora.get("revision"))
        except Exception as error:
            raise UsageError(
                f"The base {base!r} of the LoRA {self.location} is not on the Hub: {error}"
            ) from error

    def config(self) -> dict[str, Any]:
        """Return its `config.json`, or for a LoRA that of its base, or `{}` if there is none."""
        config = _read_json(self.location, self.hub_revision, "config.json")
        lora = {} if config else _read_json(self.location, self.hub_revision, _LORA_CONFIG)
        if base := lora.get(_LORA_BASE):
            config = _read_json(base, lora.get("revision"), "config.json")
        return config


def _read_json(location: str, revision: str | None, name: str) -> dict[str, Any]:
    """Return the JSON object in a file of a folder or Hub repository, or `{}` if there is no such file.

    Raise `UsageError` if it cannot be read.
    """
    from mveb_sdk.models.model_files import find_file

    try:
        path = find_file(location, revision, name)
        return dict(json.loads(path.read_bytes())) if path else {}
    except Exception as error:
        raise UsageError(f"Cannot read {name} of the checkpoint {location}: {error}") from error


def find_checkpoint(where: str, recipe: str) -> UserWeights:
    """Resolve a folder, a file of weights or a Hub id to a checkpoint with a fixed revision.

    A Hub id may end in `@revision`, and its revision is the commit. A local checkpoint may end in `#NAME`,
    which picks one set of weights. Its revision is a hash of that name, of its files, of a LoRA's local base
    and of `recipe`, a text that stands for how it is loaded. So none of them can change unnoticed. The files'
    stamps are kept for `stamps_when_hashed`. Raise `UsageError` if there is no such checkpoint.
    """
    path, weight_set = split_weight_set(where)
    folder = Path(path).expanduser()
    if folder.exists():
        folder = folder.resolve() if folder.is_dir() else folder.absolute()
        base = _read_json(str(folder), None, _LORA_CONFIG).get(_LORA_BASE)
        stamps: Stamps = {}
        if base and Path(base).is_dir():
            recipe = _content_hash(Path(base), recipe, stamps)
        if weight_set:
            recipe += f"#{weight_set}"
        elif any(map(names_averaged_weights, folder.iterdir() if folder.is_dir() else [folder])):
            recipe += "#averaged"  # stored vectors of the same file may be those of its raw weights
        revision = _content_hash(folder, recipe, stamps)
        _stamps[str(folder), revision] = stamps
        name = "-".join(filter(None, (folder.name, weight_set)))
        return UserWeights(f"local/{name}", revision, str(folder), None, weight_set)
    if weight_set or where.startswith((".", "/", "~")) or folder.suffix in WEIGHT_SUFFIXES:
        raise UsageError(f"There is no checkpoint '{where}'. Give a folder, a file of weights or a Hub id.")
    repository, _, revision = where.partition("@")
    try:
        commit = _commit_of(repository, revision or None)
    except Exception as error:
        raise UsageError(
            f"The checkpoint '{where}' is no folder, and the Hub did not give it: {error}"
        ) from error
    return UserWeights(repository, commit, repository, commit)


def _commit_of(repository: str, revision: str | None) -> str:
    """Resolve a branch to its commit, offline too, without fetching the weights."""
    from mveb_sdk.data.hub.client import snapshot
    from mveb_sdk.hub_bars import NoBar

    return snapshot(repository, revision=revision, allow_patterns="*config.json", tqdm_class=NoBar).name


def _content_hash(folder: Path, recipe: str, stamps: Stamps) -> str:
    """Return a hash of `recipe` and of the names and contents of a folder's model files, or of one file.

    Add the files' stamps to `stamps`. Raise `UsageError` if a file cannot be read.
    """
    found = model_files(folder.absolute()) if folder.is_dir() else [folder]
    paths = sorted(found, key=lambda path: path.parts)  # Windows' own order of paths ignores case
    files = {path: stamp_of(path) for path in paths}
    stamps |= files
    digests = file_digests(files)
    total = hashlib.sha256(recipe.encode())
    for path in files:
        if path not in digests:
            raise UsageError(f"{path} cannot be read, so the checkpoint's weights are unknown.")
        name = path.relative_to(folder.absolute()).as_posix()
        total.update(os.fsencode(name) + bytes.fromhex(digests[path]))
    return total.hexdigest()[:40]


def model_files(folder: Path) -> Iterator[Path]:
    """Yield each file under a folder, except by-products. Links to folders are not followed."""
    for path in folder.iterdir():
        if is_by_product(path):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from model_files(path)


def is_by_product(path: Path) -> bool:
    """Return whether a path is something that evaluating, training or Python leaves beside a model.

    A folder that holds nothing else counts too.
    """
    if any(fnmatch(path.name, pattern) for pattern in _BY_PRODUCTS):
        return True
    if path.name in _IN_THE_CACHE and (path.parent / "vectors.sqlite").exists():
        return True
    if path.name in _OUTPUT and _is_output(path.parent):
        return True
    return path.is_dir() and not path.is_symlink() and all(map(is_by_product, path.iterdir()))


def _is_output(folder: Path) -> bool:
    """Return whether `evaluate` has written its results and predictions into this folder."""
    return (folder / "predictions").is_dir() and any((folder / "results").rglob(SETTINGS_FILE))


def stamps_when_hashed(location: str, revision: str | None) -> Stamps:
    """Return the stamps that a checkpoint's files had when they were hashed, or `{}` if it is not local."""
    return _stamps.get((location, revision), {})


def first_changed(stamps: Stamps) -> Path | None:
    """Return the first file whose stamp has changed, or `None`.

    A deleted file does not count, since a loaded model keeps what it read from it.
    """
    return next((path for path, old_stamp in stamps.items() if stamp_of(path) not in (old_stamp, None)), None)
