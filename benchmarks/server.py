"""A slow server on loopback that turns a tenth of the requests away: serial requests beside the default."""

import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.harness import timed
from mveb_sdk import evaluate, folder_tasks

TARGET_RATIO = 6
LATENCY_SECONDS = 0.2


def measure(clips: int = 200) -> dict[str, Any]:
    """Whole evaluations are timed, with their decoding and scoring. The right score is 1."""
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.colours import COLOURS, Perfect, write_classes
    from support.server import Server

    figures = {}
    with tempfile.TemporaryDirectory() as place:
        write_classes(folder := Path(place, "clips"), colours=COLOURS, each=clips // len(COLOURS))
        [task] = [task for task in folder_tasks(folder, sound=False) if task.family == "zero_shot"]
        options: Any = {"workers": 0, "cache_dir": Path(place, "cache")}
        local = evaluate(Perfect(), task, **options)  # also does the imports and the search for copies
        for name, query in (("serial", "&concurrency=1"), ("default", "")):
            with Server(_turn_a_tenth_away, LATENCY_SECONDS) as server:
                seconds, run = timed(evaluate, f"{server.url}?model=colours&frames=2{query}", task, **options)
            figures[name] = {
                "seconds": round(seconds, 1), "requests": len(server.bodies), "at_once": server.most_busy,
                "score": run.scores[task.name],
            }  # fmt: skip
    ratio = figures["serial"]["seconds"] / figures["default"]["seconds"]
    is_right = all(each["score"] == local.scores[task.name] for each in figures.values())
    met = is_right and ratio >= TARGET_RATIO
    return {"clips": clips, **figures, "ratio": round(ratio, 1), "target_ratio": TARGET_RATIO, "met": met}


def _turn_a_tenth_away(number: int, body: object) -> object:
    return None if number % 10 else (429, {"Retry-After": 1}, {"error": {"message": "Too many requests"}})
