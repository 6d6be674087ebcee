"""One split of MSR-VTT's `train_val_videodatainfo.json` or `test_videodatainfo.json` as retrieval tasks."""

import json
from pathlib import Path

from mveb_sdk import Task, table_tasks


def tasks(annotations: Path, videos: Path, split: str = "test") -> list[Task]:
    # Its `start time` and `end time` place a clip in the YouTube video. The files are already cut.
    content = json.loads(annotations.read_bytes())
    chosen = {video["video_id"] for video in content["videos"] if video["split"] == split}
    rows = [
        {"file_name": sentence["video_id"], "caption": sentence["caption"]}
        for sentence in content["sentences"]
        if sentence["video_id"] in chosen
    ]
    return table_tasks(rows, root=videos, name="msr-vtt")
