"""How an adapter offers a model, and what its loader is told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from mveb_sdk.encoders.protocols import Encoder
from mveb_sdk.encoders.spec import DType, ModelSpec


@dataclass(frozen=True)
class LoadOptions:
    checkpoint: str
    """A hub id or a folder: the spec's name, unless the user gave other weights."""
    revision: str | None = None
    """The hub revision to load; `None` for a folder."""
    device: str = "cpu"
    dtype: DType = "float32"
    trust_remote_code: bool = False


@dataclass(frozen=True)
class ModelEntry:
    spec: ModelSpec
    loader: str | Callable[[ModelSpec, LoadOptions], Encoder]
    """Called with the spec and the options. As `"module:name"` it is imported only then."""
    spec_for_config: Callable[[ModelSpec, Mapping[str, Any]], ModelSpec] | None = None
    """Fits the spec to the `config.json` of a user's checkpoint, such as to its frame count."""


class Candidate(Protocol):
    """A Hub repository at one commit, or a folder, that nobody registered."""

    @property
    def name(self) -> str: ...

    @property
    def config(self) -> Mapping[str, Any]:
        """Its `config.json`; empty if it has none."""

    @property
    def has_own_code(self) -> bool:
        """Its config names a model class in the repository, for which a stock class cannot stand in."""

    def json(self, name: str) -> Any:
        """What a JSON file of it holds; `{}` if there is no such file."""

    def file(self, name: str) -> Path | None:
        """A file of it, downloaded if need be."""
