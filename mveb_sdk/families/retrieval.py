"""Retrieval: each query ranks all documents."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Literal, Self

from pydantic import Field, model_validator

from mveb_sdk.data.cells import column_key
from mveb_sdk.data.item import Item
from mveb_sdk.data.steps import Block
from mveb_sdk.data.table import BLANK, Table
from mveb_sdk.errors import DataError
from mveb_sdk.families.definition import Columns, Definition
from mveb_sdk.families.family import Offer, Roles
from mveb_sdk.families.metric import Metric
from mveb_sdk.families.problem import Problem
from mveb_sdk.families.reading.class_texts import refuse_numbers
from mveb_sdk.families.reading.judged_tables import (
    JudgedDefinition,
    Judgements,
    check_judgements,
    retrieval_tables,
    stripped,
)
from mveb_sdk.families.reading.tables import TaskTables
from mveb_sdk.families.scoring.ranking import RankingFamily, RankingProblem
from mveb_sdk.wording import counted, refuse

_WITH_SOUND = ("a2v", "v2a", "at2v", "vt2a")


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


class RetrievalDefinition(JudgedDefinition):
    shape: Literal["aligned_rows", "retrieval_tables", "linked_tables"] = "aligned_rows"
    queries: tuple[LinkedTable, ...] = ()
    documents: tuple[LinkedTable, ...] = ()
    links: Links | None = None
    relevance: str = "relevance"

    @property
    def example_category(self) -> str:
        return "t2v"

    @model_validator(mode="after")
    def _linked_tables_are_named(self) -> Self:
        if self.shape == "linked_tables" and not (self.queries and self.documents and self.links):
            raise ValueError("linked_tables needs queries, documents and links")
        return self

    def media_tables(self) -> list[tuple[str | None, list[Columns]]]:
        if self.shape != "linked_tables":
            return super().media_tables()
        queries = [(part.config, [self.side_columns(0, part.columns)]) for part in self.queries]
        return [*queries, *((part.config, [self.side_columns(1, part.columns)]) for part in self.documents)]


class Retrieval(RankingFamily[RetrievalDefinition]):
    name = "retrieval"
    title = "Retrieval"
    definition = RetrievalDefinition
    metrics = (Metric("ndcg_at_10"),)
    columns = ("caption",)
    mteb_type = "Any2AnyRetrieval"

    def offers(self, roles: Roles) -> Iterable[Offer]:
        directions = [way for media in roles.media for way in (f"t2{media}", f"{media}2t")]
        directions += _WITH_SOUND if "va" in roles.media else ()
        caption = roles.header("caption")
        has_captions = (roles.has("caption") or roles.table.numbered(caption)) and caption != roles.header(
            "query"
        )
        keys = {"columns": {"text": caption}, "relevance": roles.header("relevance")} if has_captions else {}
        return [Offer("retrieval", way, way, keys) for way in directions if keys or "t" not in way]

    def read(self, tables: TaskTables, definition: RetrievalDefinition) -> Problem:
        if definition.shape == "retrieval_tables":
            return retrieval_tables(tables, definition)
        if definition.shape == "linked_tables" and definition.links:
            return _linked_tables(tables, definition, definition.links)
        return _aligned_rows(tables, definition)

    def read_as_written(self, tables: TaskTables, definition: RetrievalDefinition) -> Problem:
        """Each aligned row is a query whose only answer is its own document."""
        if definition.shape != "aligned_rows":
            return self.read(tables, definition)
        table = tables.rows()
        ids = [str(row) for row in range(len(table))]
        return RankingProblem(
            queries=dict(zip(ids, table.items(definition.input_columns), strict=True)),
            documents=dict(zip(ids, map(stripped, table.items(definition.output_columns)), strict=True)),
            qrels={name: {name: 1} for name in ids},
            k_values=definition.k_values,
        )


def _aligned_rows(tables: TaskTables, definition: RetrievalDefinition) -> Problem:
    """A row links its query to its document, and so does any row that repeats either."""
    table = tables.rows()
    refuse_grades(table, definition, definition.relevance)
    queries, query_keys = _side(tables, table, definition.input_columns)
    documents, document_keys = _side(tables, table, definition.output_columns)
    ids: dict[Hashable, list[str]] = {}
    for number, (_, key) in enumerate(documents):
        ids.setdefault(key, []).append(str(number))
    relevant: dict[Hashable, dict[str, float]] = {}
    links = (link for row in zip(query_keys, document_keys, strict=True) for link in product(*row))
    for query, document in dict.fromkeys(links):
        relevant.setdefault(query, {}).update(dict.fromkeys(ids[document], 1))
    if all(len(found) == len(documents) for found in relevant.values()):
        raise DataError(
            f"{table.title}: there is only one clip, or all clips share their caption, so any model would "
            "score 1. Add clips."
        )
    return RankingProblem(
        queries={str(number): item for number, (item, _) in enumerate(queries)},
        documents={str(number): stripped(item) for number, (item, _) in enumerate(documents)},
        qrels={str(number): relevant.get(key, {}) for number, (_, key) in enumerate(queries)},
        k_values=definition.k_values,
    )


def refuse_grades(table: Table, definition: Definition, grades: str) -> None:
    """A caption that is graded 0 would count as right."""
    text = {**definition.input_columns, **definition.output_columns}.get("text")
    is_graded = text and grades and table.is_filled(grades)
    if is_graded and (not table.has("query") or column_key(text or "") == "query"):
        raise DataError(
            f"{table.title}: this task takes every row as right, but {grades!r} grades them. Pass "
            f"`--column query={text}`, or use the family `search`. `--column relevance=` ignores the grades."
        )


def _side(
    tables: TaskTables, table: Table, columns: Columns
) -> tuple[list[tuple[Item, Hashable]], Sequence[Sequence[Hashable]]]:
    """An item for each caption, or without text for each clip. Items that say the same share a key.

    Gives the items with their keys, and the keys of each row.
    """
    media: Columns = {modality: name for modality, name in columns.items() if modality != "text"}
    clips = tables.clips(table, media) if media else None
    if clips and "text" not in columns:
        return list(zip(clips.items, clips.originals, strict=True)), [
            [clips.originals[n]] for n in clips.of_row
        ]
    items: list[tuple[Item, Hashable]] = []
    keys = []
    for row, captions in enumerate(_captions(tables, table, columns["text"])):
        clip, original = (
            (clips.items[clips.of_row[row]], clips.originals[clips.of_row[row]]) if clips else (Item(), 0)
        )
        own = [
            (replace(clip, text=text), (original, " ".join(text.casefold().rstrip(".").split())))
            for text in captions
        ]
        items += own
        keys.append([key for _, key in own])
    return items, keys


def _captions(tables: TaskTables, table: Table, column: str) -> list[list[str]]:
    """Each row's. A clip that has none is a distractor: it is ranked, and asks nothing."""
    captions = table.gathered_lists(column, is_prose=True)
    table.validate(refuse_numbers, table, column, [text for own in captions for text in own])
    if not all(captions):
        sides = {**tables.definition.input_columns, **tables.definition.output_columns}
        media: Columns = {modality: name for modality, name in sides.items() if modality != "text"}
        owners = tables.clips(table, media).rows if media else [[row] for row in range(len(table))]
        bare = [table.places[rows[0]] for rows in owners if not any(captions[row] for row in rows)]
        if not media or len(bare) == len(owners):
            refuse(f"{place}: {column!r} {BLANK}" for place in bare)
        if bare:
            clips = counted(len(bare), "clip has", "clips have")
            first = bare[0].seen_from(table.places[0])
            table.warn(f"{clips} no caption, such as {first}. Retrieval ranks them as distractors.")
    return captions


