"""Records of earlier formats, brought up to date as they are read. Their files are never changed."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from mveb_sdk.data.item import Item
from mveb_sdk.errors import StorageError
from mveb_sdk.media.digests import file_digests
from mveb_sdk.media.source import Source
from mveb_sdk.results.predictions import predictions_path, read_predictions
from mveb_sdk.results.record import RECORD_KEY

_CLIPS_COMPARED = 20
# Format 1 told a folder's tasks only by their names, so its spellings stand here and must not change.
_FOLDER_TASK = re.compile(
    r"(?P<suite>.+)\.(?P<family>classification|zero-shot|clustering|pairs|retrieval|qa)\.(?P<inputs>[vat2]+)",
    re.DOTALL,
)


def migrated(record: Mapping[str, Any], task: str) -> Mapping[str, Any]:
    if record.get("format") == 1:
        record = _from_format_1(record, task)
    if record.get("format") == 2:
        record = {**record, "format": 3, "weights_rule": 1}
    return record


def _from_format_1(record: Mapping[str, Any], task: str) -> dict[str, Any]:
    added: dict[str, Any] = {"format": 2, "scale": {"low": -1 if record.get("main_score") == "ami" else 0}}
    if name := _FOLDER_TASK.fullmatch(task):
        added["suite"] = name["suite"]
        if "va" in name["inputs"]:
            added["without_audio"] = f"{name['suite']}.{name['family']}.{name['inputs'].replace('va', 'v')}"
    return {**record, **added}


def is_of_other_clips(result_file: Path, document: Mapping[str, Any], hashed: Collection[Source]) -> bool:
    """Format 1 does not say where its data lay. Its clips tell, if they are still there to be compared."""
    record = document.get(RECORD_KEY)
    if not (isinstance(record, dict) and record.get("format") == 1):
        return False
    try:
        rows = [row for entry in read_predictions(predictions_path(result_file)) for row in entry]
    except StorageError:
        return False
    items = (item for row in rows for item in (row.item, row.expected) if isinstance(item, Item))
    then = list(dict.fromkeys(source.path.resolve() for item in items for source in item.media.values()))
    if not {source.path.resolve() for source in hashed}.isdisjoint(then):
        return False
    digests = set(file_digests(then[:_CLIPS_COMPARED]).values())
    return bool(digests) and digests.isdisjoint(source.digest for source in hashed)
