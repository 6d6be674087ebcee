"""The library's main entry."""

import logging
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path
from typing import Unpack

from mveb_sdk.copies.inspector import Inspector
from mveb_sdk.embedders.cache import CachedEmbedder
from mveb_sdk.embedders.embedder import Embedder
from mveb_sdk.embedders.feed import InputCache, SpillingTracks
from mveb_sdk.embedders.local import LocalEmbedder, Track
from mveb_sdk.embedders.one_pass import OnePassEmbedder
from mveb_sdk.embedders.requests import RequestBuilder
from mveb_sdk.embedders.store import Store
from mveb_sdk.encoders import Encoder
from mveb_sdk.errors import StorageError, UsageError
from mveb_sdk.external.routing import RoutingEmbedder
from mveb_sdk.media.decoder import get_decoder
from mveb_sdk.media.scanner import FactStore
from mveb_sdk.media.workers import Workers
from mveb_sdk.models.file_digests import digests_kept_in
from mveb_sdk.models.live.borrowing import borrowed
from mveb_sdk.models.model import Model
from mveb_sdk.models.state import state_digest
from mveb_sdk.progress import Progress
from mveb_sdk.runner.devices import as_current_device, check_devices
from mveb_sdk.runner.downloads import Downloads
from mveb_sdk.runner.earlier import adopt_earlier_result, refuse_other_data
from mveb_sdk.runner.loading import Loader
from mveb_sdk.runner.plan import Plan
from mveb_sdk.runner.run import Run, TasksFailedError
from mveb_sdk.runner.scoring import Scorer
from mveb_sdk.runner.settings import Options, Settings, settings_per_checkpoint
from mveb_sdk.runner.variants import Variant, build_variants, live_encoders, models_of, with_experiments
from mveb_sdk.tasks.task import Task, TaskData

_INPUT_BYTES_KEPT = 2e9
logger = logging.getLogger(__name__)
Tasks = str | Path | Task | Iterable[str | Path | Task]


@dataclass
class KeptBetweenRuns:
    """What a training loop need not read again at its next evaluation. Never vectors."""

    inputs: InputCache = field(default_factory=InputCache)
    digests: dict[str, str] = field(default_factory=dict)
    readable: set[Track] = field(default_factory=set)
    data: dict[str, TaskData] | None = None
    """`None` lets each task's data go once it is scored."""


def evaluate(
    model: str | Encoder, tasks: Tasks, *, frames: int | None = None, **options: Unpack[Options]
) -> Run:
    """Score a registered model's name, or a live encoder, on tasks, benchmarks or task files.

    Tasks that the model's input surface cannot serve are skipped. If a task fails, the others
    still run, and `TasksFailedError` is raised at the end.
    """
    if len(settings_per_checkpoint(options)) > 1:
        raise UsageError("Several checkpoints give several runs, so pass them to evaluate_many.")
    if settings_per_checkpoint(options)[0].adds_runs:
        raise UsageError("These options give several runs, so pass them to evaluate_many.")
    return evaluate_many([model], tasks, frames=[] if frames is None else [frames], **options)[0]


def evaluate_many(
    models: Sequence[str | Encoder], tasks: Tasks, *, frames: Sequence[int] = (), **options: Unpack[Options]
) -> list[Run]:
    """One run for each model, checkpoint, output and swept setting. All but checkpoints share each decode."""
    if not models or isinstance(models, str):
        raise UsageError("Give a list of at least one model.")
    turns = [(build_variants(models, frames, each), each) for each in settings_per_checkpoint(options)]
    resolved, runs = resolve_tasks(tasks), []
    # Checkpoints take turns, as in a training loop, so that only one is in memory.
    inputs = InputCache(inf, SpillingTracks(_INPUT_BYTES_KEPT, turns[0][1].cache_dir))
    kept = KeptBetweenRuns(inputs, data={}) if len(turns) > 1 else KeptBetweenRuns()
    for variants, settings in turns:
        own = _runs_of(variants, resolved, settings, kept)
        is_saved_over = any(run.failed for run in own) and any(v.model.has_changed for v in variants)
        if is_saved_over and not settings.distributed:
            logger.warning("The weights changed after they were hashed, so the run starts over.")
            own = _runs_of(build_variants(models, frames, settings), resolved, settings, kept)
        runs += own
    inputs.tracks.clear()
    if any(run.failed for run in runs):
        raise TasksFailedError(runs)
    return runs


