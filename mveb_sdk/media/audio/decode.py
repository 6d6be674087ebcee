"""From a source to its sound. A span's sound is on the clock of the file's frames.

Lossy decoders carry state from packet to packet, so a seek would give other samples. The track is decoded
from its start instead, and a call goes on where the last one stopped.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import islice

import av
import numpy as np

from mveb_sdk.encoders import Waveform
from mveb_sdk.errors import NoAudioError
from mveb_sdk.media import limits
from mveb_sdk.media.audio.resample import Samples
from mveb_sdk.media.audio.track import checked_waveform, decode_track, decoded_frames, resampled, sample_cap
from mveb_sdk.media.container.opening import open_media
from mveb_sdk.media.hashing import recent_reader
from mveb_sdk.media.source import Source, Span

_TOLERATED_DRIFT = 0.1
"""In seconds. Codecs pad a track's start by less, and containers round their timestamps."""
_LONGEST_OVERLAP = 1.0
"""A timestamp that goes back further has restarted, as in streams that were joined byte for byte."""
_PACKETS_BEFORE_THE_FIRST_FRAME = 1000


def decode_audio(source: Source, sample_rate: int, max_seconds: float | None) -> Waveform:
    """Raises `NoAudioError` if there is none. A file's spans cost least in the order of their starts."""
    require_file(source)
    if source.span:
        return recent_reader(AudioSpans, source).waveform(source.span, sample_rate, max_seconds)
    return decode_track(source, sample_rate, max_seconds)


def require_file(source: Source) -> None:
    if source.is_folder and source.frames():
        raise NoAudioError(f"{source.name}: a folder of frames has no audio. Use a task without audio.")


class _Clock:
    """Which sound belongs to which time, in a track that starts late, has gaps or runs ahead."""

    def __init__(self, origin: float | None) -> None:
        self._origin, self._decoded = origin, 0.0
        # The stretches without a jump: how much was decoded before each, its lag, and the time it ends at.
        self._firsts, self._lags, self._ends = [0.0], [0.0], [math.inf]

    @property
    def now(self) -> float:
        return self._decoded + self._lags[-1]

    def follow(self, frames: Iterable[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        for frame in frames:
            if frame.pts is not None and frame.time_base:
                self._set(float(frame.pts * frame.time_base))
            self._decoded += frame.samples / frame.rate
            yield frame

    def _set(self, stamp: float) -> None:
        if self._origin is None or (self._decoded and stamp - self._origin < self.now - _LONGEST_OVERLAP):
            self._origin = stamp - self.now
        if abs(stamp - self._origin - self.now) > _TOLERATED_DRIFT:
            self._ends[-1] = max([self.now if self._decoded else -math.inf, *self._ends[-2:-1]])
            self._firsts.append(self._decoded)
            self._lags.append(stamp - self._origin - self._decoded)
            self._ends.append(math.inf)

    def decoded_before(self, time: float) -> float:
        """In seconds of sound. It is final once that much has been decoded."""
        stretch = bisect_right(self._ends, time, hi=len(self._ends) - 1)
        return max(self._firsts[stretch], time - self._lags[stretch])


class _Pass:
    def __init__(self, file: Source, rate: int) -> None:
        self._file, self._rate, self._clock = file, rate, _Clock(_first_frame_time(file))
        self._blocks = self._decode()
        self._held, self._dropped = bytearray(), 0
        self.start = 0.0
        self.damage: str | None = None

    def _decode(self) -> Iterator[Samples]:
        with open_media(self._file, keep_log=False) as media:
            stream, is_empty = media.audio(), True
            for block in resampled(media, self._clock.follow(decoded_frames(media, stream)), self._rate):
                self.damage, is_empty = media.verdict(), False
                yield block
            if is_empty:
                raise media.nothing_decoded(stream)

    def samples(self, name: str, span: Span, cap: int | None) -> Samples:
        """Spans come in the order of their starts, and what lies before one is dropped."""
        self.start = span.start
        while True:
            first, stop = (round(min(self._clock.decoded_before(t), 2**32) * self._rate) for t in span)
            wanted = min(stop - first, cap or stop)
            surplus = min(max(0, first - self._dropped), len(self._held) // 4)
            del self._held[: 4 * surplus]
            self._dropped += surplus
            if self._dropped + len(self._held) // 4 > first + wanted:
                break
            limits.check_audio_length(name, len(self._held) / 4 / self._rate)
            block = next(self._blocks, None)
            if block is None:
                break
            self._held += block.data
        return np.frombuffer(self._held[: 4 * wanted], np.float32)


class AudioSpans:
    def __init__(self, file: Source) -> None:
        self._file = file
        self._paused: dict[int, _Pass] = {}

    def duration(self) -> float:
        clock = _Clock(None)
        with open_media(self._file) as media:
            stream = media.audio()
            if not sum(1 for _ in clock.follow(decoded_frames(media, stream))):
                raise media.nothing_decoded(stream)
        return clock.now

    def waveform(self, span: Span, sample_rate: int, max_seconds: float | None) -> Waveform:
        """Raises `NoAudioError` if the file has no sound there."""
        name = f"{self._file.name} [{span}]"
        cap = sample_cap(name, sample_rate, max_seconds)
        paused = self._paused.pop(sample_rate, None)  # so that a pass which raised is not taken up again
        current = paused if paused and paused.start <= span.start else _Pass(self._file, sample_rate)
        samples = current.samples(name, span, cap)
        self._paused[sample_rate] = current
        if not len(samples):
            raise NoAudioError(f"{name}: the audio track has no sound in this span. Check its start and end.")
        return checked_waveform(name, samples, sample_rate, current.damage)


def _first_frame_time(file: Source) -> float | None:
    with open_media(file, trust_header=True) as media:
        if not media.moving_pictures():
            return None
        stream = media.video()
        packets = islice(media.packets(stream), _PACKETS_BEFORE_THE_FIRST_FRAME)
        stamps = list(islice((p.pts for p in packets if p.pts is not None and not p.is_discard), 17))
        return float(min(stamps) * stream.time_base) if stamps and stream.time_base else None
