"""Peak private memory while a 4 GB split is downloaded, packed and evaluated.

The split is served by the tests' stand-in hub. Its clips are one 640x360 H.264 video, padded with
random bytes to 4 MB so that all differ. `datasets` writes the shards, every second one as a single row
group. The encoder has no weights. Needs three times the split's size on disk, which is freed afterwards.
"""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
import numpy as np
import psutil

from mveb_sdk import Clip, Context, ModelSpec, Sampling, evaluate

CLIP_BYTES = 4_000_000
SHARDS = 4
TASK = "Kinetics700V"


class MeanColours:
    spec = ModelSpec(name="benchmark/mean-colours", modalities={"video"}, sampling=Sampling(num_frames=8))

    def __init__(self) -> None:
        self._noise = np.random.default_rng(0)

    def encode_video(self, clips: list[Clip], context: Context) -> Any:
        colours = np.stack([clip.frames[:, ::8, ::8].mean(axis=(0, 1, 2)) for clip in clips])
        return colours + self._noise.random(colours.shape)  # equal vectors would fail the task


def _video() -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=8, width=640, height=360)
        for index in range(16):
            pixels = np.full((360, 640, 3), 15 * index, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return file.getvalue()


def _write_split(folder: Path, clips: int) -> int:
    import datasets

    from support.hub_repos import Typed, as_dataset, class_labels

    video, noise, rows = _video(), np.random.default_rng(0), clips // SHARDS
    padding = CLIP_BYTES - len(video)
    (folder / "data").mkdir()
    for shard in range(SHARDS):
        cells = [
            {"bytes": video + padding.to_bytes(4) + b"free" + noise.bytes(padding - 8), "path": None}
            for _ in range(rows)
        ]
        labels = class_labels("abcde", [row % 5 for row in range(rows)])
        dataset = as_dataset({"video": Typed(datasets.Video(), cells), "label": labels})
        path = folder / "data" / f"test-{shard:05}-of-{SHARDS:05}.parquet"
        dataset.to_parquet(path, batch_size=rows if shard % 2 else None)
    return sum(path.stat().st_size for path in folder.glob("data/*"))


def _private_bytes(process: psutil.Process) -> int:
    total = 0
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += member.memory_full_info().uss
    return total


def measure(gigabytes: float = 4.0) -> dict[str, Any]:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from mveb_sdk.tasks.catalogue import catalogue
    from support.hub import stand_in_hub

    task, clips = catalogue()[TASK], round(gigabytes * 1e9 / CLIP_BYTES)
    with tempfile.TemporaryDirectory() as scratch, stand_in_hub(Path(scratch)) as hub:
        size = _write_split(hub.folder(task.dataset_id, task.revision()), clips)
        environment = os.environ | {"MVEB_CACHE_DIR": str(Path(scratch, "cache"))}
        peak, start = 0, time.perf_counter()
        with psutil.Popen(
            [sys.executable, __file__, "evaluate"], env=environment, stdout=subprocess.PIPE
        ) as child:
            while child.poll() is None:
                peak = max(peak, _private_bytes(child))
                time.sleep(0.05)
            if child.returncode:
                raise RuntimeError("the evaluation failed")
            encoded = json.load(child.stdout)
        return {
            "split_gb": round(size / 1e9, 2),
            "clips_encoded": encoded["video"],
            "peak_private_gb": round(peak / 1e9, 2),
            "seconds": round(time.perf_counter() - start, 1),
        }


if __name__ == "__main__":
    print(json.dumps(evaluate(MeanColours(), TASK).encoded if sys.argv[1:] == ["evaluate"] else measure()))
