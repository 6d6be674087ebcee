"""A model as a run uses it, and all that its vectors depend on, so that no other model meets them."""

import hashlib
import json
import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import Distribution, PackageNotFoundError, distribution, version
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mveb_sdk.encoders import DType, Encoder, ModelSpec
from mveb_sdk.models.live import torch_modules
from mveb_sdk.models.lookup import Model, pick_device
from mveb_sdk.plugins.hooks import GROUP

# Stands for the core, whose releases leave the cache valid unless they move what `adapter_kit` computes.
_KIT_VERSION = 1
_RECORDED_PACKAGES = (
    "mveb-sdk", "av", "numpy", "scikit-learn", "torch", "torchaudio", "transformers", "timm",
    "sentence-transformers",
)  # fmt: skip
logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ConfiguredModel:
    """A registered model, which loads only if it has something to encode, or a live one."""

    model: Model | Encoder
    batch_size: int
    dtype: DType | None = None
    fingerprint: str | None = None

    @property
    def spec(self) -> ModelSpec:
        return self.model.spec

    @cached_property
    def identity(self) -> str | None:
        """Part of each vector's key. `None` if the weights are unknown, so that nothing is stored."""
        model, spec = self.model, self.spec
        if not isinstance(model, Model):
            return self.fingerprint and json.dumps([spec.name, spec.revision, self.fingerprint])
        parts = [model.entry.spec.name, spec.name, spec.revision, _code_identity(model), self.dtype]
        return json.dumps(parts) if spec.revision else None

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
            return self.model.load(device, self.dtype, trust_remote_code), device
        weights = (p for module in torch_modules([self.model]) for p in module.parameters(recurse=False))
        return self.model, next((str(weight.device) for weight in weights), "cpu")


def _code_identity(model: Model) -> list[object]:
    loader: Any = getattr(model.entry.loader, "func", model.entry.loader)  # sees through a partial
    modules = [loader.partition(":")[0] if isinstance(loader, str) else loader.__module__]
    versions = {}
    for name, installed in sorted(_distributions(model).items()):
        versions[name] = installed.version.partition("+")[0]  # builds for CPU and CUDA compute the same
        modules += [point.module for point in installed.entry_points.select(group=GROUP)]
    sources = [_source_hash(package) for package in sorted({module.partition(".")[0] for module in modules})]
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
