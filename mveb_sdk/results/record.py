"""What a run knows about one finished task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from mveb_sdk.encoders import ModelSpec, Paradigm, ProtocolName, Sampling
from mveb_sdk.families.metric import Metric
from mveb_sdk.families.problem import Scored

RESULT_FORMAT = 1
RECORD_KEY = "mveb_sdk"


class Scale(BaseModel, frozen=True):
    """The main score's range and direction, so that a result can be ranked without its family's plugin."""

    low: float | None = 0
    high: float | None = 1
    higher_is_better: bool = True

    @classmethod
    def of(cls, metric: Metric) -> "Scale":
        return cls(low=metric.low, high=metric.high, higher_is_better=metric.higher_is_better)


class Record(BaseModel):
    """What it takes to repeat a run. A result file holds it under `RECORD_KEY`, which mteb ignores."""

    format: int = RESULT_FORMAT
    protocol: ProtocolName
    family: str
    category: str
    main_score: str
    scale: Scale = Scale()
    task_version: int
    suite: str | None = None
    """The user's folder, table or task file that the task came from."""
    without_audio: str | None = None
    """The name of the same task on the clips' frames alone."""
    paradigm: Paradigm | None
    sampling: Sampling
    decoder: str
    dtype: str | None
    """`None` for a live model, which keeps its own."""
    devices: list[str]
    batch_size: int
    versions: dict[str, str]
    items: dict[str, int]
    """Items per side."""
    seconds: dict[str, float]
    """Time per phase."""
    limit: int | None = None
    seed: int | None = None
    """Of the subset that `limit` drew."""
    damaged: list[str] = []
    no_audio: list[str] = []
    left_out: list[str] = []
    """Bad files that `skip_bad` left out."""
    comparable: bool = True
    """False where `limit` or `skip_bad` changed the data. Such a result is never ranked."""


@dataclass(frozen=True)
class Entry:
    split: str
    subset: str
    languages: Sequence[str]
    scored: Scored


@dataclass(frozen=True)
class TaskResult:
    task: str
    spec: ModelSpec
    experiment: Mapping[str, Any]
    """The settings that differ from the model's defaults; empty for a default run."""
    dataset_revision: str
    entries: Sequence[Entry]
    record: Record
    evaluation_time: float

    @property
    def main_score(self) -> float:
        scores = [float(entry.scored.metrics[self.record.main_score]) for entry in self.entries]
        return sum(scores) / len(scores)
