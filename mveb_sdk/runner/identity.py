"""The code that a registered model's vectors depend on, so that other code never meets them in the cache."""

import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mveb_sdk.models.lookup import Model
from mveb_sdk.plugins.hooks import GROUP

# Stands for the core, whose releases leave the cache valid unless they move what `adapter_kit` computes.
_KIT_VERSION = 1


def code_identity(model: Model) -> list[object]:
    loader: Any = getattr(model.entry.loader, "func", model.entry.loader)  # sees through a partial
    modules = [loader.partition(":")[0] if isinstance(loader, str) else loader.__module__]
    versions = {}
    for name, installed in sorted(_distributions(model).items()):
        versions[name] = installed.version.partition("+")[0]  # builds for CPU and CUDA compute the same
        modules += [point.module for point in installed.entry_points.select(group=GROUP)]
    sources = [_source_hash(package) for package in sorted({module.partition(".")[0] for module in modules})]
    return [_KIT_VERSION, model.plugin.distribution, model.plugin.version, versions, sources]


def library_versions(model: Model) -> dict[str, str]:
    return {name: installed.version for name, installed in _distributions(model).items()}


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
