"""The experiments to evaluate: each model under each sampling, with any controls, sizes and outputs.

A size is the dimensions and precision at which vectors are scored.
"""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from mveb_sdk.data.item import Item
from mveb_sdk.embedders.embedder import Control, Request
from mveb_sdk.embedders.requests import RequestBuilder
from mveb_sdk.embedders.routing import RankingLoader
from mveb_sdk.embedders.store import Store
from mveb_sdk.encoders import Context, Encoder, ModelSpec, Sampling
from mveb_sdk.encoders.dispatch import check_methods, is_encoder
from mveb_sdk.encoders.spec import checked_list
from mveb_sdk.errors import UsageError, unknown_name
from mveb_sdk.lookup import get_model
from mveb_sdk.media.digests import digests_kept_in
from mveb_sdk.media.source import Source
from mveb_sdk.models.configured import ConfiguredModel
from mveb_sdk.models.live.borrowing import unwrapped
from mveb_sdk.models.model import ExternalLoader, Model
from mveb_sdk.models.saved_steps import saved_step
from mveb_sdk.results.record import CENTER, RANKING_HAS_NO_VECTORS
from mveb_sdk.rules import OWN, RULES, V1, experiment_of
from mveb_sdk.runner.run import Run
from mveb_sdk.runner.settings import Settings
from mveb_sdk.runner.sizes import Size
from mveb_sdk.tasks.task import Task

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Experiment:
    """One model with one choice of settings, which is what one `Run` measures."""

    model: ConfiguredModel
    sampling: Sampling
    settings: Mapping[str, Any]
    """The settings that differ from the model's defaults. They name the experiment, if there are any."""
    training_run: str | None = None
    evaluator: str | None = None
    """A name that tells the `Evaluator` that asked for this experiment from any other."""
    control: Control | None = None
    output: str | None = None
    size: Size = field(default_factory=Size)
    template: str | None = None
    """The template to use, where a folder's tasks were given several."""
    is_further_template: bool = False
    is_centred: bool = False
    """Whether it centres the queries. It then follows the experiment that takes them as they are."""
    refusal: str | None = None
    """Why this model cannot take a setting that the other models can, or `None` if it can."""

    @property
    def is_side_run(self) -> bool:
        """Whether this experiment is shown beside the model's main run, and not ranked as a further model."""
        is_other_output = self.output not in (None, self.model.spec.main_output)
        changes_vectors = self.control or self.size.settings or self.is_centred
        return bool(changes_vectors or is_other_output or self.is_further_template)

    @property
    def ranking(self) -> RankingLoader | None:
        """The ranking that stands in for its model, if one does."""
        return self.model.external if isinstance(self.model.external, RankingLoader) else None

    @property
    def is_estimate(self) -> bool:
        """Whether its run samples some of its tasks, as `within` asks."""
        return "within" in self.settings

    def as_estimate(self, settings: Settings) -> "Experiment":
        """Return the experiment with the settings that name its sample, so that it is filed apart."""
        seed = {} if settings.seed == Settings.model_fields["seed"].default else {"seed": settings.seed}
        points = settings.within or 0
        named = {"within": int(points) if points == int(points) else points, **seed}
        return replace(self, settings={**self.settings, **named})

    def new_run(self) -> Run:
        """Return an empty `Run` for this experiment's results."""
        template = {"template": self.template} if self.template else {}
        return Run(self.model.spec, {**self.settings, **template}, is_side_run=self.is_side_run)

    def requests(
        self, builder: RequestBuilder, items: Sequence[Item], context: Context, as_shown: Collection[Source]
    ) -> list[tuple[Request, ...]]:
        """Return, for each item, the requests whose vectors are fused into the item's vector."""
        if self.ranking:  # it needs no vector, but its result is filed by the content of the clips
            builder.hash_files(items)
            return [()] * len(items)
        return builder.requests(
            self.model, self.sampling, items, context, self.control, self.output, as_shown
        )

    def skip_reason(self, task: Task) -> str | None:
        """Return why this experiment does not apply to the task, or `None` if it does."""
        if self.ranking and not task.is_search_by_text:
            return self.refusal or RANKING_HAS_NO_VECTORS
        if reason := self.refusal or task.skip_reason(self.model.spec):
            return reason
        if self.is_centred and not _may_be_centred(task):
            return "it is no search by text on your own data"
        lacks_template = self.template and self.template not in task.templates
        if lacks_template and (task.templates or self.is_further_template):
            return "it was not given this template"
        if not self.control:
            return None
        if self.control.modality not in task.modalities:
            return "it has no sound" if self.control.name == "muted" else "it has no video"
        if self.control.name == "muted":
            has_sound_alone = "a" in task.category.split("2")
            return "muted, its sound-only inputs would be all alike" if has_sound_alone else None
        is_still = 1 in (self.sampling.num_frames, self.sampling.max_frames)
        return "the model gets only one frame anyway" if is_still else None


def _may_be_centred(task: Task) -> bool:
    """Say whether the task is a search by text, under rules that try centring."""
    return task.is_search_by_text and task.rules_for(OWN.name).tries_centring


