"""From a job's vectors to its result, written while the model goes on with the next."""

import math
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self

import numpy as np

from mveb_sdk.embedders.embedder import Embedding, Key
from mveb_sdk.embedders.requests import RequestBuilder
from mveb_sdk.encoders import ModelSpec
from mveb_sdk.encoders.dispatch import Matrix, fuse
from mveb_sdk.errors import DataError, ModelError
from mveb_sdk.families.problem import Scored
from mveb_sdk.media.decoder import Decoder
from mveb_sdk.media.source import Source
from mveb_sdk.progress import Progress
from mveb_sdk.results.record import Entry, Record, Scale, TaskResult
from mveb_sdk.results.writing import write_result
from mveb_sdk.runner.chance import chance_of
from mveb_sdk.runner.collapse import share_alike, similarities_tie, tells_classes_apart
from mveb_sdk.runner.earlier import data_places, data_revision, origin_of
from mveb_sdk.runner.plan import Job, Side, reason_for
from mveb_sdk.runner.settings import Settings
from mveb_sdk.runner.sizes import CannotShrinkError

_ROUNDING_NOISE = 1e-6
Embeddings = Mapping[Key, Embedding]
_MOST_WAITING = 4
"""Each holds its vectors."""
_BUSY_SHARE = 0.75


def score_and_write(
    job: Job, vectors: Embeddings, hashed: Mapping[Source, Source], decoder: Decoder, settings: Settings
) -> None:
    """Leaves the job's run with the task's result, or with the reason why there is none."""
    run, name = job.run, job.task.name
    try:
        result = _result(job, vectors, hashed, decoder, settings)
        if settings.output:
            run.files[name] = write_result(settings.output, result, hashed.values())
        run.results[name] = result
    except CannotShrinkError as reason:
        run.skipped[name] = str(reason)
    except Exception as error:
        run.failed[name] = reason_for(error)


def _result(
    job: Job, vectors: Embeddings, hashed: Mapping[Source, Source], decoder: Decoder, settings: Settings
) -> TaskResult:
    task, variant, model = job.task, job.variant, job.variant.model
    started = time.perf_counter()
    entries, dimensions = _score(job, model.spec, vectors)
    used = [vectors[key] for key in job.needed_keys()]
    # Each vector carries its cost, so the time is that of the task alone, whatever was shared or cached.
    seconds = {
        "data": job.load_seconds,
        "feed": sum(embedding.feed_seconds for embedding in used),
        "model": sum(embedding.model_seconds for embedding in used),
        "scoring": time.perf_counter() - started,
    }
    counts: dict[str, int] = {}
    for _, sides in job.problems:
        for name, side in sides.items():
            counts[name] = counts.get(name, 0) + len(side.items)
    damaged, no_audio = _damaged_and_silent(job, vectors)
    record = Record(
        protocol=settings.protocol,
        family=task.family,
        category=task.category,
        main_score=task.main_score,
        scale=Scale.of(task.metric),
        task_version=task.version,
        suite=task.suite,
        definition=task.definition_digest(settings.protocol),
        data_places=data_places(job, hashed, settings),
        data_view=origin_of(job, settings).view,
        weights=model.weights,
        fingerprint=model.fingerprint,
        dimensions=dimensions,
        is_side_run=variant.is_side_run,
        without_audio=task.without_audio,
        training_run=variant.training_run,
        paradigm=model.spec.paradigm,
        sampling=variant.sampling,
        decoder=decoder.name,
        dtype=model.dtype,
        devices=sorted({embedding.device for embedding in used}),
        batch_size=model.batch_size,
        versions={**model.versions, "decoder": decoder.version},
        items=counts,
        seconds=seconds,
        limit=settings.limit,
        seed=settings.seed if settings.limit else None,
        damaged=damaged,
        no_audio=no_audio,
        left_out=sorted(job.left_out),
        notes=list(dict.fromkeys(entry.scored.note for entry in entries if entry.scored.note)),
        comparable=not (settings.limit or job.left_out),
    )
    experiment = {**variant.experiment, **task.settings, **({"skip_bad": True} if job.left_out else {})}
    revision = data_revision(job, hashed)
    record.chance = chance_of(job, revision, settings)
    return TaskResult(task.name, model.spec, experiment, revision, entries, record, sum(seconds.values()))


