"""Loading weights whole, or not at all."""

from collections.abc import Iterable, Sequence
from typing import Any

from mveb_sdk.errors import ModelError
from mveb_sdk.plugins.hooks import LoadOptions


def require_all_weights(checkpoint: str, missing: Iterable[str]) -> None:
    """A weight that the checkpoint lacks would stay random, and still give a plausible score."""
    if names := sorted(missing):
        raise ModelError(
            f"{checkpoint} does not hold {len(names)} of the model's weights, such as "
            f"{', '.join(names[:3])}. Were its keys renamed, or is it of another architecture?"
        )


def load_pretrained(model_class: Any, options: LoadOptions, unused: Sequence[str] = (), **kwargs: Any) -> Any:
    """A `from_pretrained` model on its device, in eval mode. Only keys starting with `unused` may lack."""
    import torch

    model, report = model_class.from_pretrained(
        options.checkpoint,
        revision=options.revision,
        dtype=getattr(torch, options.dtype),
        use_safetensors=True,  # the other format is a pickle
        output_loading_info=True,
        **kwargs,
    )
    missing = (key for key in report["missing_keys"] if not key.startswith(tuple(unused)))
    require_all_weights(options.checkpoint, missing)
    return model.to(options.device).eval()
