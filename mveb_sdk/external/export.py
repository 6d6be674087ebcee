"""Exporting a model's vectors for folders and tasks to a Parquet file."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Unpack

from mveb_sdk.encoders import Encoder, ModelSpec
from mveb_sdk.encoders.spec import checked, checked_list, one_or_several
from mveb_sdk.errors import UsageError, unknown_name
from mveb_sdk.external.export_items import ExportItems, Wanted, distinct
from mveb_sdk.external.export_rows import Shaper, as_returned, in_parts
from mveb_sdk.external.recorded import RecordingInspector
from mveb_sdk.external.shape import Shape
from mveb_sdk.external.vector_file import FORMAT, SHAPED_FORMAT
from mveb_sdk.external.vector_writer import VectorWriter
from mveb_sdk.files import local_path
from mveb_sdk.footage.tables.unused import describe_traits
from mveb_sdk.media.scanner import shown_otherwise
from mveb_sdk.models.model import Model
from mveb_sdk.runner.evaluate import Tasks, resolve_tasks
from mveb_sdk.runner.experiments import Experiment, build_experiments, models_of
from mveb_sdk.runner.options import ExportOptions, refuse_other_options
from mveb_sdk.runner.pipeline import Batch, Pipeline, check_devices
from mveb_sdk.runner.settings import Settings
from mveb_sdk.runner.sizes import Size

logger = logging.getLogger(__name__)


@dataclass
class Export:
    """A summary of the file that `export_vectors` wrote.

    Attributes
    ----------
    path
        The file's path.
    spec
        The spec of the model that made the vectors.
    rows
        How many vectors the file holds.
    encoded
        How many vectors the model made now.
    reused
        How many vectors came from the cache.
    bad_files
        One message for each file that `skip_bad` left out.
    """

    path: Path
    spec: ModelSpec
    rows: int = 0
    encoded: int = 0
    reused: int = 0
    bad_files: list[str] = field(default_factory=list)


def export_vectors(
    model: str | Model | Encoder,
    data: str | Path | Sequence[str | Path],
    path: str | Path,
    *,
    tasks: Tasks = (),
    texts: str | Sequence[str] = (),
    frames: int | None = None,
    reading: Mapping[str, Any] | None = None,
    **options: Unpack[ExportOptions],
) -> Export:
    """Write a model's vectors to a Parquet file, which `evaluate` then takes in place of the model.

    The file has a vector for each clip of the folders, and for all that their tasks ask of the model.

    Parameters
    ----------
    model
        A model, as `evaluate` takes it.
    data
        A folder, or a list of any number of them. They need no labels.
    path
        The file to write. Its name ends in `.parquet`.
    tasks
        Further tasks, as `evaluate` takes them, whose vectors the file should hold.
    texts
        Further texts, which are embedded as search queries.
    frames
        The number of frames to take from each clip, in place of the model's own sampling.
    reading
        Keywords of `folder_tasks`, which say how to read the folders.
    **options
        The options below, and these of `evaluate`: `checkpoint`, `trust_remote_code`, `fingerprint`,
        `protocol`, `skip_bad`, `audio_seconds`, `display_aspect`, `decoder`, `device`, `dtype`, `fast`,
        `batch_size`, `workers`, `decode_timeout`, `cache`, `cache_dir`, `cache_limit_gb` and `progress`.
        Their type is `ExportOptions`.

    Other Parameters
    ----------------
    outputs
        The one output of the model to write. The default is its main output.
    center
        Whether to write the queries centred, as the experiment of that name scores them. The default is
        `False`.
    dimensions
        The size to cut the vectors to.
    precision
        The kind of number to round the vectors to: `"float16"`, `"int8"` or `"binary"`.

    Returns
    -------
    Export
        The file's path, and how many vectors it holds.

    Raises
    ------
    UsageError
        If an argument is wrong.
    DataError
        If a folder or one of its files cannot be read.

    Examples
    --------
    >>> from mveb_sdk import evaluate, export_vectors, folder_tasks
    >>> export = export_vectors("org/model", "clips", "vectors.parquet", workers=0)
    >>> run = evaluate("vectors.parquet", folder_tasks("clips"))
    >>> run.scores["clips.zero-shot.v"]
    1.0
    """
    refuse_other_options(options, ExportOptions, "export_vectors")
    settings = Settings(**options)  # type: ignore[arg-type]
    experiments = build_experiments([model], [] if frames is None else [frames], settings)
    experiment = _with_output(experiments, settings.outputs)
    if experiment.ranking:
        raise UsageError(f"{experiment.model.spec.name} is a ranking, and has no vectors to write.")
    if isinstance(experiment.model.model, Model):
        experiment.model.model.check_loadable(settings.trust_remote_code)
    check_devices([settings.device] if settings.device else [])
    spec, size, is_centred = experiment.model.spec, settings.only_size(), bool(options.get("center"))
    if is_centred and not settings.rules.tries_centring:
        raise UsageError(f"--center is for your own data, and not for --protocol {settings.protocol}.")
    is_shaped = is_centred or size != Size()
    shaper = Shaper(Shape(size, settings.rules.has_unit_length(spec)), spec) if is_shaped else None
    export = Export(local_path(path).expanduser(), spec)
    with closing(VectorWriter(export.path)) as writer, Pipeline(models_of(experiments), settings) as pipeline:
        inspector = RecordingInspector(pipeline.inspector)
        items = ExportItems(experiment, pipeline.builder, settings)
        items.add_texts(checked_list("texts", texts, str))
        for folder in one_or_several(data):
            items.add_folder(folder, checked("reading", reading or {}, dict[str, Any]), inspector)
        items.add_tasks(resolve_tasks(tasks) if tasks else (), inspector, is_asked_for=True)
        for line in describe_traits(items.traits):
            logger.warning("%s", line)
        parts = in_parts(items.checked(pipeline), is_shaped, is_centred)
        pipeline.identify(distinct(request for part in parts for row in part for request in row.requests))
        with pipeline.progress.bar("Embedding", sum(map(len, parts))) as bar:

            def embed(rows: Sequence[Wanted], share: int = 0) -> Batch:
                batch = pipeline.vectors([request for row in rows for request in row.requests], bar, share)
                items.leave_out(batch.bad_files)
                export.encoded += batch.encoded
                export.reused += batch.reused
                return batch

            if shaper and is_centred:
                shaper.centre(items, embed)
            for part in parts:
                embeddings = embed(part, len(part)).embeddings
                good = (row for row in part if all(each.keys[0] in embeddings for each in row.requests))
                writer.write(
                    [(shaper.row if shaper else as_returned)(row, embeddings) for row in good],
                    spec,
                    inspector.cells,
                )
        facts = _described(experiment, settings) | {
            "depends_on_protocol": bool(shown_otherwise(items.traits))
        }
        writer.finish(facts | (shaper.shape.facts if shaper else {}), SHAPED_FORMAT if shaper else FORMAT)
    export.rows, export.bad_files = writer.rows, list(dict.fromkeys(items.bad.values()))
    return export


def _with_output(experiments: Sequence[Experiment], outputs: Sequence[str]) -> Experiment:
    """Return the only experiment, set to the output that is asked for or else to the model's main one.

    Raises `UsageError` for several experiments, several outputs or an unknown output.
    """
    if experiments[1:] or outputs[1:]:
        raise UsageError("A file holds one vector for an input, so give one output and one length of sound.")
    spec = experiments[0].model.spec
    if outputs and outputs[0] not in spec.outputs:
        raise unknown_name("output", outputs[0], spec.outputs)
    return replace(experiments[0], output=outputs[0] if outputs else spec.main_output)


def _described(experiment: Experiment, settings: Settings) -> dict[str, Any]:
    """Return the facts about the model and its settings that go into the file's metadata."""
    model = experiment.model
    return {
        "spec": model.spec.replace(sampling=experiment.sampling, sampling_paper=None).model_dump(),
        "weights": model.identity,
        "fingerprint": model.fingerprint,
        "output": experiment.output,
        "protocol": settings.protocol,
        "experiment": dict(experiment.settings),
        "versions": model.versions,
    }
