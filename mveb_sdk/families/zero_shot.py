"""Zero-shot classification: each clip is matched with one text for each class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from mveb_sdk.data.item import Item
from mveb_sdk.encoders import Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.errors import DataError
from mveb_sdk.families.estimates.lots import Lottery, unit_name
from mveb_sdk.families.estimates.sample import RowSample
from mveb_sdk.families.metric import BALANCED_ACCURACY, Metric
from mveb_sdk.families.problem import (
    Prediction,
    Problem,
    RowProblem,
    Sampler,
    Scored,
    check_main_score,
    check_two_classes,
)
from mveb_sdk.families.reading.class_texts import TemplateKeys
from mveb_sdk.families.reading.judged_tables import JudgedDefinition, retrieval_tables
from mveb_sdk.families.reading.labels import LabelledDefinition, class_name, read_classes
from mveb_sdk.families.reading.tables import TaskTables
from mveb_sdk.families.scoring.ranking import RankingFamily, RankingProblem
from mveb_sdk.families.scoring.similarity import Corpus
from mveb_sdk.families.scoring.trec import score_chunks
from mveb_sdk.rules import Rules


@dataclass(frozen=True, kw_only=True)
class ArgmaxProblem(RowProblem):
    """Zero-shot as the paper scored it: each clip takes the nearest class text, and ties go to the first."""

    items: Sequence[Item]
    labels: Sequence[int]
    """Each item's class, as a position in `class_texts`."""
    class_texts: Sequence[str]

    per_row = ("items", "labels")
    stratified_by = "labels"

    def sides(self) -> Mapping[str, Sequence[Item]]:
        """Return the clips as queries and the class texts as documents, or raise `DataError`."""
        check_two_classes(range(len(self.class_texts)), "the class texts")
        if not any(0 <= label < len(self.class_texts) for label in self.labels):
            raise DataError("No item is labelled with one of the classes. Check the labels.")
        return {"query": self.items, "document": [Item(text=text) for text in self.class_texts]}

    def fixed_answer_scores(self, main_score: str) -> Mapping[str, float]:
        """Return the accuracy of always answering the commonest class."""
        sizes = Counter(label for label in self.labels if 0 <= label < len(self.class_texts))
        return {"accuracy": max(sizes.values()) / len(self.labels)}

    def score(self, vectors: Mapping[str, Matrix], similarity: Similarity, main_score: str) -> Scored:
        """Predict the nearest class for each clip, and return the accuracy with the predictions."""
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

    def sampler(self, main_score: str, seed: int) -> Sampler:
        """Return the means to sample the clips. Every class text is kept."""
        return RowSample.sampler_of(Lottery(list(map(unit_name, self.items)), seed), self.take, ["query"])


class ZeroShotDefinition(JudgedDefinition, LabelledDefinition, TemplateKeys):
    """The keys of a zero-shot task."""

    shape: Literal["labelled_rows", "retrieval_tables"] = "labelled_rows"

    @property
    def example_category(self) -> str:
        """A valid category: `v2t` (video to text) for labelled rows, and else `t2v`."""
        return "v2t" if self.shape == "labelled_rows" else "t2v"


class ZeroShot(RankingFamily[ZeroShotDefinition]):
    """The family of tasks in which a clip should be most similar to the text of its class."""

    name = "zero_shot"
    title = "Zero-shot"
    definition = ZeroShotDefinition
    has_roles = False
    mteb_type = "VideoZeroshotClassification"

    def default_instruction(self, rules: Rules) -> str:
        """Return the family's instruction, or "" under rules that just pick the nearest class."""
        return "" if rules.takes_nearest_class else self.instruction

    def default_main_score(self, rules: Rules) -> str:
        """Return the name of balanced accuracy if the rules balance classes, and else that of accuracy."""
        return BALANCED_ACCURACY.name if rules.balances_classes else "accuracy"

    def metric(self, name: str) -> Metric | None:
        """Return the metric of this name, which may also be balanced accuracy, or `None` if there is none."""
        return BALANCED_ACCURACY if name == BALANCED_ACCURACY.name else super().metric(name)

    def read(self, tables: TaskTables, definition: ZeroShotDefinition) -> Problem:
        """Read the clips and class texts into a ranking, or an `ArgmaxProblem` under the paper's rules."""
        if definition.shape == "retrieval_tables":
            return replace(retrieval_tables(tables, definition), documents_are_classes=True)
        items, labels, texts = self._read_classes(tables, definition)
        if tables.rules.takes_nearest_class:
            return ArgmaxProblem(items=items, labels=labels, class_texts=texts)
        return RankingProblem(
            queries={str(number): item for number, item in enumerate(items)},
            documents={str(number): Item(text=text.strip()) for number, text in enumerate(texts)},
            qrels={str(number): {str(label): 1} for number, label in enumerate(labels)},
            k_values=definition.k_values,
            documents_are_classes=True,
        )

    def _read_classes(
        self, tables: TaskTables, definition: ZeroShotDefinition
    ) -> tuple[Sequence[Item], Sequence[int], Sequence[str]]:
        """Return the clips, the number of each one's class, and the text of each class."""
        clips = tables.clips()
        classes = read_classes(clips, definition.label)
        return clips.items, classes.of_clip, definition.texts(classes.names)
