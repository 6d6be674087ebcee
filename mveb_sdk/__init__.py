"""Evaluate video embedding models on MVEB and on your own clips.

`evaluate` scores a model, `folder_tasks` makes tasks of your footage, and `Results` compares runs.
`Evaluator` scores a model in training. To write an adapter, start from `Encoder`, `ModelSpec` and
`ModelEntry`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mveb_sdk.encoders import (
    ALL_CONTEXT,
    MODALITIES,
    AudioEncoder,
    Candidate,
    Clip,
    Context,
    DType,
    Encoder,
    Image,
    ImageEncoder,
    JointEncoder,
    LoadedEncoder,
    LoadOptions,
    Modality,
    ModelEntry,
    ModelSpec,
    Outputs,
    Parts,
    Preprocessor,
    Sampling,
    Similarity,
    TextEncoder,
    Vectors,
    VideoEncoder,
    Waveform,
)
from mveb_sdk.errors import (
    DamagedMediaWarning,
    DataError,
    MediaError,
    ModelError,
    MvebError,
    StorageError,
    UsageError,
)
from mveb_sdk.plugins.hooks import hookimpl

if TYPE_CHECKING:
    from mveb_sdk.archive.page import Hit
    from mveb_sdk.archive.search import Found, search
    from mveb_sdk.data.item import Item
    from mveb_sdk.encoders.dispatch import Matrix, embed
    from mveb_sdk.external.export import Export, export_vectors
    from mveb_sdk.families.definition import Definition
    from mveb_sdk.families.family import Family, Offer, Roles
    from mveb_sdk.families.metric import Metric
    from mveb_sdk.families.problem import Prediction, Problem, RowProblem, Scored
    from mveb_sdk.families.reading.tables import TaskTables
    from mveb_sdk.families.scoring.probes import folds
    from mveb_sdk.footage.tasks.folder import TableOptions, folder_tasks, table_tasks
    from mveb_sdk.lookup import get_model, load_model
    from mveb_sdk.media.decoder import Decoder
    from mveb_sdk.media.read import read_audio, read_video
    from mveb_sdk.media.source import Source
    from mveb_sdk.media.video.selection import sample_indices
    from mveb_sdk.models.model import Model
    from mveb_sdk.report.results import Results
    from mveb_sdk.results.writing import model_meta
    from mveb_sdk.runner.evaluate import evaluate, evaluate_many
    from mveb_sdk.runner.options import (
        EvaluateManyOptions,
        EvaluateOptions,
        EvaluatorOptions,
        ExportOptions,
        SearchOptions,
    )
    from mveb_sdk.runner.run import Run, TasksFailedError
    from mveb_sdk.tasks.catalogue import read_task_file
    from mveb_sdk.tasks.lookup import get_benchmark, get_tasks
    from mveb_sdk.tasks.task import Benchmark, Task
    from mveb_sdk.training.evaluator import Evaluator

# These names import numpy, PyAV or more. They load on first use, so that listing models or starting a
# worker stays fast.
_IMPORTED_ON_USE = {
    "Benchmark": "tasks.task",
    "Decoder": "media.decoder",
    "Definition": "families.definition",
    "EvaluateManyOptions": "runner.options",
    "EvaluateOptions": "runner.options",
    "Evaluator": "training.evaluator",
    "EvaluatorOptions": "runner.options",
    "Export": "external.export",
    "ExportOptions": "runner.options",
    "Family": "families.family",
    "Found": "archive.search",
    "Hit": "archive.page",
    "Item": "data.item",
    "Matrix": "encoders.dispatch",
    "Metric": "families.metric",
    "Model": "models.model",
    "Offer": "families.family",
    "Prediction": "families.problem",
    "Problem": "families.problem",
    "Results": "report.results",
    "Roles": "families.family",
    "RowProblem": "families.problem",
    "Run": "runner.run",
    "Scored": "families.problem",
    "SearchOptions": "runner.options",
    "Source": "media.source",
    "TableOptions": "footage.tasks.folder",
    "Task": "tasks.task",
    "TaskTables": "families.reading.tables",
    "TasksFailedError": "runner.run",
    "embed": "encoders.dispatch",
    "evaluate": "runner.evaluate",
    "evaluate_many": "runner.evaluate",
    "export_vectors": "external.export",
    "folder_tasks": "footage.tasks.folder",
    "folds": "families.scoring.probes",
    "get_benchmark": "tasks.lookup",
    "get_model": "lookup",
    "get_tasks": "tasks.lookup",
    "load_model": "lookup",
    "model_meta": "results.writing",
    "read_audio": "media.read",
    "read_task_file": "tasks.catalogue",
    "read_video": "media.read",
    "sample_indices": "media.video.selection",
    "search": "archive.search",
    "table_tasks": "footage.tasks.folder",
}

__all__ = [
    "ALL_CONTEXT",
    "MODALITIES",
    "AudioEncoder",
    "Benchmark",
    "Candidate",
    "Clip",
    "Context",
    "DType",
    "DamagedMediaWarning",
    "DataError",
    "Decoder",
    "Definition",
    "Encoder",
    "EvaluateManyOptions",
    "EvaluateOptions",
    "Evaluator",
    "EvaluatorOptions",
    "Export",
    "ExportOptions",
    "Family",
    "Found",
    "Hit",
    "Image",
    "ImageEncoder",
    "Item",
    "JointEncoder",
    "LoadOptions",
    "LoadedEncoder",
    "Matrix",
    "MediaError",
    "Metric",
    "Modality",
    "Model",
    "ModelEntry",
    "ModelError",
    "ModelSpec",
    "MvebError",
    "Offer",
    "Outputs",
    "Parts",
    "Prediction",
    "Preprocessor",
    "Problem",
    "Results",
    "Roles",
    "RowProblem",
    "Run",
    "Sampling",
    "Scored",
    "SearchOptions",
    "Similarity",
    "Source",
    "StorageError",
    "TableOptions",
    "Task",
    "TaskTables",
    "TasksFailedError",
    "TextEncoder",
    "UsageError",
    "Vectors",
    "VideoEncoder",
    "Waveform",
    "embed",
    "evaluate",
    "evaluate_many",
    "export_vectors",
    "folder_tasks",
    "folds",
    "get_benchmark",
    "get_model",
    "get_tasks",
    "hookimpl",
    "load_model",
    "model_meta",
    "read_audio",
    "read_task_file",
    "read_video",
    "sample_indices",
    "search",
    "table_tasks",
]  # fmt: skip

if not TYPE_CHECKING:  # hidden, so that type checkers still catch a misspelt name

    def __getattr__(name: str) -> Any:
        """Import and return a public name that is loaded only on use."""
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_IMPORTED_ON_USE[name]}"), name)

    def __dir__() -> list[str]:
        """List the public names for `help` and for completion, whether or not they are loaded yet."""
        return sorted({*globals(), *__all__})
