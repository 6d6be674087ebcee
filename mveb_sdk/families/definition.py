"""The keys that define a task of any family. A family adds its own in a subclass."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from mveb_sdk.data.steps import Block, Join, JudgementStep, RowStep, Step
from mveb_sdk.encoders import Modality, Role

LETTERS: Mapping[str, Modality] = {"v": "video", "a": "audio", "t": "text", "i": "image"}
"""The modality that each letter of a category, such as `va2t`, stands for."""
ALL_ROWS = "all"
"""The split name that selects every row."""

Columns = Mapping[Modality, str]
"""The column that holds each modality."""
Copies = Literal["near", "exact"]


class Grounding(Block):
    """Whether a source's annotations are based on both picture and sound, or on the picture alone."""

    group: Literal["AV-grounded", "V-grounded"]
    basis: Literal["paper_summary", "model_labelled"]


class Description(Block):
    """The keys that describe a task and change no score."""

    languages: tuple[str, ...] = ("eng-Latn",)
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


class Definition(Description):
    """The keys that define a task, as a task file gives them. The manual's page on tables explains each key.

    It is a pydantic model. A family adds its own keys as the fields of a subclass.
    """

    dataset: str = Field(min_length=1)
    family: str
    category: str
    main_score: str
    shape: str = "labelled_rows"
    prompt: str | Mapping[Role, str] | None = None
    version: PositiveInt = 1

    config: str | None = None
    metadata: str | None = None
    split: str = "test"
    train_split: str | None = None
    split_column: str = "split"
    header: tuple[str, ...] = ()
    start: str | None = None
    end: str | None = None
    duration: str | None = None
    separators: Mapping[str, Annotated[str, Field(min_length=1)]] = {}
    group: str = "group"
    group_pattern: str | None = None
    copies: Copies = "near"
    exclude: str | None = None
    allow_paths: tuple[str, ...] = ()
    subsets: Mapping[str, tuple[str, ...]] = {}
    columns: Columns = Field({})
    target_columns: Columns = Field({})
    steps: tuple[Step, ...] = ()
    untidy_rows: Literal["check", "keep"] = "check"

    @property
    def example_category(self) -> str:
        """A valid category for this task, which also limits the second side of `category`.

        If it ends in `c` or `t`, the second side must be that letter. Otherwise it may be any modalities.
        """
        return "v2c"

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        """Raise `ValueError` for a faulty category or group pattern, or keys that contradict each other."""
        target = self.example_category[-1]
        if not re.fullmatch(f"[vati]+2{target if target in 'ct' else '[vati]+'}", self.category):
            raise ValueError(
                f"category {self.category!r} does not fit this {self.family} task. Write it like "
                f"{self.example_category}, in the letters v (video), a (audio), t (text) and i (image)"
            )
        if self.shape in ("pair_rows", "aligned_rows") and self.input_columns == self.output_columns:
            raise ValueError("both sides read the same columns. Name the second side's in target_columns")
        try:
            re.compile(self.group_pattern or "")
        except re.error as error:
            raise ValueError(f"the group pattern is no regular expression ({error})") from None
        if self.train_split == self.split:
            raise ValueError("train_split is the evaluated split. Leave it out to cross-validate")
        for step in self.steps:
            if self.shape == "linked_tables" or isinstance(step, JudgementStep) != (
                self.shape == "retrieval_tables"
            ):
                raise ValueError(f"the step {step.op} does not apply to {self.shape}")
            if isinstance(step, RowStep) and step.split not in (None, self.split, self.train_split):
                raise ValueError(f"the step {step.op} names the split {step.split!r}, which is not read")
        if len(self.subsets) > 1 and "{subset}" not in self.model_dump_json():
            raise ValueError("all subsets would read the same data. Put {subset} in a config's name")
        return self

    @property
    def input_columns(self) -> Columns:
        """The column of each modality on the first side, which is before the 2 of `category`."""
        return self.side_columns(0, {})

    @property
    def output_columns(self) -> Columns:
        """The column of each modality on the second side. It is empty if that side is a class."""
        return self.side_columns(1, self.target_columns)

    @property
    def media_columns(self) -> list[str]:
        """The columns of both sides that hold media."""
        sides = (self.input_columns, self.output_columns)
        return list(dict.fromkeys(name for side in sides for kind, name in side.items() if kind != "text"))

    @property
    def header_keys(self) -> list[str]:
        """The headers that the main table must have one of. They tell its header row from a title above it.

        The list is empty if the main table need not hold any media.
        """
        media = self.media_columns
        if not media or any(isinstance(step, Join) for step in self.steps):  # a join may add the media
            return []
        return [*media, *(f"{name}_file_name" for name in media), "file_name"]

    @property
    def has_links(self) -> bool:
        """Whether its queries and documents are separate tables, which a third table links."""
        return self.shape in ("retrieval_tables", "linked_tables")

    def side_columns(self, side: Literal[0, 1], overrides: Columns) -> Columns:
        """Return the column of each modality on the first (0) or second (1) side of `category`.

        `overrides` wins over the key `columns`. A modality that neither names uses the column of its name.
        """
        names = {**self.columns, **overrides}
        modalities = (LETTERS[letter] for letter in self.category.split("2")[side] if letter in LETTERS)
        return {modality: names.get(modality, modality) for modality in modalities}

    def media_tables(self) -> list[tuple[str | None, list[Columns]]]:
        """Return the configs that may hold the task's media, each with the columns to look for.

        The media can then be downloaded before the task is read.
        """
        joined = [step.config for step in self.steps if isinstance(step, Join)]
        return [(config, [self.input_columns, self.output_columns]) for config in (self.config, *joined)]

    def table_names(self) -> list[str | None]:
        """Return the configs that the task may read, any of which can hold its splits."""
        return [config for config, _ in self.media_tables()]

    @property
    def hub_location(self) -> tuple[str, str] | None:
        """The data set's id and revision on the Hub, or `None` for local data."""
        match = re.fullmatch(r"(\w[\w.-]*/[\w.-]+)@(\S+)", self.dataset)
        return match and (match[1], match[2])
