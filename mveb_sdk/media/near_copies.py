"""Finding the same footage in files that were remuxed, re-encoded, resized or given another frame rate.

Every file's first moments are decoded. Only those that begin like another and last as long are then traced,
and what they show over time decides.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np

from mveb_sdk.media.fingerprints import Opening, Sound, Trace
from mveb_sdk.media.likeness import course, look, opening_distance, outline, same_footage, same_sound
from mveb_sdk.media.neighbours import nearest
from mveb_sdk.media.source import Source
from mveb_sdk.media.survey import Groups, Question, Survey

T = TypeVar("T", bound=Hashable)
Pair = tuple[Source, Source]

_OPENING = Question("opening 1", "Finding copies", "mveb_sdk.media.fingerprinting:read_opening")
_TRACE = Question("trace 1", "Tracing copies", "mveb_sdk.media.fingerprinting:read_trace")
_SOUND = Question("sound 1", "Hearing copies", "mveb_sdk.media.fingerprinting:read_sound")
_NEIGHBOURS = 6
_CODING_NOISE, _NOISE_TIMES_SIDE = 1.0, 70
_STANDING_OUT, _FARTHEST = 0.3, 8.0
_LEAST_COURSE_COSINE = 0.3


class Merger(Generic[T]):
    """Groups that grow pair by pair."""

    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def root(self, member: T) -> T:
        while (parent := self._parents.get(member, member)) != member:
            self._parents[member] = self._parents[parent]
            member = parent
        return member

    def join(self, first: T, *others: T) -> None:
        self._parents.setdefault(first, first)
        for other in others:
            self._parents[self.root(other)] = self.root(first)

    def groups(self) -> list[list[T]]:
        members: dict[T, list[T]] = {}
        for member in list(self._parents):
            members.setdefault(self.root(member), []).append(member)
        return [group for group in members.values() if len(group) > 1]


def find_near_copies(survey: Survey, files: Sequence[Source], byte_copies: Groups) -> Groups:
    spare = {copy for group in byte_copies for copy in group[1:]}
    stored = survey.ask(_OPENING, (file for file in files if file not in spare))
    openings = {file: Opening.from_bytes(fact) for file, fact in stored.items()}
    copies = Merger[Source]()
    for group in byte_copies:
        if group[0] in openings:
            copies.join(*group)
    firsts: dict[str, Source] = {}
    for file, opening in openings.items():
        if opening.sound_digest:
            copies.join(firsts.setdefault(opening.sound_digest, file), file)
    videos = {file: opening for file, opening in openings.items() if not opening.sound_digest}
    pairs = list(_beginning_alike(survey, videos))
    traces = survey.ask(_TRACE, dict.fromkeys(file for pair in pairs for file in pair))
    _join_traced(survey, traces, videos, pairs, copies)
    return copies.groups()


def _beginning_alike(survey: Survey, openings: Mapping[Source, Opening]) -> Iterator[Pair]:
    """Those that differ by no more than coding does, or by far less than the next closest."""
    files, values = list(openings), list(openings.values())
    with survey.bar("Sorting copies", len(files)) as bar:
        neighbours = nearest(np.array([look(opening) for opening in values]), _NEIGHBOURS)
        for own, row in enumerate(neighbours.tolist()):
            distances = {other: opening_distance(values[own], values[other]) for other in row if other >= 0}
            next_closest = max(distances.values()) if len(distances) == _NEIGHBOURS else np.inf
            for other, distance in distances.items():
                side = min(values[own].shorter_side, values[other].shorter_side)
                noise = _CODING_NOISE + _NOISE_TIMES_SIDE / side
                if distance <= max(noise, min(_FARTHEST, _STANDING_OUT * next_closest)):
                    yield files[own], files[other]
            if bar:
                bar.advance(1)


def _join_traced(
    survey: Survey, stored: Mapping[Source, bytes], openings: Mapping[Source, Opening], pairs: Iterable[Pair],
    copies: Merger[Source],
) -> None:  # fmt: skip
    trace_of = lru_cache(256)(lambda file: Trace.from_bytes(stored[file]))
    firsts: dict[str, Source] = {}
    courses = {}
    for file in stored:
        first = firsts.setdefault(trace_of(file).pixel_digest, file)
        copies.join(first, file)
        courses[file] = course(trace_of(file))
    # Where many begin alike, a clip's copy need not be among those that begin most like it.
    files = list(firsts.values())
    neighbours = nearest(np.array([courses[file] for file in files]), _NEIGHBOURS).tolist()
    changing_alike = [(files[own], files[n]) for own, row in enumerate(neighbours) for n in row if n >= 0]
    candidates = {
        frozenset(pair): pair for pair in (*pairs, *changing_alike) if all(f in stored for f in pair)
    }
    with survey.bar("Checking copies", len(candidates)) as bar:
        for one, other in candidates.values():
            if (
                copies.root(one) != copies.root(other)
                and courses[one] @ courses[other] >= _LEAST_COURSE_COSINE
                and opening_distance(openings[one], openings[other]) <= _FARTHEST
                and same_footage(trace_of(one), trace_of(other))
            ):
                copies.join(one, other)
            if bar:
                bar.advance(1)


def part_by_sound(survey: Survey, groups: Groups) -> Groups:
    stored = survey.ask(_SOUND, (file for group in groups for file in group))
    copies = Merger[Source]()
    for group in groups:
        firsts: dict[bytes, Source] = {}
        for file in filter(stored.__contains__, group):
            copies.join(firsts.setdefault(stored[file], file), file)
        # Thousands of recordings may share one cover picture.
        files, sounds = list(firsts.values()), list(map(Sound.from_bytes, firsts))
        for own, row in enumerate(nearest(np.array([outline(s) for s in sounds]), _NEIGHBOURS).tolist()):
            for other in row:
                if other >= 0 and same_sound(sounds[own], sounds[other]):
                    copies.join(files[own], files[other])
    return copies.groups()
