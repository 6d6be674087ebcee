"""Merging what all tasks need, so that each distinct input is encoded once."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache
from heapq import heapreplace
from typing import Any

from mveb_sdk.data.item import Item
from mveb_sdk.encoders import Context, Modality, ProtocolName
from mveb_sdk.families.problem import Problem
from mveb_sdk.media.decoder import Decoder
from mveb_sdk.media.decoders import AUDIO_VERSION, IMAGE_VERSION
from mveb_sdk.media.source import Source
from mveb_sdk.runner.inventory import Inventory
from mveb_sdk.runner.units import Key, Unit
from mveb_sdk.runner.variants import Variant
from mveb_sdk.tasks.task import Task, TaskData

_AUDIO_FIELDS = {"audio_rate", "audio_max_seconds"}


@dataclass
class Side:
    items: Sequence[Item]
    keys: list[tuple[Key, ...]] = field(default_factory=list)
    """For each item, the vectors that are fused into its own."""


@dataclass(eq=False)
class Job:
    """One task for one variant."""

    variant: int
    task: Task
    data: TaskData
    load_seconds: float
    problems: list[tuple[Problem, dict[str, Side]]] = field(default_factory=list)
    left_out: set[str] = field(default_factory=set)
    needs: set[Key] = field(default_factory=set)
    error: str | None = None

    def arrange(self, inventory: Inventory, skip_bad: bool) -> None:
        """Ask the problems what they need, which changes when bad files are left out."""

        def is_bad(item: Item) -> bool:
            names = [source.name for _, source in inventory.bad_tracks(item)]
            self.left_out.update(names)
            return bool(names)

        problems = [p.without(is_bad) if skip_bad and inventory.bad else p for p in self.data.problems]
        self.problems = [(p, {name: Side(items) for name, items in p.sides().items()}) for p in problems]

    def sides(self) -> Iterator[Side]:
        return (side for _, sides in self.problems for side in sides.values())

    def items(self) -> Iterator[Item]:
        return (item for side in self.sides() for item in side.items)


class Planner:
    """Gives each input the key of its vector: a hash of everything that the vector depends on."""

    def __init__(self, variants: Sequence[Variant], decoder: Decoder, protocol: ProtocolName) -> None:
        self._variants, self._decoder, self._protocol = variants, decoder, protocol
        self._setting = cache(self._describe_setting)
        self.units: dict[Key, Unit] = {}

    def add(self, job: Job, hashed: Mapping[Source, Source]) -> None:
        """Items with an unreadable file get no keys."""
        is_joint = self._variants[job.variant].subject.spec.fusion == "joint"
        for _, sides in job.problems:
            for name, side in sides.items():
                context = job.task.context(name, self._protocol)
                side.keys = [
                    tuple(self._key(job.variant, piece, context) for piece in _pieces(item, hashed, is_joint))
                    for item in side.items
                ]
        job.needs = {key for side in job.sides() for keys in side.keys for key in keys}

    def _key(self, variant: int, item: Item, context: Context) -> Key:
        setting, context = self._setting(variant, item.modalities, context)
        content = [item.text, *(source.digest for source in item.media.values())]
        key = hashlib.sha256(setting + json.dumps(content).encode()).digest()
        self.units[key] = Unit(key, variant, item, context)
        return key

    def _describe_setting(
        self, index: int, modalities: tuple[Modality, ...], context: Context
    ) -> tuple[bytes, Context]:
        variant = self._variants[index]
        subject = variant.subject
        context = context.without(subject.spec.ignored_for(set(modalities)))
        reading: dict[Modality, object] = {
            "text": None,
            "image": IMAGE_VERSION,
            "video": [
                self._decoder.name,
                self._decoder.version,
                variant.sampling.model_dump(exclude=_AUDIO_FIELDS),
            ],
            "audio": [AUDIO_VERSION, variant.sampling.model_dump(include=_AUDIO_FIELDS)],
        }
        setting = [
            subject.identity or subject.spec.name,
            asdict(context),
            {m: reading[m] for m in modalities},
        ]
        return hashlib.sha256(json.dumps(setting, sort_keys=True, default=sorted).encode()).digest(), context


def _pieces(item: Item, hashed: Mapping[Source, Source], is_joint: bool) -> list[Item]:
    if not all(source in hashed for source in item.media.values()):
        return []
    parts: dict[str, Any] = {modality: getattr(item, modality) for modality in item.modalities}
    parts.update((modality, hashed[source]) for modality, source in item.media.items())
    return [Item(**parts)] if is_joint else [Item(**{modality: part}) for modality, part in parts.items()]


def group_by_media(units: Iterable[Unit]) -> list[list[Unit]]:
    """Units that share a clip, which is then decoded once. Each text is a group, in order of length."""
    texts, by_digest = [], dict[str | None, list[Unit]]()
    for unit in units:
        if lead := unit.item.video or unit.item.audio or unit.item.image:
            by_digest.setdefault(lead.digest, []).append(unit)
        else:
            texts.append(unit)
    texts.sort(key=lambda unit: -len(unit.item.text or ""))
    return [*([unit] for unit in texts), *by_digest.values()]


def deal(groups: Sequence[list[Unit]], ranks: int) -> list[list[list[Unit]]]:
    """Whole groups for each rank, in their order, at about equal cost."""
    sizes = [sum(s.length() for s in {s for u in group for s in u.item.media.values()}) for group in groups]
    typical_size = sum(sizes) / max(1, sum(map(bool, sizes))) or 1
    # A clip costs a forward pass per unit and a decode that grows with its bytes; a text costs little.
    costs = [
        len(group) + size / typical_size if size else 0.05 for group, size in zip(groups, sizes, strict=True)
    ]
    loads = [(0.0, rank) for rank in range(ranks)]
    chosen: list[list[int]] = [[] for _ in range(ranks)]
    for index in sorted(range(len(groups)), key=lambda index: -costs[index]):
        load, rank = loads[0]
        chosen[rank].append(index)
        heapreplace(loads, (load + costs[index], rank))
    return [[groups[index] for index in sorted(indices)] for indices in chosen]
