"""The library's main entry points, `evaluate` and `evaluate_many`, and the steps of a run."""

import logging
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from math import inf
from pathlib import Path
from typing import Unpack

from mveb_sdk.data.cells import column_key
from mveb_sdk.embedders.feed import InputCache, SpillingTracks
from mveb_sdk.encoders import Encoder
from mveb_sdk.encoders.spec import one_or_several
from mveb_sdk.errors import StorageError, UsageError, unknown_name
from mveb_sdk.media.decoder import get_decoder
from mveb_sdk.models.model import Model
from mveb_sdk.runner.cost import replace_busy_timings
from mveb_sdk.runner.downloads import Downloads
from mveb_sdk.runner.earlier import adopt_earlier_result, refuse_other_data
from mveb_sdk.runner.experiments import Experiment, build_experiments, models_of, with_further_experiments
from mveb_sdk.runner.loading import Loader, TaskReader, is_new_on_hub
from mveb_sdk.runner.options import EvaluateManyOptions, EvaluateOptions, refuse_other_options
from mveb_sdk.runner.pipeline import KeptBetweenRuns, Pipeline, check_devices
from mveb_sdk.runner.plan import Job, Plan
from mveb_sdk.runner.run import Run, TasksFailedError
from mveb_sdk.runner.scoring import Scorer
from mveb_sdk.runner.settings import Settings, settings_per_checkpoint
from mveb_sdk.tasks.defining import as_asked
from mveb_sdk.tasks.task import Task
from mveb_sdk.wording import listed

_INPUT_BYTES_KEPT = 2e9
logger = logging.getLogger(__name__)
Tasks = str | Path | Task | Iterable[str | Path | Task]


