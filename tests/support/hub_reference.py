"""Scores tasks with whichever mteb is importable: `python -m support.hub_reference OUTPUT TASK...`.

mteb loads the data with its own code, through `datasets`, from the hub that HF_ENDPOINT names.
"""

import gc
import json
import sys
import traceback
from functools import cache
from pathlib import Path

import datasets
import mteb
import numpy as np
from mteb.models import ModelMeta
from mteb.models.abs_encoder import AbsEncoder
from mteb.models.modality_collators import AudioCollator, FramesCollator
from mteb.models.model_meta import ScoringFunction

from support.hub_media import FRAMES, RATE, vector


def _loopback_only(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", "localhost"):
        raise OSError(f"a test tried to reach {arguments[0]}")


def _decode_each_file_once(feature):
    decode, decoded = feature.decode_example, {}

    def remembered(self, value, **options):
        if value["bytes"] not in decoded:
            decoded[value["bytes"]] = decode(self, value, **options)
        return decoded[value["bytes"]]

    feature.decode_example = remembered


@cache
def _frames(decoder):
    sampled = FramesCollator.resample_video(decoder, num_frames=FRAMES)
    frames = sampled[0] if isinstance(sampled, tuple) else sampled  # 2.28.6 adds the timing
    return frames.permute(0, 2, 3, 1).numpy()


@cache
def _samples(decoder):
    return np.asarray(AudioCollator.resample_audio({"audio": decoder}, target_sampling_rate=RATE))


class Reference(AbsEncoder):
    mteb_model_meta = ModelMeta.create_empty(
        {
            "name": "test/sensitive",
            "modalities": ["text", "image", "video", "audio"],
            "similarity_fn_name": ScoringFunction.COSINE,
        }
    )

    def encode(self, inputs, *, task_metadata, prompt_type=None, **_):
        role = prompt_type and prompt_type.value
        try:
            instruction = self.get_instruction(task_metadata, prompt_type)
        except AttributeError:  # 2.15.4 has no default instruction for zero-shot
            assert (mteb.__version__, task_metadata.type) == ("2.15.4", "VideoZeroshotClassification")
            instruction = ""
        modalities = task_metadata.get_modalities(prompt_type)
        readers = {"text": str, "image": np.asarray, "video": _frames, "audio": _samples}
        rows = []
        for batch in inputs:
            parts = {name: batch[name] for name in modalities if name in batch}
            for row in zip(*parts.values(), strict=True):
                cells = dict(zip(parts, row, strict=True))
                seen = [read(cells[name]) if name in cells else None for name, read in readers.items()]
                rows.append(vector(role, instruction, *seen))
        return np.stack(rows)


def main(output, *names):
    sys.addaudithook(_loopback_only)
    datasets.config.USE_PARQUET_EXPORT = False  # a service beside the Hub
    _decode_each_file_once(datasets.Video)
    _decode_each_file_once(datasets.Audio)
    datasets.disable_progress_bars()
    gc.freeze()  # or each collection walks all that mteb imported
    scores, errors = {}, {}
    for name in names:
        try:
            options = {"cache": None, "co2_tracker": False, "show_progress_bar": False}
            (result,) = mteb.evaluate(Reference(), mteb.get_task(name), **options).task_results
            scores[name] = {entry["hf_subset"]: entry for entry in result.scores["test"]}
        except Exception:
            errors[name] = traceback.format_exc(limit=-3)
    Path(output).write_text(json.dumps({"version": mteb.__version__, "scores": scores, "errors": errors}))


if __name__ == "__main__":
    main(*sys.argv[1:])