def _runs_of(
    variants: Sequence[Variant], tasks: Sequence[Task], settings: Settings, kept: KeptBetweenRuns
) -> list[Run]:
    try:
        return evaluate_variants(variants, tasks, settings, kept)
    except TasksFailedError as error:
        return error.runs


def evaluate_variants(
    variants: Sequence[Variant], tasks: Sequence[Task], settings: Settings, kept: KeptBetweenRuns
) -> list[Run]:
    _refuse_early(variants, tasks, settings)
    variants = with_experiments(variants, tasks, settings)
    with ExitStack() as undo:
        if settings.devices:
            is_shared = len(settings.devices) > 1
            settings, *others = (settings.replace(device=d, distributed=is_shared) for d in settings.devices)
            if others:
                from mveb_sdk.runner.ranks import local_ranks

                followers = [partial(_run_rank, variants, [], s, KeptBetweenRuns()) for s in others]
                undo.enter_context(local_ranks(followers))
        runs = _run_rank(variants, tasks, settings, kept)
    if any(run.failed for run in runs):
        raise TasksFailedError(runs)
    return runs


def _run_rank(
    variants: Sequence[Variant], tasks: Sequence[Task], settings: Settings, kept: KeptBetweenRuns
) -> list[Run]:
    """Plan and check the tasks at hand. Embed, score and write them while the others' data is fetched."""
    models, decoder, progress = (
        models_of(variants),
        get_decoder(settings.decoder),
        Progress(settings.progress),
    )
    with ExitStack() as undo:
        undo.enter_context(as_current_device(settings.device))
        call = undo.enter_context(borrowed(live_encoders(variants), settings.distributed))
        workers = undo.enter_context(Workers(settings.worker_count, settings.decode_timeout))
        facts = undo.enter_context(closing(FactStore(settings.cache_dir if settings.cache else None)))
        inspector, mailbox = Inspector(workers, facts, progress.bar), None
        local = LocalEmbedder(
            models, decoder, workers, progress, settings.device, settings.trust_remote_code,
            kept.inputs, kept.readable, call,
        )  # fmt: skip
        embedder: Embedder = local
        if settings.distributed:
            from mveb_sdk.embedders.sharded import LEADER, Mailbox, ShardedEmbedder
            from mveb_sdk.runner.ranks import RankSetup, follow

            mailbox = undo.enter_context(Mailbox())
            if mailbox.rank != LEADER:
                return follow(mailbox, embedder, variants, tasks, settings, inspector)
            mailbox.send_to_followers(RankSetup.of(variants, settings))
            embedder = ShardedEmbedder(embedder, mailbox, progress)
        embedder = router = RoutingEmbedder(embedder, local, inspector, settings.skip_bad, undo)
        inspector = router.inspector
        _require_writable(settings.output)
        cached = {name: model for name, model in models.items() if settings.cache and model.identity}
        store = Store(settings.cache_dir if cached else None, settings.cache_limit_gb)
        undo.enter_context(digests_kept_in(undo.enter_context(closing(store))))
        cache = CachedEmbedder(OnePassEmbedder(embedder), store, cached, progress)

        runs = {variant: variant.new_run() for variant in variants}
        builder = RequestBuilder(decoder, store, kept.digests, progress, router.recorded_digest)
        plan = Plan(cache, builder, settings, progress)
        loader = Loader(runs, settings, inspector, progress, kept.data)
        jobs, stages = loader.at_hand(tasks, lambda jobs: cache.holds(plan.requests_of(jobs)))
        plan.add(jobs)
        del jobs  # each job's data goes once it is scored
        refuse_other_data(plan.jobs, builder.hashed, settings)
        _adopt_earlier_results(plan, builder, store, settings)
        plan.check()
        loader.give_up(stages, local.load(loader.waiting_models(stages)))
        refuse_other_data(loader.annotate(stages), builder.hashed, settings)
        downloads = undo.enter_context(Downloads(stages, settings, progress))
        for model in models.values() if settings.output else ():
            if not isinstance(model.model, Model):
                model.state = state_digest(model.model, call)
        # A live encoder's calls change global state, such as the warning filters, and so does scoring.
        overlaps = bool(workers.count) and not live_encoders(variants)
        scorer = undo.enter_context(Scorer(builder, decoder, settings, progress, overlaps))
        _work_off(plan, scorer)
        for arrived in downloads:
            plan.add([job for stage in arrived for job in loader.arrived(stage)])
            _adopt_earlier_results(plan, builder, store, settings)
            plan.check()
            _work_off(plan, scorer)
        scorer.wait()

        for run in runs.values():
            run.seconds, run.bad_files = dict(progress.seconds), plan.bad_files
            run.sort_tasks([task.name for task in tasks])
        _warn_of_flawed_clips(runs.values())
        if mailbox:
            mailbox.send_to_followers(list(runs.values()))
        return list(runs.values())


