"""A video's packets: one pass that decodes nothing, and then decoding only those that wanted frames need.

That shortcut is tried only where the packets' own headers vouch for it, and given up at the first surprise.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import av
import numpy as np
from numpy.typing import NDArray

from mveb_sdk.media import limits
from mveb_sdk.media.container.opening import Media, until_end
from mveb_sdk.media.video.bitstream import BROKEN, ENTRY, LEAF, REFERENCE, UNUSUAL, NalReader, packet_reader
from mveb_sdk.media.video.timeline import Stamps, Timeline

_KEEP_TRUE_TIMESTAMPS = ("mov", "matroska", "flv")
_PACKETS_WORTH_A_SEEK = 64


@dataclass(frozen=True)
class Scan:
    """The packets, in decoding order."""

    pts: NDArray[np.float64]
    kinds: NDArray[np.uint8]
    key_frames: NDArray[np.bool_]
    """As the container flags them."""
    shown: NDArray[np.intp]
    """The packets that no edit list hides, in the order of their timestamps."""
    timeline: Timeline
    """What the packets foretell, which holds if each gives one frame."""
    end_is_stated: bool
    has_true_times: bool
    """Every packet says when it is shown. An AVI only numbers its chunks, and a raw stream not even that."""


def scan_packets(media: Media, stream: av.VideoStream) -> Scan:
    codec = stream.codec_context
    read = packet_reader(codec.codec.canonical_name, codec.extradata)
    stamps, kinds, key_frames, hidden = Stamps(), bytearray(), bytearray(), bytearray()
    for position, packet in enumerate(media.packets(stream)):
        limits.check_stream_frames(media.name, position + 1)
        stamps.add(packet.pts, packet.duration)
        reconfigures = packet.is_keyframe and packet.has_sidedata("new_extradata")
        kinds.append(UNUSUAL if reconfigures or read is None else read(bytes(packet)))
        key_frames.append(packet.is_keyframe)
        hidden.append(packet.is_discard)
    if BROKEN in kinds:
        media.note("a frame has a hole of zeros")
    pts = np.array(stamps.starts)
    shown = np.flatnonzero(~np.frombuffer(hidden, bool))
    if not len(shown):
        raise media.nothing_decoded(stream)
    shown = shown[pts[shown].argsort(kind="stable")]
    layered = np.frombuffer(kinds, np.uint8)
    # A leaf below the top temporal layer may still be a reference for the layers above it.
    top_leaf = LEAF + (read.top_layer if isinstance(read, NalReader) else 0)
    layered[(layered >= LEAF) & (layered < top_leaf)] = REFERENCE
    is_avi = media.container.format.name == "avi"
    return Scan(
        pts,
        layered.clip(max=LEAF),
        np.frombuffer(key_frames, bool),
        shown,
        stamps.timeline(stream, shown),
        stamps.lengths[shown[-1]] > 0,
        bool((np.diff(pts[shown]) > 0).all()) and not (is_avi and codec.has_b_frames),
    )


class SurpriseError(Exception):
    """The file did not behave as its packets foretold, so only a full decode can be trusted."""


def can_skip(media: Media, scan: Scan) -> bool:
    keeps_times = media.container.format.name.startswith(_KEEP_TRUE_TIMESTAMPS)
    return keeps_times and not media.verdict() and _is_regular(scan)


def needed_frames(
    media: Media, stream: av.VideoStream, scan: Scan, indices: list[int], with_leaves: bool = False
) -> Iterator[tuple[int, av.VideoFrame]]:
    """The frames at `indices`, in order. `with_leaves` also decodes those on the way that nothing needs."""
    index_at = {scan.pts[scan.shown[index]]: index for index in indices}
    is_shown = np.zeros(len(scan.pts), bool)
    is_shown[scan.shown] = True
    # Timestamps that only ever rise may be a muxer's invention for frames that are in fact reordered.
    reordered = bool((np.diff(scan.pts) < 0).any())
    packets, codec = _Packets(media, stream, scan.pts), stream.codec_context

    def is_suspect() -> bool:
        return bool((codec.has_b_frames and not reordered) or media.logged_errors(codec.name))

    media.log.clear()
    try:
        for run in _runs(scan, np.sort(scan.shown[indices]), drop_leaves=reordered and not with_leaves):
            foretold = iter(np.sort(scan.pts[run[is_shown[run]]]).tolist())
            for packet in chain(packets.at(run), [None]):
                for frame in codec.decode(packet):
                    if frame.pts != next(foretold, None) or frame.is_corrupt or frame.interlaced_frame:
                        raise SurpriseError
                    if frame.pts in index_at:
                        if is_suspect():
                            raise SurpriseError
                        yield index_at[frame.pts], frame
            if next(foretold, None) is not None or is_suspect():
                raise SurpriseError
            codec.flush_buffers()
    except av.FFmpegError:
        raise SurpriseError from None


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
        raise SurpriseError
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
                raise SurpriseError
        self._next = positions[-1] + 1
