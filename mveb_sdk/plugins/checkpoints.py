"""Naming a user's own weights, so that other weights can never pass for them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mveb_sdk.errors import UsageError


@dataclass(frozen=True)
class Checkpoint:
    name: str
    revision: str
    location: str
    hub_revision: str | None

    def config(self) -> dict[str, Any]:
        from huggingface_hub import hf_hub_download

        try:
            path = (
                Path(hf_hub_download(self.location, "config.json", revision=self.hub_revision))
                if self.hub_revision
                else Path(self.location, "config.json")
            )
            return dict(json.loads(path.read_bytes()))
        except Exception as error:
            raise UsageError(
                f"The checkpoint {self.location} has no readable config.json: {error}"
            ) from error


def find_checkpoint(where: str) -> Checkpoint:
    folder = Path(where).expanduser()
    if folder.is_dir():
        folder = folder.resolve()
        return Checkpoint(f"local/{folder.name}", _content_hash(folder), str(folder), None)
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


def _content_hash(folder: Path) -> str:
    total = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        if path.is_file() and not any(part.startswith(".") for part in relative.parts):
            with path.open("rb") as file:
                total.update(relative.as_posix().encode() + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:40]