def evaluate(
    model: str | Model | Encoder,
    tasks: Tasks,
    *,
    frames: int | None = None,
    **options: Unpack[EvaluateOptions],
) -> Run:
    """Score one model on some tasks, and return the run.

    Each distinct input is encoded once for all tasks. A task that needs a modality which the model lacks is
    skipped. Nothing is written but the cache, unless `output` is given. The script needs no main guard, and
    the call leaves no hook or setting behind in your process.

    Parameters
    ----------
    model
        A model's name as `get_model` takes it, what `get_model` returned, or a live `Encoder`. A live encoder
        runs on its own device and in its own precision.
    tasks
        A `Task`, the name of a task or a benchmark, or the path of a task file, or a list of these. For your
        own footage, pass what `folder_tasks` returns.
    frames
        The number of frames to take from each clip, in place of the model's own sampling.
    **options
        Any of the options below. Their type is `EvaluateOptions`.

    Other Parameters
    ----------------
    output
        The folder to write results and predictions to. A result that it already holds for the same model,
        data and settings is reused. By default nothing is written.
    checkpoint
        Fine-tuned weights for the named model: a file, a folder, or a Hub `id[@revision]`. `PATH#NAME` picks
        one set of weights from a file that holds several.
    trust_remote_code
        Whether the model may run Python code from its own repository. The default is `False`.
    fingerprint
        Your name for the present state of a model that is not pinned, such as a live one. Its vectors are
        kept in the cache only under a fingerprint, so change it whenever the vectors can change.
    step
        The training step that the weights come from. It is stored with the results, and puts them on a curve.
    protocol
        The rules of scoring. The default, `"own"`, is made for choosing a model on your data, and scores a
        public task as `"v1"` does. `"v1"` gives mteb's scores, and `"paper"` follows the MVEB paper's runs.
    split
        The split of your data to score, or `"all"`. By default it is the test split, or else the validation
        split.
    copies
        Which of your clips count as the same footage. With `"near"`, the default, re-encoded copies do. With
        `"exact"`, only equal bytes do.
    by
        Columns of your table to store with the predictions, so that `Results` can score each of their values.
    limit
        Run a smoke test on about this many items of each task. Its scores estimate nothing.
    within
        Estimate the full scores from a sample. The sample is large enough that the 95% interval of the tasks'
        mean reaches about this many points, of 100, to each side. It goes with neither `limit` nor `by`.
    seed
        The seed that draws the items of `limit` or `within`. The default is 42.
    skip_bad
        Whether to leave out files that cannot be read, where by default they fail their tasks. A public task
        that loses a file is not ranked.
    audio_seconds
        The most seconds of each clip's sound that the model gets, in place of its own limit.
    center
        Whether to score searches by text on your data a second time, with the mean query taken from each
        query. The default is `True`, and that run is `Run.centered`.
    display_aspect
        Whether to stretch non-square pixels as a player does. The default is `False`.
    decoder
        The video decoder: `"pyav"`, which is the default, `"decord"`, or the name of a plugin's.
    device
        The torch device to load the model on. The default is CUDA, else MPS, else the CPU.
    devices
        Several torch devices of this machine, such as `["cuda:0", "cuda:1"]`, which then share the work.
    distributed
        Whether to share the work among the ranks of the running `torch.distributed` group. Every rank must
        then make this call. The default is `False`.
    dtype
        The precision to load the model in: `"float32"`, `"bfloat16"` or `"float16"`. The default is the
        spec's.
    fast
        Whether a float32 model may compute in bfloat16 or TF32, if a trial on your inputs shows no harm. The
        default is `False`.
    batch_size
        How many inputs the model gets at once. The default comes from the spec.
    workers
        The number of processes that decode. The default is one for each core, up to 32. With 0, this process
        decodes, and no time limit applies.
    decode_timeout
        The seconds that one file may take to decode, in place of the built-in limit.
    cache
        Whether to store vectors, and to reuse stored ones. The default is `True`.
    cache_dir
        The cache's folder. The default is `$MVEB_CACHE_DIR`, or else `mveb-sdk` in the user's cache folder.
    cache_limit_gb
        The most gigabytes that stored vectors may take. The default is 20.
    disk_budget_gb
        The most gigabytes of fetched Hub media to hold at once. Media is then dropped after use. By default
        it is all kept.
    progress
        Whether to show progress on standard error. The default is `False`.

    Returns
    -------
    Run
        The scores, with the tasks that were skipped and what the work took.

    Raises
    ------
    UsageError
        If an argument is wrong, or the model can run none of the tasks. Options that give several runs, such
        as `dimensions`, need `evaluate_many`.
    StorageError
        If the output folder cannot be written to.
    TasksFailedError
        If a task failed. The other tasks finish first, and the error holds their scores in its `run`.

    Examples
    --------
    >>> import numpy as np
    >>> from mveb_sdk import ModelSpec, Sampling, evaluate
    >>> class MeanColour:
    ...     spec = ModelSpec(name="me/colour", modalities={"video"}, sampling=Sampling(num_frames=2))
    ...
    ...     def encode_video(self, clips, context):
    ...         return np.stack([clip.frames.mean(axis=(0, 1, 2)) for clip in clips])
    >>> run = evaluate(MeanColour(), "starter.classification.v", workers=0)
    >>> run.scores
    {'starter.classification.v': 0...}
    """
    unknown = options.keys() - EvaluateManyOptions.__annotations__.keys()
    refuse_other_options(unknown, EvaluateOptions, "evaluate")
    if isinstance(frames, Iterable) and not isinstance(frames, str):
        raise UsageError("Several frame counts give several runs, so pass them to evaluate_many.")
    settings, *other_checkpoints = settings_per_checkpoint(options)
    if other_checkpoints:
        raise UsageError("Several checkpoints give several runs, so pass them to evaluate_many.")
    if settings.adds_runs:
        raise UsageError("These options give several runs, so pass them to evaluate_many.")
    return _evaluate_checkpoints([model], tasks, [] if frames is None else [frames], [settings])[0]


def evaluate_many(
    models: Sequence[str | Model | Encoder],
    tasks: Tasks,
    *,
    frames: int | Sequence[int] = (),
    **options: Unpack[EvaluateManyOptions],
) -> list[Run]:
    """Score several models, or one model in several ways, and return a run for each.

    The runs share the decoding of each clip. Checkpoints are the exception: they take turns, so that only one
    is in memory. Pass the runs to `Results` to compare them.

    Parameters
    ----------
    models
        A list of models, each as `evaluate` takes one.
    tasks
        The tasks, as `evaluate` takes them.
    frames
        Frame counts. Each model gets a run with each of them, in place of its own sampling.
    **options
        The options of `evaluate`, and those below. Their type is `EvaluateManyOptions`.

    Other Parameters
    ----------------
    checkpoint
        One or more checkpoints of the only model, or a pattern such as `"out/checkpoint-*"`. Several take
        their steps from their names.
    audio_seconds
        One or more limits on the seconds of sound. A model that takes audio gets a run with each.
    outputs
        Further outputs of the model to score: names from its spec, patterns, or `"all"`.
    control
        Controls to add, which show what a score rests on: `"one-frame"`, `"shuffled"` or `"muted"`.
    dimensions
        Smaller vector sizes to score as well. A vector is cut to its first dimensions.
    precision
        Cheaper kinds of number to score the vectors in as well: `"float16"`, `"int8"` or `"binary"`.

    Returns
    -------
    list[Run]
        One run for each model and experiment. Those of the last four options have `is_side_run` set.

    Raises
    ------
    UsageError
        If an argument is wrong, or no model can run any of the tasks.
    StorageError
        If the output folder cannot be written to.
    TasksFailedError
        If a task failed. The other tasks finish first, and the error holds all the runs in its `runs`.

    Examples
    --------
    >>> from mveb_sdk import evaluate_many
    >>> runs = evaluate_many(["org/model"], "starter.zero-shot.v", frames=[1, 4], workers=0)
    >>> [run.experiment for run in runs]
    [{'num_frames': 1}, {'num_frames': 4}]
    """
    refuse_other_options(options, EvaluateManyOptions, "evaluate_many")
    if not isinstance(models, Collection) or isinstance(models, str) or not len(models):
        raise UsageError("Give a list of at least one model.")
    return _evaluate_checkpoints(models, tasks, frames, settings_per_checkpoint(options))


