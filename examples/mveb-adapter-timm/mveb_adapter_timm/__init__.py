"""Any timm image model as a video model: the mean of its frames' vectors."""

from collections.abc import Iterator

from mveb_sdk import ALL_CONTEXT, ModelEntry, ModelSpec, Sampling, hookimpl

RESNET18 = ModelSpec(
    name="timm/resnet18.a1_in1k",
    revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
    modalities={"video"},
    sampling=Sampling(num_frames=8),
    ignores=ALL_CONTEXT,
    n_parameters=11_176_512,
    embed_dim=512,
    license="apache-2.0",
    training_datasets=(),  # ImageNet-1k, which no video task draws on
)


@hookimpl
def mveb_models() -> Iterator[ModelEntry]:
    yield ModelEntry(RESNET18, f"{__name__}.encoder:FramePooling")