def models_of(experiments: Sequence[Experiment]) -> dict[str, ConfiguredModel]:
    """Return the experiments' models, by name."""
    return {experiment.model.spec.name: experiment.model for experiment in experiments}


def build_experiments(
    models: Sequence[str | Model | Encoder], frame_counts: int | Sequence[int], settings: Settings
) -> list[Experiment]:
    """Return one experiment for each model, frame count and length of sound.

    An experiment whose model cannot take a setting gets a `refusal`, which is logged. Raises `UsageError`
    instead if there is only one model or if all are refused, and for options that conflict.
    """
    if len(models) > 1 and settings.checkpoint:
        raise UsageError("A checkpoint belongs to one model, but several were given.")
    configured = [
        _registered(model_or_name, settings)
        if isinstance(model_or_name, str | Model)
        else _live(model_or_name, settings)
        for model_or_name in models
    ]
    if settings.fingerprint and not any(model.fingerprint for model in configured):
        raise UsageError(
            f"--fingerprint is for a model that is not pinned, and {configured[0].spec.name} needs none. "
            "A server takes `revision` in its address."
        )
    names = [model.spec.name for model in configured]
    repeated = {name for name in names if names.count(name) > 1}
    if repeated:
        raise UsageError(f"The model {min(repeated)} is given twice.")
    given_counts = checked_list("frames", frame_counts, PositiveInt)
    counts: Sequence[int | None] = list(dict.fromkeys(given_counts)) or [None]
    experiments = []
    for model in configured:
        audio_limits = settings.audio_seconds if "audio" in model.spec.modalities else ()
        experiments += [
            _experiment(model, count, audio_limit, settings)
            for count in counts
            for audio_limit in audio_limits or [None]
        ]
    refusals = [experiment.refusal for experiment in experiments if experiment.refusal]
    if refusals and (len(models) == 1 or len(refusals) == len(experiments)):
        raise UsageError(f"{refusals[0]}.")
    for refusal in dict.fromkeys(refusals):
        logger.warning("Left out: %s.", refusal)
    return experiments


def _registered(model: str | Model, settings: Settings) -> ConfiguredModel:
    """Look up a model by its name, or take a `Model`, and configure it for the run.

    The cache remembers the hashes of a checkpoint's files while they stay unchanged.
    """
    name = model if isinstance(model, str) else model.checkpoint
    has_folder = Path(settings.checkpoint or name).expanduser().is_dir()
    store = Store(settings.cache_dir if settings.cache and has_folder else None, settings.cache_limit_gb)
    with closing(store), digests_kept_in(store):
        return _configured(get_model(model, settings.checkpoint), settings)


def _configured(model: Model, settings: Settings) -> ConfiguredModel:
    """Return a model that was looked up, with the run's batch size, dtype, fingerprint and `fast` option."""
    if settings.step is not None and settings.checkpoint and Path(settings.checkpoint).expanduser().exists():
        model = replace(model, spec=model.spec.replace(name=saved_step(settings.checkpoint).name))
    spec = model.spec
    if isinstance(model.entry.loader, ExternalLoader):
        if settings.cache and not spec.revision:
            logger.warning("The address of %s states no revision, so its vectors are not cached.", spec.name)
        return ConfiguredModel(model, 1)
    dtype = settings.dtype or spec.dtype
    return ConfiguredModel(
        model,
        settings.batch_size or spec.batch_size,
        dtype,
        fingerprint=None if model.is_pinned else settings.fingerprint,
        is_fast=settings.fast and dtype == "float32",
        batch_may_grow=not settings.batch_size,
    )


def _live(model: Encoder, settings: Settings) -> ConfiguredModel:
    """Configure a live encoder. Raises `UsageError` if it is no encoder, or an option cannot apply to it."""
    encoder = unwrapped(model)
    if not is_encoder(encoder):
        raise UsageError(
            f"Give a model's name, or an instance whose `spec` is a ModelSpec, not {model!r:.80}."
        )
    unfit_options = [name for name in ("checkpoint", "device", "devices", "dtype") if getattr(settings, name)]
    if unfit_options:
        raise UsageError(
            f"A live model is run as it is, so `{unfit_options[0]}` cannot apply. Set it on the model."
        )
    check_methods(encoder)
    batch_size = settings.batch_size or encoder.spec.batch_size
    is_kept = bool(settings.output or settings.fingerprint)
    return ConfiguredModel(
        encoder,
        batch_size,
        fingerprint=settings.fingerprint,
        needs_identity=is_kept,
        is_fast=settings.fast,
        is_profiled=not settings.is_in_training,
    )


