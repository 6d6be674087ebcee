"""The types that adapters are written against."""

from mveb_sdk.encoders.inputs import Clip, Context, Image, Parts, Waveform
from mveb_sdk.encoders.protocols import (
    AudioEncoder,
    Candidate,
    Encoder,
    ImageEncoder,
    JointEncoder,
    Kernels,
    LoadedEncoder,
    LoadOptions,
    ModelEntry,
    Outputs,
    Preprocessor,
    TextEncoder,
    Vectors,
    VideoEncoder,
)
from mveb_sdk.encoders.spec import (
    ALL_CONTEXT,
    MODALITIES,
    ContextField,
    DType,
    Fusion,
    Modality,
    ModelSpec,
    Paradigm,
    ProtocolName,
    Role,
    Sampling,
    Similarity,
)

__all__ = [
    "ALL_CONTEXT", "MODALITIES", "AudioEncoder", "Candidate", "Clip", "Context", "ContextField", "DType",
    "Encoder", "Fusion", "Image", "ImageEncoder", "JointEncoder", "Kernels", "LoadOptions", "LoadedEncoder",
    "Modality", "ModelEntry", "ModelSpec", "Outputs", "Paradigm", "Parts", "Preprocessor", "ProtocolName",
    "Role", "Sampling", "Similarity", "TextEncoder", "Vectors", "VideoEncoder", "Waveform",
]  # fmt: skip
