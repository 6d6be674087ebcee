"""Retrieval between a clip's frames, its sound and its captions."""

from mveb_sdk.data.item import Item
from mveb_sdk.errors import DataError
from mveb_sdk.families.common.ranking import RankingProblem
from mveb_sdk.families.problem import Problem
from mveb_sdk.tasks.folder.contents import Contents, item
from mveb_sdk.tasks.folder.faults import refuse


def retrieval(contents: Contents, query_letters: str, document_letters: str) -> Problem:
    """A side with text has an item for each caption, and any other side an item for each clip."""
    if len(contents.clips) < 2:
        raise DataError(f"{contents.path}: there is only one clip, which any model would find. Add clips.")
    queries, documents = (_side(contents, letters) for letters in (query_letters, document_letters))
    relevant: list[dict[str, int]] = [{} for _ in contents.clips]
    for number, (clip, _) in enumerate(documents):
        relevant[clip][str(number)] = 1
    return RankingProblem(
        queries={str(number): query for number, (_, query) in enumerate(queries)},
        documents={str(number): document for number, (_, document) in enumerate(documents)},
        qrels={str(number): relevant[clip] for number, (clip, _) in enumerate(queries)},
    )


def _side(contents: Contents, letters: str) -> list[tuple[int, Item]]:
    """Its items, each with the number of its clip."""
    if "t" not in letters:
        return [(number, item(letters, clip.source)) for number, clip in enumerate(contents.clips)]
    captions = [[text for text in texts if text] for texts in contents.columns.lists("caption")]
    refuse([
        f"{contents.row_of(number)}: the caption is blank. Fill it in, or remove the row."
        for number, clip in enumerate(contents.clips)
        if not any(captions[index] for index in clip.rows)
    ])  # fmt: skip
    clip_of = {index: number for number, clip in enumerate(contents.clips) for index in clip.rows}
    return [
        (clip_of[index], item(letters, contents.sources[index], text))
        for index, texts in enumerate(captions)
        for text in texts
    ]
