"""How long a benchmark would take, from the catalogue's sizes and a machine's rates."""

from collections.abc import Sequence
from dataclasses import dataclass

from mveb_sdk.tasks.task import Task

_ASSUMED_BYTES_PER_VIDEO_SECOND = 1e6 / 8


@dataclass(frozen=True)
class Forecast:
    clips: int
    bytes: float
    seconds: dict[str, float]
    """Of each stage alone. They overlap, so the longest is about the time of the run."""

    @property
    def bottleneck(self) -> str:
        return max(self.seconds, key=self.seconds.__getitem__)


def forecast(
    tasks: Sequence[Task], link_mbit: float, decoded_per_second: float, embedded_per_second: float | None
) -> Forecast:
    """Tasks of one data set are taken to share their clips."""
    largest = {task.dataset_id: task for task in sorted(tasks, key=lambda task: task.clips or 0)}.values()
    clips = sum(task.clips or 0 for task in largest)
    size = _ASSUMED_BYTES_PER_VIDEO_SECOND * sum(task.video_seconds or 0 for task in largest)
    seconds = {"download": 8 * size / (1e6 * link_mbit), "decoding": clips / decoded_per_second}
    if embedded_per_second:
        seconds["model"] = sum(task.clips or 0 for task in tasks) / embedded_per_second
    return Forecast(clips, size, seconds)