def _linked_tables(tables: TaskTables, definition: RetrievalDefinition, named: Links) -> Problem:
    links = tables.table(named.config)
    links.usage.rows.update(links.places)
    qrels: Judgements = {}
    for query_column, document_column in named.pairs:
        for query, document in zip(links.texts(query_column), links.texts(document_column), strict=True):
            qrels.setdefault(query, {})[document] = 1
    queries = _linked_side(tables, 0, definition.queries, links)
    documents = _linked_side(tables, 1, definition.documents, links)
    check_judgements(links, qrels, list(queries), list(documents))
    return RankingProblem(
        queries={name: item for name, item in queries.items() if name in qrels},
        documents={name: stripped(item) for name, item in documents.items()},
        qrels={name: grades for name, grades in qrels.items() if name in queries},
        k_values=definition.k_values,
        ignore_identical_ids=definition.ignore_identical_ids,
    )


def _linked_side(
    tables: TaskTables, side: Literal[0, 1], parts: Sequence[LinkedTable], links: Table
) -> Mapping[str, Item]:
    items: dict[str, Item] = {}
    for part in parts:
        table = tables.table(part.config)
        if part.rows_by:
            table = table.rows_with(part.rows_by.table_column, links.texts(part.rows_by.link_column))
        columns = tables.definition.side_columns(side, part.columns)
        table = tables.located(table, columns)
        found = tables.in_units(table, table.items(columns))
        table.reject_or_warn(
            table.fault(part.id, row, f"repeats {name!r}.")
            for row, (name, item) in enumerate(zip(table.texts(part.id), found, strict=True))
            if items.setdefault(name, item) != item
        )
    return items
