"""A task is data: where its rows lie, a family and a direction."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mveb_sdk.data.dataset import Dataset
from mveb_sdk.data.local.folder import LocalDataset
from mveb_sdk.data.references import Piece, Reach
from mveb_sdk.data.splits import ALL
from mveb_sdk.data.table import Usage
from mveb_sdk.encoders import Context, Modality, ModelSpec, ProtocolName, Role
from mveb_sdk.errors import DataError
from mveb_sdk.families.definition import LETTERS, Definition, Description, Grounding
from mveb_sdk.families.lookup import get_family
from mveb_sdk.families.metric import Metric
from mveb_sdk.families.problem import Problem
from mveb_sdk.families.reading.tables import TaskTables
from mveb_sdk.media.source import Source

if TYPE_CHECKING:
    from mveb_sdk.copies.inspector import Inspector


@dataclass(frozen=True)
class TaskData:
    problems: Sequence[Problem]
    """One per (split, subset)."""
    revision: str | None = None
    """The pinned data revision. `None` for local data, whose revision is a hash of its content."""
    usage: Usage = field(default_factory=Usage, compare=False, repr=False)
    absent: Mapping[Source, tuple[Piece, int]] = field(default_factory=dict, compare=False, repr=False)
    """The media that was beyond the load's reach."""


