"""Judged search: queries with graded relevance, each against all clips."""

from collections.abc import Iterable, Mapping
from typing import Literal

from mveb_sdk.data.cells import number
from mveb_sdk.data.classes import check_spellings
from mveb_sdk.data.item import Item
from mveb_sdk.data.table import BLANK, Table
from mveb_sdk.families.family import Offer, Roles
from mveb_sdk.families.metric import Metric
from mveb_sdk.families.problem import Problem
from mveb_sdk.families.reading.tables import TaskTables
from mveb_sdk.families.scoring.ranking import RankingDefinition, RankingFamily, RankingProblem
from mveb_sdk.wording import quoted, refuse, some


class SearchDefinition(RankingDefinition):
    shape: Literal["judged_rows"] = "judged_rows"
    query: str = "query"
    relevance: str = "relevance"

    @property
    def example_category(self) -> str:
        return "t2v"


class Search(RankingFamily[SearchDefinition]):
    name = "search"
    title = "Judged search"
    definition = SearchDefinition
    metrics = (Metric("ndcg_at_10"),)
    columns = ("query", "relevance")

    def offers(self, roles: Roles) -> Iterable[Offer]:
        if not (roles.has("query") or roles.has("relevance")):
            return []
        keys = {"query": roles.header("query") or "query", "relevance": roles.header("relevance")}
        return [Offer("search", f"t2{media}", f"t2{media}", keys) for media in roles.media]

    def read(self, tables: TaskTables, definition: SearchDefinition) -> Problem:
        table = tables.rows(with_unlisted_clips=True)
        clips = tables.clips(table, definition.output_columns)
        by_original: dict[str, dict[int, float]] = {}
        first_rows: dict[tuple[str, int], int] = {}
        faults = []
        for row, (query, grade) in _judgements(table, definition).items():
            original = clips.originals[clips.of_row[row]]
            first = first_rows.setdefault((query, clips.of_row[row]), row)
            grades = by_original.setdefault(query, {})
            if first != row and grades[original] != grade:
                other = table.places[first].seen_from(table.places[row])
                faults.append(
                    f"{table.places[row]}: {other} judges the same clip otherwise for {quoted(query)}. "
                    f"Keep one."
                )
            grades[original] = max(grade, grades.get(original, grade))  # no model can tell copies apart
        refuse(faults)
        unanswerable = sorted(query for query, grades in by_original.items() if max(grades.values()) <= 0)
        if unanswerable:
            table.warn(f"search leaves out the queries that no clip is relevant to: {some(unanswerable, 5)}.")
        copies: dict[int, list[str]] = {}
        for clip, original in enumerate(clips.originals):
            copies.setdefault(original, []).append(str(clip))
        queries = sorted(by_original.keys() - set(unanswerable))
        return RankingProblem(
            queries={str(nth): Item(text=query, group=query) for nth, query in enumerate(queries)},
            documents={str(clip): item for clip, item in enumerate(clips.items)},
            qrels={
                str(nth): {
                    name: grade for original, grade in by_original[query].items() for name in copies[original]
                }
                for nth, query in enumerate(queries)
            },
            k_values=definition.k_values,
            counts_unjudged=True,
        )


def _judgements(table: Table, definition: SearchDefinition) -> Mapping[int, tuple[str, float]]:
    """By row. A row without a query only adds its clip. Without grades, every row is relevant."""
    queries, column = (
        table.optional_texts(definition.columns.get("text", definition.query)),
        definition.relevance,
    )
    check_spellings(table, [(row, query) for row, query in enumerate(queries) if query], "query")
    is_graded = column and (table.has(column) or column != "relevance" or table.nearly(column))
    texts = table.optional_texts(column) if is_graded else [query and "1" for query in queries]
    words = {"true": "1", "yes": "1", "false": "0", "no": "0"}
    judgements, faults = {}, []
    for row, (query, text) in enumerate(zip(queries, texts, strict=True)):
        grade = number(words.get(text.casefold(), text)) if text else None
        if query and grade is not None:
            judgements[row] = query, grade
        elif query:
            faults.append(
                table.fault(
                    column,
                    row,
                    f"holds {quoted(text)}. Write a number, 0 for not relevant." if text else BLANK,
                )
            )
        elif text:
            faults.append(f"{table.places[row]}: the query {BLANK}")
    refuse(faults)
    return judgements
