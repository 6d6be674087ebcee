"""What a plugin can register, through an entry point in the group `mveb_sdk`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import pluggy

from mveb_sdk.encoders import DType, Encoder, ModelSpec

if TYPE_CHECKING:
    from mveb_sdk.media.decoder import Decoder
    from mveb_sdk.tasks.task import Benchmark, Task

GROUP = "mveb_sdk"
hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)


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


class Hooks(Protocol):
    @_hookspec
    def mveb_models(self) -> Iterable[ModelEntry]: ...

    @_hookspec
    def mveb_tasks(self) -> Iterable[Task]: ...

    @_hookspec
    def mveb_benchmarks(self) -> Iterable[Benchmark]: ...

    @_hookspec
    def mveb_decoders(self) -> Iterable[Decoder]: ...