def _evaluate_checkpoints(
    models: Sequence[str | Model | Encoder],
    tasks: Tasks,
    frames: int | Sequence[int],
    checkpoint_settings: Sequence[Settings],
) -> list[Run]:
    """Evaluate the models with the settings of each checkpoint in turn. Raise if any task failed."""
    turns = [(build_experiments(models, frames, settings), settings) for settings in checkpoint_settings]
    resolved = resolve_tasks(tasks)
    # Checkpoints take turns, as in a training loop, so that only one is in memory.
    inputs = InputCache(inf, SpillingTracks(_INPUT_BYTES_KEPT, turns[0][1].cache_dir))
    kept = KeptBetweenRuns(inputs, data={}) if len(turns) > 1 else KeptBetweenRuns()
    runs = []
    for experiments, settings in turns:
        new_runs = run_experiments(experiments, resolved, settings, kept)
        has_failed = any(run.failed for run in new_runs)
        is_saved_over = has_failed and any(experiment.model.has_changed for experiment in experiments)
        if is_saved_over and not settings.distributed:
            logger.warning("The weights changed after they were hashed, so the run starts over.")
            new_runs = run_experiments(build_experiments(models, frames, settings), resolved, settings, kept)
        runs += new_runs
    inputs.tracks.clear()
    if any(run.failed for run in runs):
        raise TasksFailedError(runs)
    return runs


def run_experiments(
    experiments: Sequence[Experiment], tasks: Sequence[Task], settings: Settings, kept: KeptBetweenRuns
) -> list[Run]:
    """Run the experiments on the tasks, with one rank for each of `settings.devices`, and return the runs.

    The further experiments that `settings` asks for are added. A task that fails raises nothing here: it is
    in its run's `failed`.
    """
    tasks = as_asked(tasks, settings.protocol, settings.split, settings.copies)
    refuse_early(experiments, tasks, settings)
    experiments = with_further_experiments(experiments, tasks, settings)
    has_several_ranks = len(settings.devices) > 1
    rank_settings = [
        settings.replace(device=device, distributed=has_several_ranks) for device in settings.devices
    ]
    if not has_several_ranks:
        return _run_rank(experiments, tasks, next(iter(rank_settings), settings), kept)
    from mveb_sdk.runner.ranks import local_ranks

    followers = [
        partial(_run_rank, experiments, [], follower, KeptBetweenRuns()) for follower in rank_settings[1:]
    ]
    with local_ranks(followers):
        return _run_rank(experiments, tasks, rank_settings[0], kept)


def _run_rank(
    experiments: Sequence[Experiment], tasks: Sequence[Task], settings: Settings, kept: KeptBetweenRuns
) -> list[Run]:
    """Open a pipeline and do this rank's part: alone, as the leader or as a follower. Return the runs."""
    with Pipeline(models_of(experiments), settings, kept) as pipeline:
        if not pipeline.mailbox:
            return run_tasks(pipeline, experiments, tasks)
        from mveb_sdk.runner.ranks import RankSetup, follow

        if not pipeline.is_leader:
            return follow(pipeline.mailbox, pipeline, experiments)
        pipeline.mailbox.send_to_followers(RankSetup.of(pipeline, experiments))
        runs = run_tasks(pipeline, experiments, tasks)
        pipeline.mailbox.send_to_followers(runs)
        return runs


