"""The two shapes in which queries, documents and judgements are tables of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from mveb_sdk.data.item import Item
from mveb_sdk.families.common.ranking import RankingProblem
from mveb_sdk.families.problem import Problem
from mveb_sdk.tasks.catalogue.definition import Configs, LinkedTable
from mveb_sdk.tasks.catalogue.steps import DropDocuments, SwapSides
from mveb_sdk.tasks.hub.dataset import Dataset
from mveb_sdk.tasks.hub.row_shapes import stripped
from mveb_sdk.tasks.hub.table import Table

Judgements = dict[str, dict[str, int]]


def retrieval_tables(dataset: Dataset) -> Problem:
    definition = dataset.definition
    queries, corpus, qrels = _judged_tables(dataset)
    query_ids, document_ids = _ids(queries), _ids(corpus)
    candidates = None
    if top_ranked := _optional_table(dataset, "top_ranked"):
        listed = top_ranked.rows_with("query-id", query_ids)
        candidates = dict(zip(query_ids, listed.lists("corpus-ids"), strict=True))
    if instructions := _optional_table(dataset, "instruction"):
        own = instructions.rows_with("query-id", query_ids)
        queries = queries.with_columns({"instruction": own.column("instruction")})
    _check_judgements(corpus, qrels, query_ids, document_ids)

    query_items = map(
        _instructed, queries.items(definition.input_columns), _extra(dataset, queries, "instruction")
    )
    document_items = map(stripped, corpus.items(definition.output_columns), _extra(dataset, corpus, "title"))
    problem = RankingProblem(
        queries=dict(zip(query_ids, query_items, strict=True)),
        documents=dict(zip(document_ids, document_items, strict=True)),
        qrels={name: qrels[name] for name in query_ids},
        candidates=candidates,
        k_values=definition.k_values,
        ignore_identical_ids=definition.ignore_identical_ids,
        documents_are_classes=definition.family == "zero_shot",
    )
    if not definition.events:
        return problem
    return replace(
        problem,
        events=dict(zip(query_ids, queries.texts(definition.events.column), strict=True)),
        ignored=dict(zip(query_ids, queries.lists(definition.events.ignored_column), strict=True)),
    )


def _judged_tables(dataset: Dataset) -> tuple[Table, Table, Judgements]:
    """The queries that have a judgement, the corpus and the judgements, after the steps."""
    definition = dataset.definition
    prefix = definition.config_prefix
    configs = definition.configs or Configs(
        corpus=f"{prefix}corpus",
        queries="query" if dataset.has("query") else f"{prefix}queries",
        qrels="default" if not prefix and dataset.has("default") else f"{prefix}qrels",
    )
    table = dataset.table(configs.qrels, definition.split, "query-id")
    qrels: Judgements = {}
    for query, document, grade in zip(
        table.texts("query-id"), table.texts("corpus-id"), table.integers("score"), strict=True
    ):
        qrels.setdefault(query, {})[document] = grade
    queries = _judged(dataset.table(configs.queries, definition.split), qrels)
    corpus = dataset.table(configs.corpus, definition.split)
    for step in definition.steps:
        if isinstance(step, SwapSides):
            swapped: Judgements = {}
            for query, grades in qrels.items():
                for document, grade in grades.items():
                    swapped.setdefault(document, {})[query] = grade
            queries, corpus, qrels = corpus, queries, swapped
        elif isinstance(step, DropDocuments):
            corpus = corpus.take([row for row, name in enumerate(_ids(corpus)) if name not in step.ids])
            qrels = {
                query: kept
                for query, grades in qrels.items()
                if (kept := {name: grade for name, grade in grades.items() if name not in step.ids})
            }
    queries = _judged(queries, qrels)
    for table in (queries, corpus):
        table.check_distinct(_id_column(table), _ids(table))
    return queries, corpus, qrels


def _id_column(table: Table) -> str:
    return "_id" if "_id" in table.columns else "id"


def _ids(table: Table) -> list[str]:
    return table.texts(_id_column(table))


def _judged(queries: Table, qrels: Judgements) -> Table:
    return queries.take([row for row, name in enumerate(_ids(queries)) if name in qrels])


def _optional_table(dataset: Dataset, name: str) -> Table | None:
    definition = dataset.definition
    config = definition.config_prefix + name
    return dataset.table(config, definition.split) if not definition.configs and dataset.has(config) else None


def _extra(dataset: Dataset, table: Table, name: str) -> Sequence[str | None]:
    is_read = name not in dataset.definition.ignored_columns and table.find(name)
    return table.optional_texts(name) if is_read else [None] * table.size


def _instructed(query: Item, instruction: str | None) -> Item:
    if query.text is None or instruction is None:
        return query
    return replace(query, text=f"{query.text} {instruction}")


def _check_judgements(
    table: Table, qrels: Judgements, queries: Sequence[str], documents: Sequence[str]
) -> None:
    judged = {"query": set(qrels), "document": {name for grades in qrels.values() for name in grades}}
    for kind, known in (("query", queries), ("document", documents)):
        if unknown := judged[kind].difference(known):
            table.irregular(
                f"{table.repository.name}: a judgement names the {kind} {min(unknown)!r}, which no table "
                f"has. Such ids: {len(unknown)}."
            )


def linked_tables(dataset: Dataset) -> Problem:
    definition = dataset.definition
    assert definition.links  # the schema demands it
    links = dataset.table(definition.links.config, definition.split)
    qrels: Judgements = {}
    for query_column, document_column in definition.links.pairs:
        for query, document in zip(links.texts(query_column), links.texts(document_column), strict=True):
            qrels.setdefault(query, {})[document] = 1
    queries = _linked_side(dataset, 0, definition.queries, links)
    documents = _linked_side(dataset, 1, definition.documents, links)
    _check_judgements(links, qrels, list(queries), list(documents))
    return RankingProblem(
        queries={name: item for name, item in queries.items() if name in qrels},
        documents={name: stripped(item) for name, item in documents.items()},
        qrels={name: grades for name, grades in qrels.items() if name in queries},
        k_values=definition.k_values,
        ignore_identical_ids=definition.ignore_identical_ids,
    )


def _linked_side(
    dataset: Dataset, side: Literal[0, 1], parts: Sequence[LinkedTable], links: Table
) -> Mapping[str, Item]:
    items: dict[str, Item] = {}
    for part in parts:
        table = dataset.table(part.config, dataset.definition.split)
        if part.rows_by:
            table = table.rows_with(part.rows_by.table_column, links.texts(part.rows_by.link_column))
        found = table.items(dataset.definition.side_columns(side, part.columns))
        for row, (name, item) in enumerate(zip(table.texts(part.id), found, strict=True)):
            if items.setdefault(name, item) != item:
                table.irregular(str(table.fault(part.id, row, f"repeats {name!r}.")))
    return items
