"""Forming batches: one model, context and mix of modalities each, and of like length."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from mveb_sdk.encoders import Context, Modality, Parts
from mveb_sdk.runner.feed import Ready
from mveb_sdk.runner.units import Unit

Lane = tuple[int, tuple[Modality, ...], Context]
_BATCHES_TO_CHOOSE_FROM = 4
_BYTES_WAITING = 512 << 20


def lane_of(unit: Unit) -> Lane:
    return unit.variant, unit.item.modalities, unit.context


def _length(parts: Parts) -> float:
    """Roughly in tokens, which is what padding costs."""
    frames = len(parts.video.frames) if parts.video else 0
    seconds = len(parts.audio.samples) / parts.audio.sample_rate if parts.audio else 0
    return 100 * frames + 25 * seconds + len(parts.text or "") / 4


class Batcher:
    def __init__(self, units: Iterable[Unit], batch_size: Callable[[Lane], int]) -> None:
        self._to_come = Counter(map(lane_of, units))
        self._batch_size = batch_size
        self._waiting: dict[Lane, list[Ready]] = {}
        self._waiting_bytes = 0

    def add(self, ready: Ready) -> Iterator[list[Ready]]:
        lane = lane_of(ready.unit)
        waiting = self._waiting.setdefault(lane, [])
        waiting.append(ready)
        self._waiting_bytes += ready.size
        self._to_come[lane] -= 1
        size = self._batch_size(lane)
        if not self._to_come[lane]:
            yield from self._drain(lane)
        elif len(waiting) >= size:
            waiting.sort(key=lambda item: _length(item.parts))
            lengths = [_length(item.parts) for item in waiting]
            spread, start = min(
                (lengths[i + size - 1] - lengths[i], i) for i in range(len(waiting) - size + 1)
            )
            is_crowded = (
                len(waiting) >= _BATCHES_TO_CHOOSE_FROM * size or self._waiting_bytes > _BYTES_WAITING
            )
            if spread == 0 or is_crowded:
                yield self._take(waiting, start, size)

    def rest(self) -> Iterator[list[Ready]]:
        """What still waits for batch-mates that failed or were no longer wanted."""
        for lane in self._waiting:
            yield from self._drain(lane)

    def _drain(self, lane: Lane) -> Iterator[list[Ready]]:
        waiting = self._waiting[lane]
        waiting.sort(key=lambda item: _length(item.parts))
        while waiting:
            yield self._take(waiting, 0, self._batch_size(lane))

    def _take(self, waiting: list[Ready], start: int, size: int) -> list[Ready]:
        batch = waiting[start : start + size]
        del waiting[start : start + size]
        self._waiting_bytes -= sum(item.size for item in batch)
        return batch
