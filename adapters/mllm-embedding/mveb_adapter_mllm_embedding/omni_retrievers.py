"""e5-omni, OmniEmbed and nemotron: the Qwen2.5-Omni thinker, with a prompt for queries and for documents."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch

from mveb_adapter_mllm_embedding.messages import MessageEncoder
from mveb_sdk import Clip, Context, LoadOptions, ModelSpec, Parts
from mveb_sdk.adapter_kit.media_tokens import (
    PatchGrid,
    channels_first,
    spectrogram_device,
    spectrogram_samples,
)
from mveb_sdk.adapter_kit.towers import reuse_towers

_FRAME_PIXELS = (6_272, 50_176)


class OmniRetriever(MessageEncoder):
    max_tokens_of_text_alone: ClassVar[int | None] = 512

    def __init__(self, spec: ModelSpec, options: LoadOptions) -> None:
        super().__init__(spec, options)
        self.preprocessor = PatchGrid.like(self.processor.video_processor, _FRAME_PIXELS)
        reuse_towers(self.pipeline)

    def video_input(self, clip: Clip) -> torch.Tensor:
        return channels_first(clip.frames, self.pipeline.device)

    def encode_joint(self, items: Sequence[Parts], context: Context) -> torch.Tensor:
        settings: dict[str, Any] = {"video": {"do_resize": False, "do_sample_frames": False}}
        if sounds := [item.audio for item in items if item.audio]:
            length = spectrogram_samples(sounds, self.spec.sampling)
            settings["audio"] = {"max_length": length, "device": spectrogram_device(self.pipeline.device)}
        return self.encode(items, self.pipeline.prompts.get(context.role), context.role, **settings)


class Nemotron(OmniRetriever):
    max_tokens_of_text_alone = None

    def __init__(self, spec: ModelSpec, options: LoadOptions) -> None:
        super().__init__(spec, options)
        # It was trained to attend both ways, but its own code loses that in a padded batch.
        for module in self.pipeline.modules():
            if hasattr(module, "embed_tokens"):
                module.config.is_causal = False
