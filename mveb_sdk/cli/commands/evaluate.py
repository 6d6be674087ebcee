"""`mveb-sdk evaluate`."""

import logging
import os
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from mveb_sdk.cli.options import (
    CACHE,
    EXPERIMENTS,
    MEDIA,
    MODEL,
    PRINTING,
    SPEED,
    TASKS,
    Keywords,
    option,
    reading_options,
    running_options,
    tasks_of_folders,
    with_groups,
)
from mveb_sdk.encoders import DType, ProtocolName
from mveb_sdk.errors import UsageError

if TYPE_CHECKING:
    from mveb_sdk.tasks.task import Task


@with_groups(reading=reading_options, running=running_options)
def command(
    model: Annotated[
        list[str], typer.Option(help="Score this model, file of vectors or ranking. Repeat it to compare.")
    ],
    data: Annotated[
        list[Path] | None, typer.Option(help="Use the tasks that this folder of clips gives.")
    ] = None,
    benchmark: Annotated[
        list[str] | None, typer.Option(help="Use this benchmark, such as mveb or starter.")
    ] = None,
    task: Annotated[list[str] | None, typer.Option(help="Use this task or task file.")] = None,
    only: Annotated[list[str] | None, option(TASKS, "Keep the tasks that match, such as '*.v'.")] = None,
    split: Annotated[str | None, option(TASKS, "Score this split, or all, in place of test or val.")] = None,
    copies: Annotated[
        Literal["near", "exact"] | None, option(TASKS, "With exact, only equal bytes are copies.")
    ] = None,
    by: Annotated[
        list[str] | None,
        option(TASKS, "Store this column with the predictions, and score each of its values."),
    ] = None,
    output: Annotated[Path, typer.Option(help="Write the results to this folder.")] = Path("out"),
    checkpoint: Annotated[
        list[str] | None, option(MODEL, "Load fine-tuned weights from a path, a pattern or a Hub id.")
    ] = None,
    more_checkpoints: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    protocol: Annotated[
        ProtocolName,
        option(TASKS, "With v1, score your data as mteb does. With paper, as the paper did."),
    ] = "own",
    frames: Annotated[str | None, option(MEDIA, "Run with each of these frame counts, as in 1,8,16.")] = None,
    audio_seconds: Annotated[
        list[str] | None, option(MEDIA, "Run with each of these caps on the sound, as in 2,10.")
    ] = None,
    outputs: Annotated[
        list[str] | None, option(EXPERIMENTS, "Score these outputs too: names, patterns or all.")
    ] = None,
    control: Annotated[
        list[str] | None, option(EXPERIMENTS, "Add any of the controls one-frame, shuffled and muted.")
    ] = None,
    dimensions: Annotated[
        list[str] | None, option(EXPERIMENTS, "Score vectors cut to these sizes too, as in 64,256.")
    ] = None,
    precision: Annotated[
        list[str] | None, option(EXPERIMENTS, "Score vectors in float16, int8 or binary too.")
    ] = None,
    center: Annotated[bool, option(EXPERIMENTS, "Score searches by text with centred queries too.")] = True,
    display_aspect: Annotated[bool, option(MEDIA, "Stretch non-square pixels.", "--display-aspect")] = False,
    decoder: Annotated[str, option(MEDIA, "Decode with pyav, decord or a plugin's decoder.")] = "pyav",
    dtype: Annotated[DType | None, option(MODEL, "Load the model in this precision.")] = None,
    limit: Annotated[
        int | None, typer.Option(help="Run a smoke test on about this many items. It estimates nothing.")
    ] = None,
    within: Annotated[
        float | None,
        typer.Option(
            help="Estimate the scores from a sample, with their mean to within about this many points."
        ),
    ] = None,
    seed: Annotated[int, option(TASKS, "Draw the items of --within or --limit with this seed.")] = 42,
    skip_bad: Annotated[
        bool, option(TASKS, "Leave bad files out. A public task is then not ranked.", "--skip-bad")
    ] = False,
    devices: Annotated[
        str | None, option(SPEED, "Share the work among these devices, as in 0,1,2,3.")
    ] = None,
    disk_budget_gb: Annotated[
        float | None, option(CACHE, "Keep fetched media within this size, by dropping it after use.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would run, and fetch no media.")
    ] = False,
    details: Annotated[
        bool, option(PRINTING, "Print each run's table and each use's verdict.", "--details")
    ] = False,
    verbose: Annotated[bool, option(PRINTING, "Show a failing model's traceback.", "--verbose")] = False,
    as_json: Annotated[bool, option(PRINTING, "Print JSON.", "--json")] = False,
    *,
    reading: Keywords,
    running: Keywords,
) -> None:
    """Score models on benchmarks, tasks or folders of clips. Exits with 1 if a task failed.

    Most runs need only --model, and one of --data, --benchmark and --task.
    """
    from mveb_sdk.cli.dry_run import show_dry_run
    from mveb_sdk.cli.run_summary import show_runs
    from mveb_sdk.runner.evaluate import evaluate_many
    from mveb_sdk.runner.experiments import build_experiments
    from mveb_sdk.runner.run import TasksFailedError
    from mveb_sdk.runner.settings import Settings
    from mveb_sdk.tasks.defining import as_asked

    # A shell expands `--checkpoint out/checkpoint-*` to further words.
    stray = [word for word in more_checkpoints or () if not (checkpoint and Path(word).exists())]
    if stray:
        raise UsageError(f"{stray[0]!r} belongs to no option. Repeat an option to give it several values.")
    checkpoint = [*(checkpoint or ()), *(more_checkpoints or ())]
    frame_counts = _frame_counts(frames)
    sweeps = _sweeps(
        audio_seconds=audio_seconds,
        outputs=outputs,
        control=control,
        dimensions=dimensions,
        precision=precision,
    )
    if "sound" not in reading and data and all(map(_is_a_file, model)):
        reading["sound"] = _sound_in_files(model, data)
    data_tasks = tasks_of_folders(data, reading, skip_bad)
    tasks = _selected(benchmark or [], task or [], data_tasks, only or [])
    settings = Settings(
        protocol=protocol,
        split=split,
        copies=copies,
        limit=limit,
        within=within,
        seed=seed,
        skip_bad=skip_bad,
        **running,
    )
    as_scored = as_asked(tasks, protocol, split, copies)
    if dry_run:
        asked = settings.replace(dtype=dtype, display_aspect=display_aspect, decoder=decoder, **sweeps)
        show_dry_run(
            build_experiments(list(dict.fromkeys(model)), frame_counts, asked), as_scored, settings, as_json
        )
        return
    is_torchrun = _is_a_rank()
    is_leader = not is_torchrun or os.environ["RANK"] == "0"
    logging.getLogger("mveb_sdk").setLevel("DEBUG" if verbose else "INFO" if is_leader else "WARNING")
    with ExitStack() as undo:
        if is_torchrun:
            from mveb_sdk.runner.ranks import torchrun_group

            running["device"] = undo.enter_context(torchrun_group(running.get("device")))
        try:
            runs = evaluate_many(
                list(dict.fromkeys(model)),
                tasks,
                frames=frame_counts,
                output=output,
                checkpoint=checkpoint,
                protocol=protocol,
                split=split,
                copies=copies,
                by=by or (),
                center=center,
                display_aspect=display_aspect,
                decoder=decoder,
                devices=[f"cuda:{name}" if name.isdigit() else name for name in _split(devices)],
                distributed=is_torchrun,
                dtype=dtype,
                limit=limit,
                within=within,
                seed=seed,
                skip_bad=skip_bad,
                disk_budget_gb=disk_budget_gb,
                **running,
                **sweeps,
            )
        except TasksFailedError as error:
            runs = error.runs
    # Only the leader exits with 1. If another rank did, torchrun could end the leader before it prints.
    if is_leader:
        show_runs(runs, as_scored, output.expanduser(), as_json, details, by or ())
        raise typer.Exit(int(any(run.failed for run in runs)))


