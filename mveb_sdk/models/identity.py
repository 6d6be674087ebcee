"""A model as a run uses it, and all that its vectors depend on, so that no other model meets them."""

import hashlib
import json
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import Distribution, PackageNotFoundError, distribution, version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mveb_sdk.encoders import DType, Encoder, ModelSpec
from mveb_sdk.errors import ModelError
from mveb_sdk.models.checkpoints import first_changed, stamps_when_hashed
from mveb_sdk.models.file_digests import digest_of_values
from mveb_sdk.models.footprint import Footprint, Recorder
from mveb_sdk.models.live.borrowing import torch_modules
from mveb_sdk.models.model import ExternalLoader, Model, OptionsInUse, pick_device
from mveb_sdk.plugins.hooks import GROUP
from mveb_sdk.plugins.reads import Stamps

# Stands for the core, whose releases leave the cache valid unless they move what `adapter_kit` computes.
_KIT_VERSION = 1
_RECORDED_PACKAGES = (
    "mveb-sdk", "av", "numpy", "scikit-learn", "torch", "torchaudio", "transformers", "timm",
    "sentence-transformers",
)  # fmt: skip
logger = logging.getLogger(__name__)


@dataclass(eq=False)
class ConfiguredModel:
    """A registered model, which loads only if it has something to encode, or a live one."""

    model: Model | Encoder
    batch_size: int
    dtype: DType | None = None
    fingerprint: str | None = None
    footprint: Footprint | None = field(default=None, init=False)
    """That of its cached vectors, if it has any."""
    recorder: Recorder | None = field(default=None, init=False)
    """Of a registered model, once it is loaded."""
    state: str | None = field(default=None, init=False)
    """A digest of a live model, where its results are written."""

    def __post_init__(self) -> None:
        self._options = OptionsInUse()
        self._encoded: set[object] = set()

    @property
    def spec(self) -> ModelSpec:
        return self.model.spec

    @property
    def external(self) -> ExternalLoader | None:
        """The file or server that gives its vectors."""
        loader = self.model.entry.loader if isinstance(self.model, Model) else None
        return loader if isinstance(loader, ExternalLoader) else None

    @cached_property
    def identity(self) -> str | None:
        """Part of each vector's key. `None` if the weights are unknown, so that nothing is stored."""
        model, spec = self.model, self.spec
        if not isinstance(model, Model):
            return self.fingerprint and json.dumps([spec.name, spec.revision, self.fingerprint])
        if self.external:
            return self.external.identity if self.external.is_cached else None
        parts = [model.entry.spec.name, spec.name, spec.revision, _code_identity(model), self.dtype]
        return json.dumps(parts) if spec.revision else None

    @cached_property
    def weights(self) -> str | None:
        """What a result says of the weights and code behind it. Ask once there are vectors."""
        model, revision = self.model, self.spec.revision
        if not isinstance(model, Model):
            return self.state and digest_of_values(revision, self.fingerprint, self.state)
        if self.external:
            return digest_of_values(self.external.identity, (self.footprint or Footprint()).unexplained)
        recorder = self.recorder or (None if self.footprint else self._new_recorder(model))
        footprint = self.footprint or (recorder.footprint if recorder else Footprint())
        outdated = recorder and recorder.outdated and os.getpid()
        return digest_of_values(revision, footprint.own_contents(), footprint.unexplained, outdated or None)

    @property
    def has_changed(self) -> bool:
        """Its checkpoint folder is not what it was when it got its revision."""
        return isinstance(self.model, Model) and bool(first_changed(_checkpoint_stamps(self.model)))

    @cached_property
    def versions(self) -> dict[str, str]:
        found = {"python": sys.version.split()[0]}
        for package in _RECORDED_PACKAGES:
            with suppress(PackageNotFoundError):
                found[package] = version(package)
        if isinstance(self.model, Model):
            found |= {name: installed.version for name, installed in _distributions(self.model).items()}
            found[self.model.plugin.distribution] = self.model.plugin.version
        return found

    def load(self, device: str | None, trust_remote_code: bool) -> tuple[Encoder, str]:
        """The encoder and its device."""
        if isinstance(self.model, Model):
            device = pick_device(device)
            logger.info("Loading %s on %s in %s.", self.spec.name, device, self.dtype)
            return self._load(self.model, device, trust_remote_code), device
        weights = (p for module in torch_modules([self.model]) for p in module.parameters(recurse=False))
        return self.model, next((str(weight.device) for weight in weights), "cpu")

    def _new_recorder(self, model: Model) -> Recorder:
        return Recorder(self.spec.name, _root_modules(model), _checkpoint_stamps(model))

    def _load(self, model: Model, device: str, trust_remote_code: bool) -> Encoder:
        recorder = self.recorder or self._new_recorder(model)
        if isinstance(loader := model.entry.loader, str):
            # Imports are too many calls to watch closely. Loading reports what fails here.
            with recorder.watching(closely=False), suppress(Exception):
                resolve_name(loader)
        with recorder.watching(closely=True):
            encoder = self._options.noted_in(model).load(device, self.dtype, trust_remote_code)
        recorder.require_same_checkpoint()
        if recorder.outdated:
            logger.warning(
                "%s changed after this process imported it, so the vectors of %s are not cached. "
                "Restart Python to run the new code.", recorder.outdated, self.spec.name,
            )  # fmt: skip
        self.recorder = recorder
        return encoder

    @contextmanager
    def computing(self, kind: object) -> Iterator[None]:
        """Around each use of the loaded model, which may read more when it first meets a `kind` of input."""
        if not (self.recorder and isinstance(self.model, Model)):
            yield
            return
        is_first = kind not in self._encoded
        self._encoded.add(kind)
        with self.recorder.watching(closely=is_first):
            yield

    def require_options_used(self) -> None:
        if isinstance(self.model, Model) and (ignored := self._options.ignored(self.model, self.dtype)):
            raise ModelError(
                f"the adapter never reads options.{ignored[0]}, so --{ignored[0]} would not apply. "
                "Use it in the loader, or leave the option out"
            )


