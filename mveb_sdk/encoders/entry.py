"""How an adapter offers a model, and what its loader is told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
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

    def load(self, spec: ModelSpec, options: LoadOptions) -> Encoder:
        encoder: Encoder = (resolve_name(self.loader) if isinstance(self.loader, str) else self.loader)(
            spec, options
        )
        return encoder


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

    @property
    def is_plain(self) -> bool:
        """A stock class does it justice: it has no code of its own, nor sentence-transformers' pooling."""

    @property
    def dtype(self) -> DType:
        """The precision that its config names, or else `float32`."""

    @property
    def audio_rate(self) -> int | None:
        """The sampling rate of its feature extractor, if it has one."""

    def json(self, name: str) -> Any:
        """What a JSON file of it holds; `{}` if there is no such file."""

    def file(self, name: str) -> Path | None:
        """A file of it, downloaded if need be."""
