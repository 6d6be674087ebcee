"""What a task must know about its files before any model runs."""

from collections.abc import Iterable, Sequence
from functools import partial

from mveb_sdk.media.copies import find_byte_copies
from mveb_sdk.media.file_facts import FactStore
from mveb_sdk.media.near_copies import find_near_copies, part_by_sound
from mveb_sdk.media.source import Source
from mveb_sdk.media.survey import Groups, Question, ShowBar, Survey
from mveb_sdk.media.workers import Workers

_DURATION = Question("duration 1", "Reading lengths", f"{__name__}:_duration")


class Inspector:
    """Serves one run. It opens files only in workers, and passes over those that cannot be read."""

    def __init__(
        self, workers: Workers, store: FactStore | None = None, show_bar: ShowBar | None = None
    ) -> None:
        self.survey = Survey(workers, store, show_bar)

    def copies(self, files: Iterable[Source]) -> Groups:
        """Each group holds two or more files with the same bytes, in the order given."""
        return self.survey.groups("byte copies 1", files, partial(find_byte_copies, self.survey))

    def near_copies(self, files: Iterable[Source], *, with_sound: bool = False) -> Groups:
        """Each group holds two or more whole files with the same footage, in the order given.

        They may differ in container, codec, quality, size and frame rate. Footage that hardly moves must
        have the very same pixels, and files of sound alone the same packets. Images and folders are passed
        over. `with_sound` also asks that they sound the same, or are all without sound.
        """
        files = [file.whole for file in files]
        if with_sound:
            return self.survey.groups("copies with sound 1", files, self._search_with_sound)
        return self.survey.groups("near copies 1", files, self._search)

    def _search_with_sound(self, files: Sequence[Source]) -> Groups:
        return part_by_sound(self.survey, self.near_copies(files))

    def _search(self, files: Sequence[Source]) -> Groups:
        files = [file for file in files if file.length() and file.path.is_file()]
        return find_near_copies(self.survey, files, self.copies(files))

    def durations(self, files: Iterable[Source]) -> dict[Source, float]:
        """In seconds."""
        return {file: float(seconds) for file, seconds in self.survey.ask(_DURATION, files).items()}


def _duration(source: Source) -> bytes:
    from mveb_sdk.media.probe import duration_of

    return b"" if (seconds := duration_of(source)) is None else repr(float(seconds)).encode()
