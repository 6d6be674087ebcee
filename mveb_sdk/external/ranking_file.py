"""A ranking that was made elsewhere, as a model. Its queries and clips are matched to a task's by name."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from mveb_sdk.data.classes import plain_spelling
from mveb_sdk.data.item import Item
from mveb_sdk.data.paths import printable
from mveb_sdk.embedders.routing import RankingLoader
from mveb_sdk.encoders import ModelSpec
from mveb_sdk.errors import DataError, UsageError
from mveb_sdk.external.ranking_tables import Clip, Ranking, read_ranking, topics_path
from mveb_sdk.external.vector_file import modality_of_file
from mveb_sdk.external.vector_lookup import FileNames, folder_and_name
from mveb_sdk.families.problem import Scored
from mveb_sdk.families.scoring.ranking import RankingProblem
from mveb_sdk.families.scoring.trec import Hits
from mveb_sdk.media.digests import digest_of_values, file_digests
from mveb_sdk.media.hashing import stamp_of
from mveb_sdk.media.source import Source, Span
from mveb_sdk.results.layout import without_paths
from mveb_sdk.rules import Rules
from mveb_sdk.wording import abridged, counted, some

logger = logging.getLogger(__name__)

_SECONDS_OF_ROUNDING = 0.051
"""How far a hit's times may be from a clip's, which allows for times with one decimal."""
_MOST_NAMED = 5


class Matched(NamedTuple):
    """A ranking's hits for some queries, and what did not fit."""

    hits: list[Hits]
    missing: list[str]
    """The queries that the ranking lacks."""
    unknown: list[str]
    """The clips among the hits that are neither searched nor in the folder."""


@dataclass(frozen=True)
class RankingFile(RankingLoader):
    """A file of hits that stands in for a model in searches by text."""

    path: Path
    ranking: Ranking
    is_trec: bool

    def check_experiment(self, experiment: Mapping[str, Any], rules: Rules) -> None:
        """Raise `UsageError` for a setting that only a model could apply, or that takes clips away."""
        if unfit := experiment.keys() - {"protocol", "step"}:
            raise UsageError(f"The hits in {self.path.name} are made already, so {max(unfit)} cannot apply.")

    def score(self, problem: RankingProblem, main_score: str, has_ids: bool, skip_bad: bool) -> Scored:
        """Return the scores of the hits. A missing query or an unknown clip raises `DataError`.

        With `skip_bad`, a missing query finds nothing and an unknown clip is passed over, and a note says so.
        """
        queries = {name: problem.queries[name] for name in problem.query_ids}
        matched = self.match(queries, problem.documents, has_ids)
        if not skip_bad:
            self.refuse_faults(matched, "Or pass --skip-bad, which scores the rest and says what was amiss.")
        for fault in self._faults(matched):
            logger.warning("%s", fault)
        scored = problem.score_hits(matched.hits, main_score)
        notes = [
            scored.note,
            matched.missing
            and f"{counted(len(matched.missing), 'missing query', 'missing queries')} scored as 0",
            matched.unknown and f"{counted(len(matched.unknown), 'unknown clip')} passed over",
        ]
        return replace(scored, note=", ".join(str(note) for note in notes if note) or None)

    def refuse_faults(self, matched: Matched, remedy: str = "") -> None:
        """Raise a `DataError` that names any missing queries and unknown clips, and ends with `remedy`."""
        if faults := list(self._faults(matched)):
            raise DataError(" ".join([*faults, remedy]).strip())

    def _faults(self, matched: Matched) -> Iterator[str]:
        """Yield a message on the missing queries, and one on the unknown clips, if there are any."""
        if matched.missing:
            remedy = "Give a query that found nothing one row with a blank file_name and score."
            if self.is_trec:
                remedy = f"Write each id, a tab and its text in {topics_path(self.path).name}."
            count = counted(len(matched.missing), "query", "queries")
            yield f"{self.path.name} lacks {count}: {some(matched.missing, _MOST_NAMED)}. {remedy}"
        if matched.unknown:
            yield (
                f"{self.path.name} names {counted(len(matched.unknown), 'clip')} that the search does not "
                f"have: {abridged(matched.unknown, _MOST_NAMED)}. Check their names and times."
            )

    def match(self, queries: Mapping[str, Item], clips: Mapping[str, Item], has_ids: bool = False) -> Matched:
        """Return the hits of each of `queries` among `clips`, by the clips' ids.

        It warns of the ranking's other queries, and of its hits in the folder's other files, such as those of
        another split. With `has_ids`, the ranking may also name queries and clips by their ids.
        """
        own_queries = self._own_queries(queries, has_ids)
        ids = self._clip_ids(clips, has_ids)
        all_hits = [self.ranking.hits[query] if query else {} for query in own_queries]
        others = [self.ranking.clips[each] for each in sorted(set().union(*all_hits) - ids.keys())]
        sources = list(map(_source, clips.values()))
        searched, folder = {source.path for source in sources}, _folder(sources[0])
        elsewhere = {
            name for name, _ in others if folder / name not in searched and (folder / name).is_file()
        }
        if elsewhere:
            logger.warning(
                "%s: the hits in %s of the folder are passed over, since the task does not score them: %s.",
                self.path.name,
                counted(len(elsewhere), "file"),
                abridged(sorted(elsewhere), _MOST_NAMED),
            )
        if unasked := sorted(self.ranking.hits.keys() - set(own_queries)):
            logger.warning("%s: these queries are not asked: %s.", self.path.name, some(unasked, _MOST_NAMED))
        return Matched(
            [
                {name: score for clip, score in hits.items() for name in ids.get(clip, ())}
                for hits in all_hits
            ],
            [item.text or "" for item, own in zip(queries.values(), own_queries, strict=True) if not own],
            [f"{name} [{span}]" if span else name for name, span in others if name not in elsewhere],
        )

    def _own_queries(self, queries: Mapping[str, Item], has_ids: bool) -> list[str | None]:
        """Return how the ranking writes each query: as it is, by its id, or in the only spelling like it."""
        by_spelling: dict[str, list[str]] = {}
        for query in self.ranking.hits:
            by_spelling.setdefault(plain_spelling(query), []).append(query)
        own_queries = []
        for name, item in queries.items():
            alike = by_spelling.get(plain_spelling(item.text or ""), [])
            ways = [item.text, *([name] if has_ids else []), *(alike if len(alike) == 1 else [])]
            own_queries.append(next((way for way in ways if way in self.ranking.hits), None))
        return own_queries

    def _clip_ids(self, clips: Mapping[str, Item], has_ids: bool) -> dict[int, list[str]]:
        """Return the ids of the clips that each of the ranking's stands for. Refuse a name of two files."""
        names = FileNames(name for name, _ in self.ranking.clips)
        positions: dict[str | None, list[int]] = {}
        for position, name in enumerate(names.of_row):
            positions.setdefault(name, []).append(position)
        ids: dict[int, list[str]] = {}
        files: dict[str, str] = {}
        for clip_id, item in clips.items():
            source = _source(item)
            name = clip_id if has_ids and clip_id in positions else names.find(source)
            if name and files.setdefault(name, source.name) != source.name:
                raise DataError(
                    f"In {self.path.name}, {name} may be {files[name]} or {source.name}. Write its path."
                )
            for position in positions.get(name, ()):
                if name == clip_id or _is_same_span(self.ranking.clips[position], source.span):
                    ids.setdefault(position, []).append(clip_id)
        return ids


