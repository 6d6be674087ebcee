"""The HTML page of a search. It shows each model's hits side by side, and without model names to judge."""

import base64
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from math import floor
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import uuid4

from mveb_sdk.archive.clips import Archive, Clip, clip_name
from mveb_sdk.archive.command import TABLE_NAME
from mveb_sdk.archive.judgements import Judgements
from mveb_sdk.data.paths import printable
from mveb_sdk.errors import MediaError, UsageError
from mveb_sdk.files import write_atomically
from mveb_sdk.footage.tables.exclusions import file_cell
from mveb_sdk.media.digests import digest_of_values
from mveb_sdk.media.preview import webp_frames
from mveb_sdk.media.source import Span
from mveb_sdk.media.workers import Workers
from mveb_sdk.pages import inlined, page_templates
from mveb_sdk.results.layout import without_paths

MOST_HITS = 2000
_WITH_SOUND = {"va": ", with sound", "a": ", by sound alone"}


@dataclass(frozen=True)
class Hit:
    """One clip that a model found for a query.

    Attributes
    ----------
    query
        The query's text, or "like" and the name of the example file.
    model
        The model's name.
    rank
        The clip's place among this model's hits for the query, from 1.
    file_name
        The file's path within the searched folder.
    start
        The start of the clip's window in seconds, or `None` for a whole file.
    end
        The end of the window in seconds, or `None` for a whole file.
    score
        The similarity of the query and the clip. Higher is closer.
    is_by_example
        Whether the query was an example file, and not a text.
    form
        What the model got of the clip: `v` for its frames, `a` for its sound, `va` for both, or `i` for an
        image.
    variant
        What was done to the model's vectors, as an ending for its name, such as ", centred".
    """

    query: str
    model: str
    rank: int
    file_name: str
    start: float | None
    end: float | None
    score: float
    is_by_example: bool = False
    form: str = "v"
    variant: str = ""

    @property
    def clip(self) -> Clip:
        """The hit's file name and its span, which is `None` for a whole file."""
        span = None if self.start is None or self.end is None else Span(self.start, self.end)
        return self.file_name, span


@dataclass(frozen=True)
class Notes:
    """What the page must say about the way to a verdict."""

    is_short: bool
    """Whether it asks about fewer hits than `evaluate` scores."""
    command: str
    """What to run for the verdict, once the table is saved."""


