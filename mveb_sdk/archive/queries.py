"""The queries of a search: its texts, as `evaluate` will accept them, and its example files."""

import logging
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from mveb_sdk.archive.clips import modality_of
from mveb_sdk.data.cells import tidy
from mveb_sdk.data.classes import plain_spelling
from mveb_sdk.data.item import Item
from mveb_sdk.data.paths import printable
from mveb_sdk.errors import UsageError
from mveb_sdk.families.reading.class_texts import are_numbers
from mveb_sdk.media.source import Source
from mveb_sdk.wording import quoted

logger = logging.getLogger(__name__)


def query_items(judged: Sequence[str], texts: Sequence[str], like: Sequence[Path]) -> list[Item]:
    """Return an item for each query: the texts that are `judged` already, the new `texts`, then the examples.

    Raise `UsageError` for a text that no table can hold, or a missing file.
    """
    distinct = _distinct_texts([*dict.fromkeys(judged), *(tidy(" ".join(text.split())) for text in texts)])
    items = [Item(text=text) for text in distinct]
    examples: dict[Path, Path] = {}
    for path in (path.expanduser() for path in like):
        if not path.is_file():
            raise UsageError(f"There is no file '{path}' to search with.")
        examples.setdefault(path.parent.resolve() / path.name, path.absolute())
    for path in examples.values():
        name = _distinct_name(path, examples.values(), distinct)
        parts: dict[str, Any] = {modality_of([path.name]): Source(path, name)}
        items.append(Item(**parts))
    return items


def check_worth_judging(items: Sequence[Item]) -> None:
    """Raise `UsageError` if the texts are all numbers, since `evaluate` would refuse their judgements."""
    texts = [item.text for item in items if item.text]
    if texts and are_numbers(texts):
        raise UsageError(
            f"The queries are only numbers, such as {texts[0]}, and `evaluate` would take them for ids. "
            "Add a query in words, or pass --no-page."
        )


def query_label(item: Item) -> str:
    """Return how a query is shown: its text, or "like" and the name of its example file."""
    return item.text or f"like {item}"


def _distinct_texts(texts: Sequence[str]) -> list[str]:
    """Return the first spelling of each text, and warn of the others, which `evaluate` would refuse."""
    spellings: dict[str, str] = {}
    for text in dict.fromkeys(texts):
        if not text:
            raise UsageError("A query is blank. Give its words.")
        if any(unicodedata.category(character) == "Cs" or character == "\0" for character in text):
            raise UsageError(f"The query {quoted(text)} is not UTF-8 text.")
        first = spellings.setdefault(plain_spelling(text), text)
        if first != text:
            logger.warning(
                "The query %s differs only in case, spacing or form from %s, so only that one is searched.",
                quoted(text),
                quoted(first),
            )
    return list(spellings.values())


def _distinct_name(path: Path, examples: Collection[Path], texts: Collection[str]) -> str:
    """Return the shortest ending of an example's path that tells its query from every other query."""
    for count in range(1, len(path.parts) + 1):
        name = printable(Path(*path.parts[-count:]).as_posix())
        alike = sum(other.parts[-count:] == path.parts[-count:] for other in examples)
        if alike == 1 and f"like {name}" not in texts:
            break
    return name
