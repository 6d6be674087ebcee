"""X-CLIP, a video-text contrastive model."""

from collections.abc import Iterator, Mapping
from typing import Any

from mveb_sdk import ALL_CONTEXT, ModelEntry, ModelSpec, Sampling, hookimpl

_CHECKPOINTS = [
    ("base-patch16", "d6184e3fd8780d04c85d0f1eabe5f94bf44d98f6", 194_929_426, 512),
    ("base-patch32", "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963", 196_585_855, 512),
    ("large-patch14", "a9dd1429a16cf305df2aaea232d5e8dceba1c675", 575_673_934, 768),
]
_TRAINED_ON = ("Kinetics400V", "Kinetics400VA", "Kinetics400VAZeroShot", "Kinetics400ZeroShot")


def _spec_for_config(spec: ModelSpec, config: Mapping[str, Any]) -> ModelSpec:
    frames = config.get("vision_config", {}).get("num_frames", spec.sampling.num_frames)
    return spec.replace(
        sampling=Sampling(num_frames=frames),
        embed_dim=config.get("projection_dim"),
        max_tokens=config.get("text_config", {}).get("max_position_embeddings", spec.max_tokens),
    )


@hookimpl
def mveb_models() -> Iterator[ModelEntry]:
    for size, revision, n_parameters, embed_dim in _CHECKPOINTS:
        spec = ModelSpec(
            name=f"microsoft/xclip-{size}",
            revision=revision,
            paradigm="video-text",
            modalities={"text", "video"},
            sampling=Sampling(num_frames=8),
            fixed_frames=True,
            fusion="sum",
            ignores=ALL_CONTEXT,
            n_parameters=n_parameters,
            embed_dim=embed_dim,
            max_tokens=77,
            license="mit",
            release_date="2022-08-04",
            training_datasets=_TRAINED_ON,
        )
        yield ModelEntry(spec, f"{__name__}.xclip:XClip", _spec_for_config)
