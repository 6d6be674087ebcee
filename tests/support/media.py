"""What the media tests share."""

import av
import numpy as np

from mveb_sdk import MediaError
from mveb_sdk.media.probe import check_media
from mveb_sdk.media.source import Source
from mveb_sdk.media.video import decode_video

INDEX_FIRST = {"movflags": "faststart"}


def x264(parameters=""):
    return {"codec": "libx264", "options": {"x264-params": f"keyint=12:scenecut=0:{parameters}"}}


def x265(parameters=""):
    quiet = "log-level=none:pools=none:frame-threads=1:keyint=12:scenecut=0"
    return {"codec": "libx265", "options": {"preset": "ultrafast", "x265-params": f"{quiet}:{parameters}"}}


def codec(name, **options):
    return {
        "codec": name,
        "options": {"g": "12", **{key.replace("_", "-"): str(value) for key, value in options.items()}},
    }


def decode(path, sampling, every_frame=False):
    return decode_video(Source.of(path), [sampling], every_frame)[0]


def assert_same_clip(ours, expected):
    assert repr(ours) == repr(expected)
    assert np.array_equal(ours.frames, expected.frames)


def remux(source, target, edit=lambda packets: packets, **container_options):
    """Copy the video's packets, as `edit` changes them, without decoding."""
    with av.open(str(source)) as old, av.open(str(target), "w", container_options=container_options) as new:
        stream = new.add_stream_from_template(old.streams.video[0], opaque=True)
        for packet in edit([packet for packet in old.demux(video=0) if packet.size]):
            packet.stream = stream
            new.mux(packet)
    return target


def dominant_hertz(waveform):
    spectrum = np.abs(np.fft.rfft(waveform.samples))
    return spectrum.argmax() * waveform.sample_rate / len(waveform.samples)


def join(parts, target):
    """One video of the packets of `parts`, which must have been encoded alike."""
    with av.open(str(target), "w") as new:
        stream, seconds = None, 0
        for part in parts:
            with av.open(str(part)) as old:
                stream = stream or new.add_stream_from_template(old.streams.video[0], opaque=True)
                packets = [packet for packet in old.demux(video=0) if packet.size]
                shift = int(seconds / packets[0].time_base)
                seconds += max(packet.pts + packet.duration for packet in packets) * packets[0].time_base
                for packet in packets:
                    packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                    new.mux(packet)
    return target


def has_audio(source):
    try:
        check_media(source, "audio")
    except MediaError:
        return False
    return True
