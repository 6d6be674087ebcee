"""Seven tasks on real clips with real X-CLIP: mteb, our cold cache, and our warm whole process."""

import json
import tempfile
from statistics import median
from typing import Any

from benchmarks.harness import KINETICS, MODEL, MSRVTT, imports_done, in_fresh_process, timed, timed_process
from mveb_sdk import evaluate, folder_tasks
from mveb_sdk.tasks.task import Task


def _tasks() -> list[Task]:
    return [*folder_tasks(KINETICS, sound=False), *folder_tasks(MSRVTT, sound=False)]


def _theirs() -> tuple[float, dict[str, float]]:
    from benchmarks import mteb_side

    return mteb_side.run(mteb_side.load_model(), _tasks(), batch_size=8, num_proc=None)


def _ours(folder: str) -> tuple[float, dict[str, float], dict[str, float]]:
    with imports_done():
        seconds, run = timed(
            evaluate, MODEL, _tasks(), protocol="v1", device="cpu", output=folder, cache_dir=folder
        )
    return seconds - run.seconds["loading models"], run.scores, dict(run.seconds)


def measure() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        cold, scores, phases = in_fresh_process(_ours, folder)
        command = ["-m", "mveb_sdk", "evaluate", "--model", MODEL, "--data", KINETICS, "--data", MSRVTT]
        command += ["--protocol", "v1"]
        repeats = [
            timed_process(*command, "--output", folder, "--cache-dir", folder, "--json") for _ in range(3)
        ]
    if any(json.loads(printed)[0]["encoded"] for _, printed in repeats):
        raise RuntimeError("a warm run encoded something")
    warm = median(seconds for seconds, _ in repeats)
    theirs, their_scores = in_fresh_process(_theirs)
    return {
        "seconds": {"mteb": theirs, "cold": cold, "warm": warm},
        "times_mteb": {"cold": theirs / cold, "warm": theirs / warm},
        "cold_phases": phases,
        "scores": {task: {"mteb": score, "ours": scores[task]} for task, score in their_scores.items()},
    }
