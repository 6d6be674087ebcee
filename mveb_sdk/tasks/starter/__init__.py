"""The starter suite: a smoke test on clips that are rendered on the spot."""

from functools import cache
from pathlib import Path

from mveb_sdk.data.local import LAID_OUT, LocalDataset
from mveb_sdk.data.table import Place, Table
from mveb_sdk.families.roles import Roles
from mveb_sdk.tasks import offered
from mveb_sdk.tasks.starter.scenes import SECONDS, VERSION, scenes
from mveb_sdk.tasks.task import Benchmark, Task

_NAME = "starter"
_CAVEAT = "A smoke test on rendered shapes and tones: it shows that a model runs, not how good it is."


@cache
def starter_tasks() -> list[Task]:
    """All that its columns allow. The clips are rendered into the cache on first `load`."""
    rows = [scene.row() for scene in scenes()]
    columns = [(header, [row[header] for row in rows]) for header in rows[0]]
    table = Table.of(_NAME, columns, [Place(_NAME)] * len(rows), LocalDataset(Path(), Path()))
    keys = {
        "dataset": _NAME,
        "metadata": LAID_OUT,
        "version": VERSION + offered.VERSION - 1,
        "known_issues": [_CAVEAT],
        "clips": len(rows),
        "video_seconds": len(rows) * SECONDS,
    }
    return offered.offered_tasks(_NAME, Roles(table, {}, ("v", "va"), keys), _rendered)


def starter_benchmark() -> Benchmark:
    return Benchmark(_NAME, tuple(task.name for task in starter_tasks()), description=_CAVEAT)


def _rendered(cache_dir: Path) -> LocalDataset:
    from mveb_sdk.tasks.starter.files import starter_folder

    return LocalDataset(starter_folder(cache_dir), cache_dir, _NAME)
