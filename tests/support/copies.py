"""Copies of a video, as a converter or an editor makes them."""

from fractions import Fraction
from pathlib import Path

import av
import av.filter


def remux(original, path):
    """The same packets in the container that the suffix names."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(original)) as source, av.open(str(path), "w") as copy:
        copy.metadata["title"] = "A copy"
        streams = {stream.index: copy.add_stream_from_template(stream) for stream in source.streams}
        for packet in source.demux():
            if packet.size:
                packet.stream = streams[packet.stream_index]
                copy.mux(packet)
    return Path(path)


def reencode(original, path, filters="null", codec="libx264", **options):
    """The pictures, through FFmpeg's `filters` such as "fps=10,scale=160:-2", without the sound."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if codec == "libx264":
        options = {"preset": "superfast", "x264-params": "cpu-independent=1", **options}
    with av.open(str(original)) as source, av.open(str(path), "w") as copy:
        pictures = source.streams.video[0]
        pictures.codec_context.thread_count = 1
        frames = list(_filtered(pictures, source.decode(pictures), f"{filters},format=yuv420p"))
        seconds = (frames[-1].pts - frames[0].pts) * frames[0].time_base
        rate = Fraction((len(frames) - 1) / seconds if seconds else 1).limit_denominator(1001)
        stream = copy.add_stream(codec, rate=rate, options=options)
        context = stream.codec_context
        context.width, context.height, context.thread_count = frames[0].width, frames[0].height, 1
        for index, frame in enumerate(frames):
            frame.pts, frame.duration, frame.time_base, frame.pict_type = index, 1, 1 / rate, 0
            copy.mux(stream.encode(frame))
        copy.mux(stream.encode())
    return Path(path)


def _filtered(stream, frames, filters):
    graph = av.filter.Graph()
    graph.threads = 1
    steps = [graph.add(*step.split("=", 1)) for step in filters.split(",")]
    graph.link_nodes(graph.add_buffer(template=stream), *steps, graph.add("buffersink")).configure()
    for frame in (*frames, None):
        graph.vpush(frame)
        while True:
            try:
                yield graph.vpull()
            except av.BlockingIOError:
                break
            except av.EOFError:
                return