def _score(job: Job, spec: ModelSpec, vectors: Embeddings) -> tuple[list[Entry], int]:
    """The scores, and the size of the vectors."""
    task, entries, width = job.task, [], 0
    for problem, sides in job.problems:
        matrices = {name: _assemble(side, spec, vectors) for name, side in sides.items()}
        if len({matrix.shape[1] for matrix in matrices.values()}) > 1:
            sizes = " and ".join(
                f"{matrices[name].shape[1]} for {side.items[0]}" for name, side in sides.items()
            )
            raise ModelError(f"{spec.name} returned vectors of size {sizes}, which cannot be compared")
        stored, similarity = job.variant.size.applied(matrices, spec.similarity)
        scored = problem.score(stored, similarity, task.main_score)
        score = scored.metrics.get(task.main_score)
        if not isinstance(score, int | float) or not math.isfinite(score):
            raise DataError(f"its main score {task.main_score!r} came out as {score}")
        _refuse_collapse(sides, spec, vectors, scored)
        if similarities_tie(problem, matrices, spec.similarity):
            raise ModelError(
                f"{spec.name} finds nearly every query equally similar to all that it ranks, so the order of "
                "the rows would decide the score. Are both sides' vectors in one space?"
            )
        if job.variant.size.settings and similarities_tie(problem, stored, similarity):
            raise CannotShrinkError("at this size nearly all similarities tie")
        width = next(iter(stored.values())).shape[1]
        entries.append(Entry(problem.split, problem.subset, task.subsets[problem.subset], scored))
    return entries, width


def _refuse_collapse(sides: Mapping[str, Side], spec: ModelSpec, vectors: Embeddings, scored: Scored) -> None:
    """Each modality is judged alone, and files that decode alike count once."""
    for side in sides.values():
        by_name: dict[str, list[Key]] = {}
        for item, keys in zip(side.items, side.keys, strict=True):
            names = item.modalities if len(keys) > 1 else ["+".join(item.modalities)]
            for name, key in zip(names, keys, strict=True):
                by_name.setdefault(name, []).append(key)
        for name, own in by_name.items():
            contents = [key if "text" in name else vectors[key].facts.checksums or key for key in own]
            share = share_alike([vectors[key].vector for key in own], contents)
            if share and (name == "text" or not tells_classes_apart(scored)):
                raise ModelError(
                    f"{spec.name} returned one and the same vector for {share:.0%} of the different {name} "
                    "inputs, so ties would decide the score. It may have collapsed in training"
                )


def _assemble(side: Side, spec: ModelSpec, vectors: Embeddings) -> Matrix:
    rows_by_mix: dict[tuple[str, ...], list[int]] = {}
    for row, item in enumerate(side.items):
        rows_by_mix.setdefault(item.modalities, []).append(row)
    blocks = [_fused(side, rows, spec, vectors) for rows in rows_by_mix.values()]
    if len(blocks) == 1:
        return blocks[0]
    return _stack(blocks, spec)[np.argsort(np.concatenate(list(rows_by_mix.values())))]


def _fused(side: Side, rows: list[int], spec: ModelSpec, vectors: Embeddings) -> Matrix:
    """The vectors of items that have the same modalities."""
    first = side.items[rows[0]]
    columns = list(zip(*(side.keys[row] for row in rows), strict=True))
    parts = [_stack([vectors[key].vector for key in keys], spec) for keys in columns]
    names = first.modalities if len(parts) > 1 else ["+".join(first.modalities)]
    constant = [_is_constant(part) for part in parts]
    for name, keys, is_constant in zip(names, columns, constant, strict=True):
        if not is_constant or (count := len(set(keys))) == 1:
            continue
        # Clips may rightly share one sound track or one picture, as long as the rest tells them apart.
        contents = {checksum for key in keys for checksum in vectors[key].facts.checksums}
        if len(contents) != 1 or all(constant):
            cause = "Their media decodes alike" if len(contents) == 1 else "It may not be reading them"
            raise ModelError(
                f"{spec.name} returned one and the same vector for all {count} different {name} inputs, "
                f"such as {first}. {cause}"
            )
    return fuse(spec, parts)


def _stack(blocks: list[Matrix], spec: ModelSpec) -> Matrix:
    """Of vectors or of matrices."""
    if len(widths := {block.shape[-1] for block in blocks}) > 1:
        raise ModelError(f"{spec.name} returned vectors of several sizes: {sorted(widths)}")
    return np.concatenate(blocks).reshape(-1, widths.pop())


def _is_constant(matrix: Matrix) -> bool:
    return bool(np.ptp(matrix, axis=0).max() <= _ROUNDING_NOISE * np.abs(matrix[0]).max())


def _damaged_and_silent(job: Job, vectors: Embeddings) -> tuple[list[str], list[str]]:
    damaged, no_audio = set(), set()
    for side in job.sides():
        if any(item.audio for item in side.items):  # a data set's row may lack its audio cell
            no_audio |= {item.video.name for item in side.items if item.video and not item.audio}
        for item, keys in zip(side.items, side.keys, strict=True):
            for facts in (vectors[key].facts for key in keys):
                damaged |= {item.media[modality].name for modality in facts.damaged}
                no_audio |= {item.audio.name} if item.audio and facts.no_audio else set()
    return sorted(damaged), sorted(no_audio)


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
