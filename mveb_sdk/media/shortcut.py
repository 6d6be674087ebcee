"""Decoding only the packets that the wanted frames depend on.

It is tried only where the packets' own headers vouch for it, and given up at the first surprise.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import av
import numpy as np
from numpy.typing import NDArray

from mveb_sdk.media.bitstream import ENTRY, LEAF, REFERENCE
from mveb_sdk.media.container import Media, until_end
from mveb_sdk.media.scan import Scan
from mveb_sdk.media.selection import Selection

_KEEP_TRUE_TIMESTAMPS = ("mov", "matroska", "flv")
_PACKETS_WORTH_A_SEEK = 64


class _SurpriseError(Exception):
    """The file did not behave as its packets foretold."""


def decode_needed(media: Media, stream: av.VideoStream, scan: Scan, selection: Selection) -> bool:
    """Fills the selection, or returns False if only a full decode can be trusted to."""
    if media.verdict() or not media.container.format.name.startswith(_KEEP_TRUE_TIMESTAMPS):
        return False
    if not _is_regular(scan):
        return False
    index_at = {scan.pts[scan.shown[index]]: index for index in selection.wanted}
    # Timestamps that only ever rise may be a muxer's invention for frames that are in fact reordered.
    reordered = bool((np.diff(scan.pts) < 0).any())
    packets = _Packets(media, stream, scan.pts)
    media.log.clear()
    try:
        for run in _runs(scan, np.sort(scan.shown[list(selection.wanted)]), drop_leaves=reordered):
            foretold = iter(np.sort(scan.pts[np.intersect1d(run, scan.shown, assume_unique=True)]).tolist())
            for packet in chain(packets.at(run), [None]):
                for frame in stream.codec_context.decode(packet):
                    if frame.pts != next(foretold, None) or frame.is_corrupt or frame.interlaced_frame:
                        return False
                    if frame.pts in index_at:
                        selection.keep(index_at[frame.pts], frame, stream)
            if next(foretold, None) is not None or (stream.codec_context.has_b_frames and not reordered):
                return False
            stream.codec_context.flush_buffers()
    except (av.FFmpegError, _SurpriseError):
        return False
    return not media.logged_errors(stream.codec_context.name)


def _is_regular(scan: Scan) -> bool:
    return bool(
        scan.end_is_stated
        and np.isin(scan.kinds, (ENTRY, REFERENCE, LEAF)).all()
        and (np.diff(np.sort(scan.pts)) > 0).all()
        and scan.kinds[0] == ENTRY
        and scan.pts[0] <= scan.pts[scan.shown[0]]
    )


def _runs(scan: Scan, wanted: NDArray[np.intp], drop_leaves: bool) -> Iterator[NDArray[np.intp]]:
    """The packets to decode, in groups that each start at an entry."""
    entries = np.flatnonzero(scan.kinds == ENTRY)
    nearest = entries.searchsorted(wanted, "right") - 1
    # In an open GOP, a frame shown before its entry depends on the GOP before.
    starts = entries[nearest - (scan.pts[wanted] < scan.pts[entries[nearest]])]
    if (scan.pts[wanted] < scan.pts[starts]).any() or (starts > wanted).any():
        raise _SurpriseError
    needed = (scan.kinds != LEAF) | (not drop_leaves)
    needed[wanted] = True
    spans: list[list[int]] = []
    for start, last in sorted(zip(starts.tolist(), wanted.tolist(), strict=True)):
        if spans and start <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], last)
        else:
            spans.append([start, last])
    for start, last in spans:
        span = np.arange(start, last + 1)
        yield span[needed[span] & (scan.pts[span] >= scan.pts[start])]


class _Packets:
    """Fetches scanned packets again, by their positions in decoding order."""

    def __init__(self, media: Media, stream: av.VideoStream, pts: NDArray[np.float64]) -> None:
        self._container, self._stream, self._pts = media.container, stream, pts
        self._next: int | None = None

    def at(self, positions: NDArray[np.intp]) -> Iterator[av.Packet[av.VideoStream]]:
        if self._next is None or positions[0] - self._next > _PACKETS_WORTH_A_SEEK:
            self._container.seek(int(self._pts[positions[0]]), stream=self._stream)
            self._demuxed = until_end(self._container.demux(self._stream))
        for pts in self._pts[positions].tolist():
            for packet in self._demuxed:
                if packet.pts == pts:
                    yield packet
                    break
            else:
                raise _SurpriseError
        self._next = positions[-1] + 1