def _is_a_rank() -> bool:
    """Return whether this process is one of several ranks that torchrun started.

    A command that a rank's Python program starts inherits the environment variables, but is no rank and runs
    alone.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) < 2 or "RANK" not in os.environ:
        return False
    import psutil

    for parent in psutil.Process().parents():
        with suppress(psutil.Error):
            if parent.environ().get("RANK") != os.environ["RANK"]:
                break
            if Path(parent.exe()).name.casefold().startswith("python"):
                return False
    return True


def _is_a_file(model: str) -> bool:
    """Say whether a model's name is that of a file of vectors or of a ranking."""
    from mveb_sdk.built_in import RANKING_SUFFIXES

    return model.casefold().endswith((".parquet", *RANKING_SUFFIXES))


def _sound_in_files(files: list[str], folders: list[Path]) -> bool | None:
    """Return the option `sound` for models that are files: whether any of them holds audio.

    The files are asked because the clips may be absent. With audio and several folders the result is `None`,
    which leaves the choice to each folder, since only some may have sound.
    """
    from mveb_sdk.lookup import get_model

    has_sound = any("audio" in get_model(file).spec.modalities for file in files)
    return None if has_sound and len(folders) > 1 else has_sound


def _split(values: str | None) -> list[str]:
    """Split a text at commas and white space. `None` gives an empty list."""
    return (values or "").replace(",", " ").split()


