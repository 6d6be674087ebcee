"""Evaluate video embedding models on MVEB and on your own clips."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mveb_sdk.encoders import (
    ALL_CONTEXT,
    MODALITIES,
    AudioEncoder,
    Clip,
    Context,
    Encoder,
    Image,
    ImageEncoder,
    JointEncoder,
    LoadOptions,
    Modality,
    ModelEntry,
    ModelSpec,
    Parts,
    Preprocessor,
    Sampling,
    TextEncoder,
    Vectors,
    VideoEncoder,
    Waveform,
)
from mveb_sdk.errors import DamagedMediaWarning, DataError, MediaError, ModelError, MvebError, UsageError
from mveb_sdk.plugins.hooks import hookimpl

if TYPE_CHECKING:
    from mveb_sdk.encoders.dispatch import embed
    from mveb_sdk.media.read import read_audio, read_video
    from mveb_sdk.models.lookup import get_model, load_model
    from mveb_sdk.runner.evaluate import evaluate, evaluate_many
    from mveb_sdk.runner.run import Run, TasksFailedError
    from mveb_sdk.tasks.folder import folder_tasks
    from mveb_sdk.tasks.lookup import get_benchmark, get_tasks
    from mveb_sdk.training.evaluator import Evaluator

# These need numpy, PyAV or more, which listing models and starting a worker should not pay for.
_IMPORTED_ON_USE = {
    "Evaluator": "training.evaluator",
    "Run": "runner.run",
    "TasksFailedError": "runner.run",
    "embed": "encoders.dispatch",
    "evaluate": "runner.evaluate",
    "evaluate_many": "runner.evaluate",
    "folder_tasks": "tasks.folder",
    "get_benchmark": "tasks.lookup",
    "get_model": "models.lookup",
    "get_tasks": "tasks.lookup",
    "load_model": "models.lookup",
    "read_audio": "media.read",
    "read_video": "media.read",
}

__all__ = [
    "ALL_CONTEXT", "MODALITIES", "AudioEncoder", "Clip", "Context", "DamagedMediaWarning", "DataError",
    "Encoder", "Evaluator", "Image", "ImageEncoder", "JointEncoder", "LoadOptions", "MediaError", "Modality",
    "ModelEntry", "ModelError", "ModelSpec", "MvebError", "Parts", "Preprocessor", "Run", "Sampling",
    "TasksFailedError", "TextEncoder", "UsageError", "Vectors", "VideoEncoder", "Waveform", "embed",
    "evaluate", "evaluate_many", "folder_tasks", "get_benchmark", "get_model", "get_tasks", "hookimpl",
    "load_model", "read_audio", "read_video",
]  # fmt: skip

if not TYPE_CHECKING:  # hidden, so that type checkers still catch a misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_IMPORTED_ON_USE[name]}"), name)
