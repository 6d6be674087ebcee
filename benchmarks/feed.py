"""One task with X-CLIP's forward pass removed: decoding, preprocessing and the harness around them."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks.footage import footage
from benchmarks.harness import KINETICS, MODEL, imports_done, in_fresh_process, timed
from mveb_sdk import Sampling, evaluate, folder_tasks, load_model
from mveb_sdk.tasks.task import Task

FRAME_COUNTS = (8, 64)
MTEB_SETTINGS = ((8, None), (8, 2), (2, 2))
"""(batch_size, num_proc). The fastest counts."""
Case = tuple[Path, int]


def _task(folder: Path) -> list[Task]:
    return [task for task in folder_tasks(folder, sound=False) if task.family == "zero_shot"]


def _remove_forward(model: Any) -> None:
    def corner(values: Any) -> Any:
        return SimpleNamespace(pooler_output=values.flatten(1)[:, :6].float())

    model.get_video_features = lambda pixel_values: corner(pixel_values)
    model.get_text_features = lambda input_ids, **_: corner(input_ids)


def _theirs(cases: list[Case]) -> list[dict[str, float]]:
    from benchmarks import mteb_side

    model, results = mteb_side.load_model(), []
    _remove_forward(model.model)
    mteb_side.run(model, _task(footage(4, 64, 1)), 8, None)  # what mteb imports on first use
    for folder, model.num_frames in cases:
        results.append(
            {
                f"batch_size={batch_size}, num_proc={num_proc}": mteb_side.run(
                    model, _task(folder), batch_size, num_proc
                )[0]
                for batch_size, num_proc in MTEB_SETTINGS
            }
        )
    return results


def _ours(cases: list[Case]) -> tuple[list[float], float]:
    """Seconds per case, and what starting the workers adds to a run."""
    encoder: Any = load_model(MODEL, device="cpu")
    _remove_forward(encoder.model)

    def seconds(folder: Path, frames: int) -> float:
        encoder.spec = encoder.spec.replace(sampling=Sampling(num_frames=frames))
        encoder.model.config.vision_config.num_frames = frames
        return timed(evaluate, encoder, _task(folder), protocol="v1")[0]

    with imports_done():
        seconds(footage(4, 64, 1), 8)
        results = [seconds(*case) for case in cases]
        warm = seconds(footage(4, 64, 1), 8)
    return results, seconds(footage(4, 64, 1), 8) - warm


def measure() -> dict[str, Any]:
    folders = {
        "120 Kinetics clips, 10 s, 256 high": KINETICS,
        "24 clips, 10 s, 720 high": footage(24, 720, 10),
        "24 clips, 150 s, 256 high": footage(24, 256, 150),
    }
    cases = {f"{name}, {n} frames": (folder, n) for name, folder in folders.items() for n in FRAME_COUNTS}
    ours, start_up = in_fresh_process(_ours, list(cases.values()))
    theirs = in_fresh_process(_theirs, list(cases.values()))
    return {"worker_start_up": start_up} | {
        name: {"ours": own, "mteb": other, "times_mteb": min(other.values()) / own}
        for name, own, other in zip(cases, ours, theirs, strict=True)
    }
