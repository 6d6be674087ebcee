"""The eight steps that a task can apply to its data. `tasks.hub.steps` carries them out."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt


class Block(BaseModel):
    """A part of a task file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class RowStep(Block):
    split: str | None = None
    """For a step that selects rows. By default, the split that is evaluated."""


class StratifiedSubsample(RowStep):
    op: Literal["stratified_subsample"]
    column: str
    n: PositiveInt
    seed: NonNegativeInt = 42


class DropClass(RowStep):
    op: Literal["drop_class"]
    column: str
    class_name: str


class FirstRowPerValue(RowStep):
    op: Literal["first_row_per_value"]
    column: str


class Head(RowStep):
    op: Literal["head"]
    n: PositiveInt


class ConcatText(Block):
    op: Literal["concat_text"]
    into: str
    columns: tuple[str, ...] = Field(min_length=1)
    separator: str = " "


class Join(Block):
    op: Literal["join"]
    config: str
    key: str
    take: tuple[str, ...] = Field(min_length=1)


class JudgementStep(Block):
    """Works on queries, corpus and judgements together, so only on `retrieval_tables`."""


class SwapSides(JudgementStep):
    op: Literal["swap_sides"]


class DropDocuments(JudgementStep):
    op: Literal["drop_documents"]
    ids: tuple[str, ...]


Step = Annotated[
    StratifiedSubsample | DropClass | FirstRowPerValue | Head | ConcatText | Join | SwapSides | DropDocuments,
    Field(discriminator="op"),
]
