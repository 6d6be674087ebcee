"""What is scored beside a model's main run: its other outputs, controls, smaller vectors and templates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import product

from mveb_sdk.embedders.controls import Control
from mveb_sdk.encoders import ModelSpec
from mveb_sdk.errors import unknown_name
from mveb_sdk.runner.settings import Settings
from mveb_sdk.runner.sizes import Size
from mveb_sdk.runner.variants import Variant
from mveb_sdk.tasks.task import Task


def with_experiments(variants: Sequence[Variant], tasks: Sequence[Task], settings: Settings) -> list[Variant]:
    """Each variant in every combination that is asked for."""
    offered = [name for variant in variants for name in variant.model.spec.outputs]
    for pattern in settings.outputs:
        if not any(_matches(name, pattern) for name in offered):
            hint = f"Such as {offered[-1]}, a pattern, or all." if offered else "No model here has several."
            raise unknown_name("output", pattern, offered, hint)
    templates = {template: setting for task in tasks for template, setting in task.templates.items()}
    plain_first: Sequence[str | None] = sorted(templates, key=lambda template: bool(templates[template]))
    return [
        replace(each, template=template, is_further_template=index > 0)
        for variant in variants
        for index, template in enumerate(plain_first or [None])
        for each in _combinations(variant, settings)
    ]


def _combinations(variant: Variant, settings: Settings) -> Iterator[Variant]:
    spec, sampling = variant.model.spec, variant.sampling
    copies = sampling.num_frames if spec.fixed_frames and sampling.num_frames else sampling.min_frames
    controls = [Control(name, copies if name == "one-frame" else 1) for name in settings.control]
    sizes = [Size(*pair) for pair in product((None, *settings.dimensions), ("float32", *settings.precision))]
    for control, output, size in product((None, *controls), _outputs(spec, settings), dict.fromkeys(sizes)):
        named: dict[str, object] = {"control": control.name} if control else {}
        if output != spec.default_output:
            named["output"] = output
        experiment = {**variant.experiment, **named, **size.settings}
        yield replace(variant, experiment=experiment, control=control, output=output, size=size)


def _outputs(spec: ModelSpec, settings: Settings) -> list[str | None]:
    patterns = settings.outputs or (() if spec.default_output else ("all",))
    chosen = (name for name in spec.outputs if any(_matches(name, pattern) for pattern in patterns))
    return list(dict.fromkeys([spec.main_output, *chosen]))


def _matches(output: str, pattern: str) -> bool:
    return pattern in ("all", output) or fnmatchcase(output, pattern)
