"""Qwen3-VL-Embedding, which takes the task's instruction and reads the time of each pair of frames."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import torch

from mveb_adapter_mllm_embedding.messages import MessageEncoder, with_times
from mveb_adapter_mllm_embedding.qwen3_frames import Qwen3Frames
from mveb_sdk import Clip, Context, LoadOptions, ModelSpec, Parts
from mveb_sdk.adapter_kit.frames import to_device
from mveb_sdk.adapter_kit.towers import reuse_towers

_DEFAULT_INSTRUCTION = "Represent the user's input."


class Qwen3VlEmbedding(MessageEncoder):
    takes_clips_in_turn = True  # its tower's outputs are too large to keep for many

    def __init__(self, spec: ModelSpec, options: LoadOptions) -> None:
        super().__init__(spec, options)
        videos = self.processor.video_processor
        self.preprocessor = Qwen3Frames(videos.patch_size * videos.merge_size)
        reuse_towers(self.pipeline)

    def video_input(self, clip: Clip) -> dict[str, Any]:
        return with_times(to_device([clip.features["pixels"]], self.pipeline.device).float(), clip)

    def encode_joint(self, items: Sequence[Parts], context: Context) -> torch.Tensor:
        instruction = context.instruction.strip() or _DEFAULT_INSTRUCTION
        if not unicodedata.category(instruction[-1]).startswith("P"):
            instruction += "."
        return self.encode(
            items,
            self.as_text(instruction),
            image={"size": {"shortest_edge": 4_096, "longest_edge": 1_843_200}},
            video={"do_resize": False, "do_sample_frames": False},
        )
