"""What a ranking knows about the model behind each row."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from mveb_sdk.encoders import ModelSpec
from mveb_sdk.plugins.registry import official_adapters, registry
from mveb_sdk.results.privacy import without_paths
from mveb_sdk.results.reading import StoredRun


@dataclass(frozen=True, eq=False)
class RankedRun:
    run: StoredRun
    label: str
    """The model's name, with whatever tells this run from the others."""
    spec: ModelSpec | None
    """From an installed adapter, if one registers this model at this revision."""
    paradigm: str | None
    inputs: str | None
    """The inputs it takes, as the paper writes them: `v`, `t+v`, `a+t+v`."""
    parameters: int | None
    training_data: frozenset[str] | None
    """Its own and its ancestors' declared task names. `None` if its own are undisclosed."""

    @property
    def declared_in(self) -> Literal["adapter", "model_meta.json"]:
        return "adapter" if self.spec else "model_meta.json"


def ranked_runs(runs: Sequence[StoredRun]) -> list[RankedRun]:
    specs = {name: found.value.spec for name, found in registry().models().items()}
    paradigms = {
        model: adapter.removeprefix("mveb-adapter-")
        for adapter, models in official_adapters().items()
        for model in models
    }
    # A result file keeps what was declared on the day of the run; an adapter has the later corrections.
    lineage: dict[str, tuple[Sequence[str] | None, str | None]] = {
        **{run.model: (run.meta.training_datasets, run.meta.adapted_from) for run in runs},
        **{name: (spec.training_datasets, spec.adapted_from) for name, spec in specs.items()},
    }
    entrants = []
    for run, label in zip(runs, _labels(runs), strict=True):
        spec = specs.get(run.model)
        if spec and spec.revision != run.revision:
            spec = None
        facts = spec or run.meta
        recorded = next((record.paradigm for record in run.records), None)
        letters = sorted(name[0] for name in facts.modalities or () if name in ("audio", "text", "video"))
        entrants.append(
            RankedRun(
                run,
                label,
                spec,
                paradigm=recorded or (spec and spec.paradigm) or paradigms.get(run.model),
                inputs="+".join(letters) or None,
                parameters=run.meta.n_parameters or facts.n_parameters,
                training_data=_inherited(facts.training_datasets, facts.adapted_from, lineage),
            )
        )
    return entrants


def _inherited(
    own: Sequence[str] | None,
    parent: str | None,
    lineage: Mapping[str, tuple[Sequence[str] | None, str | None]],
) -> frozenset[str] | None:
    if own is None:
        return None
    names, visited = set(own), set()
    while parent and parent in lineage and parent not in visited:
        visited.add(parent)
        declared, parent = lineage[parent]
        if declared is None:
            break
        names.update(declared)
    return frozenset(names)


def with_settings(model: str, settings: Mapping[str, object]) -> str:
    """Without the paths that mteb's files and earlier releases' may hold, since a report is shared."""
    model = without_paths(model)
    listed = ", ".join(f"{key}={without_paths(value)}" for key, value in sorted(settings.items()))
    return f"{model} [{listed}]" if listed else model


def _labels(runs: Sequence[StoredRun]) -> list[str]:
    distinctions: list[Callable[[StoredRun], str]] = [
        lambda run: " (published)" if run.published else "",
        lambda run: f" @{without_paths(run.revision or 'no revision')[:12]}",
        lambda run: "".join({f" ({without_paths(r.fingerprint)})" for r in run.records if r.fingerprint}),
        lambda run: f" in {_output_name(run)}",
        lambda run: f" (weights {min(run.weights, default='unknown')[:8]})",
    ]
    labels = [with_settings(run.model, run.experiment) for run in runs]
    for distinction in distinctions:
        endings: dict[str, set[str]] = {}
        for label, run in zip(labels, runs, strict=True):
            endings.setdefault(label, set()).add(distinction(run))
        labels = [
            label + distinction(run) if len(endings[label]) > 1 else label
            for label, run in zip(labels, runs, strict=True)
        ]
    total, seen = Counter(labels), Counter[str]()
    for index, label in enumerate(labels):
        seen[label] += 1
        if total[label] > 1:
            labels[index] = f"{label} #{seen[label]}"
    return labels


def _output_name(run: StoredRun) -> str:
    """The output folder's own name: its whole path would travel with a shared report."""
    results = next((folder for folder in run.folder.parents if folder.name == "results"), None)
    return (results.parent if results else run.folder).name
