"""Which kinds of track some clips have."""

from collections.abc import Sequence
from contextlib import suppress

from mveb_sdk.encoders import Modality
from mveb_sdk.errors import MediaError
from mveb_sdk.media.source import Source
from mveb_sdk.media.workers import Workers

_HEADER_SECONDS = 30


def tracks_of_any(clips: Sequence[Source], wanted: Sequence[Modality]) -> list[Modality]:
    """Those of `wanted` that at least one clip has. It stops looking at the first that none has."""
    found: list[Modality] = []
    with Workers(1, _HEADER_SECONDS) as workers:
        for modality in wanted:
            if not any(_has(workers, clip, modality) for clip in clips if clip.length()):
                break
            found.append(modality)
    return found


def _has(workers: Workers, clip: Source, modality: Modality) -> bool:
    from mveb_sdk.media.probe import check_media

    with suppress(MediaError):  # also a hang or a crash, which the run then lists among the bad files
        workers.submit(clip, check_media, clip, modality).result()
        return True
    return False
