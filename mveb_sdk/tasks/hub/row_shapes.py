"""The four shapes in which one row is one example."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from mveb_sdk.data.item import Item
from mveb_sdk.encoders import ProtocolName
from mveb_sdk.errors import DataError
from mveb_sdk.families.classification import ClassificationProblem
from mveb_sdk.families.clustering import ClusteringProblem
from mveb_sdk.families.common.ranking import RankingProblem
from mveb_sdk.families.pairs import PairProblem
from mveb_sdk.families.problem import Problem
from mveb_sdk.families.zero_shot import ArgmaxProblem
from mveb_sdk.tasks.catalogue.definition import Definition
from mveb_sdk.tasks.hub.dataset import Dataset
from mveb_sdk.tasks.hub.steps import prepared_table
from mveb_sdk.tasks.hub.table import UNLABELLED, Table

logger = logging.getLogger(__name__)


def labelled_rows(dataset: Dataset, protocol: ProtocolName) -> Problem:
    definition = dataset.definition
    tables = [prepared_table(dataset, definition.split, definition.label)]
    if definition.family == "classification" and definition.train_split:
        tables.append(prepared_table(dataset, definition.train_split, definition.label))
    class_names, labels = _numbered(tables, definition)
    items = [table.items(definition.input_columns) for table in tables]
    if definition.family == "clustering":
        return ClusteringProblem(items=items[0], labels=labels[0], class_names=class_names)
    if definition.family == "zero_shot":
        return _zero_shot(items[0], labels[0], class_names, definition, protocol)
    everything = [item for side in items for item in side]
    _warn_of_repeats(tables[0], everything, "the probe may be tested on what it has learnt. Keep one row")
    held_out = len(tables) > 1
    return ClassificationProblem(
        test=items[0],
        test_labels=labels[0],
        class_names=class_names,
        train=items[1] if held_out else None,
        train_labels=labels[1] if held_out else None,
        samples_per_label=definition.samples_per_label,
    )


def _numbered(tables: Sequence[Table], definition: Definition) -> tuple[list[str], list[list[int]]]:
    """The class names, and each table's class numbers."""
    classes = [table.classes(definition.label) for table in tables]
    for table, names in zip(tables, classes, strict=True):
        if UNLABELLED in names and definition.family != "clustering":
            row = names.index(UNLABELLED)
            raise table.fault(definition.label, row, "is -1, which means no label. Use a labelled split.")
    found = sorted({name for names in classes for name in names} - {UNLABELLED})
    if all(re.fullmatch(r"-?[0-9]+", name) for name in found):
        found.sort(key=int)
    order = list(dict.fromkeys([*tables[0].column(definition.label).class_names, *found]))
    numbers = {name: number for number, name in enumerate(order)} | {UNLABELLED: -1}
    return order, [[numbers[name] for name in names] for names in classes]


def _zero_shot(
    items: list[Item], labels: list[int], names: list[str], definition: Definition, protocol: ProtocolName
) -> Problem:
    if unknown := set(definition.class_texts) - set(names):
        raise DataError(f"class_texts names {min(unknown)!r}, but the classes are: {', '.join(names)}.")
    if not definition.class_texts and all(name.isdecimal() for name in names):
        raise DataError(
            f"The column {definition.label!r} holds numbers, and zero-shot needs class names. "
            "Name another as `label`, or give each number a text in `class_texts`."
        )
    texts = []
    for name in names:
        spoken = name.replace("_", " ") if definition.underscores_to_spaces else name
        texts.append(definition.class_texts.get(name, definition.template.replace("{label}", spoken)))
    if protocol == "paper":
        return ArgmaxProblem(items=items, labels=labels, class_texts=texts)
    return RankingProblem(
        queries={str(row): item for row, item in enumerate(items)},
        documents={str(number): Item(text=text.strip()) for number, text in enumerate(texts)},
        qrels={str(row): {str(label): 1} for row, label in enumerate(labels)},
        k_values=definition.k_values,
        documents_are_classes=True,
    )


def pair_rows(dataset: Dataset) -> Problem:
    definition = dataset.definition
    table = prepared_table(dataset, definition.split, definition.label)
    labels = table.integers(definition.label)
    for row, label in enumerate(labels):
        if label not in (0, 1):
            raise table.fault(definition.label, row, f"is {label}. Write 1 for a match and 0 for none.")
    left, right = table.items(definition.input_columns), table.items(definition.output_columns)
    return PairProblem(left=left, right=right, labels=labels)


def aligned_rows(dataset: Dataset) -> Problem:
    definition = dataset.definition
    table = prepared_table(
        dataset, definition.split, {**definition.input_columns, **definition.output_columns}.get("text")
    )
    ids = [str(row) for row in range(table.size)]
    documents = [stripped(item) for item in table.items(definition.output_columns)]
    _warn_of_repeats(table, documents, "each copy is relevant to its own row only. Use linked_tables")
    return RankingProblem(
        queries=dict(zip(ids, table.items(definition.input_columns), strict=True)),
        documents=dict(zip(ids, documents, strict=True)),
        qrels={name: {name: 1} for name in ids},
        k_values=definition.k_values,
    )


def choice_rows(dataset: Dataset) -> Problem:
    definition = dataset.definition
    table = prepared_table(dataset, definition.split, definition.answer)
    if isinstance(definition.candidates, str):
        choices = table.lists(definition.candidates)
    else:
        columns = [table.optional_texts(name) for name in definition.candidates]
        choices = [[text for text in texts if text] for texts in zip(*columns, strict=True)]
    documents: dict[str, Item] = {}
    candidates, qrels, unanswered = {}, {}, []
    for row, (texts, answer) in enumerate(zip(choices, table.optional_texts(definition.answer), strict=True)):
        if answer not in texts:
            unanswered.append(row)
            continue
        offered = {f"q{row}_c{place}": text for place, text in enumerate(texts)}
        documents |= {name: Item(text=text.strip()) for name, text in offered.items()}
        candidates[f"q{row}"] = list(offered)
        qrels[f"q{row}"] = {[name for name, text in offered.items() if text == answer][-1]: 1}
    if unanswered:
        first = table.fault(
            definition.answer, unanswered[0], "is not the text of one of the row's candidates."
        )
        table.irregular(f"{first} Such questions, which cannot count: {len(unanswered)} of {table.size}.")
    queries = {f"q{row}": item for row, item in enumerate(table.items(definition.input_columns))}
    return RankingProblem(
        queries={name: queries[name] for name in qrels},
        documents=documents,
        qrels=qrels,
        candidates=candidates,
        k_values=definition.k_values,
    )


def _warn_of_repeats(table: Table, items: Sequence[Item], effect_and_remedy: str) -> None:
    """No error, since the shapes are mteb's, and built-in tasks have such rows too."""
    counts = Counter(item for item in items if item.media and table.is_typed)
    if repeated := [item for item, count in counts.items() if count > 1]:
        logger.warning("%s: %s is in several rows, so %s.", table.title, repeated[0], effect_and_remedy)


def stripped(document: Item, title: str | None = None) -> Item:
    if document.text is None:
        return document
    return replace(document, text=f"{title or ''} {document.text}".strip())
