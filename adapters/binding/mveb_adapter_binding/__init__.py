"""eBind, which binds an audio encoder to the space of a vision and text model."""

from collections.abc import Iterator, Mapping
from typing import Any

from mveb_sdk import ALL_CONTEXT, MODALITIES, ModelEntry, ModelSpec, Sampling, UsageError, hookimpl

_TRAINED_ON = (
    "AudioCapsA2TRetrieval", "AudioCapsAVA2VRetrieval", "AudioCapsAVAT2VRetrieval",
    "AudioCapsAVT2VARetrieval", "AudioCapsAVT2VRetrieval", "AudioCapsAVV2ARetrieval",
    "AudioCapsAVV2TRetrieval", "AudioCapsAVVA2TRetrieval", "AudioCapsAVVT2ARetrieval",
    "AudioCapsT2ARetrieval", "Imagenet1k", "Imagenet1kZeroShot", "VALOR32KA2VRetrieval",
    "VALOR32KAT2VRetrieval", "VALOR32KT2VARetrieval", "VALOR32KT2VRetrieval", "VALOR32KV2ARetrieval",
    "VALOR32KV2TRetrieval", "VALOR32KVA2TRetrieval", "VALOR32KVT2ARetrieval", "VGGSoundAVA2VRetrieval",
    "VGGSoundAVAT2VRetrieval", "VGGSoundAVT2VARetrieval", "VGGSoundAVT2VRetrieval", "VGGSoundAVV2ARetrieval",
    "VGGSoundAVV2TRetrieval", "VGGSoundAVVA2TRetrieval", "VGGSoundAVVT2ARetrieval", "VGGSoundV", "VGGSoundVA",
    "VGGSoundVideoAudioZeroshot", "VGGSoundVideoZeroshot",
)  # fmt: skip
_FULL = ModelSpec(
    name="encord-team/ebind-full",
    revision="482831d6cb97d3ffc970f933c614a03aa9891416",
    paradigm="binding",
    modalities={"text", "image", "video", "audio"},
    sampling=Sampling(num_frames=8, audio_rate=16_000),
    fusion="normalized_sum",
    ignores=ALL_CONTEXT,
    dtype="bfloat16",
    n_parameters=1_790_000_000,
    embed_dim=1024,
    max_tokens=32,
    license="cc-by-nc-sa-4.0",
    release_date="2025-11-19",
    training_datasets=_TRAINED_ON,
)
_AUDIO_VISION = _FULL.replace(
    name="encord-team/ebind-audio-vision",
    revision="c16c21588ea034a2198f9b5e083ae7805434c198",
    n_parameters=764_200_000,
)
_POINTS_VISION = _FULL.replace(
    name="encord-team/ebind-points-vision",
    revision="9941fa57df50c13e599e608b47da1042c76c222b",
    modalities={"text", "image", "video"},
    n_parameters=1_694_200_000,
    training_datasets=("Imagenet1k", "Imagenet1kZeroShot"),
)


def _spec_for_config(spec: ModelSpec, config: Mapping[str, Any]) -> ModelSpec:
    # Most of the model comes from elsewhere, so any checkpoint at all would otherwise get a score.
    if config.get("model_type") != "ebind":
        raise UsageError(f'{spec.name} is no eBind checkpoint: its config.json lacks "model_type": "ebind".')
    return spec.replace(modalities=set(config.get("modalities") or MODALITIES).intersection(MODALITIES))


@hookimpl
def mveb_models() -> Iterator[ModelEntry]:
    for spec in (_FULL, _AUDIO_VISION, _POINTS_VISION):
        yield ModelEntry(spec, f"{__name__}.ebind:EBind", _spec_for_config, is_pinned=True)
