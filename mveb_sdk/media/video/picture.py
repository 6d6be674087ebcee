"""From a decoded frame to the RGB pixels that a player shows."""

from fractions import Fraction

import av
import av.filter
import numpy as np
from numpy.typing import NDArray

from mveb_sdk.media import limits

Pixels = NDArray[np.uint8]

_UNSPECIFIED = 2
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

    def __init__(self, name: str, first: av.VideoFrame, pixel_aspect: Fraction | None) -> None:
        self._stored = max(1, round(first.width * (pixel_aspect or 1))), first.height
        limits.check_frame_size(name, *self._stored)
        self._orientation = orientation(first)
        self.width, self.height = self._stored[:: -1 if "transpose" in self._orientation else 1]
        self._graph_input: tuple[object, ...] = ()
        self._last: tuple[av.VideoFrame, Pixels] | None = None

    def __call__(self, frame: av.VideoFrame) -> Pixels:
        """A frame that several samplings or spans want is converted once."""
        if not self._last or self._last[0] is not frame:
            self._last = frame, self._convert(frame)
        return self._last[1]

    def _convert(self, frame: av.VideoFrame) -> Pixels:
        # Only the matrix and the range are applied, and the scaler refuses tags that it does not know.
        frame.color_trc = frame.color_primaries = _UNSPECIFIED
        if frame.colorspace not in _KNOWN_MATRICES:
            frame.colorspace = _UNSPECIFIED
        graph_input = frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range
        if graph_input != self._graph_input:
            self._graph, self._graph_input = self._build_graph(frame), graph_input
        self._graph.vpush(frame)
        pixels: Pixels = self._graph.vpull().to_ndarray().view(np.uint8)
        return pixels

    def _build_graph(self, frame: av.VideoFrame) -> av.filter.Graph:
        # Unlike `VideoFrame.reformat`, this gives torchcodec's pixels for 10-bit video too.
        graph = av.filter.Graph()
        graph.threads = 1
        width, height = self._stored
        graph.link_nodes(
            graph.add(
                "buffer",
                video_size=f"{frame.width}x{frame.height}",
                pix_fmt=frame.format.name,
                time_base="1/1",
                colorspace=str(frame.colorspace),
                range=str(frame.color_range),
            ),
            # FFmpeg 9 would follow the file's chroma position, which earlier ones ignore.
            graph.add("scale", f"{width}:{height}:flags=bicubic:in_chroma_loc=center"),
            graph.add("format", "rgb24"),
            *(graph.add(name) for name in self._orientation),
            graph.add("buffersink"),
        ).configure()
        return graph


class Converters:
    """One video's: with its pixels as they are stored, and as a player stretches them."""

    def __init__(self, name: str, first: av.VideoFrame, stream: av.VideoStream) -> None:
        self._name, self._first = name, first
        self._aspect = stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio
        self._made: dict[Fraction | None, Converter] = {}

    def get(self, display_aspect: bool) -> Converter:
        aspect = self._aspect if display_aspect else None
        if aspect not in self._made:
            self._made[aspect] = Converter(self._name, self._first, aspect)
        return self._made[aspect]
