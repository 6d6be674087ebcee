"""Tasks and benchmarks. A task is only data: where its rows lie, its family and its direction."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, Self

from mveb_sdk.data.dataset import Dataset
from mveb_sdk.data.item import Item
from mveb_sdk.data.references import Reference, fetch
from mveb_sdk.data.table import BLANK, warn_of_rows
from mveb_sdk.encoders import Context, Modality, ModelSpec, ProtocolName, Role
from mveb_sdk.errors import DataError
from mveb_sdk.families.definition import ALL_ROWS, LETTERS, Copies, Definition, Description, Grounding
from mveb_sdk.families.lookup import get_family, is_search_by_text
from mveb_sdk.families.metric import Metric
from mveb_sdk.families.problem import Prediction, Problem
from mveb_sdk.families.reading.tables import TaskTables
from mveb_sdk.media.inspector import Inspector
from mveb_sdk.media.source import Source, at_declared_rate
from mveb_sdk.media.workers import Workers
from mveb_sdk.progress import Progress
from mveb_sdk.rules import RULES, Rules
from mveb_sdk.tasks.columns import ItemColumns


class DataUsage(Protocol):
    """What a task has read of a user's data."""

    def report_with(
        self, others: Sequence[Self], named: Sequence[str], output: Path | None, *, all_were_read: bool
    ) -> None:
        """Tell the user what this task and the others noticed, and what neither they nor `--by` used.

        What is unused is known only if `all_were_read`, since a task that failed might have used it.
        """


class SourceRows(Protocol):
    """The rows of a user's table that a task came from."""

    @property
    def headers(self) -> Collection[str]:
        """The headers of the table's columns."""

    def check_slices(self, named: Sequence[str]) -> None:
        """Raise `DataError` if the values of a column that the user asked for cannot name slices."""

    def columns_of(self, predictions: Sequence[Prediction], named: Sequence[str]) -> ItemColumns:
        """Return what the table says of each prediction. `named` are the columns that the user asked for."""


class Baseline(NamedTuple):
    """The best scores that a model can reach on a task without seeing the answers."""

    scores: dict[str, float]
    """The baseline of each metric."""
    kind: str | None = None
    """How the main score's baseline is reached, such as `random`."""


@dataclass(frozen=True)
class TaskData:
    """What loading a task gives: its problems, and facts about the data that they came from."""

    problems: Sequence[Problem]
    """One problem for each split and subset."""
    revision: str | None = None
    """The pinned data revision. `None` for local data, whose revision is a hash of its content."""
    usage: DataUsage | None = field(default=None, compare=False, repr=False)
    references: Collection[Reference] = field(default=(), compare=False, repr=False)
    """The media cells of the task's columns whose files are not on this disk."""
    source_rows: SourceRows | None = field(default=None, compare=False, repr=False)
    as_shown: Collection[Source] = field(default=(), compare=False, repr=False)
    """The videos that are read as a player shows them, and would otherwise give other frames."""
    share: float = 1
    """The share of the units that `--within` drew from each problem that has an estimate."""
    left_out: Collection[str] = ()
    """The names of the bad rows that were left out of a user's table."""

    def with_media(self, references: Collection[Reference], progress: Progress | None = None) -> "TaskData":
        """Fetch these references, and return the task's data with the media in their place.

        An item that turns out to have a blank part is kept with a warning. One with no part left raises
        `DataError`.
        """
        if not references:
            return self
        media = fetch(references, progress)
        blanks: dict[str, None] = {}

        def filled(item: Item) -> Item:
            """Return the item with its fetched media, and note its blank parts in `blanks`."""
            parts: dict[str, Any] = {
                name: at_declared_rate(media.get(source, source), source.declared_rate)
                for name, source in item.media.items()
            }
            faults = [f"{item.media[name]} {BLANK}" for name in item.media if parts[name] is None]
            blanks.update(dict.fromkeys(faults))
            filled_item = replace(item, **parts)
            if not filled_item.modalities:
                raise DataError(faults[0])
            return filled_item

        problems = _with_items(self.problems, filled)
        warn_of_rows(list(blanks))
        unfetched = [reference for reference in self.references if reference not in media]
        return replace(self, problems=problems, references=unfetched)


