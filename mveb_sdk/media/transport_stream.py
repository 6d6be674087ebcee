"""Damage in an MPEG transport stream, whose demuxer drops broken packets without a word."""

from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

_SYNC = 0x47
_DISCONTINUITY, _RANDOM_ACCESS = 0x80, 0x40
_PACKET_BYTES = (188, 192, 204)
_PACKETS_PER_READ = 2**14


def _grid(head: bytes) -> tuple[int, int] | None:
    """Where the first packet starts, and how far apart they are."""
    for start in range(max(_PACKET_BYTES)):
        for step in _PACKET_BYTES:
            if set(head[start::step][:5]) == {_SYNC}:
                return start, step
    return None


def ends_inside_packet(head: bytes, size: int) -> bool:
    start, step = _grid(head) or (0, 188)
    return (size - start) % step not in (0, 188)  # M2TS puts its 4 extra bytes before each packet


def has_lost_packets(file: BinaryIO, stream_id: int) -> bool:
    """Whether the packets leave their grid, or the stream's counter skips."""
    file.seek(0)
    start, step = _grid(file.read(2048)) or (0, 188)
    file.seek(start)
    last: NDArray[np.uint8] = np.empty((0, 6), np.uint8)
    while len(data := file.read(step * _PACKETS_PER_READ)) >= step:
        headers = np.frombuffer(data, np.uint8, len(data) // step * step).reshape(-1, step)[:, :6]
        if (headers[:, 0] != _SYNC).any():
            return True
        ids = (headers[:, 1].astype(int) & 0x1F) << 8 | headers[:, 2]
        has_payload = headers[:, 3] & 0x10 > 0
        ours = np.concatenate([last, headers[(ids == stream_id) & has_payload]])
        counters, after = ours[:, 3] & 0x0F, ours[1:]
        skips = np.diff(counters) & 0x0F > 1
        flags = np.where((after[:, 3] & 0x20 > 0) & (after[:, 4] > 0), after[:, 5], 0)
        announced = flags & _DISCONTINUITY > 0
        starts_joined_file = (flags & _RANDOM_ACCESS > 0) & (counters[1:] == 0)
        if (skips & ~announced & ~starts_joined_file).any():
            return True
        last = ours[-1:]
    return False