def check_page(path: Path, hits: int) -> None:
    """Raise `UsageError` if the path is not that of an HTML file, or if a page cannot hold so many hits."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"The page is one HTML file, so end {path} in .html.")
    if hits > MOST_HITS:
        raise UsageError(
            f"A page holds up to {MOST_HITS:,} hits, and these queries and models give {hits:,}. "
            "Give fewer queries or a smaller --top, or pass --no-page."
        )


def write_page(
    path: Path,
    hits: Sequence[Hit],
    archive: Archive,
    earlier: Judgements,
    workers: Workers,
    shows_outside: bool,
    notes: Notes,
) -> int:
    """Write the search's HTML page, and return how many pairs of a query and a clip it asks to have judged.

    Pairs that are graded in `earlier` are not asked about again. A file that lies outside the folder gets a
    picture only with `shows_outside`.
    """
    root, judged = archive.root, earlier.grades
    shown = list(dict.fromkeys(hit.clip for hit in hits))
    all_clips = dict.fromkeys([*shown, *(clip for _, clip in judged)])
    numbers = {clip: number for number, clip in enumerate(all_clips)}
    pictures = _pictures(shown, archive, workers, shows_outside)
    results: dict[str, dict[str, list[int]]] = {}
    for hit in hits:
        sound = "" if hit.form == archive.forms[0] else _WITH_SOUND[hit.form]
        title = without_paths(hit.model) + sound + hit.variant
        results.setdefault(hit.query, {}).setdefault(title, []).append(numbers[hit.clip])
    asked = pooled(hits, judged)
    # The table keeps its windows even when the folder has lost its last long video.
    window = archive.window if archive.has_windows else earlier.window or None
    durations = {**archive.durations, **earlier.durations} if window else None
    data = {
        "id": uuid4().hex,
        "folder": digest_of_values(str(root)),
        "window": window,
        "table": earlier.table_name,
        "saved_as": TABLE_NAME,
        "clips": [_described(clip, root, durations, path) | pictures.get(clip, {}) for clip in numbers],
        "results": [
            {"query": query, "models": list(by_model.items())} for query, by_model in results.items()
        ],
        "asked": [[query, numbers[clip]] for query, clip in asked],
        "judged": [[query, numbers[clip], grade] for (query, clip), grade in judged.items()],
    }
    assets = files(__package__) / "templates"
    styles = [files("mveb_sdk.report") / "templates/report.css", assets / "search.css"]
    template = page_templates(__package__).get_template("search.html")
    inline = inlined(styles, assets / "search.js")
    html = template.render(folder=printable(root.name), data=data, notes=notes, **inline)
    write_atomically(path, html.encode(errors="replace"))
    return len(asked)


def pooled(hits: Sequence[Hit], judged: Collection[tuple[str, Clip]] = ()) -> list[tuple[str, Clip]]:
    """Return the text queries' distinct (query, clip) pairs that are not `judged`, in the order to ask.

    It goes query by query, and starts with those that are partly judged. A hash of their texts orders the
    queries, so that the first few are a fair sample. Within a query, clips that only some of the rankings
    hold come first, and a hash sets the order, so that it does not give away any model.
    """
    by_text = [hit for hit in hits if not hit.is_by_example]
    finder_counts = Counter((hit.query, hit.clip) for hit in by_text)
    ranking_counts = Counter(hit.query for hit in by_text if hit.rank == 1)
    begun = {query for query, _ in judged}

    def order(pair: tuple[str, Clip]) -> tuple[bool, str, bool, str]:
        query = pair[0]
        is_found_by_all = finder_counts[pair] == ranking_counts[query]
        return query not in begun, digest_of_values(query), is_found_by_all, digest_of_values(pair)

    return sorted((pair for pair in finder_counts if pair not in judged), key=order)


def _described(clip: Clip, root: Path, durations: Mapping[str, float] | None, page: Path) -> dict[str, Any]:
    """Return a clip's data for the page: its name, a link relative to `page`, and its saved table cells.

    `durations` has the files' lengths if the table is to hold times. A whole file's are 0 and its length.
    """
    name, span = clip
    try:
        link = "./" + quote(os.fsencode(Path(os.path.relpath(root / name, page.parent)).as_posix()))
    except ValueError:  # on Windows, no relative path leads to another drive
        link = (root / name).absolute().as_uri()
    times = () if durations is None else span or (0, floor(1000 * durations.get(name, 0)) / 1000)
    return {
        "name": clip_name(clip),
        "link": link + (f"#t={span.start},{span.end}" if span else ""),
        "cells": [file_cell(printable(name)), *times],
        "is_whole": span is None,
    }


def _pictures(
    clips: Sequence[Clip], archive: Archive, workers: Workers, shows_outside: bool
) -> dict[Clip, dict[str, Any]]:
    """Return for each clip a few frames as data URLs ("frames"), or why it has none ("withheld").

    A folder of sounds has no previews, so the result is empty. A file that lies outside the folder gets one
    only with `shows_outside`.
    """
    if archive.modality == "audio":
        return {}
    sources = {clip: archive.source(clip) for clip in clips}
    allowed = {clip: source for clip, source in sources.items() if shows_outside or not source.is_outside}
    pictures: dict[Clip, dict[str, Any]] = {
        clip: {"withheld": "the file lies outside the folder. --show-outside shows it"} for clip in clips
    }
    calls = ((source, (source, archive.modality == "video")) for source in allowed.values())
    for clip, frames in zip(allowed, workers.each(webp_frames, calls), strict=True):
        if isinstance(frames, MediaError):
            pictures[clip] = {"withheld": "the file has none that can be read"}
        else:
            urls = [f"data:image/webp;base64,{base64.b64encode(frame).decode()}" for frame in frames]
            pictures[clip] = {"frames": urls}
    return pictures