def _with_items(value: Any, change: Callable[[Item], Item]) -> Any:
    """Return a copy of a problem, or of any part of one, with `change` applied to each item within it."""
    if isinstance(value, Item):
        return change(value)
    if isinstance(value, dict):
        return {key: _with_items(each, change) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_with_items(each, change) for each in value)
    if is_dataclass(value) and not isinstance(value, type):
        names = [each.name for each in fields(value) if each.init]
        return replace(value, **{name: _with_items(getattr(value, name), change) for name in names})
    return value


@dataclass(frozen=True)
class AudioPartner:
    """A link to the task that is the same as this one, but with or without the clips' sound."""

    task: str
    this_is: Literal["v", "va"]
    """Whether the task that holds this link uses video alone (`v`), or video and audio (`va`)."""
    only_audio_differs: bool
    """Whether sound is the only difference. It is false where the captions or the rows differ too."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """One evaluation task, as `get_tasks`, `folder_tasks` or `read_task_file` gives it.

    A task only describes its data, which is read when the task runs.

    Attributes
    ----------
    name
        The task's name, under which its results are filed.
    definitions
        The definition under each protocol. Only a task on a user's data has one for the protocol `own`.
    suite
        The user's folder, table or task file that it came from, whose tasks are ranked together.
    settings
        The options that shaped the task and are not defaults. They make its run a named experiment.
    templates
        Each template with its value for `settings`, if the task was given several. The problems of all the
        templates are loaded together.
    audio_partner
        The task that is the same but with or without the clips' sound, if there is one.
    superseded_by
        The name of a newer task that replaces this one, if there is one.
    """

    name: str
    definitions: Mapping[ProtocolName, Definition] = field(repr=False)
    suite: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    templates: Mapping[str, str] = field(default_factory=dict)
    audio_partner: AudioPartner | None = None
    superseded_by: str | None = None

    def load(self, protocol: ProtocolName, cache_dir: Path, inspector: Inspector | None = None) -> TaskData:
        """Read the annotations, and fetch all the media. Raises `DataError`."""
        if inspector is None:
            with Workers(1) as workers:
                return self.load(protocol, cache_dir, Inspector(workers))
        progress = inspector.scanner.progress
        if self.revision(protocol):  # `read` would fetch these too, but without showing progress
            fetch(self.media_to_check(protocol, cache_dir, inspector), progress)
        data = self.read(protocol, cache_dir, inspector)
        return data.with_media(data.references, progress)

    def read(
        self, protocol: ProtocolName, cache_dir: Path, inspector: Inspector, temporary: str | None = None
    ) -> TaskData:
        """Read the annotations, and leave the media as references. `temporary` is as in `ClipStore`."""
        definition, rules = self.definition_for(protocol), self.rules_for(protocol)
        dataset = self._dataset(definition, Path(cache_dir), temporary)
        family = get_family(self.family)

        def read_subset(definition: Definition, subset: str) -> Problem:
            return family.read(TaskTables(dataset, definition, subset, rules, inspector), definition)

        problems = self._problems(definition, rules, read_subset)
        return TaskData(problems, dataset.commit, references=list(dataset.references))

    def _problems(
        self, definition: Definition, rules: Rules, read: Callable[[Definition, str], Problem]
    ) -> list[Problem]:
        """Return a problem for each template and subset, from `read(definition, subset)`."""
        split = "test" if definition.split == ALL_ROWS else definition.split
        templates = self.templates if hasattr(definition, "template") else ()
        definitions = [_with_template(definition, template) for template in templates] or [definition]
        return [
            replace(read(templated, subset), split=split, subset=subset, rules=rules)
            for templated in definitions
            for subset in self.subsets
        ]

    def media_to_check(
        self, protocol: ProtocolName, cache_dir: Path, inspector: Inspector, temporary: str | None = None
    ) -> Collection[Reference]:
        """Return the media that `read` would have to fetch first. Rows taken as written need none."""
        return ()

    @property
    def is_prepared(self) -> bool:
        """Whether its rows are a user's, which are checked, held out and searched for copies."""
        return False

    def skipping_bad_rows(self) -> Self:
        """Return the task as `skip_bad` reads it. A public task keeps all its rows."""
        return self

    def as_asked(self, rules: Rules, split: str | None, copies: Copies | None) -> Self:
        """Return the task with a run's choices for a user's data. They do not apply to a public task."""
        return self

    def has_validation_rows(self, protocol: ProtocolName, cache_dir: Path) -> bool:
        """Say whether it scores test rows, and also has validation rows to spare. A public task has none."""
        return False

    def baseline(
        self, problems: Sequence[Problem], about: Sequence[object], cache_dir: Path | None
    ) -> Baseline:
        """Return the baseline of these problems, which `about` identifies. A public task has none."""
        return Baseline({})

    def data_location(self, protocol: ProtocolName) -> list[str]:
        """Return what tells this task's data from other data of the same name."""
        return [self.dataset_id]

    def rules_for(self, protocol: ProtocolName) -> Rules:
        """Return the rules that score this task in a run under `protocol`. A public task follows mteb."""
        return RULES[protocol if protocol in self.definitions else RULES[protocol].for_public_tasks]

    def definition_for(self, protocol: ProtocolName) -> Definition:
        """Return the definition that applies to this task in a run under `protocol`."""
        return self.definitions[self.rules_for(protocol).name]

    def with_template(self, template: str, data: TaskData) -> tuple["Task", TaskData]:
        """Return the task and its data as if the task had been given only this one of its templates."""
        all_settings = {**self.settings, "template": self.templates[template]}
        definitions = {
            name: _with_template(definition, template) for name, definition in self.definitions.items()
        }
        settings = {key: value for key, value in all_settings.items() if value}
        subset_count = len(self.subsets)
        first = (
            list(self.templates).index(template) * subset_count if len(data.problems) > subset_count else 0
        )
        task = replace(self, definitions=definitions, settings=settings, templates={})
        return task, replace(data, problems=data.problems[first : first + subset_count])

    def _dataset(self, definition: Definition, cache_dir: Path, temporary: str | None) -> Dataset:
        """Open the Hub data set that the definition names. Raises `DataError` if it names none."""
        from mveb_sdk.data.hub.repository import HubDataset

        if not definition.hub_location:
            raise DataError(
                f"{self.name} names no data set on the Hub, which is written owner/name@revision."
            )
        return HubDataset(*definition.hub_location, cache_dir, temporary)

    def skip_reason(self, spec: ModelSpec) -> str | None:
        """Say why a model cannot run this task.

        Parameters
        ----------
        spec
            The model's spec.

        Returns
        -------
        str | None
            A message that names the modalities which the model lacks, or `None` if it can run the task.
        """
        missing = self.modalities - set(spec.modalities)
        return f"the model takes no {' or '.join(sorted(missing))}" if missing else None

    def context(self, side: str, protocol: ProtocolName) -> Context:
        """Return the context, with role and instruction, in which the items of one side are embedded.

        In a family that tells queries from documents, the side `query` has the role of a query, and any other
        side that of a document.
        """
        family, prompt = get_family(self.family), self.definition.prompt
        role: Role | None = None
        counterpart = self.modalities
        if family.has_roles:
            query_letters, document_letters = self.category.split("2")
            role = "query" if side == "query" else "document"
            counterpart = _modalities(document_letters if role == "query" else query_letters)
        if isinstance(prompt, Mapping):
            prompt = prompt.get(role, "") if role else ""
        instruction = family.default_instruction(RULES[protocol]) if prompt is None else prompt
        return Context(role, instruction, self.name, self.family, counterpart)

    def definition_digest(self, protocol: ProtocolName) -> str:
        """Return a short hash of the definition, which changes when the task asks something else.

        For local data it leaves out the keys that select rows, since the data's revision covers those.
        """
        definition = self.definition_for(protocol)
        asked: dict[str, Any] = definition.model_dump(include={"family", "category", "main_score", "prompt"})
        if not (rules := self.rules_for(protocol)).follows_mteb:
            asked["protocol"] = rules.name
        if (scoring_version := get_family(self.family).scoring_version(rules)) > 1:
            asked["scoring"] = scoring_version
        if definition.hub_location and self.is_prepared:
            asked["splits"] = "by unit"  # the revision does not cover which of its rows are held out
        if definition.hub_location:
            asked |= definition.model_dump(
                exclude={*Description.model_fields, "dataset"}, exclude_defaults=True
            )
        return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:16]

    def revision(self, protocol: ProtocolName = "v1") -> str | None:
        """Return the revision of the task's data set on the Hub, or `None` for local data."""
        location = self.definition_for(protocol).hub_location
        return location and location[1]

    @property
    def definition(self) -> Definition:
        """The definition under the protocol `own`, or under `v1` for a public task."""
        return self.definition_for("own")

    @property
    def family(self) -> str:
        """The name of its family, such as `classification`."""
        return self.definition.family

    @property
    def category(self) -> str:
        """The direction, as `<query or input>2<document or target>`.

        The letters are v, a, t and i for the modalities, and c for a class.
        """
        return self.definition.category

    @property
    def modalities(self) -> frozenset[Modality]:
        """The modalities that its category names, on either side."""
        return _modalities(self.category)

    @property
    def is_search_by_text(self) -> bool:
        """Whether it looks for media with a text alone."""
        return is_search_by_text(self.family, self.category)

    @property
    def main_score(self) -> str:
        """The name of the metric by which it is ranked."""
        return self.definition.main_score

    @property
    def metric(self) -> Metric:
        """The metric of the main score."""
        return get_family(self.family).metric(self.main_score) or Metric(self.main_score)

    @property
    def version(self) -> int:
        """The task's version, which is raised by any change that can move its score."""
        return self.definition.version

    @property
    def subsets(self) -> Mapping[str, Sequence[str]]:
        """The language codes of each subset, by its name. A task without subsets has one, `default`."""
        return self.definition.subsets or {"default": self.definition.languages}

    @property
    def languages(self) -> Sequence[str]:
        """The distinct languages of all its subsets, sorted."""
        return sorted({language for languages in self.subsets.values() for language in languages})

    @property
    def known_issues(self) -> Sequence[str]:
        """The notes on its known flaws, which are shown with its scores."""
        return self.definition.known_issues

    @property
    def clips(self) -> int | None:
        """The number of clips that its definition states, or `None` if it states none."""
        return self.definition.clips

    @property
    def video_seconds(self) -> float | None:
        """The length of its video in seconds as its definition states it, or `None` if it states none."""
        return self.definition.video_seconds

    @property
    def without_audio(self) -> str | None:
        """The name of the same task on the clips' frames alone."""
        return self.definition.adds_audio_to

    @property
    def dataset_id(self) -> str:
        """The data set's name on the Hub without its revision, or else the key `dataset` as written."""
        return (self.definition.hub_location or [self.definition.dataset])[0]

    @property
    def source(self) -> str:
        """The data set that the clips first came from."""
        return self.definition.source or self.dataset_id

    @property
    def task_type(self) -> str | None:
        """mteb's name for this type of task."""
        return self.definition.task_type or get_family(self.family).mteb_type

    @property
    def grounding(self) -> Grounding | None:
        """Whether its annotations rest on picture and sound, or on the picture alone. `None` if unknown."""
        return self.definition.grounding

    @property
    def adapted_from(self) -> Sequence[str]:
        """The name of the task that this one supersedes, in a sequence that is empty if there is none."""
        return (self.definition.supersedes,) if self.definition.supersedes else ()

    @property
    def domains(self) -> Sequence[str]:
        """The subject areas that its definition lists."""
        return self.definition.domains


def _with_template(definition: Definition, template: str) -> Definition:
    """Return the definition with this template, or unchanged if its family takes no template."""
    return (
        definition.model_copy(update={"template": template})
        if hasattr(definition, "template")
        else definition
    )


def _modalities(letters: str) -> frozenset[Modality]:
    """Return the modalities that the letters of a category stand for. Other characters are ignored."""
    return frozenset(LETTERS[letter] for letter in letters if letter in LETTERS)


@dataclass(frozen=True)
class Benchmark:
    """A named list of tasks. A plugin adds one through the hook `mveb_benchmarks`.

    Parameters
    ----------
    name
        The name that `--benchmark` takes.
    task_names
        The names of its tasks, which the catalogue or a plugin must register.
    aliases
        Other names for it.
    description
        A sentence that says what it measures.
    """

    name: str
    task_names: Sequence[str]
    aliases: Sequence[str] = ()
    description: str = ""
