"""Calls an encoder: chooses its method, checks its result, and fuses the vectors of several modalities."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.encoders.inputs import Context, Parts
from mveb_sdk.encoders.protocols import Encoder, Kernels, Preprocessor
from mveb_sdk.encoders.spec import ModelSpec, one_or_several
from mveb_sdk.errors import ModelError, UsageError, unknown_name

Matrix = NDArray[np.floating[Any]]
"""A numpy array of floats, with the shape (items, dimensions)."""


run_memory: ContextVar[dict[Any, Any] | None] = ContextVar("run_memory", default=None)
"""A dict where an encoder may keep work for its next calls. It lasts for one run, in which the model's
weights stay fixed.
"""


def is_encoder(value: object) -> bool:
    """Say whether a value is an instance with a `ModelSpec`. Its class has one too, but cannot encode."""
    return isinstance(getattr(value, "spec", None), ModelSpec) and not isinstance(value, type)


def check_methods(encoder: Encoder) -> None:
    """Raise `ModelError` if the encoder's `encode_*` methods contradict its spec."""
    spec = encoder.spec
    is_joint = spec.fusion == "joint"
    if hasattr(encoder, "encode_joint") and not is_joint:
        raise ModelError(f'{spec.name} has encode_joint, so its spec must say fusion="joint".')
    needed = ["joint"] if is_joint else sorted(spec.modalities)
    missing = [f"encode_{name}" for name in needed if not hasattr(encoder, f"encode_{name}")]
    if missing:
        raise ModelError(f"{spec.name} lacks {' and '.join(missing)}, which its spec calls for.")


def preprocessor_of(encoder: Encoder) -> Preprocessor:
    """Return the encoder's `Preprocessor`, or one that changes nothing if it has none."""
    # Models often keep a Hugging Face processor under this name, and that must not be called.
    offered = getattr(encoder, "preprocessor", None)
    return offered if isinstance(offered, Preprocessor) else Preprocessor()


def prepare(preprocessor: Preprocessor, item: Parts) -> Parts:
    """Return the item with its image, video and audio preprocessed. Its text is unchanged."""
    return Parts(
        text=item.text,
        image=item.image and preprocessor.image(item.image),
        video=item.video and preprocessor.video(item.video),
        audio=item.audio and preprocessor.audio(item.audio),
    )


@contextmanager
def _without_gradients() -> Iterator[None]:
    """Turn off torch's gradients within this block, if torch has been imported."""
    if torch := sys.modules.get("torch"):
        # Not inference_mode: tensors that a model caches under it would break later training.
        with torch.no_grad():
            yield
    else:
        yield


def kernels_of(encoder: Encoder) -> Kernels | None:
    """Return the encoder's `kernels`, or `None` if it has none or uses that name for something else."""
    offered = getattr(encoder, "kernels", None)
    return offered if isinstance(offered, Kernels) else None


def call_encoder(encoder: Encoder, items: Sequence[Parts], context: Context) -> Any:
    """Call the encoder on preprocessed items, without gradients, and return its raw result.

    Items of one modality go to that modality's method if there is one, and all others to `encode_joint`. The
    result is unchecked, and may still be on a device.
    """
    first, *others = items[0].modalities
    method = None if others else getattr(encoder, f"encode_{first}", None)

    def encode(batch: Sequence[Parts]) -> Any:
        if method:
            return method([getattr(item, first) for item in batch], context)
        return encoder.encode_joint(batch, context)  # type: ignore[attr-defined]

    kernels = kernels_of(encoder)
    with _without_gradients():
        return kernels.run(encode, items, context) if kernels else encode(items)


def encode_batch(
    encoder: Encoder, items: Sequence[Parts], context: Context, output: str | None = None
) -> Matrix:
    """Encode preprocessed items, and return one output as a checked matrix with a row for each item."""
    returned = call_encoder(encoder, items, context)
    return as_matrix(pick_output(returned, encoder.spec, output), len(items), encoder.spec)


def pick_output(returned: Any, spec: ModelSpec, output: str | None = None) -> Any:
    """Return the named output of an encoder's result, by default the main one.

    If no output is named or declared, the result is returned as it is. Raises `ModelError` if the result
    lacks the output.
    """
    output = output or spec.main_output
    if not output:
        return returned
    if not isinstance(returned, Mapping):
        raise ModelError(
            f"{spec.name} declares outputs, so it must return {{output: vectors}}, "
            f"not {type(returned).__name__}"
        )
    if output not in returned:
        raise ModelError(f"{spec.name} returned no output {output!r}, only {list(returned)!r:.80}")
    return returned[output]


