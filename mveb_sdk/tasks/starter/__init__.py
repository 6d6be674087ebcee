"""The starter suite: a smoke test on clips that are rendered on the spot."""

from dataclasses import dataclass
from pathlib import Path

from mveb_sdk.encoders import ProtocolName
from mveb_sdk.tasks.folder.contents import Contents
from mveb_sdk.tasks.folder.table import read_table
from mveb_sdk.tasks.folder.variants import allowed_variants, build_problem
from mveb_sdk.tasks.starter.scenes import SECONDS, VERSION, scenes
from mveb_sdk.tasks.task import MAIN_SCORES, Benchmark, Task, TaskData

__all__ = ["STARTER", "StarterTask", "starter_tasks"]

_NAME = "starter"
_CAVEAT = "A smoke test on rendered shapes and tones: it shows that a model runs, not how good it is."


@dataclass(frozen=True, kw_only=True)
class StarterTask(Task):
    def load(self, protocol: ProtocolName, cache_dir: Path, copies: object = None) -> TaskData:
        from mveb_sdk.tasks.starter.files import starter_folder

        folder = starter_folder(cache_dir)
        contents = Contents(folder, _NAME, read_table(folder / "metadata.csv", "file_name"), {})
        return TaskData([build_problem(contents, self.family, self.category, protocol)])


def starter_tasks() -> list[Task]:
    """All six families, with and without sound. The clips are rendered into the cache on first `load`."""
    clips = len(scenes())
    return [
        StarterTask(
            name=f"{_NAME}.{suffix}",
            family=family,
            category=category,
            main_score=MAIN_SCORES[family],
            version=VERSION,
            known_issues=(_CAVEAT,),
            clips=clips,
            video_seconds=clips * SECONDS,
        )
        for suffix, family, category in allowed_variants({"label", "caption", "answer", "question", "sound"})
    ]


STARTER = Benchmark(_NAME, tuple(task.name for task in starter_tasks()), description=_CAVEAT)
