"""From a decoded frame to the RGB pixels that a player shows."""

import threading
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

import av
import av.filter
import numpy as np
from numpy.typing import NDArray

from mveb_sdk.encoders import Sampling
from mveb_sdk.media import limits

Pixels = NDArray[np.uint8]

HDR_TRANSFERS = {16: "PQ", 18: "HLG"}
_UNSPECIFIED, _BT2020 = 2, 9
_KNOWN_MATRICES = (0, 1, 2, 4, 5, 6, 7, 9)


def orientation(frame: av.VideoFrame) -> list[str]:
    """The filters that apply the frame's display matrix, to the nearest quarter turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return []
    # A stored point (x, y) is shown at (a x + c y, b x + d y).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    turned = abs(b) + abs(c) > abs(a) + abs(d)
    across, down = (c, b) if turned else (a, d)
    return ["transpose"] * turned + ["hflip"] * (across < 0) + ["vflip"] * (down < 0)


class Converter:
    """Gives every frame the size and orientation of the first."""

    def __init__(
        self, name: str, first: av.VideoFrame, pixel_aspect: Fraction | None, tone_maps: bool
    ) -> None:
        self._tone_maps = tone_maps
        self._stored = max(1, round(first.width * (pixel_aspect or 1))), first.height
        limits.check_frame_size(name, *self._stored)
        self._orientation = orientation(first)
        self.width, self.height = self._stored[:: -1 if "transpose" in self._orientation else 1]
        self._buffer = ""
        self._last: tuple[av.VideoFrame, Pixels] | None = None

    def __call__(self, frame: av.VideoFrame) -> Pixels:
        """A frame that several samplings or spans want is converted once."""
        if not self._last or self._last[0] is not frame:
            self._last = frame, self._convert(frame)
        return self._last[1]

    def _convert(self, frame: av.VideoFrame) -> Pixels:
        if self._tone_maps and frame.color_trc in HDR_TRANSFERS:
            frame = _tone_mapped(frame)
        # Only the matrix and the range are applied, and the scaler refuses tags that it does not know.
        tags = frame.color_trc, frame.color_primaries
        frame.color_trc = frame.color_primaries = _UNSPECIFIED
        if frame.colorspace not in _KNOWN_MATRICES:
            frame.colorspace = _UNSPECIFIED
        if _buffer_for(frame) != self._buffer:
            self._graph, self._buffer = self._build_graph(frame), _buffer_for(frame)
        self._graph.vpush(frame)
        pixels: Pixels = self._graph.vpull().to_ndarray().view(np.uint8)
        frame.color_trc, frame.color_primaries = tags  # for another sampling's converter
        return pixels

    def _build_graph(self, frame: av.VideoFrame) -> av.filter.Graph:
        # Unlike `VideoFrame.reformat`, this gives torchcodec's pixels for 10-bit video too.
        width, height = self._stored
        # FFmpeg 9 would follow the file's chroma position, which earlier ones ignore.
        scale = f"{width}:{height}:flags=bicubic:in_chroma_loc=center"
        return _graph_to_rgb(_buffer_for(frame), scale, self._orientation)


def _buffer_for(frame: av.VideoFrame) -> str:
    """The options of a graph's source."""
    size, colours = (
        f"{frame.width}x{frame.height}",
        f"colorspace={frame.colorspace}:range={frame.color_range}",
    )
    return f"video_size={size}:pix_fmt={frame.format.name}:time_base=1/1:{colours}"


def _graph_to_rgb(buffer: str, scale: str, then: Sequence[str] = ()) -> av.filter.Graph:
    graph = av.filter.Graph()
    graph.threads = 1
    filters = [("buffer", buffer), ("scale", scale), ("format", "rgb24"), *((name,) for name in then)]
    graph.link_nodes(*(graph.add(*each) for each in filters), graph.add("buffersink")).configure()
    return graph


def _tone_mapped(frame: av.VideoFrame) -> av.VideoFrame:
    if frame.colorspace not in _KNOWN_MATRICES:
        frame.colorspace = _BT2020
    if frame.color_primaries == _UNSPECIFIED:
        frame.color_primaries = _BT2020
    graph = _tone_mapper(_buffer_for(frame), frame.color_trc, frame.color_primaries, threading.get_ident())
    graph.vpush(frame)
    return graph.vpull()


@lru_cache(maxsize=8)
def _tone_mapper(buffer: str, *_: int) -> av.filter.Graph:
    """Its first frame takes a second or two, for a table of colours, so it is kept for the next video."""
    return _graph_to_rgb(buffer, "out_transfer=bt709:out_primaries=bt709:intent=relative_colorimetric")


class Converters:
    """One video's: with its pixels as they are stored, and as a player stretches them."""

    def __init__(self, name: str, first: av.VideoFrame, stream: av.VideoStream) -> None:
        self._name, self._first = name, first
        self._aspect = stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio
        self._made: dict[tuple[Fraction | None, bool], Converter] = {}

    def get(self, sampling: Sampling) -> Converter:
        how = self._aspect if sampling.display_aspect else None, sampling.as_shown
        if how not in self._made:
            self._made[how] = Converter(self._name, self._first, *how)
        return self._made[how]
