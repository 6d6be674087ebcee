"""V-JEPA-2, and any encoder of images, video or sound alone."""

from collections.abc import Iterator

from mveb_adapter_self_supervised.recognition import entry_for, vjepa2_for_config
from mveb_sdk import ALL_CONTEXT, Candidate, ModelEntry, ModelSpec, Sampling, hookimpl

_PRETRAINING = (
    "Imagenet1k", "Imagenet1kZeroShot",
    "Kinetics400V", "Kinetics400VA", "Kinetics400VAZeroShot", "Kinetics400ZeroShot",
    "Kinetics600V", "Kinetics600VA", "Kinetics600VAZeroShot", "Kinetics600VZeroShot",
    "Kinetics700V", "Kinetics700VA", "Kinetics700VAZeroShot", "Kinetics700VZeroShot",
    "SomethingSomethingV2Classification",
)  # fmt: skip
_WITH_DIVING = ("Diving48Classification.V2", "Diving48ClassificationV1", *_PRETRAINING)


def _backbone(name: str, revision: str, n_parameters: int, embed_dim: int, license: str) -> ModelSpec:
    return ModelSpec(
        name=f"facebook/vjepa2-{name}",
        revision=revision,
        paradigm="self-supervised",
        modalities={"video"},
        sampling=Sampling(num_frames=64),
        ignores=ALL_CONTEXT,
        batch_size=4,
        n_parameters=n_parameters,
        embed_dim=embed_dim,
        license=license,
        release_date="2025-06-11",
        training_datasets=_PRETRAINING,
    )


def _classifier(base: ModelSpec, name: str, revision: str, n_parameters: int, frames: int) -> ModelSpec:
    return base.replace(
        name=f"facebook/vjepa2-{name}",
        revision=revision,
        sampling=Sampling(num_frames=frames),
        n_parameters=n_parameters,
        license="mit",
        release_date="2025-06-13",
        training_datasets=_WITH_DIVING if name.endswith("diving48") else _PRETRAINING,
        adapted_from=base.name,
    )


_LARGE = _backbone("vitl-fpc64-256", "b3c1679b7c34d3255ef3547f27c7b226aefab26f", 325_971_328, 1024, "mit")
_GIANT = _backbone(
    "vitg-fpc64-384", "12ca91694b230e0d4b5b0078af6f4ae1d51e933d", 1_034_555_264, 1408, "apache-2.0"
)
_SPECS = (
    _LARGE,
    _backbone("vith-fpc64-256", "b5eac8703e3efdc1547fbb6ddfbeb133dc0bdee5", 653_930_880, 1280, "mit"),
    _GIANT.replace(
        name="facebook/vjepa2-vitg-fpc64-256", revision="875c192b7b704b87d1e1d99345769632dd5f739a"
    ),
    _GIANT,
    _classifier(_LARGE, "vitl-fpc16-256-ssv2", "4aa02df83918538fc21cfaf576382fa20e489a80", 375_485_998, 16),
    _classifier(
        _LARGE, "vitl-fpc32-256-diving48", "71ae2a8b1ff5a297aeeaae9b5e64c7a2e5e6a633", 375_356_848, 32
    ),
    _classifier(_GIANT, "vitg-fpc64-384-ssv2", "9f5fd615cb6f79065a28edcf1cc3ef25010dddfa", 1_128_049_454, 64),
    _classifier(
        _GIANT, "vitg-fpc32-384-diving48", "0b48243375319bd8e03e3cd5560d957095429189", 1_127_871_920, 32
    ),
)


@hookimpl
def mveb_models() -> Iterator[ModelEntry]:
    for spec in _SPECS:
        yield ModelEntry(spec, f"{__name__}.vjepa2:VJepa2", vjepa2_for_config, is_pinned=True)


@hookimpl(trylast=True)
def mveb_recognize(candidate: Candidate) -> ModelEntry | None:
    return entry_for(candidate)
