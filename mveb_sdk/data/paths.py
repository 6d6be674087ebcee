"""From a file name, as it was written on any system, to the file."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from mveb_sdk.errors import DataError
from mveb_sdk.files import data_cache
from mveb_sdk.media.source import Source

_SYSTEM_FILES = frozenset({".ds_store", "thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin"})
_OUTPUT = frozenset({"results", "predictions"})
_REMOTE = re.compile(r"[a-z][a-z0-9+.:-]+://|[/\\]{2}[^/\\]", re.IGNORECASE)


def is_stray(name: str) -> bool:
    """Whether an operating system, not the user, made this file or folder."""
    return name.startswith("._") or name.casefold() in _SYSTEM_FILES


def entries(directory: Path) -> list[os.DirEntry[str]]:
    """Less what is hidden or stray."""
    try:
        with os.scandir(directory) as found:
            shown = [entry for entry in found if not (entry.name.startswith(".") or is_stray(entry.name))]
    except OSError as error:
        raise DataError(f"{directory}: cannot be listed ({error.strerror}).") from None
    return sorted(shown, key=lambda entry: entry.name)


def files_under(directory: Path, above: frozenset[Path] = frozenset()) -> Iterator[str]:
    """Their relative names, less what earlier runs wrote there."""
    if (real := directory.resolve()) in above:  # a link back to a parent
        return
    found = entries(directory)
    has_output = {entry.name for entry in found} >= _OUTPUT
    for entry in found:
        if not entry.is_dir():
            yield entry.name
        elif entry.name != data_cache(directory).name and not (has_output and entry.name in _OUTPUT):
            yield from (f"{entry.name}/{name}" for name in files_under(Path(entry), above | {real}))


def suffix(name: str) -> str:
    return posixpath.splitext(name)[1].casefold()


def printable(name: str) -> str:
    """A name from the file system as text that can be shown and stored, whatever its bytes."""
    return _composed(name.encode(errors="surrogateescape").decode(errors="replace"))


def file_name_fault(written: str) -> str | None:
    if _REMOTE.match(written):
        return (
            f"{written!r} is a URL or a network address. Download the clip, and give its path in the folder."
        )
    if "\0" in written:
        return f"{written!r} holds a NUL character, which no file name can."
    try:
        os.fsencode(written)
    except UnicodeEncodeError:
        return f"{written!r} cannot be a file name in this locale. Set PYTHONUTF8=1."
    return None


class Locator:
    """Gives one `Source` for all the spellings of a file's name. The file need not exist."""

    def __init__(self, root: Path, folder_name: str) -> None:
        self._root, self._folder_name = root, folder_name
        self._sources: dict[str, Source] = {}
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def source(self, written: str) -> Source:
        if written not in self._sources:
            name = self._on_disk(written)
            found = Source(self._root / name, printable(posixpath.join(self._folder_name, name)))
            self._sources[written] = self._sources.setdefault(name, found)
        return self._sources[written]

    def _on_disk(self, written: str) -> str:
        if not os.path.lexists(os.path.join(self._root, written)):  # noqa: PTH118
            written = written.replace("\\", "/")
        name = posixpath.normpath(written).removeprefix(f"{self._root.as_posix()}/")
        if os.path.lexists(os.path.join(self._root, name)):  # noqa: PTH118
            return name
        parts: list[str] = []
        for part in Path(name).parts:
            parts.append(self._entry(self._root.joinpath(*parts), part))
        return Path(*parts).as_posix()

    def _entry(self, directory: Path, wanted: str) -> str:
        """macOS and Windows take accents and case as equal where Linux does not."""
        if directory not in self._listings:
            listing = self._listings[directory] = {}
            try:
                names = os.listdir(directory)  # noqa: PTH208
            except OSError:
                names = []
            for entry in names:
                listing.setdefault(_composed(entry).casefold(), []).append(entry)
        alike = self._listings[directory].get(_composed(wanted).casefold(), [])
        matches = [entry for entry in alike if _composed(entry) == _composed(wanted)] or alike
        return matches[0] if len(matches) == 1 else wanted


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
