"""Everything a user can cause is raised as one of these."""

from collections.abc import Iterable
from difflib import get_close_matches


class MvebError(Exception):
    """Base class. The message names the cause and, where there is one, the remedy."""


class UsageError(MvebError, ValueError):
    """A wrong call: an unknown name, or settings that cannot hold."""


class DataError(MvebError):
    """A task's data is missing, malformed or ambiguous."""


class NoSuchSplitError(DataError):
    """The data has no rows in that split."""


class HubUnreachableError(DataError):
    """Other data sets would fare no better."""


class MediaError(DataError):
    """A media file cannot be read. The message starts with the file's name."""


class NoAudioError(MediaError):
    """A readable file has no audio track, or a track without samples."""


class ModelError(MvebError):
    """A model cannot be loaded, or it returned unusable vectors."""


class PluginError(MvebError):
    """Installed plugins contradict each other."""


class StorageError(MvebError):
    """A result, report or cache file cannot be read or written."""


class DistributedError(MvebError):
    """Another rank of the run failed or vanished."""


class DamagedMediaWarning(UserWarning):
    """A file is cut short or damaged, and only its whole part was used."""


def unknown_name(kind: str, name: str, known: Iterable[str], hint: str = "") -> UsageError:
    """The error for a name that is not among `known`, with the nearest ones."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    folded = name.casefold()
    near = [key for key in by_folded if folded and folded in key][:3] or get_close_matches(folded, by_folded)
    suggestion = f" Did you mean {' or '.join(repr(by_folded[key]) for key in near)}?" if near else ""
    return UsageError(f"Unknown {kind} {name!r}.{suggestion} {hint}".rstrip())
