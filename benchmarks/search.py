"""New queries over 100,000 stored vectors, and the size of a page of 50 queries and 3 models."""

import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import KINETICS, MSRVTT, in_fresh_process, timed, timed_process
from mveb_sdk import ALL_CONTEXT, Clip, Context, Image, Matrix, ModelSpec, Sampling, search


class Hashes:
    """It takes no time to load or to run."""

    spec = ModelSpec(
        name="benchmark/hashes",
        revision="1",
        modalities={"image", "video", "text"},
        sampling=Sampling(num_frames=1),
        ignores=ALL_CONTEXT,
        batch_size=64,
    )

    def _vectors(self, contents: Sequence[bytes]) -> Matrix:
        seeds = (zlib.crc32(self.spec.name.encode() + each) for each in contents)
        return np.stack([np.random.default_rng(seed).standard_normal(512, np.float32) for seed in seeds])

    def encode_image(self, images: Sequence[Image], context: Context) -> Matrix:
        return self._vectors([each.pixels.tobytes() for each in images])

    def encode_video(self, clips: Sequence[Clip], context: Context) -> Matrix:
        return self._vectors([repr(each.times).encode() + each.frames.tobytes() for each in clips])

    def encode_text(self, texts: Sequence[str], context: Context) -> Matrix:
        return self._vectors([text.encode() for text in texts])


def _new_queries(scratch: Path, count: int) -> dict[str, float]:
    """As whole processes, with the page."""
    (folder := scratch / "images").mkdir()
    for number in range(count):
        (folder / f"{number}.ppm").write_bytes(b"P6 1 1 255\n" + number.to_bytes(3))
    command = [
        "-m",
        "mveb_sdk",
        "search",
        "--data",
        folder,
        "--model",
        f"{__file__}:Hashes",
        "--device",
        "cpu",
    ]
    command += ["--cache-dir", scratch / "cache", "--output", scratch / "page.html"]
    first, _ = timed_process(*command, "--query", "the first")
    again, _ = timed_process(*command, *(word for n in range(10) for word in ("--query", f"query {n}")))
    return {"first_seconds": first, "ten_new_queries_seconds": again}


def _page(scratch: Path) -> dict[str, float]:
    """On real footage, in windows so short that most hits have frames of their own."""
    (folder := scratch / "videos").mkdir()
    for path in (*KINETICS.rglob("*.mp4"), *MSRVTT.rglob("*.mp4")):
        (folder / path.name).symlink_to(path)
    models = [Hashes() for _ in range(3)]
    for number, model in enumerate(models):
        model.spec = model.spec.replace(name=f"benchmark/{number}")
    queries, page = [f"query {n}" for n in range(50)], scratch / "videos.html"
    options: Any = {"window": 0.5, "page": page, "show_outside": True, "cache": False}
    seconds, found = timed(search, models, folder, queries, **options)
    pictures, megabytes = len({hit.clip for hit in found.hits}), page.stat().st_size / 1e6
    return {"hits": len(found.hits), "pictures": pictures, "megabytes": megabytes, "seconds": seconds}


def measure(count: int = 100_000) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        return {
            "vectors": count,
            **_new_queries(Path(scratch), count),
            "page": in_fresh_process(_page, Path(scratch)),
        }
