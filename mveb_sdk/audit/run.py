"""Running an audit from start to end."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

from mveb_sdk.audit.findings import Audit, listed_clips
from mveb_sdk.audit.labels import label_findings, label_task
from mveb_sdk.audit.output import (
    ALL_TABLE,
    PAGE,
    REPEATS_TABLE,
    check_replaceable,
    evaluate_command,
    exclusion_table,
    render_page,
    write_files,
)
from mveb_sdk.audit.repeats import find_repeats
from mveb_sdk.data.paths import printable
from mveb_sdk.encoders import Encoder
from mveb_sdk.errors import DataError, UsageError
from mveb_sdk.footage.tasks.folder import folder_root, folder_tasks
from mveb_sdk.runner.evaluate import refuse_early, run_tasks
from mveb_sdk.runner.experiments import Experiment, build_experiments, models_of, with_further_experiments
from mveb_sdk.runner.options import EvaluateOptions
from mveb_sdk.runner.pipeline import Pipeline, check_devices
from mveb_sdk.runner.run import Run, describe_failures
from mveb_sdk.runner.settings import Settings
from mveb_sdk.tasks.defining import as_asked
from mveb_sdk.tasks.task import Task
from mveb_sdk.wording import some

logger = logging.getLogger(__name__)

_ABOUT_CLIPS = ("metadata", "header", "columns", "group_pattern", "allow_paths")


def audit(
    folder: str | Path,
    destination: Path,
    *,
    against: str | Path | None = None,
    model: str | Encoder | None = None,
    reading: Mapping[str, Any] | None = None,
    most_shown: int = 50,
    show_outside: bool = False,
    **options: Unpack[EvaluateOptions],
) -> Audit:
    """Audit a folder, write the page and the tables to `destination`, and return what was found.

    The clips are searched for copies and overlaps, also with those of the folder `against`. With a `model`,
    the labels are checked and the folder's tasks are scored. `reading` holds the options of `folder_tasks`.
    The page has frames for `most_shown` findings of each kind (copy, overlap or label), and `show_outside`
    allows frames of files that lie outside their folder.
    """
    settings = Settings(**options | {"skip_bad": True})  # type: ignore[arg-type]
    reading = reading or {}
    root = folder_root(folder)
    second = None if against is None else folder_root(against)
    if second and second.resolve() == root.resolve():
        raise UsageError(
            "--against names the audited folder itself. Leave it out to search within the folder."
        )
    if settings.checkpoint and model is None:
        raise UsageError("--checkpoint holds a model's weights, so it needs --model.")
    experiments = [] if model is None else build_experiments([model], [], settings)
    check_devices([settings.device] if settings.device and experiments else [])
    check_replaceable(destination)
    with Pipeline(models_of(experiments), settings) as pipeline:
        inspector = pipeline.file_inspector
        about_clips = {key: value for key, value in reading.items() if key in _ABOUT_CLIPS}
        clips = listed_clips(root, inspector, settings.cache_dir, **about_clips)
        others = listed_clips(second, inspector, settings.cache_dir, is_second_folder=True) if second else []
        findings, unsearched = find_repeats([*clips, *others], inspector)
        outcome = Audit(printable(root.name), clips, findings, printable(second.name) if second else None)
        if names := list(dict.fromkeys(clip.name for clip in unsearched)):
            outcome.notes.append(
                f"Files that are no readable video, so that their frames were not compared: {len(names):,} "
                f"({some(names)})."
            )
        if experiments:
            _consult_model(outcome, experiments[0], root, reading, pipeline)
        texts = {ALL_TABLE: exclusion_table(outcome.findings)}
        if outcome.of_kind("label"):
            texts[REPEATS_TABLE] = exclusion_table(outcome.of_kind("copy", "overlap"))
        command = evaluate_command(root, destination, model if isinstance(model, str) else None)
        page = render_page(outcome, pipeline.workers, pipeline.progress, most_shown, show_outside, command)
        write_files(destination, {PAGE: page, **texts})
    return outcome


def _consult_model(
    outcome: Audit, experiment: Experiment, root: Path, reading: Mapping[str, Any], pipeline: Pipeline
) -> None:
    """Run the model, and add to `outcome` the doubtful labels and the scores with and without the findings.

    What cannot be checked or scored becomes a note in `outcome` or a warning.
    """
    spec = experiment.model.spec
    outcome.model = spec.name

    def scored(tasks: Sequence[Task]) -> Run:
        """Run the model on these tasks, and return the run."""
        settings = pipeline.settings
        tasks = as_asked(tasks, settings.protocol, settings.split, settings.copies)
        refuse_early([experiment], tasks, settings)
        return run_tasks(pipeline, with_further_experiments([experiment], tasks, settings)[:1], tasks)[0]

    try:
        tasks = [task for task in folder_tasks(root, **reading) if not task.skip_reason(spec)]
    except DataError as error:
        logger.warning("%s", error)
        tasks = []
    if not tasks:
        outcome.notes.append("The folder has no task that the model can run, so there are no scores.")
        return
    repeats = list(outcome.findings)
    label_check = label_task(tasks, spec, outcome.clips, repeats)
    outcome.runs["All clips"] = run = scored([*tasks, label_check] if label_check else tasks)
    for line in describe_failures([run]):
        logger.warning("%s", line)
    if label_check and (result := run.results.pop(label_check.name, None)):
        outcome.findings += label_findings(result, outcome.clips)
        outcome.has_checked_labels = True
    else:
        outcome.has_failed = bool(label_check and run.failed.pop(label_check.name))
        cause = "the check failed" if outcome.has_failed else "no task has one label a clip"
        outcome.notes.append(f"Labels were not checked: {cause}.")
    if left_out := sorted({name for result in run.results.values() for name in result.record.left_out}):
        outcome.notes.append(f"Bad files that the scores leave out: {len(left_out):,} ({some(left_out)}).")

    exclusions = {"Without repeats": repeats} if repeats else {}
    if outcome.of_kind("label"):
        exclusions["Without repeats and suspects" if repeats else "Without suspects"] = outcome.findings
    with tempfile.TemporaryDirectory() as scratch:
        for number, (title, findings) in enumerate(exclusions.items()):
            table = Path(scratch, str(number), ALL_TABLE)
            write_files(table.parent, {ALL_TABLE: exclusion_table(findings)})
            with _without_warnings():  # the first run has given the same warnings
                outcome.runs[title] = rerun = scored(folder_tasks(root, **reading, exclude=table))
            for line in describe_failures([rerun]):
                logger.warning("%s: %s", title, line)


@contextmanager
def _without_warnings() -> Iterator[None]:
    """Silence this package's log messages, except for errors, within the block."""
    package_logger = logging.getLogger("mveb_sdk")
    level = package_logger.level
    package_logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        package_logger.setLevel(level)
