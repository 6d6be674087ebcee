"""Records of earlier formats, brought up to date as they are read. Their files are never changed."""

import re
from collections.abc import Mapping
from typing import Any

# Format 1 told a folder's tasks only by their names, so its spellings stand here and must not change.
_FOLDER_TASK = re.compile(
    r"(?P<suite>.+)\.(?P<family>classification|zero-shot|clustering|pairs|retrieval|qa)\.(?P<inputs>[vat2]+)",
    re.DOTALL,
)


def migrated(record: Mapping[str, Any], task: str) -> Mapping[str, Any]:
    return _from_format_1(record, task) if record.get("format") == 1 else record


def _from_format_1(record: Mapping[str, Any], task: str) -> dict[str, Any]:
    added: dict[str, Any] = {"format": 2, "scale": {"low": -1 if record.get("main_score") == "ami" else 0}}
    if name := _FOLDER_TASK.fullmatch(task):
        added["suite"] = name["suite"]
        if "va" in name["inputs"]:
            added["without_audio"] = f"{name['suite']}.{name['family']}.{name['inputs'].replace('va', 'v')}"
    return {**record, **added}
