"""Multimodal language models that were trained to embed."""

from collections.abc import Iterator
from typing import Any

from mveb_adapter_mllm_embedding import training_data
from mveb_adapter_mllm_embedding.recognition import entry_for
from mveb_sdk import ALL_CONTEXT, Candidate, ModelEntry, ModelSpec, Sampling, hookimpl
from mveb_sdk.adapter_kit.layers import with_layers, with_layers_of_config

_CHECKPOINTS = {  # revision, parameters, dimensions
    "BidirLM/BidirLM-Omni-2.5B-Embedding": ("4d8a7d34095ef8c4ab760744015825b809756dfe", 2_445_009_536, 2048),
    "Haon-Chen/e5-omni-3B": ("bc2c24d7596ea578d08adffd96146ed47b1e5f72", 4_703_464_448, 2048),
    "Haon-Chen/e5-omni-7B": ("ffea4ae1382fc26dc9fc337a89ced3fab58e408b", 8_931_813_888, 3584),
    "jinaai/jina-embeddings-v5-omni-nano": ("2b230c93c996e091a45b95af4e3315dd07605ee3", 985_984_512, 768),
    "jinaai/jina-embeddings-v5-omni-small": ("dfdcc361ec47c69a5afcd81e4bd148abb9d0568e", 1_626_268_672, 1024),
    "LCO-Embedding/LCO-Embedding-Omni-3B": ("eea763cfaf673e955ae86c64968896a3fea70189", 4_703_464_448, 2048),
    "LCO-Embedding/LCO-Embedding-Omni-7B": ("3d38f58aae1253a4443b1270b0767f1e533936cf", 8_931_813_888, 3584),
    "nvidia/omni-embed-nemotron-3b": ("e0e93aaaa65d2422a8a0c1284116e71f7a0fe966", 4_703_464_448, 2048),
    "Tevatron/OmniEmbed-v0.1": ("fa8be315e74d07f563b07c0d053525de6dc7eda8", 8_931_813_888, 3584),
    "Qwen/Qwen3-VL-Embedding-2B": ("9f2f7e710d6d81056aa5c0a4f04764fec6bb7bda", 2_127_532_032, 2048),
    "Qwen/Qwen3-VL-Embedding-8B": ("2c4565515e0f265c6511776e7193b22c0968ddc7", 8_144_793_840, 4096),
    "zhibinlan/UME-R1-2B": ("e7aaa253cd315be20bd15c8704ad281b4fdf82c9", 2_208_985_600, 1536),
    "zhibinlan/UME-R1-7B": ("b5c08e3273d979e0f22445306717c39ca8d45df0", 8_291_375_616, 3584),
    "VLM2Vec/VLM2Vec-V2.0": ("e39ff079b8275ef876d3656da8c0bddbff3c4dde", 2_208_985_600, 1536),
}
_WITHOUT_AUDIO = frozenset({"text", "image", "video"})
_TWO_A_SECOND = Sampling(fps=2, max_frames=64)
_THINKER = _TWO_A_SECOND.replace(audio_max_seconds=300)


def _entry(name: str, loader: str, layers: int = 0, **declared: Any) -> ModelEntry:
    revision, n_parameters, embed_dim = _CHECKPOINTS[name]
    usual: dict[str, Any] = {
        "modalities": _WITHOUT_AUDIO | {"audio"},
        "sampling_paper": _TWO_A_SECOND,
        "ignores": ALL_CONTEXT,
        "max_tokens": 32768,
        "license": "apache-2.0",
    }
    spec = ModelSpec(
        name=name,
        revision=revision,
        paradigm="mllm-embedding",
        fusion="joint",
        dtype="bfloat16",
        n_parameters=n_parameters,
        embed_dim=embed_dim,
        **usual | declared,
    )
    if layers:
        return ModelEntry(
            with_layers(spec, layers), f"{__name__}.{loader}", with_layers_of_config, is_pinned=True
        )
    return ModelEntry(spec, f"{__name__}.{loader}", is_pinned=True)


