"""The keys of a task file, once a task has inherited those of its file and group."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from mveb_sdk.encoders import Modality, Role
from mveb_sdk.tasks.catalogue.steps import Block, JudgementStep, RowStep, Step
from mveb_sdk.tasks.task import LETTERS, MAIN_SCORES

Shape = Literal[
    "labelled_rows", "pair_rows", "aligned_rows", "choice_rows", "retrieval_tables", "linked_tables"
]
Columns = Mapping[Modality, str]

SHAPES: Mapping[str, tuple[Shape, ...]] = {
    "classification": ("labelled_rows",),
    "clustering": ("labelled_rows",),
    "zero_shot": ("labelled_rows", "retrieval_tables"),
    "pair_classification": ("pair_rows",),
    "retrieval": ("aligned_rows", "retrieval_tables", "linked_tables"),
    "qa": ("choice_rows", "retrieval_tables"),
}
"""The shapes that each family can have. The first is its default."""

_PAIR_METRICS = "ap|accuracy|f1|precision|recall"
_SCORE_NAMES: Mapping[str, str] = {
    "classification": r"accuracy|(f1|precision|recall|ap)(_weighted)?",
    "clustering": r"v_measure|ami",
    "pair_classification": f"(max|similarity|cosine|dot|manhattan|euclidean)_({_PAIR_METRICS})",
}


class Grounding(Block):
    """Whether a source's annotations rest on sight and sound, or on sight alone."""

    group: Literal["AV-grounded", "V-grounded"]
    basis: Literal["paper_summary", "model_labelled"]


class Configs(Block):
    corpus: str
    queries: str
    qrels: str


class RowsBy(Block):
    link_column: str
    table_column: str


class LinkedTable(Block):
    config: str
    id: str = "id"
    columns: Columns = Field({})
    rows_by: RowsBy | None = None


class Links(Block):
    config: str
    pairs: tuple[tuple[str, str], ...] = Field(min_length=1)


class Events(Block):
    """The query columns behind EVVE's own metric."""

    column: str
    ignored_column: str


class Definition(Block):
    """docs/task-files.md explains each key."""

    dataset: str = Field(min_length=1)
    family: str
    category: str
    shape: Shape
    main_score: str
    prompt: str | Mapping[Role, str] | None = None
    version: PositiveInt = 1

    config: str | None = None
    split: str = "test"
    train_split: str | None = None
    languages: tuple[str, ...] = ("eng-Latn",)
    subsets: Mapping[str, tuple[str, ...]] = {}
    columns: Columns = Field({})
    target_columns: Columns = Field({})
    steps: tuple[Step, ...] = ()

    label: str = "label"
    samples_per_label: PositiveInt = 8
    template: str = "a video of {label}"
    underscores_to_spaces: bool = False
    class_texts: Mapping[str, str] = {}
    candidates: str | tuple[str, ...] = "candidates"
    answer: str = "answer"
    configs: Configs | None = None
    config_prefix: str = ""
    ignored_columns: tuple[Literal["title", "instruction"], ...] = ()
    queries: tuple[LinkedTable, ...] = ()
    documents: tuple[LinkedTable, ...] = ()
    links: Links | None = None
    k_values: tuple[PositiveInt, ...] = Field((1, 3, 5, 10, 20, 100, 1000), min_length=1)
    ignore_identical_ids: bool = False
    events: Events | None = None

    source: str | None = None
    grounding: Grounding | None = None
    license: str | None = None
    domains: tuple[str, ...] = ()
    task_type: str | None = None
    adds_audio_to: str | None = None
    only_audio_differs: bool = True
    supersedes: str | None = None
    known_issues: tuple[str, ...] = ()
    clips: NonNegativeInt | None = None
    video_seconds: NonNegativeFloat | None = None

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_family(cls, values: dict[str, Any]) -> dict[str, Any]:
        family = next((name for name in SHAPES if name == values.get("family")), None)
        if family is None:
            raise ValueError(f"family must be one of {', '.join(SHAPES)}")
        return {"shape": SHAPES[family][0], "main_score": MAIN_SCORES[family], **values}

    @model_validator(mode="after")
    def _sides_fit_the_family(self) -> Self:
        if self.shape not in SHAPES[self.family]:
            raise ValueError(f"the shape of {self.family} is {' or '.join(SHAPES[self.family])}")
        if self.family in ("classification", "clustering"):
            target, example = "c", "v2c"
        elif self.shape in ("labelled_rows", "choice_rows"):
            target, example = "t", "vt2t" if self.family == "qa" else "v2t"
        else:
            target, example = "[vati]+", "t2v"
        if not re.fullmatch(f"[vati]+2{target}", self.category):
            raise ValueError(
                f"category {self.category!r} does not fit this {self.family} task. Write it like {example}, "
                "in the letters v (video), a (audio), t (text) and i (image)"
            )
        if self.shape in ("pair_rows", "aligned_rows") and self.input_columns == self.output_columns:
            raise ValueError("both sides read the same columns. Name the second side's in target_columns")
        if self.shape == "linked_tables" and not (self.queries and self.documents and self.links):
            raise ValueError("linked_tables needs queries, documents and links")
        if isinstance(self.prompt, Mapping) and self.family not in ("retrieval", "qa"):
            raise ValueError(f"{self.family} has no roles, so its prompt is one text")
        if "{label}" not in self.template:
            raise ValueError("template must hold {label}")
        return self

    @model_validator(mode="after")
    def _splits_and_steps_are_used(self) -> Self:
        if self.train_split == self.split:
            raise ValueError("train_split is the evaluated split. Leave it out to cross-validate")
        for step in self.steps:
            for_tables = isinstance(step, JudgementStep)
            if self.shape == "linked_tables" or for_tables != (self.shape == "retrieval_tables"):
                raise ValueError(f"the step {step.op} does not apply to {self.shape}")
            if isinstance(step, RowStep) and step.split not in (None, self.split, self.train_split):
                raise ValueError(f"the step {step.op} names the split {step.split!r}, which is not read")
        if len(self.subsets) > 1 and "{subset}" not in self.model_dump_json():
            raise ValueError("all subsets would read the same data. Put {subset} in a config's name")
        return self

    @model_validator(mode="after")
    def _main_score_is_computed(self) -> Self:
        cutoffs = "|".join(map(str, self.k_values))
        ranked = f"accuracy|(ndcg|map|recall|precision|mrr|hit_rate)_at_({cutoffs})"
        names = _SCORE_NAMES.get(self.family, ranked + ("|evve_(avg|overall)_map" if self.events else ""))
        if not re.fullmatch(names, self.main_score):
            raise ValueError(f"main_score {self.main_score!r} is not computed. It must match {names}")
        return self

    @property
    def input_columns(self) -> Columns:
        """Modality to column, for the side before the 2 of `category`."""
        return self.side_columns(0, {})

    @property
    def output_columns(self) -> Columns:
        return self.side_columns(1, self.target_columns)

    def side_columns(self, side: Literal[0, 1], overrides: Columns) -> Columns:
        names = {**self.columns, **overrides}
        modalities = (LETTERS[letter] for letter in self.category.split("2")[side] if letter in LETTERS)
        return {modality: names.get(modality, modality) for modality in modalities}

    @property
    def hub_location(self) -> tuple[str, str] | None:
        """The data set's id and revision; `None` for local data."""
        match = re.fullmatch(r"(\w[\w.-]*/[\w.-]+)@(\S+)", self.dataset)
        return match and (match[1], match[2])
