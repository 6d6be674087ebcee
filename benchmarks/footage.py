"""Folders of H.264 clips of other sizes and lengths, made from the Kinetics clips and kept in the cache."""

from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import av

from benchmarks.harness import KINETICS
from mveb_sdk.files import default_cache_dir

FPS = 30


def _frames(paths: list[Path]) -> Iterator[av.VideoFrame]:
    for path in cycle(paths):
        with av.open(str(path)) as container:
            yield from container.decode(video=0)


def footage(clips: int, height: int, seconds: int) -> Path:
    folder = default_cache_dir() / "benchmark-footage" / f"{clips}x{seconds}s-{height}p"
    if (folder / "metadata.csv").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    frames = _frames(sorted((KINETICS / "videos").glob("*.mp4")))
    for number in range(clips):
        with av.open(str(folder / f"{number}.mp4"), "w") as container:
            stream = container.add_stream("libx264", FPS, options={"preset": "veryfast"})
            codec = stream.codec_context
            codec.height, codec.width, codec.thread_type = height, height * 16 // 9 // 2 * 2, "FRAME"
            for index, frame in enumerate(islice(frames, seconds * FPS)):
                planes = frame.reformat(codec.width, height, "yuv420p").to_ndarray()
                fresh = av.VideoFrame.from_ndarray(planes, "yuv420p")  # without the source's frame type
                fresh.pts = index
                container.mux(stream.encode(fresh))
            container.mux(stream.encode())
    rows = [f"{number}.mp4,class {number % 2}" for number in range(clips)]
    (folder / "metadata.csv").write_text("\n".join(["file_name,label", *rows]))
    return folder


def long_video(minutes: int, height: int) -> Path:
    """One minute's packets again and again."""
    minute = footage(1, height, 60) / "0.mp4"
    path = minute.parent.with_name(f"{minutes}min-{height}p.mp4")
    if not path.exists():
        with av.open(str(unfinished := path.with_suffix(".part")), "w", "mp4") as new:
            for number in range(minutes):
                with av.open(str(minute)) as old:
                    if not number:
                        stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
                    for packet in old.demux(video=0):
                        if packet.pts is not None and packet.dts is not None:
                            shift = int(60 * number / packet.time_base)
                            packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                            packet.stream = stream
                            new.mux(packet)
        unfinished.rename(path)
    return path
