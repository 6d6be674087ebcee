"""Score against the number of frames, from the runs of a frame sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from mveb_sdk.errors import UsageError
from mveb_sdk.ranking.entrants import Entrant, with_settings
from mveb_sdk.ranking.score_table import ScoreTable
from mveb_sdk.results.reading import StoredResult

_FRAME_SETTINGS = ("num_frames", "fps", "max_frames", "min_frames")


@dataclass(frozen=True)
class FramePoint:
    frames: int
    scores: Mapping[str, float]

    @property
    def mean(self) -> float:
        return fmean(self.scores.values())


@dataclass(frozen=True)
class FrameCurve:
    label: str
    points: Sequence[FramePoint]
    """Fewest frames first, all on the same tasks and data."""


@dataclass(frozen=True)
class FrameCurves:
    curves: Sequence[FrameCurve]
    fixed: Mapping[str, int]
    """Models whose architecture takes one count only, with that count."""


def frame_curves(table: ScoreTable) -> FrameCurves:
    """One curve for each set of runs that differ in their frame count alone."""
    sweeps: dict[tuple[str, str | None, str], dict[int, dict[str, StoredResult]]] = {}
    for entrant in table.entrants:
        run = entrant.run
        label = with_settings(
            run.model, {k: v for k, v in run.experiment.items() if k not in _FRAME_SETTINGS}
        )
        for task in table.tasks:
            result = run.results.get(task.name)
            if result and task.entries <= result.entries.keys() and (count := _frames(entrant, result)):
                sweep = sweeps.setdefault((label, run.revision, result.protocol), {})
                sweep.setdefault(count, {}).setdefault(task.name, result)
    drawn = {key: points for key, sweep in sweeps.items() if (points := _points(sweep))}
    labels = [label for label, _, _ in drawn]
    curves = [
        FrameCurve(
            f"{label} @{(revision or '')[:12]} ({protocol})" if labels.count(label) > 1 else label, points
        )
        for (label, revision, protocol), points in drawn.items()
    ]
    fixed = {
        entrant.run.model: entrant.spec.sampling.num_frames
        for entrant in table.entrants
        if entrant.spec and entrant.spec.fixed_frames and entrant.spec.sampling.num_frames
    }
    if not curves and not fixed:
        raise UsageError(
            "No model has a task at two frame counts. Run `mveb-sdk evaluate --frames 1,8,16,32,64` first."
        )
    return FrameCurves(curves, fixed)


def _frames(entrant: Entrant, result: StoredResult) -> int | None:
    if result.record:
        return result.record.sampling.num_frames
    settings = entrant.run.experiment
    if not settings and entrant.spec and result.protocol != "unknown":
        return entrant.spec.sampling_for(result.protocol).num_frames
    count = settings.get("num_frames")
    return count if isinstance(count, int) else None


def _points(sweep: Mapping[int, Mapping[str, StoredResult]]) -> list[FramePoint]:
    """Empty unless two counts share a task."""
    # A task run at one count only, such as in a fuller default run, is no part of the sweep.
    versions = [{(task, r.dataset_revision) for task, r in results.items()} for results in sweep.values()]
    swept = {
        count: own
        for count, own in zip(sweep, versions, strict=True)
        if any(own & other for other in versions if other is not own)
    }
    shared = sorted(task for task, _ in set.intersection(*swept.values())) if swept else []
    if not shared:
        return []
    return [FramePoint(count, {task: sweep[count][task].score for task in shared}) for count in sorted(swept)]
