"""Zero-shot classification: each clip is matched with one text for each class."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, Self

from pydantic import model_validator

from mveb_sdk.data.item import Item
from mveb_sdk.data.table import whole_number
from mveb_sdk.encoders import ProtocolName, Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.errors import DataError
from mveb_sdk.families.common.checks import check_main_score, check_two_classes
from mveb_sdk.families.common.judged_tables import JudgedDefinition, retrieval_tables
from mveb_sdk.families.common.labels import LabelledDefinition, class_name, read_classes
from mveb_sdk.families.common.ranking import RankingFamily, RankingProblem
from mveb_sdk.families.common.similarity import Corpus
from mveb_sdk.families.common.subsets import RowProblem
from mveb_sdk.families.common.trec import score_chunks
from mveb_sdk.families.problem import Prediction, Problem, Scored
from mveb_sdk.families.roles import Offer, Roles
from mveb_sdk.families.tables import TaskTables

DEFAULT_TEMPLATE = "a video of {label}"
_NEEDS_NAMES = (
    "the labels are numbers, and zero-shot needs class names. Name another column as the label or, if the "
    "numbers are what the clips show, give a template such as 'the digit {label}'."
)


@dataclass(frozen=True, kw_only=True)
class ArgmaxProblem(RowProblem):
    """As the paper scored it: ties go to the first class."""

    items: Sequence[Item]
    labels: Sequence[int]
    """Positions in `class_texts`."""
    class_texts: Sequence[str]

    per_row = ("items", "labels")
    stratified_by = "labels"

    def sides(self) -> Mapping[str, Sequence[Item]]:
        check_two_classes(range(len(self.class_texts)), "the class texts")
        if not any(0 <= label < len(self.class_texts) for label in self.labels):
            raise DataError("No item is labelled with one of the classes. Check the labels.")
        return {"query": self.items, "document": [Item(text=text) for text in self.class_texts]}

    def score(self, vectors: Mapping[str, Matrix], similarity: Similarity, main_score: str) -> Scored:
        chunks = score_chunks(vectors["query"], Corpus(vectors["document"], similarity))
        nearest = [guess for scores in chunks for guess in scores.argmax(axis=1).tolist()]
        predictions = [
            Prediction(
                id=str(row),
                item=item,
                expected=class_name(self.class_texts, label),
                predicted=self.class_texts[guess],
                score=float(guess == label),
            )
            for row, (item, label, guess) in enumerate(zip(self.items, self.labels, nearest, strict=True))
        ]
        metrics = {"accuracy": sum(prediction.score for prediction in predictions) / len(predictions)}
        check_main_score(main_score, metrics)
        return Scored(metrics, predictions)


class ZeroShotDefinition(JudgedDefinition, LabelledDefinition):
    shape: Literal["labelled_rows", "retrieval_tables"] = "labelled_rows"
    template: str = DEFAULT_TEMPLATE
    underscores_to_spaces: bool = False
    class_texts: Mapping[str, str] = {}

    @property
    def example_category(self) -> str:
        return "v2t" if self.shape == "labelled_rows" else "t2v"

    @model_validator(mode="after")
    def _template_holds_the_label(self) -> Self:
        if "{label}" not in self.template:
            raise ValueError(
                f"the template {self.template!r} must hold {{label}}, as in {DEFAULT_TEMPLATE!r}"
            )
        return self

    def texts(self, names: Sequence[str]) -> list[str]:
        if unknown := set(self.class_texts) - set(names):
            raise DataError(f"class_texts names {min(unknown)!r}, but the classes are: {', '.join(names)}.")
        spoken = {name: name.replace("_", " ") if self.underscores_to_spaces else name for name in names}
        return [self.class_texts.get(name, self.template.replace("{label}", spoken[name])) for name in names]


def _are_numbers(labels: Iterable[str | None], template: str) -> bool:
    return template == DEFAULT_TEMPLATE and all(whole_number(label) is not None for label in labels if label)


class ZeroShot(RankingFamily[ZeroShotDefinition]):
    name = "zero_shot"
    title = "Zero-shot"
    definition = ZeroShotDefinition
    columns = ("label",)
    has_roles = False
    mteb_type = "VideoZeroshotClassification"

    def default_instruction(self, protocol: ProtocolName) -> str:
        return "" if protocol == "paper" else self.instruction

    def offers(self, roles: Roles) -> Iterable[Offer]:
        if not roles.has("label"):
            return []
        keys = {"label": roles.header("label")}
        with suppress(DataError):  # which the task then fails with
            if _are_numbers(
                roles.table.optional_texts(keys["label"]), roles.keys.get("template", DEFAULT_TEMPLATE)
            ):
                roles.table.warn(f"there is no zero-shot task, since {_NEEDS_NAMES}")
                return []
        return [Offer("zero-shot", media, f"{media}2t", keys) for media in roles.media]

    def read(self, tables: TaskTables, definition: ZeroShotDefinition) -> Problem:
        if definition.shape == "retrieval_tables":
            return replace(retrieval_tables(tables, definition), documents_are_classes=True)
        clips = tables.clips()
        classes = read_classes(clips, definition.label)
        if not definition.class_texts and _are_numbers(classes.names, definition.template):
            raise DataError(f"{clips.table.title}: {_NEEDS_NAMES}")
        texts = definition.texts(classes.names)
        if tables.protocol == "paper":
            return ArgmaxProblem(items=clips.items, labels=classes.of_clip, class_texts=texts)
        return RankingProblem(
            queries={str(number): item for number, item in enumerate(clips.items)},
            documents={str(number): Item(text=text.strip()) for number, text in enumerate(texts)},
            qrels={str(number): {str(label): 1} for number, label in enumerate(classes.of_clip)},
            k_values=definition.k_values,
            documents_are_classes=True,
        )
