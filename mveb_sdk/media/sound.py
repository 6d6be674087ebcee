"""Whether any of some clips has a sound track."""

from collections.abc import Iterable
from contextlib import suppress

from mveb_sdk.errors import MediaError
from mveb_sdk.media.source import Source
from mveb_sdk.media.workers import Workers

_HEADER_SECONDS = 30


def any_has_sound(clips: Iterable[Source]) -> bool:
    from mveb_sdk.media.probe import has_audio

    with Workers(1, _HEADER_SECONDS) as workers:
        for clip in filter(Source.length, dict.fromkeys(clip.whole for clip in clips)):
            with suppress(MediaError):  # a hang or a crash, which the run then lists among the bad files
                if workers.submit(clip, has_audio, clip).result():
                    return True
    return False
