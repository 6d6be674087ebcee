"""A task that a task file defines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mveb_sdk.encoders import ProtocolName
from mveb_sdk.tasks.catalogue.definition import Definition, Grounding
from mveb_sdk.tasks.task import Task, TaskData

TASK_TYPES: Mapping[str, str] = {
    "classification": "VideoClassification",
    "clustering": "VideoClustering",
    "pair_classification": "VideoPairClassification",
    "zero_shot": "VideoZeroshotClassification",
    "retrieval": "Any2AnyRetrieval",
    "qa": "VideoCentricQA",
}


@dataclass(frozen=True)
class AudioPartner:
    """The twin of a task: the same one with, or without, the clips' sound."""

    task: str
    this_is: Literal["v", "va"]
    only_audio_differs: bool
    """False where the captions or the rows differ too."""


@dataclass(frozen=True, kw_only=True)
class CatalogueTask(Task):
    definitions: Mapping[ProtocolName, Definition] = field(repr=False)
    file: Path
    audio_partner: AudioPartner | None = None
    superseded_by: str | None = None

    def load(self, protocol: ProtocolName, cache_dir: Path, copies: object = None) -> TaskData:
        from mveb_sdk.tasks.hub.load import load_task

        return load_task(self, protocol, cache_dir)

    def revision(self, protocol: ProtocolName = "v1") -> str | None:
        """`None` for local data."""
        location = self.definitions[protocol].hub_location
        return location and location[1]

    @property
    def dataset_id(self) -> str:
        definition = self.definitions["v1"]
        return definition.hub_location[0] if definition.hub_location else definition.dataset

    @property
    def has_paper_variant(self) -> bool:
        return self.definitions["paper"] != self.definitions["v1"]

    @property
    def task_type(self) -> str:
        """mteb's name for it."""
        return self.definitions["v1"].task_type or TASK_TYPES[self.family]

    @property
    def source(self) -> str:
        """The data set that the clips first came from."""
        return self.definitions["v1"].source or self.dataset_id

    @property
    def grounding(self) -> Grounding | None:
        return self.definitions["v1"].grounding

    @property
    def adapted_from(self) -> Sequence[str]:
        older = self.definitions["v1"].supersedes
        return (older,) if older else ()

    @property
    def license(self) -> str | None:
        return self.definitions["v1"].license

    @property
    def domains(self) -> Sequence[str]:
        return self.definitions["v1"].domains

    @property
    def languages(self) -> Sequence[str]:
        return sorted({language for languages in self.subsets.values() for language in languages})
