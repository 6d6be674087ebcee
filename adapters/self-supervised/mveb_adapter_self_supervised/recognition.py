"""Which unregistered checkpoints are encoders of images, video or sound."""

from collections.abc import Mapping
from typing import Any

from mveb_sdk import ALL_CONTEXT, Candidate, ModelEntry, ModelSpec, Sampling

# Their frame count, where config.json leaves it at the default.
_VIDEO_ENCODERS = {"videomae": 16, "videoprism_vision_model": 16, "timesformer": 8, "vivit": 32}
# The class, and the seconds that it hears. wav2vec2 has no limit of its own, but its memory grows.
_SOUND_ENCODERS = {
    "whisper": ("Whisper", 30),
    "audio-spectrogram-transformer": ("Ast", 30),
    **dict.fromkeys(
        ("wav2vec2", "wav2vec2-conformer", "hubert", "wavlm", "data2vec-audio"), ("Wav2Vec2", 120)
    ),
}
_NO_CLASSIFIER = (
    "aimv2_vision_model", "clip_vision_model", "dinov3_convnext", "dinov3_vit", "mlcd_vision_model", "pixio",
    "siglip_vision_model", "siglip2_vision_model", "vit_mae",
)  # fmt: skip
# These have a text tower, or take no pixels.
_OTHER_CLASSIFIERS = ("clip", "metaclip_2", "siglip", "siglip2", "perceiver", "imagegpt")


def vjepa2_for_config(spec: ModelSpec, config: Mapping[str, Any]) -> ModelSpec:
    frames = config.get("frames_per_clip", spec.sampling.num_frames)
    return spec.replace(sampling=Sampling(num_frames=frames), embed_dim=config.get("hidden_size"))


def _video_for_config(spec: ModelSpec, config: Mapping[str, Any]) -> ModelSpec:
    # ViViT's first checkpoints hold the count in video_size.
    frames = config.get("num_frames") or config.get("video_size", [spec.sampling.num_frames])[0]
    return spec.replace(sampling=Sampling(num_frames=frames), embed_dim=config.get("hidden_size"))


def entry_for(candidate: Candidate) -> ModelEntry | None:
    config, kind = candidate.config, candidate.config.get("model_type", "")
    if not candidate.is_plain:
        return None
    spec = ModelSpec(
        name=candidate.name, paradigm="self-supervised", modalities={"video"}, ignores=ALL_CONTEXT
    )
    if kind == "vjepa2":
        spec = vjepa2_for_config(spec.replace(sampling=Sampling(num_frames=64), batch_size=4), config)
        return ModelEntry(spec, f"{__package__}.vjepa2:VJepa2", vjepa2_for_config, is_pinned=True)
    if kind in _VIDEO_ENCODERS:
        sampling = Sampling(num_frames=_VIDEO_ENCODERS[kind])
        spec = _video_for_config(spec.replace(sampling=sampling, fixed_frames=True, batch_size=4), config)
        return ModelEntry(
            spec, f"{__package__}.video_encoder:VideoEncoder", _video_for_config, is_pinned=True
        )
    if kind in _SOUND_ENCODERS:
        encoder, seconds = _SOUND_ENCODERS[kind]
        sampling = Sampling(audio_rate=candidate.audio_rate or 16_000, audio_max_seconds=seconds)
        spec = spec.replace(modalities={"audio"}, sampling=sampling)
        return ModelEntry(spec, f"{__package__}.sound_encoders:{encoder}", is_pinned=True)
    if "pretrained_cfg" in config or _is_image_encoder(config):
        spec = spec.replace(modalities={"image", "video"}, sampling=Sampling(num_frames=8))
        return ModelEntry(spec, f"{__package__}.image_encoder:ImageEncoder", is_pinned=True)
    return None


def _is_image_encoder(config: Mapping[str, Any]) -> bool:
    if "model_type" not in config or "text_config" in config or "vision_config" in config:
        return False
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES

    kinds = {*MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES, *_NO_CLASSIFIER}
    return config["model_type"] in kinds.difference(_OTHER_CLASSIFIERS)
