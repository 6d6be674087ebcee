"""Real clips in the shape of MVEB at small scale, under its tasks' names, for the stand-in hub."""

import struct
from collections.abc import Iterator, Sequence
from itertools import count, cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.harness import KINETICS
from mveb_sdk import get_tasks
from mveb_sdk.tasks.task import Task

CLIPS = {
    "MSVDT2VRetrieval": 36, "MSVDV2TRetrieval": 36, "AVMemeExamT2VRetrieval": 36,
    "AVMemeVideoClassification": 36,
    "Kinetics700V": 108, "VALOR32KT2VRetrieval": 72, "VGGSoundV": 96, "Panda70MT2VRetrieval": 72,
    "ActivityNetCaptionsT2VRetrieval": 84, "DiDeMoV2TRetrieval": 48, "VATEXT2VRetrieval": 48,
    "RAVDESSVideoClustering": 48, "AudioCapsAVT2VRetrieval": 36, "BreakfastClassification": 36,
}  # fmt: skip
"""Tasks that share a data set share its clips."""


def distinct_clips() -> Iterator[bytes]:
    """The Kinetics clips again and again, each time with another box that decoders pass over."""
    for number, path in zip(count(), cycle(sorted((KINETICS / "videos").glob("*.mp4")))):
        yield path.read_bytes() + struct.pack(">I4sQ", 16, b"free", number)


def write_split(folder: Path, tasks: Sequence[Task], clips: list[bytes], group_rows: int | None) -> None:
    import datasets

    from support.hub_repos import Typed, as_dataset, class_labels, write_card

    columns: dict[str, Any] = {"video": Typed(datasets.Video(), [{"bytes": c, "path": None} for c in clips])}
    for task in tasks:
        definition: Any = task.definition
        if task.family == "retrieval":
            columns[definition.columns["text"]] = [f"{task.dataset_id} {row}" for row in range(len(clips))]
        else:
            columns[definition.label] = class_labels("ab", [row % 2 for row in range(len(clips))])
    (folder / "data").mkdir()
    write_card(folder, "data/test-*")
    as_dataset(columns).to_parquet(folder / "data" / "test-00000-of-00001.parquet", batch_size=group_rows)


def publish(hub: Any) -> dict[str, list[bytes]]:
    """Each data set's clips. Row groups shrink with the data: a real split has dozens."""
    tasks, source, clips = get_tasks(*CLIPS), distinct_clips(), dict[str, list[bytes]]()
    for task in tasks:
        if (name := task.dataset_id) not in clips:
            clips[name] = list(islice(source, CLIPS[task.name]))
            sharing = [other for other in tasks if other.dataset_id == name]
            write_split(hub.folder(name, task.revision()), sharing, clips[name], 4)
    return clips
