"""The types that adapters are written against."""

from mveb_sdk.encoders.inputs import Clip, Context, Image, Parts, Waveform
from mveb_sdk.encoders.protocols import (
    AudioEncoder,
    Encoder,
    ImageEncoder,
    JointEncoder,
    Preprocessor,
    TextEncoder,
    Vectors,
    VideoEncoder,
)
from mveb_sdk.encoders.spec import (
    ALL_CONTEXT,
    FAMILIES,
    MODALITIES,
    ContextField,
    DType,
    Family,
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
    "ALL_CONTEXT", "FAMILIES", "MODALITIES", "AudioEncoder", "Clip", "Context", "ContextField", "DType",
    "Encoder", "Family", "Fusion", "Image", "ImageEncoder", "JointEncoder", "Modality", "ModelSpec",
    "Paradigm", "Parts", "Preprocessor", "ProtocolName", "Role", "Sampling", "Similarity", "TextEncoder",
    "Vectors", "VideoEncoder", "Waveform",
]  # fmt: skip
