"""Naming a user's own weights, so that other weights can never pass for them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mveb_sdk.errors import UsageError

_LORA_CONFIG, _LORA_BASE = "adapter_config.json", "base_model_name_or_path"


@dataclass(frozen=True)
class Checkpoint:
    name: str
    revision: str
    location: str
    hub_revision: str | None

    def config(self) -> dict[str, Any]:
        """Its `config.json`, or for a LoRA that of its base."""
        config = _read_json(self.location, self.hub_revision, "config.json")
        lora = {} if config else _read_json(self.location, self.hub_revision, _LORA_CONFIG)
        if base := lora.get(_LORA_BASE):
            config = _read_json(base, lora.get("revision"), "config.json")
        if not config:
            raise UsageError(f"The checkpoint {self.location} has no config.json, nor a base that has one.")
        return config


def _read_json(location: str, revision: str | None, name: str) -> dict[str, Any]:
    """Empty if the folder or hub repository has no such file."""
    from mveb_sdk.models.model_files import find_file

    try:
        path = find_file(location, revision, name)
        return dict(json.loads(path.read_bytes())) if path else {}
    except Exception as error:
        raise UsageError(f"Cannot read {name} of the checkpoint {location}: {error}") from error


def find_checkpoint(where: str, recipe: str) -> Checkpoint:
    """A folder's revision covers its files and the recipe, so neither can change unseen."""
    folder = Path(where).expanduser()
    if folder.is_dir():
        folder = folder.resolve()
        base = _read_json(str(folder), None, _LORA_CONFIG).get(_LORA_BASE)
        if base and Path(base).is_dir():
            recipe = _content_hash(Path(base), recipe)
        return Checkpoint(f"local/{folder.name}", _content_hash(folder, recipe), str(folder), None)
    from huggingface_hub import snapshot_download

    repository, _, revision = where.partition("@")
    try:
        # Resolves a branch to its commit, offline too, without fetching the weights.
        snapshot = snapshot_download(repository, revision=revision or None, allow_patterns="*config.json")
    except Exception as error:
        raise UsageError(
            f"The checkpoint {where!r} is no folder, and the Hub did not give it: {error}"
        ) from error
    commit = Path(snapshot).name
    return Checkpoint(repository, commit, repository, commit)


def _content_hash(folder: Path, recipe: str) -> str:
    total = hashlib.sha256(recipe.encode())
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if path.is_file() and not any(part.startswith(".") for part in relative.parts):
            with path.open("rb") as file:
                total.update(relative.as_posix().encode() + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:40]
