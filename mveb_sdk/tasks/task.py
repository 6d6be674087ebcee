"""What every task is, wherever its data lies."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from mveb_sdk.encoders import Context, Modality, ModelSpec, ProtocolName, Role
from mveb_sdk.families.lookup import get_family
from mveb_sdk.families.metric import Metric
from mveb_sdk.media.copies import CopyFinder

if TYPE_CHECKING:
    from mveb_sdk.families.problem import Problem

LETTERS: Mapping[str, Modality] = {"v": "video", "a": "audio", "t": "text", "i": "image"}

_QUERY_INSTRUCTION = "Retrieve text based on user query."
DEFAULT_INSTRUCTIONS: Mapping[str, str] = {
    "classification": "Classify user passages.",
    "clustering": "Identify categories in user passages.",
    "pair_classification": "Retrieve text that are semantically similar to the given text.",
    "zero_shot": _QUERY_INSTRUCTION,
    "retrieval": _QUERY_INSTRUCTION,
    "qa": _QUERY_INSTRUCTION,
}
MAIN_SCORES: Mapping[str, str] = {
    "classification": "accuracy",
    "clustering": "v_measure",
    "pair_classification": "max_ap",
    "zero_shot": "accuracy",
    "retrieval": "ndcg_at_10",
    "qa": "accuracy",
}


@dataclass(frozen=True)
class TaskData:
    problems: Sequence[Problem]
    """One per (split, subset)."""
    revision: str | None = None
    """The pinned data revision. `None` for local data, whose revision is a hash of its content."""


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """Everything but `load` is known without touching the data."""

    name: str
    family: str
    category: str
    """`<query or input>2<document or target>` in the letters v, a, t, i, and c for a class."""
    main_score: str
    version: int = 1
    prompt: str | Mapping[Role, str] | None = None
    subsets: Mapping[str, Sequence[str]] = field(default_factory=lambda: {"default": ["eng-Latn"]})
    """Subset name to language codes."""
    known_issues: Sequence[str] = ()
    clips: int | None = None
    video_seconds: float | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    """Non-default options that shaped the task. They make its run a named experiment."""
    suite: str | None = None
    """The user's folder, table or task file that it came from, whose tasks are ranked together."""
    without_audio: str | None = None
    """The name of the same task on the clips' frames alone."""

    @abstractmethod
    def load(self, protocol: ProtocolName, cache_dir: Path, copies: CopyFinder | None = None) -> TaskData:
        """Read the annotations and locate the media. Raises `DataError`."""

    @property
    def metric(self) -> Metric:
        metric = get_family(self.family).metric(self.main_score)
        assert metric
        return metric

    @property
    def modalities(self) -> frozenset[Modality]:
        return _modalities(self.category)

    def skip_reason(self, spec: ModelSpec) -> str | None:
        missing = self.modalities - set(spec.modalities)
        return f"the model takes no {' or '.join(sorted(missing))}" if missing else None

    def context(self, side: str, protocol: ProtocolName) -> Context:
        role: Role | None = None
        counterpart = self.modalities
        if self.family in ("retrieval", "qa"):
            query_letters, document_letters = self.category.split("2")
            role = "query" if side == "query" else "document"
            counterpart = _modalities(document_letters if role == "query" else query_letters)
        return Context(role, self._instruction(role, protocol), self.name, self.family, counterpart)

    def _instruction(self, role: Role | None, protocol: ProtocolName) -> str:
        if isinstance(self.prompt, Mapping):
            return self.prompt.get(role, "") if role else ""
        if self.prompt is not None:
            return self.prompt
        return "" if (protocol, self.family) == ("paper", "zero_shot") else DEFAULT_INSTRUCTIONS[self.family]


def _modalities(letters: str) -> frozenset[Modality]:
    return frozenset(LETTERS[letter] for letter in letters if letter in LETTERS)


@dataclass(frozen=True)
class Benchmark:
    name: str
    task_names: Sequence[str]
    aliases: Sequence[str] = ()
    description: str = ""
