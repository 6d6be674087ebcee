"""What a run costs in time and storage. Every table and sentence takes its figures from here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from mveb_sdk.results.reading import StoredResult, StoredRun
from mveb_sdk.results.record import Cost

_BITS = {"float32": 32, "float16": 16, "int8": 8, "binary": 1}


@dataclass(frozen=True)
class RunCost:
    """A run's speed, and the size of its vectors.

    The times are those of the model alone, without decoding. `None` means that a figure is unknown.

    Attributes
    ----------
    clips_a_second
        How many clips the model encodes in a second. It comes from the tasks that read frames alone, if there
        are any.
    query_seconds
        The seconds for one short text, alone in its batch.
    bytes_a_clip
        The bytes of one clip's vector, in the run's precision.
    hardware
        The processor or GPU on which the times were taken.
    is_from_busy_machine
        Whether the run has only times that other processes held up. Do not decide anything by such times.
    """

    clips_a_second: float | None
    query_seconds: float | None
    bytes_a_clip: int | None
    hardware: str | None
    is_from_busy_machine: bool = False


def cost_of(run: StoredRun) -> RunCost:
    """Return the run's speed and vector size, from what its results record.

    The newest good timing counts, or else the newest from a busy machine. The speed on clips comes from the
    tasks that read frames alone, if there are any.
    """
    latest_first = sorted(run.results.values(), key=lambda result: -result.date)
    costs = [result.record.cost for result in latest_first if result.record and result.record.cost.hardware]
    with_clips = [cost for cost in costs if cost.clip_seconds]
    clip_costs = [cost for cost in with_clips if cost.clip_is == "video"] or with_clips or costs
    best = max(clip_costs, key=_standing, default=Cost())
    clip_seconds = [
        cost.clip_seconds
        for cost in clip_costs
        if cost.clip_seconds and cost.hardware == best.hardware and _standing(cost) == _standing(best)
    ]
    query_times = (
        cost.query_seconds
        for cost in sorted(costs, key=_standing, reverse=True)
        if (cost.hardware, cost.is_from_busy_machine) == (best.hardware, best.is_from_busy_machine)
    )
    dimensions = max((record.dimensions or 0 for record in run.records), default=0)
    bits = dimensions * _BITS.get(str(run.experiment.get("precision")), 32)
    return RunCost(
        clips_a_second=1 / median(clip_seconds) if clip_seconds else None,
        query_seconds=next(filter(None, query_times), None),
        bytes_a_clip=-(-bits // 8) or None,
        hardware=best.hardware,
        is_from_busy_machine=best.is_from_busy_machine,
    )


def _standing(cost: Cost) -> tuple[bool, float]:
    """Return a key that is greatest for the timing that counts: a good one first, and then the newest."""
    return not cost.is_from_busy_machine, cost.timed_at or 0


class EncodingTime(NamedTuple):
    """The model's seconds for some tasks, or `None` if unknown, and whether a busy machine held any up."""

    seconds: float | None
    is_from_busy_machine: bool = False


def encoding_time(results: Iterable[StoredResult]) -> EncodingTime:
    """Return the model's time for these results together. It is unknown if any of them records no time.

    Inputs that several tasks share count once, at the speed of their newest good timing, as in `cost_of`.
    mteb encodes anew for each task, so the times in its files are added up.
    """
    costs_by_inputs: dict[tuple[str, str], list[Cost]] = {}
    whole_tasks = 0.0
    for result in results:
        record = result.record
        if record and "model" in record.seconds:
            # A folder's tasks may read several tables, so the suite stands for their data.
            is_of_folder = result.task.startswith(f"{record.suite}.")
            data = str(record.suite) if is_of_folder else next(iter(record.data_places), result.task)
            cost = record.cost if record.cost.encodings else Cost(encodings={"all": record.seconds["model"]})
            for kind in cost.encodings:
                costs_by_inputs.setdefault((data, kind), []).append(cost)
        elif result.evaluation_time is None:
            return EncodingTime(None)
        else:
            whole_tasks += result.evaluation_time
    seconds = sum(_seconds_of_kind(kind, costs) for (_, kind), costs in costs_by_inputs.items())
    is_busy = any(all(cost.is_from_busy_machine for cost in costs) for costs in costs_by_inputs.values())
    return EncodingTime(seconds + whole_tasks or None, is_busy)


def _seconds_of_kind(kind: str, costs: Sequence[Cost]) -> float:
    """Return the seconds for the most inputs of this kind that a task has, by the timing that counts."""
    best = max(map(_standing, costs))
    counting = [cost for cost in costs if _standing(cost) == best]
    seconds_each = [_seconds_each(kind, cost) for cost in counting if cost.inputs.get(kind)]
    if not seconds_each:  # earlier releases did not count the inputs
        return max(cost.encodings[kind] for cost in counting)
    return median(seconds_each) * max(cost.inputs.get(kind, 0) for cost in costs)


def _seconds_each(kind: str, cost: Cost) -> float:
    """Return the seconds for one input of this kind. A clip takes what "clips a second" says it does."""
    modalities = kind.partition(" ")[0]
    if modalities == cost.clip_is and cost.clip_seconds:
        return cost.clip_seconds
    return cost.encodings[kind] / cost.inputs[kind]


def encoding_seconds(results: Iterable[StoredResult]) -> float | None:
    """Return the seconds of `encoding_time`, whether or not they are from a busy machine."""
    return encoding_time(results).seconds