def _source(item: Item) -> Source:
    """Return the media of a clip. Raise `DataError` if it has none."""
    source = item.video or item.audio or item.image
    if source is None:
        raise DataError(f"A ranking names files, and the document {item} is none.")
    return source


def _folder(source: Source) -> Path:
    """Return the data folder that the source's name starts from."""
    depth = len(Path(folder_and_name(source)[1]).parts)
    return Path(*source.path.parts[:-depth])


def _is_same_span(clip: Clip, span: Span | None) -> bool:
    """Say whether a hit has this span, but for rounding. `None` stands for the whole file."""
    if clip[1] is None or span is None:
        return clip[1] is span
    return all(
        math.isclose(*times, abs_tol=_SECONDS_OF_ROUNDING) for times in zip(clip[1], span, strict=True)
    )


def ranking_file(path: Path, is_trec: bool) -> RankingFile:
    """Return the ranking at `path` as a model. Raise `UsageError` if it is absent, or else `DataError`."""
    if not path.is_file():
        raise UsageError(f"There is no ranking '{path}'. `mveb-sdk search --ranking` writes one.")
    files = [path.absolute(), *([topics_path(path.absolute())] if is_trec else [])]
    return _read(tuple(files), tuple(map(stamp_of, files)), is_trec)


@lru_cache(maxsize=2)
def _read(files: Sequence[Path], stamps: Sequence[str | None], is_trec: bool) -> RankingFile:
    """Read a ranking from the first of its files. `stamps` only make changed files miss the cache."""
    path = files[0]
    ranking = read_ranking(path, is_trec)
    if not ranking.clips:
        raise DataError(f"{path} holds no hit.")
    digests = file_digests([file for file in files if file.exists()])
    digest = digest_of_values(*(digests.get(file) for file in files))[:16]
    spec = ModelSpec(
        name=f"ranking/{without_paths(printable(path.stem))}",
        revision=digest,
        modalities={"text", *(modality_of_file(name) for name, _ in ranking.clips)},
    )
    return RankingFile(spec, digest, path, ranking, is_trec)
