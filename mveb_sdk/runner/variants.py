"""What is evaluated: models, each under one or more samplings."""

import json
import logging
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from mveb_sdk.encoders import DType, Encoder, ModelSpec, Sampling
from mveb_sdk.encoders.dispatch import check_methods
from mveb_sdk.errors import UsageError
from mveb_sdk.models.lookup import Model, get_model
from mveb_sdk.runner.identity import code_identity, library_versions
from mveb_sdk.runner.live import is_sharded, unwrapped
from mveb_sdk.runner.settings import Settings

logger = logging.getLogger(__name__)
_RECORDED_PACKAGES = (
    "mveb-sdk", "av", "numpy", "scikit-learn", "torch", "torchaudio", "transformers", "timm",
    "sentence-transformers",
)  # fmt: skip


@dataclass(eq=False)
class Subject:
    """A registered model, which loads only if it has something to encode, or a live one."""

    model: Model | Encoder
    dtype: DType | None
    batch_size: int
    identity: str | None
    """All about the model that its vectors depend on. `None` if that is unknown, so nothing is stored."""

    @property
    def spec(self) -> ModelSpec:
        return self.model.spec

    @cached_property
    def versions(self) -> dict[str, str]:
        found = {"python": sys.version.split()[0]}
        for package in _RECORDED_PACKAGES:
            with suppress(PackageNotFoundError):
                found[package] = version(package)
        if isinstance(self.model, Model):
            found |= library_versions(self.model)
            found[self.model.plugin.distribution] = self.model.plugin.version
        return found


@dataclass(frozen=True, eq=False)
class Variant:
    subject: Subject
    sampling: Sampling
    experiment: Mapping[str, Any]


def live_encoders(variants: Sequence[Variant]) -> list[Encoder]:
    subjects = dict.fromkeys(variant.subject for variant in variants)
    return [subject.model for subject in subjects if not isinstance(subject.model, Model)]


def build_variants(
    models: Sequence[str | Encoder], frame_counts: Sequence[int], settings: Settings
) -> list[Variant]:
    if len(models) > 1 and (settings.checkpoint or settings.fingerprint):
        raise UsageError("A checkpoint or a fingerprint belongs to one model, but several were given.")
    subjects = [_registered(m, settings) if isinstance(m, str) else _live(m, settings) for m in models]
    names = [subject.spec.name for subject in subjects]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise UsageError(f"The model {min(repeated)} is given twice.")
    counts: Sequence[int | None] = list(dict.fromkeys(frame_counts)) or [None]
    return [_variant(subject, count, settings) for subject in subjects for count in counts]


def _registered(name: str, settings: Settings) -> Subject:
    if settings.fingerprint:
        raise UsageError("A fingerprint is for a live model. A named one is identified by its revision.")
    model = get_model(name, settings.checkpoint)
    spec = model.spec
    dtype = settings.dtype or spec.dtype
    identity = None
    if spec.revision:
        identity = json.dumps([name, spec.name, spec.revision, code_identity(model), dtype])
    elif settings.cache:
        logger.warning("%s declares no revision, so its vectors are not cached.", name)
    return Subject(model, dtype, settings.batch_size or spec.batch_size, identity)


def _live(model: Encoder, settings: Settings) -> Subject:
    encoder = unwrapped(model)
    if isinstance(encoder, type) or not isinstance(getattr(encoder, "spec", None), ModelSpec):
        raise UsageError(
            f"Give a model's name, or an instance whose `spec` is a ModelSpec, not {model!r:.80}."
        )
    if given := [name for name in ("checkpoint", "device", "devices", "dtype") if getattr(settings, name)]:
        raise UsageError(f"A live model is run as it is, so `{given[0]}` cannot apply. Set it on the model.")
    if is_sharded(encoder):
        raise UsageError("The model's weights are sharded across ranks. Evaluate an unsharded copy of it.")
    check_methods(encoder)
    spec = encoder.spec
    identity = settings.fingerprint and json.dumps([spec.name, spec.revision, settings.fingerprint])
    return Subject(encoder, None, settings.batch_size or spec.batch_size, identity)


def _variant(subject: Subject, frame_count: int | None, settings: Settings) -> Variant:
    spec = subject.spec
    sampling = spec.sampling_for(settings.protocol)
    experiment: dict[str, Any] = {}
    if frame_count is not None and frame_count != sampling.num_frames:
        if spec.fixed_frames:
            raise UsageError(
                f"{spec.name} has a fixed frame count: it takes exactly {sampling.num_frames} frames, "
                f"so it cannot run with {frame_count}."
            )
        experiment = {"num_frames": frame_count} | ({"fps": None} if sampling.fps else {})
        sampling = sampling.replace(num_frames=frame_count, fps=None, min_frames=1, max_frames=None)
    if settings.display_aspect and not sampling.display_aspect:
        experiment["display_aspect"] = True
        sampling = sampling.replace(display_aspect=True)
    if subject.dtype not in (None, spec.dtype):
        experiment["dtype"] = subject.dtype
    for name in ("protocol", "decoder", "limit", *(["seed"] if settings.limit else [])):
        if getattr(settings, name) != Settings.model_fields[name].default:
            experiment[name] = getattr(settings, name)
    return Variant(subject, sampling, experiment)
