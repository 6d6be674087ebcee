"""The encoder returns usable vectors."""

import numpy as np

from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.testing.probe import Mix, Probe
from mveb_sdk.testing.rules.rule import Rule, encoded_mixes, single_modalities


def _all_vectors(probe: Probe, mix: Mix) -> list[Matrix]:
    return [*probe.alone(mix), *probe.encode(probe.items(mix))]


def _wrong_shape(probe: Probe, mix: Mix) -> str | None:
    sizes = sorted({len(vector) for vector in _all_vectors(probe, mix)})
    if len(sizes) > 1:
        return f"The vectors have {sizes} dimensions"
    if probe.output == probe.spec.main_output and probe.spec.embed_dim not in (None, sizes[0]):
        return f"The vectors have {sizes[0]} dimensions, and embed_dim says {probe.spec.embed_dim}"
    return None


def _not_finite(probe: Probe, mix: Mix) -> str | None:
    return None if np.isfinite(np.array(_all_vectors(probe, mix))).all() else "A vector holds NaN or infinity"


def _other_size(probe: Probe, mix: Mix) -> str | None:
    first = single_modalities(probe.spec)[0]
    size, first_size = (len(probe.vector(probe.items(each)[0])) for each in (mix, first))
    return None if size == first_size else f"These have {size} dimensions, and {first[0]} has {first_size}"


SHAPE = Rule(
    "shape",
    "A batch of n items, of whatever sizes, gives an array of shape (n, dimensions).",
    "the batch axis is squeezed away, tokens or frames are not pooled, or inputs of different sizes "
    "are stacked without resizing or padding",
    encoded_mixes,
    _wrong_shape,
)
FINITE = Rule(
    "finite",
    "Every value is finite.",
    "a division by a zero norm or an empty mask, or an overflow in float16",
    encoded_mixes,
    _not_finite,
)
RULES = (
    SHAPE,
    FINITE,
    Rule(
        "one_space",
        "All modalities give vectors of one size, so that they can be compared and summed.",
        "a tower's hidden state is returned instead of its projection",
        lambda spec: encoded_mixes(spec)[1:],
        _other_size,
    ),
)
