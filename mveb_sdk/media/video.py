"""Decoding a video with PyAV, every frame in order. This defines the frames that any shortcut must give."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from itertools import chain
from math import nan

import av
import numpy as np

from mveb_sdk.encoders import Clip, Sampling
from mveb_sdk.media import limits
from mveb_sdk.media.container import Media, open_media
from mveb_sdk.media.selection import Selection, Timeline, choose
from mveb_sdk.media.source import Source

_ASSUMED_FPS = 25
_MOST_REORDERING = 16


def decode_video(source: Source, samplings: Sequence[Sampling], every_frame: bool) -> list[Clip]:
    with open_media(source) as media:
        stream = media.video()
        clock = _Clock(source.name, stream)
        for packet in _whole_packets(media, stream):
            if not packet.is_discard:
                clock.add(packet.pts, packet.duration)
        if not clock:
            raise media.nothing_decoded(stream)
        indices = choose(source.name, samplings, clock.timeline())
    # Packets nearly always foretell the frames. Where they do not, the first pass has counted them.
    while True:
        selection = Selection(source.name, samplings, indices)
        timeline, damage = _decode_into(selection, source)
        indices = choose(source.name, samplings, timeline)
        if indices == selection.indices:
            return selection.clips(timeline, damage)


def _decode_into(selection: Selection, source: Source) -> tuple[Timeline, str | None]:
    with open_media(source) as media:
        stream = media.video()
        clock = _Clock(source.name, stream)
        for index, frame in enumerate(_frames(media, stream)):
            clock.add(frame.pts, frame.duration)
            if index in selection.wanted:
                selection.keep(index, frame, stream)
        if not clock:
            raise media.nothing_decoded(stream)
        return clock.timeline(), media.verdict()


def _whole_packets(media: Media, stream: av.VideoStream) -> Iterator[av.Packet[av.VideoStream]]:
    for packet in media.packets(stream):
        if not (packet.is_corrupt and media.cut_short):
            yield packet


def _frames(media: Media, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    for packet in chain(_whole_packets(media, stream), [None]):
        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError as error:
            media.check_logged_size()
            media.note(f"a frame does not decode ({error.strerror})")
            continue
        for frame in frames:
            if frame.is_corrupt:
                media.note("a frame decodes with errors")
            if not (frame.is_corrupt and media.cut_short):
                yield frame


class _Clock:
    """Makes a timeline of timestamps that may be out of order, missing, or restarted midway."""

    def __init__(self, name: str, stream: av.VideoStream) -> None:
        assert stream.time_base is not None
        self._name, self._time_base = name, stream.time_base
        self._usual = float(1 / (stream.guessed_rate or _ASSUMED_FPS) / stream.time_base)
        self._starts, self._lengths = array("d"), array("d")

    def __len__(self) -> int:
        return len(self._starts)

    def add(self, start: int | None, length: int | None) -> None:
        self._starts.append(nan if start is None else start)
        self._lengths.append(length if length and length > 0 else self._usual)
        limits.check_stream_frames(self._name, len(self._starts))

    def timeline(self) -> Timeline:
        starts, lengths = np.array(self._starts), np.array(self._lengths)
        order = starts.argsort(kind="stable")
        if not np.isnan(starts).any() and np.abs(order - np.arange(len(order))).max() <= _MOST_REORDERING:
            starts, lengths = starts[order], lengths[order]
        steps = np.diff(starts)
        if np.isnan(starts[0]) or not (steps > 0).all():
            steps = np.where(steps > 0, steps, lengths[:-1])
            starts = np.cumsum([np.nan_to_num(starts[0]), *steps])
        numerator, denominator = self._time_base.as_integer_ratio()
        return Timeline(
            starts * numerator / denominator, float(starts[-1] + lengths[-1]) * numerator / denominator
        )