def run_tasks(pipeline: Pipeline, experiments: Sequence[Experiment], tasks: Sequence[Task]) -> list[Run]:
    """Load, check, embed, score and write the tasks, and return one run for each experiment.

    Whatever can fail cheaply comes before the work that its failure would waste.
    """
    _require_writable(pipeline.settings.output)
    reader = _reader_with_sample(pipeline, tasks)
    if reader.shares:  # a sample that has grown to the whole is the exact run
        experiments = [experiment.as_estimate(pipeline.settings) for experiment in experiments]
    runs = {experiment: experiment.new_run() for experiment in experiments}
    loader, plan = Loader(pipeline, reader, runs, tasks), Plan(pipeline)
    on_hub = [task for task in tasks if is_new_on_hub(task, pipeline.settings)]
    at_hand = [task for task in tasks if not is_new_on_hub(task, pipeline.settings)]

    plan.add(loader.read(at_hand))
    refuse_other_data([*plan.jobs, *loader.jobs(loader.waiting())], pipeline)
    _require_columns(pipeline.settings.by, plan.jobs)
    plan.check()

    loader.require_models(on_hub)
    plan.add(loader.read(on_hub))
    refuse_other_data([*plan.jobs, *loader.jobs(loader.waiting())] if on_hub else [], pipeline)
    plan.add(loader.take_cached())
    loader.require_models([each.task for each in loader.waiting()])

    with Downloads(loader.data_sets.values(), pipeline) as downloads, Scorer(pipeline) as scorer:
        _score_ready_jobs(pipeline, plan, scorer)
        for arrived in downloads:
            plan.add([job for data_set in arrived for job in loader.arrived(data_set)])
            _score_ready_jobs(pipeline, plan, scorer)
        scorer.wait()

    for run in runs.values():
        run.seconds = dict(pipeline.progress.seconds)
        run.fast_would_save = pipeline.local.seconds_that_fast_would_save
        run.bad_files = plan.bad_files
        run.sort_tasks([task.name for task in tasks])
    _warn_of_flawed_clips(runs.values())
    _warn_of_cut_texts(runs.values())
    if not pipeline.settings.is_in_training:
        _warn_of_busy_timings(runs.values())
    return _with_centred_attached(runs)


def _with_centred_attached(runs: Mapping[Experiment, Run]) -> list[Run]:
    """Return the runs that were asked for. A centred one is attached to the run before it instead."""
    asked_for: list[Run] = []
    for experiment, run in runs.items():
        if not experiment.is_centred:
            asked_for.append(run)
            continue
        asked_for[-1].centered = run if run.results else None
        for task in run.failed.keys() - asked_for[-1].failed.keys():
            logger.warning("Centring could not be tried on %s: %s", task, run.failed[task])
    return asked_for


def _reader_with_sample(pipeline: Pipeline, tasks: Sequence[Task]) -> TaskReader:
    """Return a reader of the tasks that has chosen any sample. A training loop chooses it only once."""
    settings, kept = pipeline.settings, pipeline.kept
    temporary = pipeline.temporary_media.name if pipeline.temporary_media else None
    reader = TaskReader(settings, pipeline.inspector, temporary)
    if kept.shares is None:
        with pipeline.progress.phase("loading data"):
            reader.choose_sample(tasks, pipeline.progress)
        kept.shares = reader.shares
    reader.shares = kept.shares
    return reader


def _score_ready_jobs(pipeline: Pipeline, plan: Plan, scorer: Scorer) -> None:
    """Embed, score and write each planned job, unless its result can be reused from the output folder."""
    plan.check()
    for job in list(plan.jobs):
        if adopt_earlier_result(job, pipeline):
            plan.remove(job)
    replace_busy_timings(plan, pipeline)
    with closing(plan.finished_jobs()) as jobs:
        for job in jobs:
            scorer.score(job, plan.embeddings)


