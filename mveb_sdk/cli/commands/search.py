"""`mveb-sdk search`."""

import logging
from itertools import zip_longest
from pathlib import Path
from typing import Annotated

import typer

from mveb_sdk.cli.options import MODEL, Keywords, option, running_options, with_groups
from mveb_sdk.cli.output import JsonFlag, print_json, print_table, say

_WHAT = "What to search for"
_KEYS = ("query", "model", "rank", "file_name", "start", "end", "score")


@with_groups(running=running_options)
def command(
    data: Annotated[Path, typer.Option(help="A folder of clips. It needs no labels.")],
    model: Annotated[list[str], option(MODEL, "A name, path, server or file of vectors. Repeatable.")],
    query: Annotated[list[str] | None, option(_WHAT, "A text. Repeatable.")] = None,
    queries: Annotated[Path | None, option(_WHAT, "A text file with one query a line.")] = None,
    like: Annotated[list[Path] | None, option(_WHAT, "An example clip. Repeatable.")] = None,
    judged: Annotated[
        Path | None, option(_WHAT, "A table that a page saved. Only new hits are asked.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="Hits for each query and model. A verdict needs 10.")] = 10,
    window: Annotated[
        float | None,
        typer.Option(min=0, help="Seconds; 10 by default. Clips of over three are cut. 0 cuts none."),
    ] = None,
    output: Annotated[Path, typer.Option(help="The page.")] = Path("search.html"),
    page: Annotated[bool, typer.Option(help="Write the page.")] = True,
    show_outside: Annotated[
        bool, typer.Option("--show-outside", help="Also show frames of files outside the folder.")
    ] = False,
    checkpoint: Annotated[str | None, option(MODEL, "Fine-tuned weights: a folder or hub id.")] = None,
    as_json: JsonFlag = False,
    *,
    running: Keywords,
) -> None:
    """Show what each model finds in a folder, on a page where you can also judge the hits."""
    from mveb_sdk.archive.search import search
    from mveb_sdk.data.text_tables import read_text
    from mveb_sdk.wording import counted

    logging.getLogger("mveb_sdk").setLevel("INFO")
    lines = read_text(queries.expanduser()).split("\n") if queries else []
    found = search(
        list(dict.fromkeys(model)),
        data,
        [*(query or ()), *(line for line in lines if line.strip())],
        like=like or (),
        top=top,
        window=window,
        judged=judged,
        page=output if page else None,
        show_outside=show_outside,
        checkpoint=checkpoint,
        **running,
    )
    if as_json:
        print_json([{key: getattr(hit, key) for key in _KEYS} for hit in found.hits])
    for text in () if as_json else dict.fromkeys(hit.query for hit in found.hits):
        columns: dict[str, list[str]] = {}
        for hit in (hit for hit in found.hits if hit.query == text):
            name, span = hit.clip
            columns.setdefault(hit.model, []).append(f"{name} [{span}]" if span else name)
        ranks = range(1, 1 + max(map(len, columns.values())))
        print_table(["Rank", *columns], zip_longest(ranks, *columns.values()), text)
    say(f"Searched {counted(found.clips, 'clip')}. Newly encoded: {found.encoded:,}.")
    if found.page:
        say(f"The page is {found.page}. It has {counted(found.to_judge, 'hit')} to judge.")
