"""The encoder. Only loading the model imports this module, and with it timm."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import timm
import torch
from huggingface_hub import snapshot_download
from timm.data.config import resolve_model_data_config
from timm.data.transforms_factory import create_transform

from mveb_sdk import Clip, Context, LoadOptions, ModelError, ModelSpec, Preprocessor, Vectors
from mveb_sdk.adapter_kit.frames import Normalize

_FILES = ["config.json", "model.safetensors"]


class TimmResize(Preprocessor):
    """The model's own evaluation transform, up to the point where the pixels stop being uint8."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._transform = create_transform(**settings, normalize=False)

    def video(self, clip: Clip) -> Clip:
        resized = [self._transform(PIL.Image.fromarray(frame)).permute(1, 2, 0) for frame in clip.frames]
        return replace(clip, frames=np.stack(resized))


class FramePooling:
    def __init__(self, spec: ModelSpec, options: LoadOptions) -> None:
        self.spec = spec
        self._device, self._dtype = torch.device(options.device), getattr(torch, options.dtype)
        # The classifier goes only after loading: with num_classes=0, timm lets missing weights pass.
        model: Any = timm.create_model(f"local-dir:{_weights_folder(options)}", pretrained=True)
        model.reset_classifier(0)
        self.model = model.to(self._device, self._dtype).eval()
        settings = resolve_model_data_config(model)
        self.preprocessor = TimmResize(settings)
        self._normalize = Normalize(*(tuple(255 * x for x in settings[key]) for key in ("mean", "std")))

    def encode_video(self, clips: Sequence[Clip], context: Context) -> Vectors:
        frames = np.concatenate([clip.frames for clip in clips])
        # In slices, so that memory does not grow with --frames. A CPU is fastest on small ones.
        step = 8 if self._device.type == "cpu" else 128
        slices = np.split(frames, range(step, len(frames), step))
        vectors = torch.cat(
            [self.model(self._normalize([part], self._device, self._dtype)) for part in slices]
        )
        by_clip = vectors.float().split([len(clip.frames) for clip in clips])
        return torch.stack([rows.mean(dim=0) for rows in by_clip])


def _weights_folder(options: LoadOptions) -> Path:
    folder = Path(options.checkpoint)
    if options.revision:
        folder = Path(snapshot_download(options.checkpoint, revision=options.revision, allow_patterns=_FILES))
    # Without model.safetensors, timm would fall back on a pickle.
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise ModelError(
            f"{options.checkpoint} lacks {' and '.join(missing)}. Save the model with "
            "timm.models.save_for_hf(model, folder, safe_serialization=True)."
        )
    return folder
