"""One pass over a video's packets that decodes nothing."""

from dataclasses import dataclass

import av
import numpy as np
from numpy.typing import NDArray

from mveb_sdk.media import limits
from mveb_sdk.media.bitstream import BROKEN, LEAF, REFERENCE, UNUSUAL, NalReader, packet_reader
from mveb_sdk.media.container import Media
from mveb_sdk.media.timeline import Stamps, Timeline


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
