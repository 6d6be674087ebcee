"""The steps that `Checkpoint` is made of: weights whole or not at all, and their preprocessing."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mveb_sdk.encoders import LoadOptions, ModelSpec
from mveb_sdk.errors import ModelError
from mveb_sdk.models.lookup import get_model
from mveb_sdk.models.model_files import cached_file, find_file

logger = logging.getLogger(__name__)

TOKENIZER_FILES = ("tokenizer.json", "vocab.json")
PROCESSOR_FILES = ("preprocessor_config.json", "video_preprocessor_config.json", "processor_config.json")


def require_all_weights(checkpoint: str, missing: Iterable[str], left_over: Iterable[str] = ()) -> None:
    """A weight that stays random, or one that is left out, would still give a plausible score."""
    if names := sorted(missing):
        raise ModelError(
            f"{checkpoint} does not hold {len(names)} of the model's weights, such as "
            f"{', '.join(names[:3])}. Were its keys renamed, or is it of another architecture?"
        )
    if names := sorted(left_over):
        raise ModelError(
            f"{checkpoint} holds {len(names)} weights that the model has no place for, such as "
            f"{', '.join(names[:3])}. Does its config.json belong to them, and was any LoRA merged?"
        )


def load_pretrained(
    model_class: Any,
    options: LoadOptions,
    unused: Sequence[str] = (),
    spare: Sequence[str] = (),
    **kwargs: Any,
) -> Any:
    """A `from_pretrained` model on its device, in eval mode.

    Only keys starting with `unused` may lack. A head that training added is ignored, but an unmerged LoRA
    is an error, and so are more layers than the config has, unless their keys start with `spare`.
    """
    import torch

    model, report = model_class.from_pretrained(
        options.checkpoint,
        revision=options.revision,
        dtype=getattr(torch, options.dtype),
        use_safetensors=True,  # the other format is a pickle
        output_loading_info=True,
        **kwargs,
    )
    known = {_without_numbers(key) for key in model.state_dict()}
    left_over = (key for key in report["unexpected_keys"] if "lora_" in key or _without_numbers(key) in known)
    require_all_weights(
        options.checkpoint,
        (key for key in report["missing_keys"] if not key.startswith(tuple(unused))),
        (key for key in left_over if not key.startswith((*unused, *spare))),
    )
    return model.to(options.device).eval()


def _without_numbers(key: str) -> str:
    return re.sub(r"\.\d+\.", "..", key)


def checkpoint_file(options: LoadOptions, name: str) -> Path | None:
    """A file of the checkpoint, or `None` if it has none. Offline mode takes the cache as complete."""
    return find_file(options.checkpoint, options.revision, name)


def load_preprocessing(part_class: Any, spec: ModelSpec, options: LoadOptions, files: Sequence[str]) -> Any:
    """The checkpoint's tokenizer or processor, or its base model's if it holds none of `files`.

    Training often saves the weights alone, and transformers then builds a tokenizer with no vocabulary.
    """
    if spec.adapted_from and not holds_any(options, files):
        logger.warning("%s has no %s, so that of %s is used.", spec.name, files[0], spec.adapted_from)
        base = get_model(spec.adapted_from).spec
        options = replace(options, checkpoint=base.name, revision=base.revision)
    return part_class.from_pretrained(
        options.checkpoint, revision=options.revision, trust_remote_code=options.trust_remote_code
    )


def holds_any(options: LoadOptions, names: Sequence[str]) -> bool:
    # Cached files first, so that a Hub that cannot be reached is not asked about the others.
    cached = (cached_file(options.checkpoint, options.revision, name) for name in names)
    return any(isinstance(path, str) for path in cached) or any(
        checkpoint_file(options, name) for name in names
    )
