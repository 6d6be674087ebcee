"""A task's score recomputed from its predictions, under random weights for what is independent in it."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import blake2b
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.data.item import Item
from mveb_sdk.families.lookup import all_families
from mveb_sdk.families.metric import Metric, Statistic, Values, mean_of_items
from mveb_sdk.families.problem import Prediction
from mveb_sdk.grouping import connected
from mveb_sdk.results.record import Record

_BLOCK = 50
"""Resamples held in memory at once."""
Keys = NDArray[np.uint64]


def anchors(row: Prediction) -> tuple[Item, ...]:
    """The one item, or the pair, that a row rests on. A text query belongs to the clip that it describes."""
    if row.other:
        return row.item, row.other
    is_text = not row.item.media and row.item.group is None
    return (row.expected if is_text and isinstance(row.expected, Item) else row.item,)


def _file(item: Item) -> Hashable:
    source = item.video or item.audio or item.image
    return item.text if source is None else source.digest or (source.path, source.offset)


def _name(item: Item) -> str:
    """The same wherever the data lies, and whatever the task reads of the clip."""
    source = item.video or item.audio or item.image
    return item.text or "" if source is None else source.name.partition("/")[2] or source.name


def _unit_keys(items: Sequence[Item]) -> Keys:
    """For each item, a hash of the first name in its unit. Groups that share a file are one unit."""
    files = list(map(_file, items))
    links = {(file, ("group", item.group)) for file, item in zip(files, items, strict=True) if item.group}
    roots = connected(links)
    units = [roots.get(file, file) for file in files]
    names: dict[Hashable, str] = {}
    for unit, name in zip(units, map(_name, items), strict=True):
        names[unit] = min(name, names.get(unit, name))
    keys, seen = {}, Counter[str]()
    for unit, name in names.items():
        seen[name] += 1
        keys[unit] = blake2b(f"{seen[name]} {name}".encode(errors="replace"), digest_size=8).digest()
    return np.frombuffer(b"".join(map(keys.__getitem__, units)), "<u8")


def _weights(keys: Keys, draws: Keys) -> Values:
    """(draws, keys) of exponential weights, which never empty a class as drawing clips can.

    Each follows from its key and draw alone, by SplitMix64's mixing, so results can be resampled apart.
    """
    bits = draws[:, None] ^ keys
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> shift
        bits *= np.uint64(factor)
    uniform = ((bits >> 41).astype(np.float32) + 0.5) / 2**23
    return -np.log(uniform).astype(float)


@dataclass(frozen=True)
class Resamples:
    by_clip: Values
    by_pair: Values | None
    """For pair tasks: the scores when whole pairs are weighted instead."""
    units: int
    """How many independent draws the score rests on."""

    def __sub__(self, other: "Resamples") -> "Resamples":
        by_pair = None if self.by_pair is None or other.by_pair is None else self.by_pair - other.by_pair
        return Resamples(self.by_clip - other.by_clip, by_pair, self.units)

    @property
    def variance(self) -> float:
        if self.by_pair is None:
            return float(self.by_clip.var())
        # A pair takes half its weight from each clip. Four times the variance under such weights holds each
        # covariance of pairs that share a clip once, but each pair's own variance twice.
        return float(max(4 * self.by_clip.var() - self.by_pair.var(), self.by_pair.var()))


def resample(
    record: Record,
    entries: Sequence[Sequence[Prediction]],
    count: int,
    seed: int,
) -> Resamples | None:
    """A clip gets the same weights whatever the model and the task.

    `None` for a single unit, or a main score that predictions do not determine.
    """
    rows = [prediction for entry in entries for prediction in entry]
    items = [item for row in rows for item in anchors(row)]
    is_grouped = any(item.group is not None or any(s.span for s in item.media.values()) for item in items)
    make_statistic = _statistic_of(record)
    if not make_statistic:
        return None
    scored = entries
    if is_grouped and make_statistic is mean_of_items:
        # A fold may be a single group, and then all the noise lies between the folds.
        scored = [[without_stratum(row) for row in entry] for entry in entries]
    statistics = [make_statistic(entry) for entry in scored]
    ends = np.cumsum([len(entry) for entry in entries])[:-1]
    generator = np.random.default_rng(seed)
    draws = generator.integers(2**64, size=count, dtype=np.uint64)

    def scores(weigh: Callable[[Keys], Values]) -> Values:
        blocks = []
        for start in range(0, count, _BLOCK):
            weights = np.split(weigh(draws[start : start + _BLOCK]), ends, 1)
            blocks.append(
                np.mean([f(w, generator) for f, w in zip(statistics, weights, strict=True)], axis=0)
            )
        return np.concatenate(blocks)

    keys = _unit_keys(items)
    units, unit = np.unique(keys, return_inverse=True)
    if len(units) < 2:
        return None
    if not any(row.other for row in rows):
        # The statistics allow for few rows, but not for few units.
        widening = sqrt(len(units) / (len(units) - 1) * (len(rows) - 1) / len(rows)) if is_grouped else 1
        return Resamples(widening * scores(partial(_weights, keys)), None, len(units))

    lasts = np.cumsum([len(anchors(row)) for row in rows]) - 1
    left, right = unit[np.append(0, lasts[:-1] + 1)], unit[lasts]
    pairs = units[left] + units[right]
    held = min(len(units), len(np.unique(pairs)))
    if held < 2:
        return None

    def by_clip(some: Keys) -> Values:
        drawn = _weights(units, some)
        halves: Values = (drawn.take(left, 1) + np.where(left == right, 1, drawn.take(right, 1))) / 2
        return halves

    return Resamples(scores(by_clip), scores(partial(_weights, pairs)), held)


def without_stratum(row: Prediction) -> Prediction:
    return replace(row, detail={**row.detail, "stratum": None}) if row.detail else row


def _statistic_of(record: Record) -> Callable[[Sequence[Prediction]], Statistic] | None:
    if record.scale.is_mean_of_items:
        return mean_of_items
    metric = metric_of(record)
    return metric.statistic if metric else None


def metric_of(record: Record) -> Metric | None:
    """`None` if its family's plugin is not installed."""
    family = all_families().get(record.family)
    return family.metric(record.main_score) if family else None
