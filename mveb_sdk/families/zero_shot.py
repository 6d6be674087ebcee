"""Zero-shot classification: each clip is matched with one text for each class."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mveb_sdk.data.classes import without_unlabelled
from mveb_sdk.data.item import Item
from mveb_sdk.encoders import ProtocolName, Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.errors import DataError
from mveb_sdk.families.family import Offer, Roles
from mveb_sdk.families.metric import BALANCED_ACCURACY, Metric
from mveb_sdk.families.problem import (
    Prediction,
    Problem,
    RowProblem,
    Scored,
    check_main_score,
    check_two_classes,
)
from mveb_sdk.families.reading.class_texts import TemplateKeys, can_be_spoken
from mveb_sdk.families.reading.judged_tables import JudgedDefinition, retrieval_tables
from mveb_sdk.families.reading.labels import LabelledDefinition, class_name, read_classes
from mveb_sdk.families.reading.tables import TaskTables
from mveb_sdk.families.scoring.ranking import RankingFamily, RankingProblem
from mveb_sdk.families.scoring.similarity import Corpus
from mveb_sdk.families.scoring.trec import score_chunks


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


class ZeroShotDefinition(JudgedDefinition, LabelledDefinition, TemplateKeys):
    shape: Literal["labelled_rows", "retrieval_tables"] = "labelled_rows"

    @property
    def example_category(self) -> str:
        return "v2t" if self.shape == "labelled_rows" else "t2v"


class ZeroShot(RankingFamily[ZeroShotDefinition]):
    name = "zero_shot"
    title = "Zero-shot"
    definition = ZeroShotDefinition
    columns = ("label",)
    has_roles = False
    mteb_type = "VideoZeroshotClassification"

    def default_instruction(self, protocol: ProtocolName) -> str:
        return "" if protocol == "paper" else self.instruction

    def default_main_score(self, protocol: ProtocolName) -> str:
        return BALANCED_ACCURACY.name if protocol == "own" else "accuracy"

    def metric(self, name: str) -> Metric | None:
        return BALANCED_ACCURACY if name == BALANCED_ACCURACY.name else super().metric(name)

    def offers(self, roles: Roles) -> Iterable[Offer]:
        if not roles.has("label") or not can_be_spoken(roles, roles.header("label")):
            return []
        keys = {"label": roles.header("label")}
        return [Offer("zero-shot", media, f"{media}2t", keys) for media in roles.media]

    def read(self, tables: TaskTables, definition: ZeroShotDefinition) -> Problem:
        if definition.shape == "retrieval_tables":
            return replace(retrieval_tables(tables, definition), documents_are_classes=True)
        table = tables.labelled(definition.label)
        clips = with_training = tables.clips(table)
        if tables.training_rows is not None:  # a class that no held-out clip has is still a wrong answer
            trained = without_unlabelled(tables.training_rows, definition.label)
            with_training = tables.clips(table.followed_by(trained))
        classes = read_classes(with_training, definition.label)
        labels = classes.of_clip[: len(clips)]
        items, texts = tables.in_units(table, clips.listed), definition.texts(classes.names)
        if tables.protocol == "paper":
            return ArgmaxProblem(items=items, labels=labels, class_texts=texts)
        return RankingProblem(
            queries={str(number): item for number, item in enumerate(items)},
            documents={str(number): Item(text=text.strip()) for number, text in enumerate(texts)},
            qrels={str(number): {str(label): 1} for number, label in enumerate(labels)},
            k_values=definition.k_values,
            documents_are_classes=True,
        )
