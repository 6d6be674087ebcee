"""How an adapter offers a model, and what its loader is told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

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