def refuse_early(experiments: Sequence[Experiment], tasks: Sequence[Task], settings: Settings) -> None:
    """Raise now for unusable options or models, which would otherwise fail after downloads or encoding."""
    get_decoder(settings.decoder)
    if settings.by and all(task.revision(settings.protocol) for task in tasks):
        raise UsageError("--by names a column of a table on this machine, and these tasks are on the Hub.")
    accepted = [experiment for experiment in experiments if not experiment.refusal]
    models = [configured.model for configured in models_of(accepted).values()]
    able_models = [model for model in models if not all(task.skip_reason(model.spec) for task in tasks)]
    if not able_models:
        spec = models[0].spec
        reasons = " or ".join(dict.fromkeys(str(task.skip_reason(spec)) for task in tasks))
        raise UsageError(f"{spec.name} can run none of these tasks: {reasons}.")
    for model in able_models:
        if isinstance(model, Model):
            model.check_loadable(settings.trust_remote_code)
    if settings.devices and (settings.device or settings.distributed):
        raise UsageError("--devices starts its own ranks, so it goes with neither --device nor torchrun.")
    if settings.disk_budget_gb and settings.distributed:
        raise UsageError("--disk-budget-gb is for one machine. Use --devices instead of torchrun.")
    check_devices([settings.device] if settings.device else settings.devices)


def _require_columns(names: Sequence[str], jobs: Sequence[Job]) -> None:
    """Refuse a `by` column that no task's table has, or that spells a value in two ways."""
    if not names or not jobs:
        return
    tables = {job.task.name: job.data.source_rows for job in jobs}
    headers = {header for rows in tables.values() if rows for header in rows.headers}
    for name in names:
        if column_key(name) not in map(column_key, headers):
            hint = "`--by` takes a column of your own table that holds neither lists nor media."
            raise unknown_name("column", name, headers, hint)
    for rows in filter(None, tables.values()):
        rows.check_slices(names)


def _require_writable(output: Path | None) -> None:
    """Create the output folder, if one is given. Raises `StorageError` if it cannot be written to."""
    if output:
        try:
            output.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=output).close()
        except OSError as error:
            reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise StorageError(f"Cannot write results to {output}: {reason}. Name another folder.") from None


def _warn_of_flawed_clips(runs: Iterable[Run]) -> None:
    """Log one warning about all damaged files, and one about all clips without sound."""
    records = [result.record for run in runs for result in run.results.values()]
    damaged = {name for record in records for name in record.damaged}
    silent = {name for record in records for name in record.no_audio}
    for what, names in (
        ("Damaged files, of which only the whole part was used", damaged),
        ("Clips without sound", silent),
    ):
        if names:
            logger.warning(
                "%s: %d, such as %s. The prediction files list them.", what, len(names), min(names)
            )


def _warn_of_cut_texts(runs: Iterable[Run]) -> None:
    """Warn of each main run in which texts were too long for the model, naming the worst task."""
    for run in (run for run in runs if run.results and not run.is_side_run):
        worst = max(run.results.values(), key=lambda each: (each.record.texts_merged, each.record.texts_cut))
        if worst.record.texts_cut:
            logger.warning(
                "%s reads only %s tokens. In %s, texts that were cut: %d, of which %d became equal.",
                run.spec.name,
                run.spec.max_tokens or "the first",
                worst.task,
                worst.record.texts_cut,
                worst.record.texts_merged,
            )


def _warn_of_busy_timings(runs: Iterable[Run]) -> None:
    """Log one warning about all models that have a timing from a busy machine."""
    names = {
        run.spec.name
        for run in runs
        if any(result.record.cost.is_from_busy_machine for result in run.results.values())
    }
    if names:
        logger.warning(
            "The machine was busy while %s ran, so those times decide nothing. "
            "To replace them, evaluate again when it is quiet.",
            listed(sorted(names)),
        )


def resolve_tasks(tasks: Tasks) -> list[Task]:
    """Look up any names and paths among `tasks`, and return each task once.

    Raises `UsageError` if there is no task, or if two different tasks share a name.
    """
    by_name: dict[str, Task] = {}
    for task_or_name in one_or_several(tasks):
        for task in _look_up(task_or_name):
            known = by_name.setdefault(task.name.casefold(), task)
            if known is not task and known != task:
                raise UsageError(
                    f"Two different tasks are named {task.name!r}, so one result would overwrite the "
                    "other. Rename a folder or a task."
                )
    if not by_name:
        raise UsageError("No tasks were given.")
    return list(by_name.values())


def _look_up(task_or_name: object) -> list[Task]:
    """Return the tasks that a task, a name or a path stands for. Raises `UsageError` for any other type."""
    if isinstance(task_or_name, Task):
        return [task_or_name]
    if not isinstance(task_or_name, str | Path):
        raise UsageError(f"Give tasks, or the names of tasks and benchmarks, not {task_or_name!r:.80}.")
    from mveb_sdk.tasks.lookup import get_tasks  # a folder's run need not read the catalogue

    return get_tasks(str(task_or_name))
