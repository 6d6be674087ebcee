"""Prepared inputs for one checkpoint after another, on disk where memory does not hold them."""

import logging
import os
import pickle
import shutil
import tempfile
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import IO, Any

from mveb_sdk.embedders.decoding import PreparedTrack

logger = logging.getLogger(__name__)


class SpillingTracks(MutableMapping[Any, PreparedTrack]):
    """The file has no name, so nobody else can alter it, and it goes with this process however that ends.

    It takes at most half the free space. A track that finds no room is not kept.
    """

    def __init__(self, memory_bytes: float, folder: Path) -> None:
        self._memory_bytes, self._folder = memory_bytes, folder
        self._held: dict[Any, PreparedTrack | int] = {}
        self._file: IO[bytes] | None = None
        self._memory_used = self._room_on_disk = 0

    def __setitem__(self, key: Any, track: PreparedTrack) -> None:
        if self._memory_used + track.size <= self._memory_bytes:
            self._held[key] = track
            self._memory_used += track.size
        elif self._room_on_disk >= 0:
            try:
                self._held[key] = self._write(track)
            except OSError as error:
                self._room_on_disk = -1
                logger.warning(
                    "%s cannot hold more decoded clips (%s), so the rest are decoded for each checkpoint.",
                    self._folder, error.strerror or error,
                )  # fmt: skip

    def _write(self, track: PreparedTrack) -> int:
        if not self._file:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self._room_on_disk = shutil.disk_usage(self._folder).free // 2
        if (start := self._file.seek(0, os.SEEK_END)) + track.size > self._room_on_disk:
            raise OSError("they take half its free space")
        pickle.dump(track, self._file, pickle.HIGHEST_PROTOCOL)
        self._file.flush()
        return start

    def __getitem__(self, key: Any) -> PreparedTrack:
        if isinstance(held := self._held[key], PreparedTrack):
            return held
        assert self._file
        self._file.seek(held)
        track: PreparedTrack = pickle.load(self._file)
        return track

    def __contains__(self, key: object) -> bool:
        return key in self._held

    def __delitem__(self, key: Any) -> None:
        del self._held[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._held)

    def __len__(self) -> int:
        return len(self._held)

    def clear(self) -> None:
        if self._file:
            self._file.close()
        self._held, self._file, self._memory_used, self._room_on_disk = {}, None, 0, 0