@hookimpl
def mveb_models() -> Iterator[ModelEntry]:
    yield _entry(
        "BidirLM/BidirLM-Omni-2.5B-Embedding",
        "bidirlm:BidirLm",
        sampling=_TWO_A_SECOND.replace(min_frames=4),
        sampling_paper=_TWO_A_SECOND.replace(audio_max_seconds=30),
        release_date="2026-04-07",
        training_datasets=training_data.BIDIRLM,
        needs_remote_code=True,
        requires=("librosa>=0.10",),
    )
    for size in ("3B", "7B"):
        yield _entry(
            f"Haon-Chen/e5-omni-{size}",
            "omni_retrievers:OmniRetriever",
            sampling=_THINKER,
            ignores=ALL_CONTEXT - {"role"},
            license="mit",
            release_date="2026-01-06",
            training_datasets=training_data.E5_OMNI,
            adapted_from=f"Qwen/Qwen2.5-Omni-{size}",
        )
    for size, max_tokens in (("nano", 8192), ("small", 32768)):
        yield _entry(
            f"jinaai/jina-embeddings-v5-omni-{size}",
            "jina:Jina",
            sampling=Sampling(num_frames=32, audio_max_seconds=30),
            sampling_paper=_TWO_A_SECOND.replace(audio_max_seconds=30),
            ignores=ALL_CONTEXT - {"role", "family"},
            max_tokens=max_tokens,
            license="cc-by-nc-4.0",
            release_date="2026-04-01",
            adapted_from=f"jinaai/jina-embeddings-v5-text-{size}",
            needs_remote_code=True,
        )
    for size, release_date in (("3B", "2025-10-23"), ("7B", "2025-10-15")):
        yield _entry(
            f"LCO-Embedding/LCO-Embedding-Omni-{size}",
            "lco:Lco",
            layers={"3B": 36, "7B": 28}[size],
            sampling=_THINKER,
            license="mit",
            release_date=release_date,
            training_datasets=(),
        )
    yield _entry(
        "nvidia/omni-embed-nemotron-3b",
        "omni_retrievers:Nemotron",
        sampling=_TWO_A_SECOND.replace(audio_max_seconds=128),
        sampling_paper=None,
        ignores=ALL_CONTEXT - {"role"},
        license="https://huggingface.co/nvidia/omni-embed-nemotron-3b/blob/main/LICENSE",
        release_date="2025-10-01",
        training_datasets=training_data.NEMOTRON,
        adapted_from="Qwen/Qwen2.5-Omni-3B",
        needs_remote_code=True,
        requires=("transformers>=5.3,<5.21",),
    )
    yield _entry(
        "Tevatron/OmniEmbed-v0.1",
        "omni_retrievers:OmniRetriever",
        sampling=_THINKER,
        ignores=ALL_CONTEXT - {"role"},
        license="mit",
        release_date="2025-04-12",
        training_datasets=training_data.OMNI_EMBED,
        adapted_from="Qwen/Qwen2.5-Omni-7B",
    )
    for size in ("2B", "8B"):
        yield _entry(
            f"Qwen/Qwen3-VL-Embedding-{size}",
            "qwen3_vl:Qwen3VlEmbedding",
            modalities=_WITHOUT_AUDIO,
            sampling=Sampling(fps=1, min_frames=4, max_frames=64),
            ignores=ALL_CONTEXT - {"instruction"},
            release_date="2026-01-08",
        )
    for size in ("2B", "7B"):
        yield _entry(
            f"zhibinlan/UME-R1-{size}",
            "ume_r1:UmeR1",
            modalities=_WITHOUT_AUDIO,
            sampling=Sampling(num_frames=8),
            batch_size=1,
            release_date="2025-11-10",
            training_datasets=training_data.UME_R1,
        )
    yield _entry(
        "VLM2Vec/VLM2Vec-V2.0",
        "vlm2vec:Vlm2Vec",
        layers=28,
        modalities=_WITHOUT_AUDIO,
        sampling=Sampling(num_frames=8),
        ignores=ALL_CONTEXT - {"task"},
        release_date="2025-04-30",
        adapted_from="Qwen/Qwen2-VL-2B-Instruct",
    )


@hookimpl(trylast=True)
def mveb_recognize(candidate: Candidate) -> ModelEntry | None:
    return entry_for(candidate)
