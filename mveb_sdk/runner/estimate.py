"""What a run would read and fetch, from the annotations alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mveb_sdk.copies.inspector import Inspector
from mveb_sdk.data.references import Needs, Reach
from mveb_sdk.errors import HubUnreachableError, MvebError
from mveb_sdk.media.workers import Workers
from mveb_sdk.runner.loading import Outline, outline_of
from mveb_sdk.runner.settings import Settings
from mveb_sdk.tasks.task import Task


@dataclass(frozen=True)
class Estimate:
    """What a task adds to those before it. `None` where that is unknown."""

    new_clips: int | None = None
    fetch_bytes: int | None = None
    keep_bytes: int | None = None
    fault: str | None = None


def estimates(tasks: Sequence[Task], settings: Settings) -> Iterator[Estimate]:
    needs, rows, counted = Needs(), set[str](), Counter[str]()
    for task, outline, fault in _outlines(tasks, settings):
        if outline.data:
            # Embedded media is named after its row and then its column.
            own = {source.name.rpartition(", ")[0] or source.name for source in outline.media} - rows
            rows |= own
            clips: int | None = len(own)
        else:
            clips = task.clips and max(0, task.clips - counted[task.dataset_id])
        counted[task.dataset_id] += clips or 0
        if not (outline.data or outline.needs):
            yield Estimate(clips, fault=fault)
            continue
        fetched, kept = _bytes(needs)
        needs.add(outline.needs.rows)
        yield Estimate(clips, _bytes(needs)[0] - fetched, _bytes(needs)[1] - kept)


def all_needs(tasks: Sequence[Task], settings: Settings) -> Needs:
    needs = Needs()
    for _, outline, _ in _outlines(tasks, settings):
        needs.add(outline.needs.rows)
    return needs


def _bytes(needs: Needs) -> tuple[int, int]:
    return sum(map(needs.download_bytes, needs.rows)), sum(map(needs.disk_bytes, needs.rows))


def _outlines(tasks: Sequence[Task], settings: Settings) -> Iterator[tuple[Task, Outline, str | None]]:
    reach: Reach = "annotations"
    with Workers(1) as workers:
        for task in tasks:
            outline, fault = Outline(None), None
            try:
                if task.definitions[settings.protocol].hub_location:
                    outline = outline_of(task, settings, Inspector(workers), reach)
            except MvebError as error:
                fault = str(error)
                reach = "cache" if isinstance(error, HubUnreachableError) else reach
            yield task, outline, fault
