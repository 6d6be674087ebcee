"""The label check as a task, so that it shares a run's decoding, vectors and cache."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from mveb_sdk.audit.clips import ListedClip
from mveb_sdk.audit.finding import Finding
from mveb_sdk.audit.labels import suspects
from mveb_sdk.data.groups import connected
from mveb_sdk.data.item import Item
from mveb_sdk.encoders import Modality, ModelSpec, ProtocolName, Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.errors import DataError
from mveb_sdk.families.common.class_texts import TemplateKeys
from mveb_sdk.families.common.similarity import Corpus
from mveb_sdk.families.common.trec import score_chunks
from mveb_sdk.families.problem import Prediction, Problem, Scored
from mveb_sdk.media.inspector import Inspector
from mveb_sdk.results.record import TaskResult
from mveb_sdk.tasks.task import Task, TaskData


@dataclass(frozen=True, kw_only=True)
class _LabelProblem(Problem):
    """Its predictions are the suspects."""

    items: Mapping[int, Item]
    """By position among the folder's clips, as are `labels` and `groups`."""
    labels: Mapping[int, str]
    groups: Mapping[int, int]
    class_texts: Mapping[str, str]

    def _classes(self) -> list[str]:
        return sorted({self.labels[number] for number in self.items})

    def sides(self) -> Mapping[str, Sequence[Item]]:
        if len(classes := self._classes()) < 2:
            raise DataError("it takes two classes to check labels.")
        texts = (
            {"document": [Item(text=self.class_texts[name]) for name in classes]} if self.class_texts else {}
        )
        return {"query": list(self.items.values()), **texts}

    def score(self, vectors: Mapping[str, Matrix], similarity: Similarity, main_score: str) -> Scored:
        numbers, classes, text_scores = list(self.items), self._classes(), None
        if self.class_texts:
            text_scores = np.vstack(
                list(score_chunks(vectors["query"], Corpus(vectors["document"], similarity)))
            )
        positions = {name: position for position, name in enumerate(classes)}
        labels = [positions[self.labels[number]] for number in numbers]
        found = [
            Prediction(
                str(numbers[row]), self.items[numbers[row]], classes[labels[row]], classes[other], doubt
            )
            for row, other, doubt in suspects(
                vectors["query"].astype(np.float32), labels, [self.groups[n] for n in numbers], text_scores
            )
        ]
        return Scored({main_score: 1 - len(found) / len(numbers)}, found)

    def limited(self, size: int, seed: int) -> Self:
        return self

    def without(self, is_bad: Callable[[Item], bool]) -> Self:
        return replace(self, items={number: item for number, item in self.items.items() if not is_bad(item)})


@dataclass(frozen=True, kw_only=True)
class _LabelTask(Task):
    problem: _LabelProblem

    def load(self, protocol: ProtocolName, cache_dir: Path, inspector: Inspector | None = None) -> TaskData:
        return TaskData([self.problem])


def label_task(
    tasks: Sequence[Task], spec: ModelSpec, clips: Sequence[ListedClip], repeats: Sequence[Finding]
) -> Task | None:
    """After the folder's zero-shot task, or else its classification. `None` if the model can run neither."""
    able = [task for task in tasks if not task.skip_reason(spec)]
    pattern = next(
        (t for family in ("zero_shot", "classification") for t in able if t.family == family), None
    )
    if pattern is None:
        return None
    labels = {number: clip.label for number, clip in enumerate(clips) if clip.label}
    names, texts = sorted(set(labels.values())), {}
    if isinstance(pattern.definition, TemplateKeys):
        with suppress(DataError):  # labels that cannot be put into words
            texts = dict(zip(names, map(str.strip, pattern.definition.texts(names)), strict=True))
    links: list[tuple[Hashable, Hashable]] = [(clip, clip.source.whole) for clip in clips]
    links += [(clip, clip.group) for clip in clips if clip.group]
    roots = connected([*links, *((clip, each.clips[0]) for each in repeats for clip in each.clips)])
    firsts: dict[Hashable, int] = {}
    media: list[Modality] = list(pattern.definition.input_columns)
    problem = _LabelProblem(
        items={number: Item(**dict.fromkeys(media, clips[number].source)) for number in labels},  # type: ignore[arg-type]
        labels=labels,
        groups={number: firsts.setdefault(roots[clips[number]], number) for number in labels},
        class_texts=texts,
    )
    own = {field.name: getattr(pattern, field.name) for field in fields(Task)}
    return replace(_LabelTask(**own, problem=problem), name=f"{pattern.suite}.label-check")


def label_findings(result: TaskResult, clips: Sequence[ListedClip]) -> list[Finding]:
    return [
        Finding("label", own, own, suggested=str(suspect.predicted), doubt=round(suspect.score, 4))
        for suspect in result.entries[0].scored.predictions
        for own in [[clips[int(suspect.id)]]]
    ]
