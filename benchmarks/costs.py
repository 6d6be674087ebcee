"""The costs that a run records, beside a stopwatch on `embed`."""

import tempfile
from statistics import median
from typing import Any

from benchmarks.harness import KINETICS, in_fresh_process, timed
from benchmarks.one_task import FAMILIES
from mveb_sdk import Parts, Results, embed, evaluate, folder_tasks, load_model, read_video
from mveb_sdk.encoders.dispatch import Matrix, prepare, preprocessor_of


def _recorded(name: str) -> dict[str, Any]:
    tasks = [task for task in folder_tasks(KINETICS, sound=False) if task.family == "clustering"]
    with tempfile.TemporaryDirectory() as folder:
        run = evaluate(name, tasks, device="cpu", cache_dir=folder)
    row: dict[str, Any] = Results(run).costs().iloc[0].to_dict()
    return row


def _stopwatch(name: str) -> dict[str, Any]:
    encoder: Any = load_model(name, device="cpu")
    clips = [Parts(video=read_video(p, encoder.spec.sampling)) for p in sorted(KINETICS.rglob("*.mp4"))[:8]]
    clips = [prepare(preprocessor_of(encoder), clip) for clip in clips]  # a run's workers resize
    vectors: Matrix = embed(encoder, clips)
    figures = {
        "clips_a_second": len(clips) / median(timed(embed, encoder, clips)[0] for _ in range(3)),
        "bytes_a_clip": vectors[0].nbytes,
        "parameters": sum(weight.numel() for weight in encoder.model.parameters()),
    }
    if "text" in encoder.spec.modalities:
        query = [Parts(text="someone is slicing onions in a kitchen")]
        figures["query_seconds"] = median(timed(embed, encoder, query)[0] for _ in range(41))
    return figures


def measure() -> dict[str, Any]:
    figures = {}
    for name in FAMILIES:
        recorded, timed_by_hand = in_fresh_process(_recorded, name), in_fresh_process(_stopwatch, name)
        figures[name] = {
            key: {"recorded": recorded[key], "stopwatch": value, "ratio": recorded[key] / value}
            for key, value in timed_by_hand.items()
        }
    return figures