def _adopt_earlier_results(plan: Plan, builder: RequestBuilder, store: Store, settings: Settings) -> None:
    if settings.checkpoint and settings.step is not None:
        for job in [job for job in plan.jobs if adopt_earlier_result(job, builder.hashed, store, settings)]:
            plan.remove(job)


def _work_off(plan: Plan, scorer: Scorer) -> None:
    with closing(plan.finished_jobs()) as jobs:
        for job in jobs:
            scorer.score(job, plan.embeddings)


def _refuse_early(variants: Sequence[Variant], tasks: Sequence[Task], settings: Settings) -> None:
    """Whatever would otherwise end the run only after its downloads or its encoding."""
    get_decoder(settings.decoder)
    models = [configured.model for configured in models_of(variants).values()]
    if not (able := [model for model in models if not all(task.skip_reason(model.spec) for task in tasks)]):
        spec = models[0].spec
        reasons = " or ".join(dict.fromkeys(str(task.skip_reason(spec)) for task in tasks))
        raise UsageError(f"{spec.name} can run none of these tasks: {reasons}.")
    for model in able:
        if isinstance(model, Model):
            model.check_loadable(settings.trust_remote_code)
    if settings.devices and (settings.device or settings.distributed):
        raise UsageError("--devices starts its own ranks, so it goes with neither --device nor torchrun.")
    if settings.disk_budget_gb and settings.distributed:
        raise UsageError("--disk-budget-gb is for one machine. Use --devices instead of torchrun.")
    check_devices([settings.device] if settings.device else settings.devices)


def _require_writable(output: Path | None) -> None:
    if output:
        try:
            output.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=output).close()
        except OSError as error:
            raise StorageError(f"Cannot write results to {output}: {error.strerror}.") from None


def _warn_of_flawed_clips(runs: Iterable[Run]) -> None:
    records = [result.record for run in runs for result in run.results.values()]
    for what, names in (
        ("Damaged files, of which only the whole part was used", {n for r in records for n in r.damaged}),
        ("Clips without sound", {n for r in records for n in r.no_audio}),
    ):
        if names:
            logger.warning("%s: %d, such as %s. The result files list them.", what, len(names), min(names))


def resolve_tasks(tasks: Tasks) -> list[Task]:
    """Names looked up, and each task once."""
    by_name: dict[str, Task] = {}
    for given in tasks if isinstance(tasks, Iterable) and not isinstance(tasks, str) else [tasks]:
        for task in _look_up(given):
            known = by_name.setdefault(task.name.casefold(), task)
            if known is not task and known != task:
                raise UsageError(
                    f"Two different tasks are named {task.name!r}, so one result would overwrite the "
                    "other. Rename a folder or a task."
                )
    if not by_name:
        raise UsageError("No tasks were given.")
    return list(by_name.values())


def _look_up(given: object) -> list[Task]:
    if isinstance(given, Task):
        return [given]
    if not isinstance(given, str | Path):
        raise UsageError(f"Give tasks, or the names of tasks and benchmarks, not {given!r:.80}.")
    from mveb_sdk.tasks.lookup import get_tasks  # a folder's run need not read the catalogue

    return get_tasks(str(given))
