"""A model that waits as a GPU would, for this package and for mteb."""

import shutil
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mveb_sdk import ALL_CONTEXT, Clip, Context, ModelSpec, Sampling

FRAMES, BATCH_SIZE = 8, 4


def video_vectors(clips: Sequence[Any], seconds_a_clip: float) -> Any:
    time.sleep(seconds_a_clip * len(clips))
    return np.stack([frames[:, ::32, ::32].mean(axis=(1, 2)).ravel() / 255 for frames in clips])


def text_vectors(texts: Sequence[str]) -> Any:
    return np.stack([np.random.default_rng(zlib.crc32(t.encode())).normal(size=3 * FRAMES) for t in texts])


class WaitingEncoder:
    spec = ModelSpec(
        name="benchmark/waiting",
        revision="1",
        modalities={"video", "text"},
        sampling=Sampling(num_frames=FRAMES),
        ignores=ALL_CONTEXT,
        batch_size=BATCH_SIZE,
    )

    def __init__(self, seconds_a_clip: float) -> None:
        self._seconds_a_clip = seconds_a_clip

    def encode_video(self, clips: list[Clip], context: Context) -> Any:
        return video_vectors([clip.frames for clip in clips], self._seconds_a_clip)

    def encode_text(self, texts: list[str], context: Context) -> Any:
        return text_vectors(texts)


def seconds_of_mteb(tasks: Sequence[str], seconds_a_clip: float, caches: Path) -> float:
    """With its own loaders and its defaults, from an empty cache."""
    import datasets
    import mteb
    from mteb.models import ModelMeta
    from mteb.models.abs_encoder import AbsEncoder
    from mteb.models.modality_collators import FramesCollator
    from mteb.models.model_meta import ScoringFunction

    class Twin(AbsEncoder):
        mteb_model_meta = ModelMeta.create_empty(
            {
                "name": "benchmark/waiting",
                "modalities": ["text", "video"],
                "similarity_fn_name": ScoringFunction.COSINE,
            }
        )

        def encode(self, inputs: Any, **_: Any) -> Any:
            return np.concatenate([self._vectors(batch) for batch in inputs])

        def _vectors(self, batch: Any) -> Any:
            if "video" not in batch:
                return text_vectors(batch["text"])
            sampled = [FramesCollator.resample_video(video, num_frames=FRAMES)[0] for video in batch["video"]]
            return video_vectors([frames.permute(0, 2, 3, 1).numpy() for frames in sampled], seconds_a_clip)

    datasets.config.USE_PARQUET_EXPORT = False  # a service beside the Hub
    datasets.disable_progress_bars()

    def run(names: Sequence[str]) -> float:
        own, options = list(map(mteb.get_task, names)), {"batch_size": BATCH_SIZE, "show_progress_bar": False}
        started = time.perf_counter()
        mteb.evaluate(
            Twin(), own, cache=None, co2_tracker=False, show_progress_bar=False, encode_kwargs=options
        )
        return time.perf_counter() - started

    run(tasks[:1])  # what mteb imports on first use
    shutil.rmtree(caches)
    return run(tasks)