def _sweeps(**options: list[str] | None) -> dict[str, Any]:
    """Parse and validate the options that take several values, and return them as keywords of `Settings`.

    Each option takes values separated by commas, and may be repeated. A wrong value is refused at once.
    """
    from mveb_sdk.runner.settings import Settings

    values: dict[str, Any] = {name: _split(",".join(words or ())) for name, words in options.items()}
    empty = [name for name, words in options.items() if words and not values[name]]
    if empty:
        raise UsageError(f"--{empty[0].replace('_', '-')} needs a value.")
    settings = Settings(**values)
    return {name: getattr(settings, name) for name in values}


def _frame_counts(frames: str | None) -> list[int]:
    """Parse `--frames`, such as "1,8,16", and refuse anything but counts from 1 up. `None` gives none."""
    counts = _split(frames)
    if frames is not None and not (counts and all(count.isdecimal() and int(count) for count in counts)):
        raise UsageError(f"--frames takes counts from 1 up, such as 1,8,16, not {frames!r}.")
    return [int(count) for count in counts]


def _selected(
    benchmarks: list[str], names: list[str], data_tasks: "list[Task]", only: list[str]
) -> "list[Task]":
    """Return the tasks of the benchmarks, names and folders. With `only`, keep those that match it.

    Raise `UsageError` if nothing is named, or if a pattern in `only` matches no task.
    """
    from fnmatch import fnmatchcase

    from mveb_sdk.errors import unknown_name
    from mveb_sdk.runner.evaluate import resolve_tasks

    if not (benchmarks or names or data_tasks):
        raise UsageError("Say what to run: --benchmark, --task or --data. Try --benchmark starter.")
    if benchmarks:
        from mveb_sdk.tasks.lookup import get_benchmark

        benchmarks = [get_benchmark(name).name for name in benchmarks]
    tasks = resolve_tasks([*benchmarks, *names, *data_tasks])
    for pattern in only:
        if not any(fnmatchcase(task.name, pattern) for task in tasks):
            raise unknown_name("task or pattern", pattern, [task.name for task in tasks])
    return [task for task in tasks if not only or any(fnmatchcase(task.name, pattern) for pattern in only)]
