"""The JSON files of the data cache. Each can be made again from the data set."""

import json
from pathlib import Path
from typing import Any

from mveb_sdk.errors import StorageError
from mveb_sdk.files import write_atomically

DATA_FORMAT = 1


def recall(path: Path) -> dict[str, Any] | None:
    """`None` if the file is missing or damaged."""
    try:
        content = json.loads(path.read_bytes())
        found = int(content["format"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    if found > DATA_FORMAT:
        raise StorageError(
            f"{path} has format {found}, from a newer mveb-sdk. Upgrade, or use another --cache-dir."
        )
    return dict(content)


def remember(path: Path, **content: Any) -> dict[str, Any]:
    """Returns what `recall` will, so that a cold and a warm load see the same values."""
    text = json.dumps({"format": DATA_FORMAT, **content}, default=str)
    write_atomically(path, text)
    return dict(json.loads(text))