def _experiment(
    model: ConfiguredModel, frame_count: int | None, audio_seconds: float | None, settings: Settings
) -> Experiment:
    """Return the experiment for one model, frame count and length of sound. `None` keeps the default.

    A setting that the model cannot take raises nothing, and is described in the experiment's `refusal`.
    """
    spec = model.spec
    sampling = settings.rules.sampling(spec)
    changes: dict[str, Any] = {}
    refusal = (
        f"{spec.name} loads no weights, so it takes no dtype" if model.external and settings.dtype else None
    )
    if frame_count is not None and frame_count != sampling.num_frames:
        if spec.fixed_frames:
            refusal = (
                f"{spec.name} has a fixed frame count: it takes exactly {sampling.num_frames} frames, "
                f"so it cannot run with {frame_count}"
            )
        changes = {"num_frames": frame_count} | ({"fps": None} if sampling.fps else {})
        sampling = sampling.replace(num_frames=frame_count, fps=None, min_frames=1, max_frames=None)
    if audio_seconds not in (None, sampling.audio_max_seconds):
        sampling = sampling.replace(audio_max_seconds=audio_seconds)
        changes["audio_max_seconds"] = sampling.audio_max_seconds
    if settings.display_aspect and not sampling.display_aspect:
        changes["display_aspect"] = True
        sampling = sampling.replace(display_aspect=True)
    if model.dtype not in (None, spec.dtype):
        changes["dtype"] = model.dtype
    if model.is_fast:
        changes["fast"] = True
    # `v1` is an experiment only on a user's data, so there the task names it.
    changes |= experiment_of(RULES[settings.rules.for_public_tasks], V1)
    for name in ("decoder", "limit", "step", *(["seed"] if settings.limit else [])):
        if getattr(settings, name) != Settings.model_fields[name].default:
            changes[name] = getattr(settings, name)
    if model.external:
        controls = {"control": settings.control} if settings.control else {}
        try:
            model.external.check_experiment(changes | controls, settings.rules)
        except UsageError as error:
            refusal = refusal or str(error).rstrip(".")
    training_run = saved_step(settings.checkpoint).training_run if settings.checkpoint else spec.revision
    return Experiment(
        model, sampling, changes, None if settings.step is None else training_run, refusal=refusal
    )


def with_further_experiments(
    experiments: Sequence[Experiment], tasks: Sequence[Task], settings: Settings
) -> list[Experiment]:
    """Return each experiment in every combination of template, control, output and vector size asked for.

    Where centring is tried, each main experiment and each size is followed by its centred twin.
    Raises `UsageError` if a pattern in `settings.outputs` matches no model's output.
    """
    offered = [name for experiment in experiments for name in experiment.model.spec.outputs]
    for pattern in settings.outputs:
        if not any(_matches(name, pattern) for name in offered):
            hint = f"Such as {offered[-1]}, a pattern, or all." if offered else "No model here has several."
            raise unknown_name("output", pattern, offered, hint)
    templates = {template: setting for task in tasks for template, setting in task.templates.items()}
    plain_first: Sequence[str | None] = sorted(templates, key=lambda template: bool(templates[template]))
    combinations = [
        replace(combination, template=template, is_further_template=index > 0)
        for experiment in experiments
        for index, template in enumerate(plain_first or [None])
        for combination in _combinations(experiment, settings)
    ]
    if not (settings.tries_centring and any(map(_may_be_centred, tasks))):
        return combinations
    return [each for combination in combinations for each in _with_centring(combination)]


def _with_centring(experiment: Experiment) -> Iterator[Experiment]:
    """Yield the experiment. If it is a main one or only another size, yield it with centred queries too."""
    yield experiment
    if not (replace(experiment, size=Size()).is_side_run or experiment.ranking):
        yield replace(experiment, settings={**experiment.settings, CENTER: True}, is_centred=True)


def _combinations(experiment: Experiment, settings: Settings) -> Iterator[Experiment]:
    """Yield the experiment with each combination of control, output and vector size, the main one first."""
    if experiment.ranking:
        yield experiment
        return
    spec, sampling = experiment.model.spec, experiment.sampling
    frame_copies = sampling.num_frames if spec.fixed_frames and sampling.num_frames else sampling.min_frames
    controls = [Control(name, frame_copies if name == "one-frame" else 1) for name in settings.control]
    sizes = [Size(*pair) for pair in product((None, *settings.dimensions), ("float32", *settings.precision))]
    for control, output, size in product((None, *controls), _outputs(spec, settings), dict.fromkeys(sizes)):
        named: dict[str, object] = {"control": control.name} if control else {}
        if output != spec.default_output:
            named["output"] = output
        changes = {**experiment.settings, **named, **size.settings}
        yield replace(experiment, settings=changes, control=control, output=output, size=size)


def _outputs(spec: ModelSpec, settings: Settings) -> list[str | None]:
    """Return the model's main output, and then those that `settings.outputs` matches.

    Without that option, a model that has no default output gives all its outputs.
    """
    patterns = settings.outputs or (() if spec.default_output else ("all",))
    chosen = (name for name in spec.outputs if any(_matches(name, pattern) for pattern in patterns))
    return list(dict.fromkeys([spec.main_output, *chosen]))


def _matches(output: str, pattern: str) -> bool:
    """Say whether an output's name matches a pattern: `all`, the name itself, or a wildcard pattern."""
    return pattern in ("all", output) or fnmatchcase(output, pattern)
