"""Multiple-choice questions."""

from mveb_sdk.data.item import Item
from mveb_sdk.errors import DataError
from mveb_sdk.families.common.ranking import RankingProblem
from mveb_sdk.families.problem import Problem
from mveb_sdk.tasks.folder.answers import Choice, right_options
from mveb_sdk.tasks.folder.contents import Contents, item
from mveb_sdk.tasks.folder.faults import refuse


def question_answering(contents: Contents, letters: str) -> Problem:
    choices, asked, first_header = _read_choices(contents, letters)
    queries, documents, qrels, candidates = {}, {}, {}, {}
    right = right_options(choices, contents.answers, first_header)
    for number, (choice, query, answer) in enumerate(zip(choices, asked, right, strict=True)):
        query_id = f"q{number}"
        options = {f"{query_id}_c{position}": text for position, text in enumerate(choice.options) if text}
        queries[query_id] = query
        documents.update({option_id: Item(text=text) for option_id, text in options.items()})
        candidates[query_id] = list(options)
        # Equal options tie, and a tie goes to the last, so the last is the relevant one.
        qrels[query_id] = {[option_id for option_id, text in options.items() if text == answer][-1]: 1}
    return RankingProblem(queries=queries, documents=documents, qrels=qrels, candidates=candidates)


def _read_choices(contents: Contents, letters: str) -> tuple[list[Choice], list[Item], int]:
    columns = contents.columns
    for role, header in (("answer", "`answer`"), ("option", "`option_0`, `option_1`...")):
        if not columns.has(role):
            raise DataError(
                f"{contents.path}: questions need {header}. Add that, or pass `--column {role}=HEADER`."
            )
    options, first_header = columns.options()
    choices, queries, faults = [], [], []
    for row, source, question, texts, answer in zip(
        contents.rows,
        contents.sources,
        columns.texts("question"),
        options,
        columns.texts("answer"),
        strict=True,
    ):
        if not (question or answer or any(texts)):
            continue
        if "t" in letters and not question:
            faults.append(f"{row}: the question is blank, while other rows have one. Fill it in.")
        if not answer:
            faults.append(f"{row}: the answer is blank. Fill it in, or remove the question.")
        if len(set(texts) - {""}) < 2:
            faults.append(f"{row}: there are fewer than two different options. Add some.")
        choices.append(Choice(row, texts, answer))
        queries.append(item(letters, source, question))
    refuse(faults)
    if unasked := len(contents.clips) - len({query.video for query in queries}):
        contents.warn(
            f"question answering leaves out the {unasked} clips that have no options and no answer."
        )
    return choices, queries, first_header
