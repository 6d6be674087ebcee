"""Running one loaded model on batches, and checking each vector as it arrives."""

import gc
import logging
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mveb_sdk.encoders import Encoder
from mveb_sdk.encoders.dispatch import as_matrix, call_encoder
from mveb_sdk.errors import ModelError
from mveb_sdk.runner.batching import Lane, lane_of
from mveb_sdk.runner.feed import Ready
from mveb_sdk.runner.units import Encoded, Failed, Finished, Outcome

logger = logging.getLogger(__name__)


def is_out_of_memory(error: BaseException | None) -> bool:
    if error is None:
        return False
    # Only CUDA has a type for it. MPS and the CPU allocator say it in a RuntimeError.
    says_so = any(words in str(error) for words in ("out of memory", "can't allocate memory"))
    return says_so or isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"


def release_memory() -> None:
    gc.collect()
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.empty_cache()


def _start_copy_to_host(output: Any) -> Callable[[], Any]:
    import torch

    on_host = output.detach().to("cpu", non_blocking=True)
    arrived = torch.cuda.current_stream(output.device).record_event()

    def wait() -> Any:
        arrived.synchronize()
        return on_host

    return wait


class Forward:
    def __init__(self, encoder: Encoder, device: str, batch_size: int) -> None:
        self._encoder, self._device = encoder, device
        self._name = encoder.spec.name
        self._batch_size = batch_size
        self._lowered: dict[Lane, int] = {}
        self._widths: dict[Lane, int] = {}
        self._in_flight: Iterator[Outcome] = iter(())

    def batch_size(self, lane: Lane) -> int:
        return self._lowered.get(lane, self._batch_size)

    def run(self, batch: list[Ready]) -> Iterator[Outcome]:
        """A GPU's vectors are collected one batch late, so that it computes while the next is copied."""
        started = time.perf_counter()
        try:
            output = call_encoder(self._encoder, [item.parts for item in batch], batch[0].unit.context)
        except Exception as error:
            logger.debug("%s raised", self._name, exc_info=True)
            reason, ran_out = f"{type(error).__name__}: {error}", is_out_of_memory(error)
        else:
            is_on_gpu = getattr(output, "is_cuda", False)
            fetch = _start_copy_to_host(output) if is_on_gpu else lambda: output
            current = self._collect(batch, fetch, time.perf_counter() - started)
            yield from self.finish()
            self._in_flight = current
            if not is_on_gpu:
                yield from self.finish()
            return
        # Outside the handler, whose traceback would keep the failed batch's tensors alive.
        yield from self._retry(batch, reason, ran_out)

    def finish(self) -> Iterator[Outcome]:
        yield from self._in_flight

    def _retry(self, batch: list[Ready], reason: str, ran_out: bool) -> Iterator[Outcome]:
        if len(batch) == 1:
            yield self._failure(batch, f"{self._name} raised {reason}")
            return
        lane, size = lane_of(batch[0].unit), 1  # one by one finds the item to blame
        if ran_out:
            release_memory()
            size = self._lowered[lane] = min(self.batch_size(lane), len(batch) // 2)
            logger.warning("%s ran out of memory; going on with batches of %d.", self._name, size)
        for start in range(0, len(batch), size):
            yield from self.run(batch[start : start + size])

    def _collect(self, batch: list[Ready], fetch: Callable[[], Any], seconds: float) -> Iterator[Outcome]:
        started = time.perf_counter()
        lane = lane_of(batch[0].unit)
        try:
            matrix = as_matrix(fetch(), len(batch), self._encoder.spec)
            if (width := self._widths.setdefault(lane, matrix.shape[1])) != matrix.shape[1]:
                raise ModelError(f"{self._name} returned shape {matrix.shape} after vectors of size {width}")
        except ModelError as error:
            yield self._failure(batch, str(error))
            return
        share = (seconds + time.perf_counter() - started) / len(batch)
        vectors, broken = {}, []
        for item, vector in zip(batch, matrix, strict=True):
            if np.isfinite(vector).all():
                vectors[item.unit.key] = Encoded(vector, item.notes, self._device, share, item.waited)
            else:
                value = "NaN" if np.isnan(vector).any() else "infinity"
                broken.append(self._failure([item], f"{self._name} returned {value}"))
        yield Finished(batch[0].unit.variant, vectors)
        yield from broken

    @staticmethod
    def _failure(batch: list[Ready], what: str) -> Failed:
        where = batch[0].unit.item if len(batch) == 1 else f"a batch that starts with {batch[0].unit.item}"
        return Failed([item.unit.key for item in batch], f"{what}, for {where}")
