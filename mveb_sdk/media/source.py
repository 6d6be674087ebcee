"""The location of undecoded media: a file, a byte range of one, or a folder of frames."""

import io
import math
import os
import re
import stat
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from mveb_sdk.errors import MediaError, UsageError

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".ppm", ".pgm")
_NUMBER = re.compile(r"([0-9]+)")


class Span(NamedTuple):
    """The time from `start` up to but not including `end`, in seconds from the file's first frame.

    Attributes
    ----------
    start
        The start, in seconds.
    end
        The end, in seconds. It is infinite for the rest of the file.
    """

    start: float
    end: float

    def __str__(self) -> str:
        return f"{round(self.start, 3):.10g}-{round(self.end, 3):.10g} s"


Place = tuple[str, int, int | None]
"""The location of a source's bytes: its path, offset and size."""


@dataclass(frozen=True, slots=True)
class Source:
    """The place of some media that is not decoded yet: a file, a byte range of one, or a folder of frames.

    It is cheap to hold, and to send to a worker. A decoder reads it through `open`.

    Attributes
    ----------
    path
        The absolute path of the file or folder.
    name
        The name that messages and predictions use for it.
    offset
        The first byte of the range.
    size
        The length of the range in bytes, or `None` for a whole file.
    digest
        The SHA-256 of the bytes in hex, if the loader already knows it.
    span
        The `start` and `end` in seconds of the part to read, or `None` for all of the media.
    is_outside
        Whether it lies outside the user's data folder. If so, a report shows it only on request.
    declared_rate
        The sample rate that its data set declares. Its sound is converted to that before a model's rate.
    """

    path: Path
    name: str
    offset: int = 0
    size: int | None = None
    digest: str | None = None
    span: Span | None = None
    is_outside: bool = False
    declared_rate: int | None = None

    def __hash__(self) -> int:
        """Hash only the name and span, since hashing a path is slow and each clip is looked up often."""
        return hash((self.name, self.span))

    @property
    def place(self) -> Place:
        """The location of its bytes: its path, offset and size."""
        return str(self.path), self.offset, self.size

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.__match_args__)

    def __str__(self) -> str:
        return f"{self.name} [{self.span}]" if self.span else self.name

    @property
    def whole(self) -> "Source":
        """The same source without its span."""
        return replace(self, span=None) if self.span else self

    def cut(self, start: float | None, end: float | None) -> "Source":
        """Return the source limited to a span of time.

        Parameters
        ----------
        start
            The span's start in seconds, or `None` for the start of the file.
        end
            The span's end in seconds, or `None` for the end of the file.

        Raises
        ------
        UsageError
            Unless 0 <= start < end.
        """
        if start is None and end is None:
            return self
        span = Span(float(start or 0), math.inf if end is None else float(end))
        if not 0 <= span.start < span.end:
            raise UsageError(f"{self.name}: a span needs 0 <= start < end, not start={start} and end={end}.")
        return replace(self, span=span)

    @classmethod
    def of(cls, path: str | Path) -> "Source":
        """Return the source for a whole file or folder.

        Parameters
        ----------
        path
            Its path, which as given also becomes its name.
        """
        return cls(Path(path).absolute(), str(path))

    @property
    def is_folder(self) -> bool:
        """Whether it names a folder on disk, whose images are then a video's frames."""
        return self.size is None and os.path.isdir(self.path)  # noqa: PTH112 (Path's can raise)

    def frames(self) -> list["Source"]:
        """Return a source for each image in a folder of frames, in order.

        Raises `MediaError` if the folder is unreadable, has no images, or mixes several series of them.
        """
        try:
            files = frame_files(self.path)
        except OSError as error:
            raise MediaError(f"{self.name}: cannot be opened ({error.strerror}).") from None
        if not files:
            raise MediaError(f"{self.name}: not a regular file, nor a folder of frames. Name a media file.")
        if series := mixed_series(files):
            raise MediaError(
                f"{self.name}: its images are not one series of frames ({', '.join(series[:3])}). "
                "Move the others out of the folder."
            )
        return [Source(file, f"{self.name}/{file.name}") for file in files]

    def length(self) -> int:
        """Return the size in bytes, or 0 if the file is missing. A folder's is the size of its frames."""
        if self.size is not None:
            return self.size
        try:
            status = self.path.stat()
            if stat.S_ISDIR(status.st_mode):
                return sum(file.stat().st_size for file in frame_files(self.path))
            return status.st_size
        except (OSError, ValueError):
            return 0

    def open(self) -> BinaryIO:
        """Open the file or byte range for reading.

        Returns
        -------
        BinaryIO
            A file object that can seek, and that the caller closes.

        Raises
        ------
        MediaError
            If it is not a readable file.
        """
        try:
            if not stat.S_ISREG(self.path.stat().st_mode):
                raise MediaError(f"{self.name}: not a regular file. Name a media file.")
            if self.size is None:
                return self.path.open("rb")
            return io.BufferedReader(_Range(self.path, self.offset, self.size))
        except FileNotFoundError:
            raise MediaError(f"{self.name}: the file is missing. Restore it or correct its name.") from None
        except OSError as error:
            raise MediaError(f"{self.name}: cannot be opened ({error.strerror}).") from None


def at_declared_rate(source: Source | None, rate: int | None) -> Source | None:
    """Return a cell's media with the sample rate that its column declares, if it declares one."""
    return replace(source, declared_rate=rate) if source and rate else source


class _Range(io.RawIOBase):
    """A read-only file object that shows only `size` bytes of a file, from `offset` on."""

    def __init__(self, path: Path, offset: int, size: int) -> None:
        self._offset, self._size, self._position = offset, size, 0
        self._file = path.open("rb", buffering=0)

    def readable(self) -> bool:
        """Return `True`, since the range can always be read."""
        return True

    def seekable(self) -> bool:
        """Return `True`, since any position in the range can be read."""
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move the position of the next read, and return it. It counts from the start of the range."""
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Fill `buffer` without passing the end of the range, and return the number of bytes read."""
        self._file.seek(self._offset + self._position)
        count = self._file.readinto(memoryview(buffer)[: max(0, self._size - self._position)]) or 0
        self._position += count
        return count

    def close(self) -> None:
        """Close the underlying file, if it was opened."""
        if hasattr(self, "_file"):
            self._file.close()
        super().close()


def frame_files(folder: Path) -> list[Path]:
    """Return the folder's images that are not hidden, in natural order: `2.jpg` before `10.jpg`."""
    files = [file for file in folder.iterdir() if file.suffix.lower() in _SUFFIXES and file.name[0] != "."]
    return sorted(files, key=lambda file: (_natural(file.name), file.name))


def _natural(name: str) -> list[str | int]:
    """Return a sort key that compares the numbers in a name by value, and the rest without case."""
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(_NUMBER.split(name))]


def mixed_series(files: list[Path]) -> list[str]:
    """Return the patterns of the names if a numbered series lies among other images, or else `[]`.

    A pattern has `#` in place of each number. Frames beside images of optical flow are such a mixture.
    """
    patterns = Counter(_NUMBER.sub("#", file.stem.casefold()) for file in files)
    return list(patterns) if 1 < len(patterns) < len(files) else []
