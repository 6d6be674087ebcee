"""Generative models that were never trained to embed: Qwen2.5-Omni, and any other that takes video."""

from collections.abc import Iterator

from mveb_sdk import ALL_CONTEXT, MODALITIES, Candidate, ModelEntry, ModelSpec, Sampling, hookimpl
from mveb_sdk.adapter_kit.layers import with_layers, with_layers_of_config

# The 3B model is often listed as Apache, but its repository carries the Qwen research licence.
_RESEARCH_LICENSE = "https://huggingface.co/Qwen/Qwen2.5-Omni-3B/blob/main/LICENSE"
_CHECKPOINTS = [
    ("3B", "f75b40e3da2003cdd6e1829b1f420ca70797c34e", 5_537_120_672, 2048, _RESEARCH_LICENSE, "2025-04-30"),
    ("7B", "ae9e1690543ffd5c0221dc27f79834d0294cba00", 10_732_225_440, 3584, "apache-2.0", "2025-03-22"),
]
_LAYERS = {"3B": 36, "7B": 28}
_OMNI_SAMPLING = Sampling(fps=2, max_frames=64, audio_max_seconds=300)
_MAX_TEXT_TOKENS = 2048  # leaves room for the frames in the shortest contexts


@hookimpl
def mveb_models() -> Iterator[ModelEntry]:
    for size, revision, n_parameters, embed_dim, license, release_date in _CHECKPOINTS:
        spec = ModelSpec(
            name=f"Qwen/Qwen2.5-Omni-{size}",
            revision=revision,
            paradigm="generative-mllm",
            modalities={"text", "image", "video", "audio"},
            sampling=_OMNI_SAMPLING,
            fusion="joint",
            ignores=ALL_CONTEXT,
            dtype="bfloat16",
            n_parameters=n_parameters,
            embed_dim=embed_dim,
            max_tokens=32768,
            license=license,
            release_date=release_date,
        )
        yield ModelEntry(
            with_layers(spec, _LAYERS[size]),
            f"{__name__}.qwen_omni:QwenOmni",
            with_layers_of_config,
            is_pinned=True,
        )


@hookimpl(trylast=True)
def mveb_recognize(candidate: Candidate) -> ModelEntry | None:
    config, kind = candidate.config, candidate.config.get("model_type", "")
    # Spares every other model the import of transformers.
    has_media = any(key.startswith(("image_token", "video_token", "thinker_config")) for key in config)
    if not has_media or not candidate.is_plain:
        return None
    spec = ModelSpec(
        name=candidate.name,
        paradigm="generative-mllm",
        modalities={"text", "image", "video"},
        sampling=Sampling(num_frames=8),
        fusion="joint",
        ignores=ALL_CONTEXT,
        dtype=candidate.dtype,
        max_tokens=_MAX_TEXT_TOKENS,
    )
    spec = with_layers_of_config(spec, config)
    if kind in ("qwen2_5_omni", "qwen2_5_omni_thinker"):
        spec = spec.replace(modalities=MODALITIES, sampling=_OMNI_SAMPLING)
        return ModelEntry(spec, f"{__name__}.qwen_omni:QwenOmni", with_layers_of_config, is_pinned=True)
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    from transformers.models.auto.video_processing_auto import (  # type: ignore[attr-defined]
        VIDEO_PROCESSOR_MAPPING_NAMES,
    )

    if kind not in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES or kind not in VIDEO_PROCESSOR_MAPPING_NAMES:
        return None
    return ModelEntry(spec, f"{__name__}.video_chat:VideoChat", with_layers_of_config, is_pinned=True)
