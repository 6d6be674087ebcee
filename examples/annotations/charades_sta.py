"""Charades-STA's `charades_sta_test.txt`, whose lines are `id start end##sentence`, as tasks."""

from pathlib import Path

from mveb_sdk import Task, table_tasks


def tasks(annotations: Path, videos: Path) -> list[Task]:
    lines = [line.split("##", 1) for line in annotations.read_text("utf-8").splitlines() if line.strip()]
    columns = ("file_name", "start", "end", "caption")
    rows = [dict(zip(columns, [*place.split(), sentence], strict=True)) for place, sentence in lines]
    return table_tasks(rows, root=videos, name="charades-sta")
