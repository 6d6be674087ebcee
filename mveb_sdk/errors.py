"""The package's exceptions and warnings. Every error that a user can cause is raised as one of these."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class MvebError(Exception):
    """The base class of this package's errors. Catch it for anything that a wrong call or bad data can cause.

    The message names the cause, and any remedy.
    """


class UsageError(MvebError, ValueError):
    """A wrong call: an unknown name, or settings that cannot hold."""


class DataError(MvebError):
    """A task's data is missing, malformed or ambiguous.

    Attributes
    ----------
    faults
        Every fault that a check found, of which the message may list only the first.
    """

    faults: Sequence[str] = ()


class NoSuchSplitError(DataError):
    """The data has no rows in that split."""


class HubUnreachableError(DataError):
    """The Hugging Face Hub cannot be reached, so trying other data sets would fail too."""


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
    """A file is cut short or damaged, and only the part that could be read was used."""


def unknown_name(kind: str, name: str, known: Iterable[str], hint: str = "") -> UsageError:
    """Return the error for a name that is not in `known`. Its message suggests up to three similar names.

    `kind` says what the name stands for, such as "model". `hint` is added at the end of the message.
    """
    by_folded = {known_name.casefold(): known_name for known_name in known}
    folded = str(name).casefold()
    near = [key for key in by_folded if folded and folded in key][:3] or get_close_matches(folded, by_folded)
    suggestion = f" Did you mean {' or '.join(repr(by_folded[key]) for key in near)}?" if near else ""
    return UsageError(f"Unknown {kind} {name!r}.{suggestion} {hint}".rstrip())
