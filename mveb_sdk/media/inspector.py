"""What a task must know about its files before any model runs."""

from collections.abc import Iterable
from contextlib import suppress

from mveb_sdk.errors import MediaError
from mveb_sdk.media.copies import CopyFinder
from mveb_sdk.media.source import Source
from mveb_sdk.media.workers import Workers, submit_ahead


class Inspector:
    """Serves one run. It opens files only in workers, and passes over those that cannot be read."""

    def __init__(self, workers: Workers) -> None:
        self._workers, self._copy_finder = workers, CopyFinder(workers)
        self._durations: dict[Source, float | None] = {}

    def copies(self, files: Iterable[Source]) -> list[list[Source]]:
        """Each group holds two or more files with the same bytes, in the order given."""
        return self._copy_finder.groups(files)

    def durations(self, files: Iterable[Source]) -> dict[Source, float]:
        """In seconds."""
        files = dict.fromkeys(files)
        unknown = [file for file in files if file not in self._durations]
        for file, call in submit_ahead(unknown, lambda file: self._workers.submit(file, _duration, file)):
            self._durations[file] = None
            with suppress(MediaError):
                self._durations[file] = call.result()
        return {file: seconds for file in files if (seconds := self._durations[file]) is not None}


def _duration(source: Source) -> float | None:
    from mveb_sdk.media.probe import duration_of

    return duration_of(source)
