"""The steps that `Checkpoint` is made of: weights whole or not at all, and their preprocessing."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from huggingface_hub import snapshot_download

from mveb_sdk.encoders import LoadOptions, ModelSpec
from mveb_sdk.errors import ModelError
from mveb_sdk.lookup import get_model
from mveb_sdk.models.model_files import cached_file, find_file

logger = logging.getLogger(__name__)

SAFETENSORS_FILES = ("model.safetensors", "model.safetensors.index.json")
TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "vocab.txt", "spiece.model")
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

    from mveb_sdk.adapter_kit.faster_layers import speed_up_layers

    with refusing_code(options.checkpoint), without_chatter():
        model, report = model_class.from_pretrained(
            _weights_location(options),
            revision=options.revision,
            dtype=getattr(torch, options.dtype),
            weights_only=True,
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
    speed_up_layers(model)
    return model.to(options.device).eval()


def _weights_location(options: LoadOptions) -> str:
    """Given a hub id without safetensors, transformers would have a bot open a pull request on it."""
    if Path(options.checkpoint).is_dir() or holds_any(options, SAFETENSORS_FILES):
        return options.checkpoint
    patterns = ["*.json", "pytorch_model*.bin"]
    return str(snapshot_download(options.checkpoint, revision=options.revision, allow_patterns=patterns))


@contextmanager
def refusing_code(checkpoint: str) -> Iterator[None]:
    """Around a load with `weights_only=True`, whose own error advises switching that off."""
    try:
        yield
    except UnpicklingError as error:
        raise ModelError(
            f"{checkpoint} has a pickle that is damaged or holds more than tensors. Reading it could run "
            "code, so it is refused. If you trust it, load it yourself and save it as safetensors."
        ) from error


@contextmanager
def without_chatter() -> Iterator[None]:
    """Around a load, whose bars and reports would bury the run's own. A debugging log keeps them."""
    library = sys.modules.get("transformers")
    with ExitStack() as undo:
        if library and not logger.isEnabledFor(logging.DEBUG):
            log = library.logging
            undo.callback(log.set_verbosity, log.get_verbosity())
            log.set_verbosity_error()
            earlier = log.set_tqdm_hook(
                lambda bar, given, options: bar(*given, **options | {"disable": True})
            )
            undo.callback(log.set_tqdm_hook, earlier)
        yield


def _without_numbers(key: str) -> str:
    return re.sub(r"\.\d+\.", "..", key)


def checkpoint_file(options: LoadOptions, name: str) -> Path | None:
    """A file of the checkpoint, or `None` if it has none. Offline mode takes the cache as complete."""
    return find_file(options.checkpoint, options.revision, name)


def load_preprocessing(part_class: Any, spec: ModelSpec, options: LoadOptions, files: Sequence[str]) -> Any:
    """The checkpoint's tokenizer or processor, or its base model's if it holds none of `files`.

    Training often saves the weights alone, and transformers then builds a tokenizer with no vocabulary.
    """
    if not holds_any(options, files):
        if not spec.adapted_from:
            raise ModelError(
                f"{options.checkpoint} has no {files[0]}. Save the processor beside the weights, or name "
                f"the model that they came from: --model NAME --checkpoint {options.checkpoint}"
            )
        logger.warning("%s has no %s, so that of %s is used.", spec.name, files[0], spec.adapted_from)
        base = get_model(spec.adapted_from)
        options = replace(options, checkpoint=base.checkpoint, revision=base.hub_revision)
    return part_class.from_pretrained(
        options.checkpoint, revision=options.revision, trust_remote_code=options.trust_remote_code
    )


def holds_any(options: LoadOptions, names: Sequence[str]) -> bool:
    # Cached files first, so that a Hub that cannot be reached is not asked about the others.
    cached = (cached_file(options.checkpoint, options.revision, name) for name in names)
    return any(isinstance(path, str) for path in cached) or any(
        checkpoint_file(options, name) for name in names
    )
