"""Perception Encoder AV, an audio-visual contrastive model, and any CLAP."""

from collections.abc import Iterator, Mapping
from typing import Any

from mveb_sdk import ALL_CONTEXT, Candidate, ModelEntry, ModelSpec, Sampling, hookimpl

_CHECKPOINTS = [
    ("small", "dd050762bb9704ae9cd996ca45532a98f81d817e", 846_991_308),
    ("base", "1c4c329b78d80a18d860ebfb05daebff4bc44518", 1_033_701_580),
    ("large", "0d24878d4107d64bef49e53602fc34ce6f94f6d8", 2_234_700_748),
    ("small-16-frame", "9f888eea95c83622212bb742e91bf01d3b46fe96", 846_991_308),
    ("base-16-frame", "3fd870e60a1099fb99367b240d41926e183d7112", 1_033_701_580),
    ("large-16-frame", "446d823f089b1301a0ff37175ab283b6927db757", 2_234_700_748),
]
# The cap is the model's 10,000 positions, less the class token, at 25 a second.
_SAMPLING = Sampling(fps=2, max_frames=64, audio_rate=48_000, audio_max_seconds=399.96)
_TRAINED_ON = (
    "ActivityNetCaptionsT2VRetrieval", "ActivityNetCaptionsV2TRetrieval", "AudioCapsA2TRetrieval",
    "AudioCapsAVA2VRetrieval", "AudioCapsAVAT2VRetrieval", "AudioCapsAVT2VARetrieval",
    "AudioCapsAVT2VRetrieval", "AudioCapsAVV2ARetrieval", "AudioCapsAVV2TRetrieval",
    "AudioCapsAVVA2TRetrieval", "AudioCapsAVVT2ARetrieval", "AudioCapsT2ARetrieval", "DiDeMoA2VRetrieval",
    "DiDeMoAT2VRetrieval", "DiDeMoT2VARetrieval", "DiDeMoT2VRetrieval", "DiDeMoV2ARetrieval",
    "DiDeMoV2TRetrieval", "DiDeMoVA2TRetrieval", "DiDeMoVT2ARetrieval", "HMDB51Classification",
    "HMDB51Clustering", "HMDB51ZeroShot", "Kinetics400V", "Kinetics400VA", "Kinetics400VAZeroShot",
    "Kinetics400ZeroShot", "Kinetics700V", "Kinetics700VA", "Kinetics700VAZeroShot", "Kinetics700VZeroShot",
    "MSRVTTA2V", "MSRVTTAT2V", "MSRVTTT2V", "MSRVTTT2VA", "MSRVTTV2A", "MSRVTTV2T", "MSRVTTVA2T",
    "MSRVTTVT2A", "MSVDT2VRetrieval", "MSVDV2TRetrieval", "VALOR32KA2VRetrieval", "VALOR32KAT2VRetrieval",
    "VALOR32KT2VARetrieval", "VALOR32KT2VRetrieval", "VALOR32KV2ARetrieval", "VALOR32KV2TRetrieval",
    "VALOR32KVA2TRetrieval", "VALOR32KVT2ARetrieval", "VGGSoundAVA2VRetrieval", "VGGSoundAVAT2VRetrieval",
    "VGGSoundAVT2VARetrieval", "VGGSoundAVT2VRetrieval", "VGGSoundAVV2ARetrieval", "VGGSoundAVV2TRetrieval",
    "VGGSoundAVVA2TRetrieval", "VGGSoundAVVT2ARetrieval", "VGGSoundV", "VGGSoundVA",
    "VGGSoundVideoAudioZeroshot", "VGGSoundVideoZeroshot",
)  # fmt: skip


def _spec_for_config(spec: ModelSpec, config: Mapping[str, Any]) -> ModelSpec:
    return spec.replace(embed_dim=config.get("text_config", {}).get("hidden_size"))


def _pe_av(name: str, frames: int | None) -> ModelSpec:
    sampling = _SAMPLING.replace(num_frames=frames, fps=None, max_frames=None) if frames else _SAMPLING
    return ModelSpec(
        name=name,
        paradigm="audio-visual",
        modalities={"text", "video", "audio"},
        sampling=sampling,
        sampling_paper=sampling.replace(audio_max_seconds=30),
        fixed_frames=bool(frames),
        similarity="dot",
        fusion="joint",
        ignores=ALL_CONTEXT - {"counterpart"},
        ignores_without_text={"counterpart"},
        batch_size=4,
        max_tokens=512,
    )


@hookimpl
def mveb_models() -> Iterator[ModelEntry]:
    for size, revision, n_parameters in _CHECKPOINTS:
        spec = _pe_av(f"facebook/pe-av-{size}", 16 if size.endswith("16-frame") else None).replace(
            revision=revision,
            n_parameters=n_parameters,
            embed_dim=1024,
            license="apache-2.0",
            release_date="2025-12-22",
            training_datasets=_TRAINED_ON,
        )
        yield ModelEntry(spec, f"{__name__}.pe_av:PeAv", _spec_for_config, is_pinned=True)


@hookimpl(trylast=True)
def mveb_recognize(candidate: Candidate) -> ModelEntry | None:
    kind = candidate.config.get("model_type")
    if kind not in ("pe_audio_video", "clap") or not candidate.is_plain:
        return None
    parts = candidate.json("processor_config.json")
    if kind == "pe_audio_video":
        video = parts.get("video_processor") or candidate.json("video_preprocessor_config.json")
        spec = _pe_av(candidate.name, video.get("num_frames") if video.get("do_sample_frames") else None)
        return ModelEntry(
            _spec_for_config(spec, candidate.config),
            f"{__name__}.pe_av:PeAv",
            _spec_for_config,
            is_pinned=True,
        )
    sound = parts.get("feature_extractor") or candidate.json("preprocessor_config.json")
    # Of a longer sound it would take a random piece, unless it is a checkpoint that fuses several.
    seconds = 600 if sound.get("truncation", "fusion") == "fusion" else sound.get("max_length_s", 10)
    spec = ModelSpec(
        name=candidate.name,
        paradigm="audio-visual",
        modalities={"text", "audio"},
        sampling=Sampling(audio_rate=candidate.audio_rate or 48_000, audio_max_seconds=seconds),
        ignores=ALL_CONTEXT,
        max_tokens=77,
    )
    return ModelEntry(spec, f"{__name__}.clap:Clap", is_pinned=True)
