"""Any image encoder of timm or transformers, pooled over frames."""

from contextlib import nullcontext

import torch
from transformers import AutoConfig, AutoImageProcessor, AutoModel

from mveb_sdk import LoadOptions, ModelSpec
from mveb_sdk.adapter_kit.checkpoint import Checkpoint
from mveb_sdk.adapter_kit.frame_pooling import FramePooling, class_token_only


class ImageEncoder(FramePooling):
    def __init__(self, spec: ModelSpec, options: LoadOptions) -> None:
        checkpoint = Checkpoint(spec, options)
        config = checkpoint.config(AutoConfig)
        if hasattr(config, "mask_ratio"):
            config.mask_ratio = 0.0  # a masked autoencoder would hide random patches
        # timm keeps its preprocessing in config.json, and transformers sets its count of classes.
        if is_timm := config.model_type == "timm_wrapper":
            (config.model_args or {}).pop("num_classes", None)
        model = checkpoint.model(AutoModel, unused=("pooler.dense.",), config=config)
        # ViT's dense pooler is absent from most checkpoints, and untrained in many others.
        if hasattr(getattr(model, "pooler", None), "dense"):
            model.pooler = None
        processor = (
            checkpoint.config(AutoImageProcessor) if is_timm else checkpoint.processor(AutoImageProcessor)
        )
        super().__init__(spec, model, processor)
        self._has_class_token = any(name.endswith("cls_token") for name, _ in model.named_parameters())

    def frame_vectors(self, **inputs: torch.Tensor) -> torch.Tensor:
        is_dino = self.model.config.model_type in ("dinov2", "dinov2_with_registers")
        with class_token_only(self.model.encoder.layer[-1]) if is_dino else nullcontext():
            output = self.model(**inputs)
        pooled: torch.Tensor | None = output.get("pooler_output")
        if pooled is not None:
            return pooled.flatten(1)
        states: torch.Tensor = output.last_hidden_state
        if states.ndim == 4:
            return states.mean(dim=(2, 3))
        return states[:, 0] if self._has_class_token else states.mean(dim=1)
