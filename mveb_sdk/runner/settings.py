"""The options of a run, validated and with their defaults."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from joblib import cpu_count  # unlike os.cpu_count, it honours a container's quota
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from mveb_sdk.embedders.embedder import ControlName
from mveb_sdk.encoders import DType, ProtocolName
from mveb_sdk.encoders.spec import Schema, checked_list, one_or_several
from mveb_sdk.errors import UsageError
from mveb_sdk.families.definition import Copies
from mveb_sdk.files import default_cache_dir, local_path
from mveb_sdk.models.saved_steps import is_pattern, saved_steps
from mveb_sdk.rules import RULES, Rules
from mveb_sdk.runner.sizes import Precision, Size

DEFAULT_CACHE_GB = 20.0
_MOST_WORKERS = 32


class Settings(Schema):
    """The options of one checkpoint, validated and with their defaults."""

    output: Path | None = None
    checkpoint: str | Path | None = None
    protocol: ProtocolName = "own"
    split: str | None = Field(default=None, min_length=1)
    copies: Copies | None = None
    by: tuple[str, ...] = ()
    audio_seconds: tuple[PositiveFloat, ...] = ()
    outputs: tuple[str, ...] = ()
    control: tuple[ControlName, ...] = ()
    dimensions: tuple[PositiveInt, ...] = ()
    precision: tuple[Precision, ...] = ()
    center: bool = True
    display_aspect: bool = False
    decoder: str = "pyav"
    device: str | None = None
    devices: tuple[str, ...] = ()
    distributed: bool = False
    dtype: DType | None = None
    fast: bool = False
    batch_size: PositiveInt | None = None
    workers: NonNegativeInt | None = None
    decode_timeout: PositiveFloat | None = None
    limit: PositiveInt | None = None
    within: PositiveFloat | None = Field(default=None, lt=100)
    seed: NonNegativeInt = 42
    skip_bad: bool = False
    cache: bool = True
    cache_dir: Path = Field(default_factory=default_cache_dir)
    cache_limit_gb: PositiveFloat = DEFAULT_CACHE_GB
    disk_budget_gb: PositiveFloat | None = None
    fingerprint: str | None = Field(default=None, min_length=1)
    step: NonNegativeInt | None = None
    trust_remote_code: bool = False
    progress: bool = False
    is_in_training: bool = False

    @field_validator("cache_dir", mode="before")
    @classmethod
    def _absolute_or_default(cls, folder: str | Path | None) -> Path:
        """Return the cache folder as an absolute path, or the default folder if none is given."""
        return local_path(folder or default_cache_dir()).expanduser().absolute()

    @field_validator("by", "audio_seconds", "outputs", "control", "dimensions", "precision", mode="wrap")
    @classmethod
    def _one_or_several(cls, value: Any, validate: Callable[[Any], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Turn `None`, one value or several values into a tuple without repeats."""
        return () if value is None else tuple(dict.fromkeys(validate(list(one_or_several(value)))))

    @model_validator(mode="after")
    def _estimate_stands_alone(self) -> Self:
        """Raise `UsageError` if `within` is combined with an option that needs other items than its own."""
        if self.within and self.limit:
            raise UsageError("--limit is a smoke test and --within an estimate. Give one of them.")
        if self.within and self.by:
            raise UsageError("--within samples too few clips to score each value of --by. Give one of them.")
        return self

    @property
    def rules(self) -> Rules:
        """The rules of the protocol that the run asks for. A public task may be scored by other rules."""
        return RULES[self.protocol]

    @property
    def is_reported(self) -> bool:
        """Whether results need more than their scores. A training loop that writes no files does not."""
        return bool(self.output) or not self.is_in_training

    @property
    def adds_runs(self) -> bool:
        """Whether these options give more than one run for a model."""
        return bool(
            self.outputs or self.control or self.dimensions or self.precision or self.audio_seconds[1:]
        )

    def only_size(self) -> Size:
        """Return the one size of vectors that is asked for, or raise `UsageError` if there are several."""
        if self.dimensions[1:] or self.precision[1:]:
            raise UsageError("Give one number of dimensions and one precision. `evaluate` compares several.")
        return Size(next(iter(self.dimensions), None), next(iter(self.precision), "float32"))

    @property
    def tries_centring(self) -> bool:
        """Whether searches by text are also scored centred. Not in a trial, an estimate or training."""
        is_plain = not (self.limit or self.within or self.is_in_training) and self.step is None
        return self.center and self.rules.tries_centring and is_plain

    @property
    def disk_budget_bytes(self) -> float:
        """The disk budget in bytes, or infinity if there is none."""
        return (self.disk_budget_gb or float("inf")) * 1e9

    @property
    def worker_count(self) -> int:
        """The number of decoding workers. By default, this process's share of the cores that it may use."""
        if self.workers is not None:
            return self.workers
        ranks_here = len(self.devices) or int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return min(_MOST_WORKERS, max(1, int(cpu_count()) // ranks_here))


def settings_per_checkpoint(options: Mapping[str, Any]) -> list[Settings]:
    """Return one `Settings` for each checkpoint in `options`, or a single one if there is no checkpoint.

    Patterns are expanded. With a pattern or several checkpoints, the steps come from their names, and a
    `step` option raises `UsageError`.
    """
    checkpoints = checked_list("checkpoint", options.get("checkpoint") or (), str | Path)
    if len(checkpoints) < 2 and not any(map(is_pattern, checkpoints)):
        return [Settings(**{**options, "checkpoint": next(iter(checkpoints), None)})]
    if options.get("step") is not None:
        raise UsageError("Several checkpoints take their steps from their names, so `step` cannot apply.")
    return [
        Settings(**{**options, "checkpoint": checkpoint, "step": step})
        for checkpoint, step in saved_steps(checkpoints).items()
    ]
