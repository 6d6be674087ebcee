"""The types of the keyword options that the library's entry points take.

Each lists exactly what its function accepts, so that a type checker refuses the rest.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypedDict

from mveb_sdk.embedders.embedder import ControlName
from mveb_sdk.encoders import DType, ProtocolName
from mveb_sdk.errors import unknown_name
from mveb_sdk.families.definition import Copies
from mveb_sdk.runner.sizes import Precision


class _Encoding(TypedDict, total=False):
    """How any model is run."""

    display_aspect: bool
    decoder: str
    fast: bool
    batch_size: int | None
    workers: int | None
    decode_timeout: float | None
    center: bool
    cache: bool
    cache_dir: str | Path | None
    cache_limit_gb: float
    trust_remote_code: bool
    progress: bool


class _Loading(TypedDict, total=False):
    """What a training loop decides for itself."""

    device: str | None
    dtype: DType | None
    fingerprint: str | None


class _Scoring(_Encoding, total=False):
    """Which rows are scored, by which rules, and where the results go."""

    output: str | Path | None
    protocol: ProtocolName
    split: str | None
    copies: Copies | None
    by: str | Sequence[str]
    limit: int | None
    within: float | None
    seed: int
    skip_bad: bool
    distributed: bool
    disk_budget_gb: float | None


class _Sweeping(_Scoring, total=False):
    """The options that give several runs for one model."""

    audio_seconds: float | Sequence[float] | None
    outputs: str | Sequence[str]
    control: ControlName | Sequence[ControlName]
    dimensions: int | Sequence[int]
    precision: Precision | Sequence[Precision]


class EvaluateOptions(_Scoring, _Loading, total=False):
    """The type of the options of `evaluate`, which describes each of them.

    Examples
    --------
    >>> from mveb_sdk import EvaluateOptions, evaluate
    >>> options: EvaluateOptions = {"limit": 32, "workers": 0}
    >>> run = evaluate("org/model", "starter.zero-shot.v", **options)
    """

    checkpoint: str | Path | None
    audio_seconds: float | None
    devices: Sequence[str]
    step: int | None


class EvaluateManyOptions(_Sweeping, _Loading, total=False):
    """The type of the options of `evaluate_many`, which describes those that `evaluate` lacks."""

    checkpoint: str | Path | Sequence[str | Path] | None
    devices: Sequence[str]
    step: int | None


class EvaluatorOptions(_Sweeping, total=False):
    """The type of the options of `Evaluator`: those of `evaluate_many` that apply to a live model."""


class SearchOptions(_Encoding, _Loading, total=False):
    """The type of the options of `search`, which lists them."""

    checkpoint: str | Path | None
    dimensions: int | None
    precision: Precision | None


class ExportOptions(SearchOptions, total=False):
    """The type of the options of `export_vectors`, which lists them."""

    protocol: ProtocolName
    skip_bad: bool
    outputs: str | None
    audio_seconds: float | None


def refuse_other_options(names: Iterable[str], kind: type, function: str) -> None:
    """Raise `UsageError` for a name that the typed dict `kind` lacks. The message names `function`."""
    taken = kind.__annotations__
    for name in sorted(set(names) - taken.keys()):
        raise unknown_name("option", name, taken, f"`{function}` takes: {', '.join(sorted(taken))}.")
