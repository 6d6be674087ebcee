"""X-CLIP, and any CLIP or SigLIP pooled over frames."""

from collections.abc import Iterator, Mapping
from typing import Any

from mveb_sdk import ALL_CONTEXT, Candidate, ModelEntry, ModelSpec, Sampling, hookimpl

_CHECKPOINTS = [
    ("base-patch16", "d6184e3fd8780d04c85d0f1eabe5f94bf44d98f6", 194_929_426, 512),
    ("base-patch32", "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963", 196_585_855, 512),
    ("large-patch14", "a9dd1429a16cf305df2aaea232d5e8dceba1c675", 575_673_934, 768),
]
_TRAINED_ON = ("Kinetics400V", "Kinetics400VA", "Kinetics400VAZeroShot", "Kinetics400ZeroShot")
_DUAL_ENCODERS = {  # the class, and the text's length where config.json leaves it at the default
    "clip": ("DualEncoder", 77),
    "metaclip_2": ("DualEncoder", 77),
    "chinese_clip": ("DualEncoder", 512),
    "siglip": ("Siglip", 64),
    "siglip2": ("Siglip", 64),
}


def _spec_for_config(spec: ModelSpec, config: Mapping[str, Any]) -> ModelSpec:
    frames = config.get("vision_config", {}).get("num_frames", spec.sampling.num_frames)
    return spec.replace(
        sampling=Sampling(num_frames=frames),
        embed_dim=config.get("projection_dim") if spec.fixed_frames else None,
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
        yield ModelEntry(spec, f"{__name__}.xclip:XClip", _spec_for_config, is_pinned=True)


@hookimpl(trylast=True)
def mveb_recognize(candidate: Candidate) -> ModelEntry | None:
    config, kind = candidate.config, candidate.config.get("model_type")
    if kind not in ("xclip", *_DUAL_ENCODERS) or not candidate.is_plain:
        return None
    spec = ModelSpec(
        name=candidate.name,
        paradigm="video-text",
        modalities={"text", "video"},
        sampling=Sampling(num_frames=8),
        ignores=ALL_CONTEXT,
    )
    if kind in _DUAL_ENCODERS:
        encoder, max_tokens = _DUAL_ENCODERS[kind]
        spec = spec.replace(modalities={"text", "image", "video"}, max_tokens=max_tokens)
        loader = f"dual_encoder:{encoder}"
    else:
        spec, loader = spec.replace(fixed_frames=True, max_tokens=77), "xclip:XClip"
    return ModelEntry(
        _spec_for_config(spec, config), f"{__name__}.{loader}", _spec_for_config, is_pinned=True
    )
