"""Qwen2.5-Omni, a generative model that was never trained to embed."""

from collections.abc import Iterator

from mveb_sdk import ALL_CONTEXT, ModelEntry, ModelSpec, Sampling, hookimpl

# The 3B model is often listed as Apache, but its repository carries the Qwen research licence.
_RESEARCH_LICENSE = "https://huggingface.co/Qwen/Qwen2.5-Omni-3B/blob/main/LICENSE"
_CHECKPOINTS = [
    ("3B", "f75b40e3da2003cdd6e1829b1f420ca70797c34e", 5_537_120_672, 2048, _RESEARCH_LICENSE, "2025-04-30"),
    ("7B", "ae9e1690543ffd5c0221dc27f79834d0294cba00", 10_732_225_440, 3584, "apache-2.0", "2025-03-22"),
]


@hookimpl
def mveb_models() -> Iterator[ModelEntry]:
    for size, revision, n_parameters, embed_dim, license, release_date in _CHECKPOINTS:
        spec = ModelSpec(
            name=f"Qwen/Qwen2.5-Omni-{size}",
            revision=revision,
            paradigm="generative-mllm",
            modalities={"text", "image", "video", "audio"},
            sampling=Sampling(fps=2, max_frames=64, audio_max_seconds=300),
            fusion="joint",
            ignores=ALL_CONTEXT,
            dtype="bfloat16",
            n_parameters=n_parameters,
            embed_dim=embed_dim,
            max_tokens=32768,
            license=license,
            release_date=release_date,
        )
        yield ModelEntry(spec, f"{__name__}.qwen_omni:QwenOmni")