def _checkpoint_stamps(model: Model) -> Stamps:
    return stamps_when_hashed(model.checkpoint, model.spec.revision)


def _root_modules(model: Model) -> list[str]:
    """The loader's, and those of the plugins that it builds on."""
    loader: Any = getattr(model.entry.loader, "func", model.entry.loader)  # sees through a partial
    modules = [loader.partition(":")[0] if isinstance(loader, str) else loader.__module__]
    for _, installed in sorted(_distributions(model).items()):
        modules += [point.module for point in installed.entry_points.select(group=GROUP)]
    return modules


def _code_identity(model: Model) -> list[object]:
    # Builds for CPU and CUDA compute the same.
    versions = {name: each.version.partition("+")[0] for name, each in sorted(_distributions(model).items())}
    packages = {module.partition(".")[0] for module in _root_modules(model)}
    sources = [_source_hash(package) for package in sorted(packages)]
    return [_KIT_VERSION, model.plugin.distribution, model.plugin.version, versions, sources]


def _distributions(model: Model) -> dict[str, Distribution]:
    """The adapter, torch, what the adapter and the model require, and the same for adapters among those."""
    found: dict[str, Distribution] = {}
    pending = ["torch", model.plugin.distribution, *(Requirement(text).name for text in model.spec.requires)]
    while pending:
        if (name := canonicalize_name(pending.pop())) not in (*found, "mveb-sdk"):
            with suppress(PackageNotFoundError):
                found[name] = distribution(name)
                if found[name].entry_points.select(group=GROUP):
                    pending += _required_by(found[name])
    return found


def _required_by(installed: Distribution) -> Iterator[str]:
    for requirement in map(Requirement, installed.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield requirement.name


def _source_hash(package_name: str) -> str:
    """An adapter under development changes without a new version."""
    package = sys.modules.get(package_name)
    files = [file for folder in getattr(package, "__path__", ()) for file in Path(folder).rglob("*.py")]
    if not files and (single_file := getattr(package, "__file__", None)):
        files = [Path(single_file)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files) if file.is_file())).hexdigest()
