"""Setting a run up and taking it down: its workers, store, ranks and borrowed models."""

import logging
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial

from mveb_sdk.errors import StorageError, UsageError
from mveb_sdk.media.decoder import Decoder
from mveb_sdk.media.decoders import get_decoder
from mveb_sdk.media.workers import Workers
from mveb_sdk.models.lookup import Model, pick_device
from mveb_sdk.runner.clock import Clock
from mveb_sdk.runner.encoding import Encoding
from mveb_sdk.runner.engine import Encode, Engine, Memory
from mveb_sdk.runner.live import borrowed
from mveb_sdk.runner.run import Run, TasksFailedError
from mveb_sdk.runner.settings import Settings
from mveb_sdk.runner.store import Store
from mveb_sdk.runner.variants import Variant, live_encoders
from mveb_sdk.tasks.task import Task

logger = logging.getLogger(__name__)


def run_session(
    variants: Sequence[Variant], tasks: Sequence[Task], settings: Settings, memory: Memory
) -> list[Run]:
    decoder = get_decoder(settings.decoder)
    _refuse_early(variants, tasks, settings)
    with ExitStack() as undo:
        if settings.devices:
            from mveb_sdk.runner.launch import local_ranks

            is_shared = len(settings.devices) > 1
            settings, *others = (settings.replace(device=d, distributed=is_shared) for d in settings.devices)
            if others:
                undo.enter_context(
                    local_ranks([partial(_take_part, variants, [], s, decoder, Memory()) for s in others])
                )
        runs = _take_part(variants, tasks, settings, decoder, memory)
    if any(run.failed for run in runs):
        raise TasksFailedError(runs)
    return runs


def _refuse_early(variants: Sequence[Variant], tasks: Sequence[Task], settings: Settings) -> None:
    """Whatever would otherwise end the run only after its downloads or its encoding."""
    subjects = dict.fromkeys(variant.subject for variant in variants)
    able = [subject for subject in subjects if not all(task.skip_reason(subject.spec) for task in tasks)]
    if not able:
        spec = variants[0].subject.spec
        reasons = " or ".join(dict.fromkeys(str(task.skip_reason(spec)) for task in tasks))
        raise UsageError(f"{spec.name} can run none of these tasks: {reasons}.")
    for subject in able:
        if isinstance(subject.model, Model):
            subject.model.check_loadable(settings.trust_remote_code)
    if settings.devices and (settings.device or settings.distributed):
        raise UsageError("--devices starts its own ranks, so it goes with neither --device nor torchrun.")
    for device in filter(None, (settings.device, *settings.devices)):
        pick_device(device)


def _require_writable(settings: Settings) -> None:
    if settings.output:
        try:
            settings.output.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=settings.output).close()
        except OSError as error:
            raise StorageError(f"Cannot write results to {settings.output}: {error.strerror}.") from None


def _take_part(
    variants: Sequence[Variant], tasks: Sequence[Task], settings: Settings, decoder: Decoder, memory: Memory
) -> list[Run]:
    with ExitStack() as undo:
        undo.enter_context(borrowed(live_encoders(variants)))
        workers = undo.enter_context(Workers(settings.worker_count, settings.decode_timeout))
        local = Encoding(variants, settings, decoder, workers, memory.inputs, Clock())
        if not settings.distributed:
            return _lead(local, local.outcomes, tasks, memory)

        from mveb_sdk.runner.distribution import encode_together, follow
        from mveb_sdk.runner.team import LEADER, Team

        team = undo.enter_context(Team())
        if team.rank != LEADER:
            return follow(team, local, tasks)
        runs = _lead(local, partial(encode_together, team, local, memory.data), tasks, memory)
        for rank in range(1, team.size):
            team.send(rank, runs)
        return runs


def _lead(local: Encoding, encode: Encode, tasks: Sequence[Task], memory: Memory) -> list[Run]:
    settings = local.settings
    _require_writable(settings)
    uses_store = settings.cache and any(variant.subject.identity for variant in local.variants)
    with closing(Store(settings.cache_dir if uses_store else None, settings.cache_limit_gb)) as store:
        runs = Engine(local, encode, store, memory).run(tasks)
    records = [result.record for run in runs for result in run.results.values()]
    for what, names in (
        ("Damaged files, of which only the whole part was used", {n for r in records for n in r.damaged}),
        ("Clips without sound", {n for r in records for n in r.no_audio}),
    ):
        if names:
            logger.warning("%s: %d, such as %s. The result files list them.", what, len(names), min(names))
    return runs
