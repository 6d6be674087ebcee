"""A rank that lacks its clips gets them from the leader, so that nothing is downloaded twice."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from mveb_sdk.data.item import Item
from mveb_sdk.embedders.embedder import Answer, BadFile, Embedder, Request, group_by_clip
from mveb_sdk.errors import MediaError
from mveb_sdk.media.source import Source

_BYTES_AT_ONCE = 64 << 20


class Part(NamedTuple):
    """Of a clip's bytes. A folder of frames is sent frame by frame."""

    file: Source
    start: int
    size: int

    def read(self) -> bytes:
        """The rank then finds that these are not the bytes that were hashed, and reports the file."""
        with suppress(MediaError, OSError), self.file.open() as file:
            file.seek(self.start)
            return file.read(self.size)
        return b""


@dataclass(frozen=True)
class Parcel:
    """What the leader knows of a clip."""

    source: Source
    files: list[tuple[Source, int]]
    """With their lengths."""

    @classmethod
    def of(cls, source: Source) -> "Parcel":
        files = [source]
        with suppress(MediaError):
            files = source.frames() if source.is_folder else files
        return cls(source, [(file, file.length()) for file in files])

    @property
    def size(self) -> int:
        return sum(length for _, length in self.files)

    def is_here(self) -> bool:
        """Decoding checks the digest of whatever it reads."""
        return self.source.path.exists() and self.source.length() == self.size


def parcels_of(requests: Sequence[Request]) -> dict[Source, Parcel]:
    files = {source.whole for request in requests for source in request.item.media.values()}
    return {file: Parcel.of(file) for file in files}


def embed_shipped(
    embedder: Embedder,
    requests: Sequence[Request],
    parcels: dict[Source, Parcel],
    ask: Callable[[list[Part]], list[bytes]],
) -> Iterator[Answer]:
    """The absent clips come a few at a time, and are deleted once they are encoded."""
    absent = {file: parcel for file, parcel in parcels.items() if not parcel.is_here()}

    def lacks(request: Request) -> set[Source]:
        return {source.whole for source in request.item.media.values()} & absent.keys()

    yield from embedder.embed([request for request in requests if not lacks(request)])
    piece: list[Request] = []
    files: set[Source] = set()
    for group in [*group_by_clip(filter(lacks, requests)), []]:
        needed = set().union(*map(lacks, group))
        is_full = not needed <= files and sum(absent[file].size for file in files) >= _BYTES_AT_ONCE
        if piece and (is_full or not group):
            with tempfile.TemporaryDirectory() as folder:
                paths = _receive([absent[file] for file in files], Path(folder), ask)
                yield from _embed_from(paths, embedder, piece)
            piece, files = [], set()
        piece += group
        files |= needed


def _receive(
    parcels: list[Parcel], folder: Path, ask: Callable[[list[Part]], list[bytes]]
) -> dict[Source, Path]:
    paths = {parcel.source: folder / str(number) for number, parcel in enumerate(parcels)}
    calls: list[list[tuple[Part, Path]]] = [[]]
    for parcel in parcels:
        for file, length in parcel.files:
            path = paths[parcel.source] if file == parcel.source else paths[parcel.source] / file.path.name
            for start in range(0, length, _BYTES_AT_ONCE):
                if sum(part.size for part, _ in calls[-1]) >= _BYTES_AT_ONCE:
                    calls.append([])
                calls[-1].append((Part(file, start, min(_BYTES_AT_ONCE, length - start)), path))
    for call in calls:
        for (_, path), content in zip(call, ask([part for part, _ in call]), strict=True):
            path.parent.mkdir(exist_ok=True)
            with path.open("ab") as target:
                target.write(content)
    return paths


def _embed_from(paths: dict[Source, Path], embedder: Embedder, requests: list[Request]) -> Iterator[Answer]:
    originals: dict[Source, Source] = {}

    def moved(source: Source) -> Source:
        if source.whole not in paths:
            return source
        here = Source(paths[source.whole], source.name, digest=source.digest, span=source.span)
        originals[here] = source
        return here

    def with_moved_media(item: Item) -> Item:
        parts: dict[str, Any] = {name: moved(source) for name, source in item.media.items()}
        return replace(item, **parts)

    for answer in embedder.embed([replace(each, item=with_moved_media(each.item)) for each in requests]):
        yield (
            replace(answer, source=originals.get(answer.source, answer.source))
            if isinstance(answer, BadFile)
            else answer
        )
