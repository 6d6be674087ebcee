"""Which model is this? One answer for the cache, for results, and for what is already done.

docs/formats.md gives the rule. What is declared is known before the model loads, and the rest once it has.
"""

import hashlib
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import Distribution, PackageNotFoundError, distribution, version
from pathlib import Path
from typing import Any

import numpy as np
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from mveb_sdk.encoders import (
    MODALITIES,
    Clip,
    Context,
    DType,
    Encoder,
    Image,
    Modality,
    Parts,
    Sampling,
    Waveform,
)
from mveb_sdk.encoders.dispatch import Matrix, as_matrix, pick_output, prepare, preprocessor_of
from mveb_sdk.models.live.borrowing import Call
from mveb_sdk.models.model import Model
from mveb_sdk.plugins.hooks import GROUP

# Stands for the core, whose releases leave the cache valid unless they move what `adapter_kit` computes.
_KIT_VERSION = 1
_RECORDED_PACKAGES = (
    "mveb-sdk", "av", "numpy", "scikit-learn", "torch", "torchaudio", "transformers", "timm",
    "sentence-transformers",
)  # fmt: skip
_VALUES_PER_TENSOR = 4096

MadeUpVectors = Mapping[Modality, Mapping[str | None, Matrix]]
"""By modality and output."""


@dataclass(frozen=True)
class Identity:
    """What tells a model from others that declare the same."""

    contents: str
    """A digest of its code, files and tensors. It holds no path, so it is the same on any machine."""
    made_up: MadeUpVectors = field(default_factory=dict)
    """Empty until the model has run."""
    device: str = ""
    label: str = ""
    """Set by the cache where a model of the same contents has given other vectors."""


def declaration(model: Model, dtype: DType | None) -> str:
    """The names, revision, code and library versions of a registered model. Stored keys are made of it."""
    # Builds for CPU and CUDA compute the same.
    versions = {name: each.version.partition("+")[0] for name, each in sorted(_distributions(model).items())}
    sources = [_source_hash(package) for package in adapter_packages(model)]
    code = [_KIT_VERSION, model.plugin.distribution, model.plugin.version, versions, sources]
    return json.dumps([model.entry.spec.name, model.spec.name, model.spec.revision, code, dtype])


def library_versions(model: Model | None) -> dict[str, str]:
    """As a result records them."""
    found = {"python": sys.version.split()[0]}
    for package in _RECORDED_PACKAGES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    if model:
        found |= {name: installed.version for name, installed in _distributions(model).items()}
        found[model.plugin.distribution] = model.plugin.version
    return found


def adapter_modules(model: Model) -> list[str]:
    """The loader's, and those of the plugins that it builds on."""
    modules = [model.loader_module]
    for _, installed in sorted(_distributions(model).items()):
        modules += [point.module for point in installed.entry_points.select(group=GROUP)]
    return modules


def adapter_packages(model: Model) -> list[str]:
    return sorted({module.partition(".")[0] for module in adapter_modules(model)})


def _distributions(model: Model) -> dict[str, Distribution]:
    """The adapter, torch, what the adapter and the model require, and the same for adapters among those."""
    found: dict[str, Distribution] = {}
    pending = ["torch", model.plugin.distribution, *(Requirement(text).name for text in model.spec.requires)]
    while pending:
        name = canonicalize_name(pending.pop())
        if name not in (*found, "mveb-sdk"):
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


def made_up_input(modality: Modality, sampling: Sampling) -> Parts:
    """The same in every run, with no file behind it."""
    noise = np.random.default_rng(0)
    if modality == "text":
        return Parts(text="A red ball rolls to the left.")
    if modality == "audio":
        samples = noise.uniform(-0.5, 0.5, sampling.audio_rate).astype(np.float32)
        return Parts(audio=Waveform(samples, sampling.audio_rate))
    count = sampling.num_frames or max(4, sampling.min_frames)
    frames = noise.integers(0, (256, 192, 128), (count, 6, 8, 3), np.uint8).repeat(16, 1).repeat(16, 2)
    if modality == "image":
        return Parts(image=Image(frames[0]))
    steps = range(count)
    return Parts(video=Clip(frames, tuple(i / 2 for i in steps), tuple(steps), count, 2.0, count / 2))


def encode_made_up(encoder: Encoder, call: Call) -> MadeUpVectors:
    """One input of each modality. It makes a model read what it needs only for that modality."""
    spec = encoder.spec
    vectors: dict[Modality, dict[str | None, Matrix]] = {}
    for modality in (name for name in MODALITIES if name in spec.modalities):
        with suppress(Exception):  # the tasks' own inputs decide whether the model works
            item = prepare(preprocessor_of(encoder), made_up_input(modality, spec.sampling))
            returned = call(encoder, [item], Context())
            outputs = spec.outputs or [None]
            vectors[modality] = {o: as_matrix(pick_output(returned, spec, o), 1, spec)[0] for o in outputs}
    return vectors


def tensor_digest(held: Iterable[Any]) -> "hashlib._Hash":
    """Of a sample of each tensor and array, and of each torch module's own weights."""
    total = hashlib.sha256()
    for value in held:
        for tensor in _saved_tensors(value) if hasattr(value, "named_buffers") else [value]:
            with suppress(Exception):  # a sparse or quantised one has no such view
                total.update(_sample(tensor).tobytes())
    return total


def _saved_tensors(module: Any) -> list[Any]:
    """Not the buffers that it works out itself, which come and go with a library's versions."""
    derived = getattr(module, "_non_persistent_buffers_set", ())
    buffers = [buffer for name, buffer in module.named_buffers(recurse=False) if name not in derived]
    return [*module.parameters(recurse=False), *buffers]


def _sample(tensor: Any) -> Matrix:
    if hasattr(tensor, "to_local"):
        tensor = tensor.to_local()
    values = tensor.reshape(-1)
    values = values[:: len(values) // _VALUES_PER_TENSOR | 1]
    if hasattr(values, "detach"):
        values = values.detach().cpu().double().numpy()
    return np.asarray(values, np.float64)
