"""Models that this process does not load: a file of vectors, and a server."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

from mveb_sdk.encoders import LoadOptions, ModelEntry, ModelSpec
from mveb_sdk.errors import UsageError


@dataclass(frozen=True)
class ExternalLoader:
    """Stands where an adapter's loader would. A run hands such a model to an embedder of its kind."""

    spec: ModelSpec
    identity: str
    """What a result says of the source of its vectors."""
    goes_by_name: ClassVar[bool] = False
    """It knows a clip by its name, so that copies may have different vectors."""

    def __call__(self, spec: ModelSpec, options: LoadOptions) -> NoReturn:
        raise UsageError(f"{spec.name} has no encoder to load. It works with `evaluate` and `embed`.")

    @property
    def entry(self) -> ModelEntry:
        return ModelEntry(self.spec, self)

    @property
    def is_cached(self) -> bool:
        return False

    def check_experiment(self, experiment: Mapping[str, Any], protocol: str) -> None:
        """Refuses settings that a result would be filed under, and that cannot move its vectors."""