def as_matrix(output: Any, rows: int, spec: ModelSpec) -> Matrix:
    """Copy an encoder's output into a numpy matrix of `rows` rows, in float32 unless it is float64.

    Raises `ModelError` for a wrong shape or type. The caller must check the values, such as for NaN.
    """
    if isinstance(output, Mapping) and not spec.outputs:
        raise ModelError(
            f"{spec.name} returned {type(output).__name__}, not an array of real numbers. Return one of its "
            "values, or name them in the spec's `outputs`"
        )
    if hasattr(output, "detach"):
        output = output.detach().cpu()
        output = (output.float() if output.element_size() < 4 else output).numpy()
    try:
        array = np.asarray(output)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ModelError(f"{spec.name} returned a {type(output).__name__} that is no array") from error
    if array.dtype.kind not in "fiu":
        raise ModelError(f"{spec.name} returned {type(output).__name__}, not an array of real numbers")
    if array.ndim != 2 or len(array) != rows or array.shape[1] == 0:
        raise ModelError(f"{spec.name} returned shape {array.shape}, not ({rows}, dimensions)")
    # A copy, since a model may reuse its output buffer. Widening float32 would move probe scores.
    return np.array(array, dtype=np.float64 if array.dtype == np.float64 else np.float32)


def fuse(spec: ModelSpec, parts: Sequence[Matrix]) -> Matrix:
    """Sum one matrix per modality into one matrix, as `spec.fusion` says.

    `normalized_sum` gives unit length to the parts and to their sum. A single matrix is returned as it is.
    Raises `ModelError` if the matrices differ in width.
    """
    if len(parts) == 1:
        return parts[0]
    widths = {part.shape[1] for part in parts}
    if len(widths) > 1:
        raise ModelError(f"{spec.name} has vectors of sizes {sorted(widths)}, which cannot be summed")
    if spec.fusion == "normalized_sum":
        return unit(np.sum([unit(part) for part in parts], axis=0))
    total: Matrix = np.sum(parts, axis=0)
    return total


def lengths(vectors: Matrix) -> Matrix:
    """Return the Euclidean length of each vector along the last axis, ready to divide by.

    That axis is kept, with size 1, and no length is below 1e-12.
    """
    norms: Matrix = np.maximum(np.sqrt(np.einsum("...i,...i", vectors, vectors)), 1e-12)[..., None]
    return norms


def unit(vectors: Matrix) -> Matrix:
    """Return the vectors scaled to unit length along the last axis. A zero vector stays zero."""
    return vectors / lengths(vectors)


def embed(
    encoder: Encoder, items: Sequence[Parts], context: Context | None = None, output: str | None = None
) -> Matrix:
    """Turn decoded items into vectors with a loaded encoder.

    The items are preprocessed, encoded and fused as one batch, in this process and with no cache. For a whole
    folder, use `export_vectors`.

    Parameters
    ----------
    encoder
        The encoder, such as one from `load_model`.
    items
        One or more items, which all have the same modalities. `read_video` and `read_audio` give their media.
    context
        The purpose of the vectors, such as the role of a query. The default is `Context()`.
    output
        One of the spec's `outputs`. The default is the main one.

    Returns
    -------
    Matrix
        A numpy array with one row for each item. It is float32, unless the encoder returns float64.

    Raises
    ------
    UsageError
        If the items are not `Parts` of the same modalities, or the model does not take those.
    ModelError
        If the encoder returns anything but one row for each item.

    Examples
    --------
    >>> from mveb_sdk import Parts, embed, load_model, read_video
    >>> encoder = load_model("org/model", device="cpu")
    >>> clip = read_video("clips/red/0.mp4", encoder.spec.sampling)
    >>> embed(encoder, [Parts(video=clip)]).shape
    (1, ...)
    """
    items = list(one_or_several(items))
    _check_batch(encoder, items)
    if not isinstance(context, Context | None):
        raise UsageError(f"`context` must be a Context, not {context!r:.80}.")
    if output not in (None, *encoder.spec.outputs):
        raise unknown_name("output", str(output), encoder.spec.outputs)
    context = context or Context()
    prepared = [prepare(preprocessor_of(encoder), item) for item in items]
    if encoder.spec.fusion == "joint":
        return encode_batch(encoder, prepared, context, output)
    parts = [
        encode_batch(encoder, [Parts(**{name: getattr(item, name)}) for item in prepared], context, output)
        for name in prepared[0].modalities
    ]
    return fuse(encoder.spec, parts)


def _check_batch(encoder: Encoder, items: Sequence[Parts]) -> None:
    """Raise `UsageError` unless the items are one batch of decoded inputs that the encoder takes."""
    if not is_encoder(encoder):
        raise UsageError(f"Give a loaded encoder, as `load_model` returns it, not {encoder!r:.80}.")
    spec = encoder.spec
    kinds = {item.modalities if isinstance(item, Parts) else () for item in items}
    if len(kinds) != 1 or () in kinds:
        raise UsageError("Give one or more items that all have the same modalities, such as Parts(text=...).")
    if lacking := set(items[0].modalities) - set(spec.modalities):
        raise UsageError(f"{spec.name} takes no {' or '.join(sorted(lacking))}.")
