"""Scoring and writing one job while the model goes on with the next."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self

from mveb_sdk.embedders.progress import Progress
from mveb_sdk.embedders.requests import RequestBuilder
from mveb_sdk.media.decoder import Decoder
from mveb_sdk.runner.plan import Job
from mveb_sdk.runner.scoring import Embeddings, score_and_write
from mveb_sdk.runner.settings import Settings

_MOST_WAITING = 4
"""Each holds its vectors."""
_BUSY_SHARE = 0.75


class Scorer:
    def __init__(
        self,
        builder: RequestBuilder,
        decoder: Decoder,
        settings: Settings,
        progress: Progress,
        overlaps: bool,
    ) -> None:
        self._builder, self._decoder, self._settings, self._progress = builder, decoder, settings, progress
        self._thread = ThreadPoolExecutor(1, "mveb-scoring") if overlaps else None
        self._waiting: list[Future[None]] = []
        self._started, self._cpu_before = time.perf_counter(), time.process_time()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._thread:
            self._thread.shutdown(cancel_futures=True)

    def score(self, job: Job, embeddings: Embeddings) -> None:
        if not self._thread or self._are_cores_busy():
            self.wait()
            with self._progress.phase("scoring"):
                score_and_write(job, embeddings, self._builder.hashed, self._decoder, self._settings)
            return
        self.wait(_MOST_WAITING - 1)
        with suppress(Exception):  # scoring meets it too
            _ = job.variant.model.weights  # settled here, before the model goes on
        vectors = {key: embeddings[key] for key in job.needed_keys()}
        hashed = dict(self._builder.hashed)
        call = self._thread.submit(score_and_write, job, vectors, hashed, self._decoder, self._settings)
        self._waiting.append(call)

    def _are_cores_busy(self) -> bool:
        """As under a model on the CPU, whose threads all wait for the one that scoring displaces."""
        from joblib import cpu_count

        cores_used = (time.process_time() - self._cpu_before) / (time.perf_counter() - self._started)
        return bool(cores_used > _BUSY_SHARE * cpu_count())

    def wait(self, until_left: int = 0) -> None:
        with self._progress.phase("scoring"):
            while len(self._waiting) > until_left:
                self._waiting.pop(0).result()
