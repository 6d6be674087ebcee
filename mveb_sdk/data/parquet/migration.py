"""Media columns as 0.1.0 unpacked them: each column's distinct files end to end, in one pack."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mveb_sdk.data.cache import recall
from mveb_sdk.data.table import Place
from mveb_sdk.media.source import Source


def packed_column(index: Path, name: str, places: Sequence[Place]) -> list[Any]:
    """Empty if there is no pack. It is read where it lies, since stored predictions point into it."""
    content, pack = recall(index), index.with_suffix(".pack")
    if not (content and pack.is_file() and pack.stat().st_size == content["size"]):
        return []
    return [
        Source(pack, f"{place}, {name}", *cell) if isinstance(cell, list) else cell
        for place, cell in zip(places, content["cells"], strict=True)
    ]