@dataclass(frozen=True)
class AudioPartner:
    """The same task with, or without, the clips' sound."""

    task: str
    this_is: Literal["v", "va"]
    only_audio_differs: bool
    """False where the captions or the rows differ too."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """Everything but `load` is known without touching the data."""

    name: str
    definitions: Mapping[ProtocolName, Definition] = field(repr=False)
    folder: Path = Path()
    """Where a relative `dataset` starts from."""
    open_dataset: Callable[[Path], Dataset] | None = field(default=None, repr=False)
    """From the cache folder to the data, where its `dataset` key is not the way to it."""
    suite: str | None = None
    """The user's folder, table or task file that it came from, whose tasks are ranked together."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """Non-default options that shaped the task. They make its run a named experiment."""
    templates: Mapping[str, str] = field(default_factory=dict)
    """If it was given several: each, with its value in `settings`. All their problems are loaded together."""
    audio_partner: AudioPartner | None = None
    superseded_by: str | None = None

    def load(self, protocol: ProtocolName, cache_dir: Path, inspector: "Inspector | None" = None) -> TaskData:
        """Read the annotations and locate the media. Raises `DataError`."""
        if inspector is None:
            from mveb_sdk.copies.inspector import Inspector
            from mveb_sdk.media.workers import Workers

            with Workers(1) as workers:
                return self.load(protocol, cache_dir, Inspector(workers))
        return self.load_within("media", protocol, cache_dir, inspector)

    def load_within(
        self, reach: Reach, protocol: ProtocolName, cache_dir: Path, inspector: "Inspector"
    ) -> TaskData:
        """Fetches no more than `reach` from the Hub. Raises `NotFetchedError` if that is too little."""
        definition, family = self.definitions[protocol], get_family(self.family)
        dataset = self._dataset(definition, Path(cache_dir), reach)
        split = "test" if definition.split == ALL else definition.split
        usage = Usage(folder=dataset.folder)
        templates = self.templates if hasattr(definition, "template") else ()
        problems = [
            replace(
                family.read(TaskTables(dataset, own, name, protocol, inspector, usage), own),
                split=split,
                subset=name,
            )
            for own in [_with_template(definition, each) for each in templates] or [definition]
            for name in self.subsets
        ]
        return TaskData(problems, dataset.commit, usage, dataset.absent)

    def with_template(self, template: str, data: TaskData) -> tuple["Task", TaskData]:
        """As if it had been given this one of its templates alone."""
        named = {**self.settings, "template": self.templates[template]}
        definitions = {name: _with_template(each, template) for name, each in self.definitions.items()}
        settings = {key: value for key, value in named.items() if value}
        count = len(self.subsets)
        first = list(self.templates).index(template) * count if len(data.problems) > count else 0
        task = replace(self, definitions=definitions, settings=settings, templates={})
        return task, replace(data, problems=data.problems[first : first + count])

    def _dataset(self, definition: Definition, cache_dir: Path, reach: Reach) -> Dataset:
        if self.open_dataset:
            return self.open_dataset(cache_dir)
        if definition.hub_location:
            from mveb_sdk.data.hub.repository import HubDataset

            return HubDataset(*definition.hub_location, cache_dir, reach)
        path = self.folder / Path(definition.dataset.replace("\\", "/")).expanduser()
        if not path.exists():
            raise DataError(
                f"{self.name} names the data {definition.dataset!r}, but {path} does not exist. "
                "A path starts from the task file's folder, and a data set on the Hub is "
                "written owner/name@revision."
            )
        return LocalDataset(
            path.absolute(),
            cache_dir,
            allowed=[self.folder / Path(each).expanduser() for each in definition.allow_paths],
        )

    def skip_reason(self, spec: ModelSpec) -> str | None:
        missing = self.modalities - set(spec.modalities)
        return f"the model takes no {' or '.join(sorted(missing))}" if missing else None

    def context(self, side: str, protocol: ProtocolName) -> Context:
        family, prompt = get_family(self.family), self.definition.prompt
        role: Role | None = None
        counterpart = self.modalities
        if family.has_roles:
            query_letters, document_letters = self.category.split("2")
            role = "query" if side == "query" else "document"
            counterpart = _modalities(document_letters if role == "query" else query_letters)
        if isinstance(prompt, Mapping):
            prompt = prompt.get(role, "") if role else ""
        instruction = family.default_instruction(protocol) if prompt is None else prompt
        return Context(role, instruction, self.name, self.family, counterpart)

    def definition_digest(self, protocol: ProtocolName) -> str:
        """Changes with what is asked. For local data, the revision covers what the other keys select."""
        definition = self.definitions[protocol]
        asked: dict[str, Any] = definition.model_dump(include={"family", "category", "main_score", "prompt"})
        if definition.hub_location:
            asked |= definition.model_dump(
                exclude={*Description.model_fields, "dataset"}, exclude_defaults=True
            )
        return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:16]

    def revision(self, protocol: ProtocolName = "v1") -> str | None:
        """`None` for local data."""
        location = self.definitions[protocol].hub_location
        return location and location[1]

    @property
    def definition(self) -> Definition:
        return self.definitions["v1"]

    @property
    def family(self) -> str:
        return self.definition.family

    @property
    def category(self) -> str:
        """`<query or input>2<document or target>` in the letters v, a, t, i, and c for a class."""
        return self.definition.category

    @property
    def modalities(self) -> frozenset[Modality]:
        return _modalities(self.category)

    @property
    def main_score(self) -> str:
        return self.definition.main_score

    @property
    def metric(self) -> Metric:
        return get_family(self.family).metric(self.main_score) or Metric(self.main_score)

    @property
    def version(self) -> int:
        return self.definition.version

    @property
    def subsets(self) -> Mapping[str, Sequence[str]]:
        """Subset name to language codes."""
        return self.definition.subsets or {"default": self.definition.languages}

    @property
    def languages(self) -> Sequence[str]:
        return sorted({language for languages in self.subsets.values() for language in languages})

    @property
    def known_issues(self) -> Sequence[str]:
        return self.definition.known_issues

    @property
    def clips(self) -> int | None:
        return self.definition.clips

    @property
    def video_seconds(self) -> float | None:
        return self.definition.video_seconds

    @property
    def without_audio(self) -> str | None:
        """The name of the same task on the clips' frames alone."""
        return self.definition.adds_audio_to

    @property
    def dataset_id(self) -> str:
        return (self.definition.hub_location or [self.definition.dataset])[0]

    @property
    def source(self) -> str:
        """The data set that the clips first came from."""
        return self.definition.source or self.dataset_id

    @property
    def task_type(self) -> str | None:
        """mteb's name for it."""
        return self.definition.task_type or get_family(self.family).mteb_type

    @property
    def grounding(self) -> Grounding | None:
        return self.definition.grounding

    @property
    def adapted_from(self) -> Sequence[str]:
        return (self.definition.supersedes,) if self.definition.supersedes else ()

    @property
    def domains(self) -> Sequence[str]:
        return self.definition.domains


def _with_template(definition: Definition, template: str) -> Definition:
    return (
        definition.model_copy(update={"template": template})
        if hasattr(definition, "template")
        else definition
    )


def _modalities(letters: str) -> frozenset[Modality]:
    return frozenset(LETTERS[letter] for letter in letters if letter in LETTERS)


@dataclass(frozen=True)
class Benchmark:
    name: str
    task_names: Sequence[str]
    aliases: Sequence[str] = ()
    description: str = ""
