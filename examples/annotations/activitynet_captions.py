"""ActivityNet Captions' `val_1.json` as tasks on its segments, moments among them."""

import json
from pathlib import Path

from mveb_sdk import Task, table_tasks


def tasks(annotations: Path, videos: Path) -> list[Task]:
    rows = [
        {"file_name": video, "start": start, "end": end, "caption": sentence}
        for video, entry in json.loads(annotations.read_bytes()).items()
        for (start, end), sentence in zip(entry["timestamps"], entry["sentences"], strict=True)
    ]
    return table_tasks(rows, root=videos, name="activitynet-captions")
