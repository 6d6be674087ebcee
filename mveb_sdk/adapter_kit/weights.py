"""Find a checkpoint's files, and load all of a model's weights or refuse to load it.

These are the steps that `checkpoint.Checkpoint` is made of. Use them where that class does not fit: to read
another file of the checkpoint, or to load a model that is not from transformers. Most of them take the
`LoadOptions` that your loader was given, and work for both a local folder and a Hub id.
"""

import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from huggingface_hub import constants

from mveb_sdk.adapter_kit.layouts import lone_weights_file
from mveb_sdk.adapter_kit.saved_weights import (
    fitting_prefixes,
    is_head,
    read_tensors,
    refusing_code,
    warn_of_other_sets,
    wrapper_renames,
)
from mveb_sdk.data.hub.client import snapshot
from mveb_sdk.encoders import LoadOptions, ModelSpec
from mveb_sdk.encoders.spec import one_or_several
from mveb_sdk.errors import ModelError
from mveb_sdk.lookup import get_model
from mveb_sdk.models.checkpoints import find_checkpoint
from mveb_sdk.models.model_files import cached_file, find_file
from mveb_sdk.models.recognition import HUB_ID
from mveb_sdk.plugins.registry import registry
from mveb_sdk.wording import some

__all__ = [
    "PROCESSOR_FILES",
    "SAFETENSORS_FILES",
    "TOKENIZER_FILES",
    "checkpoint_file",
    "checkpoint_folder",
    "holds_any",
    "if_offline",
    "load_preprocessing",
    "load_pretrained",
    "require_all_weights",
    "required_file",
    "without_chatter",
]

logger = logging.getLogger(__name__)

SAFETENSORS_FILES = ("model.safetensors", "model.safetensors.index.json")
"""The file names that show that a checkpoint has safetensors weights, whole or in shards."""
TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "vocab.txt", "spiece.model")
"""The file names that show that a checkpoint has a tokenizer. One of them is enough."""
PROCESSOR_FILES = ("preprocessor_config.json", "video_preprocessor_config.json", "processor_config.json")
"""The file names that show that a checkpoint has a processor for images, video or sound. One is enough."""


def require_all_weights(checkpoint: str, missing: Iterable[str], left_over: Iterable[str] = ()) -> None:
    """Raise an error if a checkpoint lacks any of the model's weights, or has weights that are left over.

    Call it after `load_state_dict(..., strict=False)`. A model with a weight that stays random, or with one
    left out, would still give a plausible score.

    Parameters
    ----------
    checkpoint
        The checkpoint's name, for the message.
    missing
        The keys of the model that the checkpoint did not fill.
    left_over
        The keys of the checkpoint that the model has no place for.

    Raises
    ------
    ModelError
        If `missing` or `left_over` is not empty.

    Examples
    --------
    >>> import torch
    >>> from mveb_sdk.adapter_kit.weights import require_all_weights
    >>> report = torch.nn.Linear(2, 2).load_state_dict({"weight": torch.eye(2)}, strict=False)
    >>> require_all_weights("run/last.pt", report.missing_keys, report.unexpected_keys)
    Traceback (most recent call last):
    mveb_sdk.errors.ModelError: run/last.pt does not hold 1 of the model's weights, such as bias. ...
    """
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
    unused: str | Sequence[str] = (),
    spare: str | Sequence[str] = (),
    passed_by: str | Sequence[str] = (),
    **kwargs: Any,
) -> Any:
    """Load a transformers model with `from_pretrained`, and check that the checkpoint's weights fit it.

    A prefix that a training wrapper added to the keys, such as `module.`, is removed. A warning names the
    weights that the model has no place for, unless they are a task's head. This function applies no LoRA and
    finds no config for a single file of weights. `checkpoint.Checkpoint.model` does both.

    Parameters
    ----------
    model_class
        The transformers class to load the model with, such as `AutoModel`.
    options
        The options that name the checkpoint, and give the device and the dtype.
    unused
        One or more key prefixes of weights that your encoder never uses, such as
        `chat.OUTPUT_LAYER`. They may be missing, left over or of another shape, and cause no warning.
    spare
        One or more key prefixes of weights that the checkpoint may hold although the model has no
        place for them. Use it if you load fewer layers than were saved.
    passed_by
        One or more key prefixes of layers that the model has, but that your vectors do not pass
        through, such as a pooler. They may be missing or of another shape. A warning names those that the
        checkpoint holds, unless they are a task's head.
    **kwargs
        Further arguments for `from_pretrained`. `config` is required where `layouts.lone_weights_file` finds
        a single file of weights. If the model has its own code, pass
        `trust_remote_code=options.trust_remote_code`.

    Returns
    -------
    Any
        The model in eval mode, on `options.device` and in `options.dtype`.

    Raises
    ------
    ModelError
        If a weight is missing or has the wrong shape, or if the checkpoint holds an unmerged LoRA or more
        layers than the config has. It is also raised for a layout or a pickle that cannot be read safely.
    """
    import torch

    file = lone_weights_file(options.checkpoint, options.weight_set)
    if file and "config" not in kwargs:
        raise ModelError(
            f"{file} holds only weights. Pass their `config`, or load them with `Checkpoint.model`."
        )
    tensors = read_tensors(file, options) if file else {}
    unused, spare, passed_by = (tuple(one_or_several(prefixes)) for prefixes in (unused, spare, passed_by))
    optional = (*unused, *passed_by)

    def load(**renaming: Any) -> tuple[Any, Any]:
        with refusing_code(options.checkpoint), without_chatter():
            loader = _concrete(model_class, kwargs["config"]) if file else model_class
            loaded: tuple[Any, Any] = loader.from_pretrained(
                None if file else _weights_location(options),
                **({"state_dict": dict(tensors)} if file else {"revision": options.revision}),
                dtype=getattr(torch, options.dtype),
                weights_only=True,
                output_loading_info=True,
                ignore_mismatched_sizes=True,
                **renaming,
                **kwargs,
            )
        return loaded

    model, report = load()
    missing = [key for key in report["missing_keys"] if not key.startswith(optional)]
    if renames := wrapper_renames(options, missing, report["unexpected_keys"], model.base_model_prefix):
        del model
        model, report = load(key_mapping=renames)
    _check(options.checkpoint, model, report, optional, spare)
    placeless = [key for key in report["unexpected_keys"] if not key.startswith((*unused, *spare))]
    loaded = model.state_dict().keys() - set(report["missing_keys"])
    copies = fitting_prefixes(loaded, placeless, model.base_model_prefix)
    if others := sorted(prefix for prefix, count in copies.items() if prefix and 2 * count > len(loaded)):
        warn_of_other_sets(options, "the keys that fit the model best", others)
        placeless = [key for key in placeless if not key.startswith(tuple(f"{name}." for name in others))]
    bypassed = [
        key
        for key in model.state_dict()
        if key.startswith(tuple(passed_by)) and key not in report["missing_keys"]
    ]
    if layers := sorted(
        {key.rpartition(".")[0] or key for key in (*placeless, *bypassed) if not is_head(key)}
    ):
        logger.warning(
            "%s holds weights that its vectors do not pass through: %s.", options.checkpoint, some(layers, 4)
        )
    return model.to(options.device).eval()


def _concrete(model_class: Any, config: Any) -> Any:
    """Return the class that an Auto class would choose for `config`, or any other class as it is.

    An Auto class cannot load weights without a folder.
    """
    mapping = getattr(model_class, "_model_mapping", None)
    return model_class if mapping is None else mapping[type(config)]


def _check(checkpoint: str, model: Any, report: Any, optional: tuple[str, ...], spare: Sequence[str]) -> None:
    """Raise `ModelError` if transformers' loading `report` shows that the weights do not fit the model.

    That is a wrong shape, a missing weight, or a left-over LoRA or layer. Keys that start with one of
    `optional` are never an error, and those that start with one of `spare` may be left over.
    """
    for key, saved, expected in sorted(report["mismatched_keys"]):
        if not key.startswith(optional):
            raise ModelError(
                f"In {checkpoint}, {key} has the shape {tuple(saved)}, and the config calls for "
                f"{tuple(expected)}. Is it of another size of the model? Save its config.json beside it, "
                "and name their folder."
            )
    known = {_without_numbers(key) for key in model.state_dict()}
    left_over = (key for key in report["unexpected_keys"] if "lora_" in key or _without_numbers(key) in known)
    require_all_weights(
        checkpoint,
        (key for key in report["missing_keys"] if not key.startswith(optional)),
        (key for key in left_over if not key.startswith((*optional, *spare))),
    )


def _weights_location(options: LoadOptions) -> str:
    """Return the folder or Hub id to give to `from_pretrained`.

    A Hub model without safetensors is downloaded first, and its folder is returned. Given such an id,
    transformers would have a bot open a pull request on the model.
    """
    if Path(options.checkpoint).is_dir() or holds_any(options, SAFETENSORS_FILES):
        return options.checkpoint
    patterns = ["*.json", "pytorch_model*.bin"]
    return str(checkpoint_folder(options, allow_patterns=patterns))


def checkpoint_folder(options: LoadOptions, **patterns: list[str]) -> Path:
    """Return a checkpoint's folder, after downloading it at its revision if it is on the Hub.

    Use it for a library that loads only from a local folder. In offline mode, it returns what the cache
    holds.

    Parameters
    ----------
    options
        The options that name the checkpoint, which must be a folder or a Hub id.
    **patterns
        The `allow_patterns` and `ignore_patterns` of `huggingface_hub.snapshot_download`, which choose the
        files to download. They do not apply to a local folder.

    Returns
    -------
    Path
        The local folder.
    """
    if Path(options.checkpoint).is_dir():
        return Path(options.checkpoint).resolve()
    return snapshot(options.checkpoint, revision=options.revision, **patterns)


@contextmanager
def without_chatter() -> Iterator[None]:
    """Silence transformers' progress bars and warnings within a `with` block.

    Use it around a load, whose output would bury that of the run. It does nothing if debug logging is on, or
    if transformers has not been imported yet.

    Yields
    ------
    None
        The earlier settings come back when the block ends.
    """
    library = sys.modules.get("transformers")
    with ExitStack() as undo:
        if library and not logger.isEnabledFor(logging.DEBUG):
            log = library.logging
            undo.callback(log.set_verbosity, log.get_verbosity())
            log.set_verbosity_error()
            earlier_hook = log.set_tqdm_hook(
                lambda bar, arguments, options: bar(*arguments, **options | {"disable": True})
            )
            undo.callback(log.set_tqdm_hook, earlier_hook)
        yield


def _without_numbers(key: str) -> str:
    """Return a weight's key without its layer numbers, so that the keys of all layers compare equal."""
    return re.sub(r"\.\d+\.", "..", key)


def checkpoint_file(options: LoadOptions, name: str) -> Path | None:
    """Return the local path of one of the checkpoint's files, or `None` if it has no such file.

    A file on the Hub is downloaded if necessary, and a failed download raises the error of `huggingface_hub`.
    In offline mode, a file that is not in the cache counts as missing.

    Parameters
    ----------
    options
        The options that name the checkpoint.
    name
        The file's path within the checkpoint, such as `config.json`.

    Returns
    -------
    Path | None
        The file's path on this machine. It is always `None` if the checkpoint is a single file.

    Examples
    --------
    >>> from pathlib import Path
    >>> from mveb_sdk import LoadOptions
    >>> from mveb_sdk.adapter_kit.weights import checkpoint_file
    >>> Path("run").mkdir()
    >>> Path("run/head.pt").touch()
    >>> checkpoint_file(LoadOptions("run"), "head.pt").as_posix()
    'run/head.pt'
    >>> checkpoint_file(LoadOptions("run"), "config.json") is None
    True
    """
    return find_file(options.checkpoint, options.revision, name)


def required_file(options: LoadOptions, name: str) -> Path:
    """Return the local path of a file that the checkpoint must have, after downloading it if necessary.

    Parameters
    ----------
    options
        The options that name the checkpoint.
    name
        The file's path within the checkpoint, such as `config.json`.

    Returns
    -------
    Path
        The file's path on this machine.

    Raises
    ------
    ModelError
        If the checkpoint has no such file.
    """
    if path := checkpoint_file(options, name):
        return path
    raise ModelError(f"{options.checkpoint} has no {name}{if_offline(options)}.")


def if_offline(options: LoadOptions) -> str:
    """Return the end of a message about a missing file, which says that offline mode may be the cause.

    Put it before the full stop, as in `f"{options.checkpoint} has no head.pt{if_offline(options)}."`.

    Parameters
    ----------
    options
        The options that name the checkpoint.

    Returns
    -------
    str
        The words to add. They are empty unless `HF_HUB_OFFLINE` is set and the checkpoint is on the Hub.
    """
    is_unknown = constants.HF_HUB_OFFLINE and not Path(options.checkpoint).exists()
    return (
        " in the cache, and HF_HUB_OFFLINE is set. Run `mveb-sdk download --model` online"
        if is_unknown
        else ""
    )


def named_model(spec: ModelSpec, options: LoadOptions, lacking: str) -> LoadOptions:
    """Return the options that load the model in `spec.adapted_from`, to supply the file `lacking`.

    Log a warning that it is used. Raise `ModelError` if the spec names no such model.
    """
    if not spec.adapted_from:
        raise ModelError(
            f"{options.checkpoint} has no {lacking}{if_offline(options)}. Save it beside the weights, or "
            f"name the model that they came from: --model NAME --checkpoint {options.checkpoint}"
        )
    logger.warning("%s has no %s, so that of %s is used.", spec.name, lacking, spec.adapted_from)
    if HUB_ID.fullmatch(spec.adapted_from) and spec.adapted_from not in registry().models():
        # Its files are enough, so no adapter needs to know it.
        found = find_checkpoint(spec.adapted_from, "")
        return replace(options, checkpoint=found.location, revision=found.hub_revision, weight_set=None)
    base = get_model(spec.adapted_from)
    return replace(options, checkpoint=base.checkpoint, revision=base.hub_revision, weight_set=None)


def load_preprocessing(part_class: Any, spec: ModelSpec, options: LoadOptions, files: Sequence[str]) -> Any:
    """Load the checkpoint's tokenizer or processor, or that of its base model if it has none.

    Training often saves the weights alone, and transformers would then build a tokenizer with no vocabulary.
    A warning says when the base model's is used.

    Parameters
    ----------
    part_class
        The transformers class to load it with, such as `AutoTokenizer`.
    spec
        The model's spec, whose `adapted_from` names the base model.
    options
        The options that name the checkpoint. Their `trust_remote_code` is passed on.
    files
        The file names that show that the checkpoint has this part, such as `TOKENIZER_FILES` or
        `PROCESSOR_FILES`. One of them is enough.

    Returns
    -------
    Any
        The tokenizer or processor.

    Raises
    ------
    ModelError
        If the checkpoint holds none of `files`, and the spec has no `adapted_from`.
    """
    if not holds_any(options, files):
        options = named_model(spec, options, files[0])
    return part_class.from_pretrained(
        options.checkpoint, revision=options.revision, trust_remote_code=options.trust_remote_code
    )


def holds_any(options: LoadOptions, names: Sequence[str]) -> bool:
    """Return whether the checkpoint has any of the named files. This may download one from the Hub.

    Parameters
    ----------
    options
        The options that name the checkpoint.
    names
        The paths within the checkpoint to look for, such as `TOKENIZER_FILES`.

    Returns
    -------
    bool
        Whether at least one exists. In offline mode, only the files in the cache count.
    """
    # Cached files first, so that a Hub that cannot be reached is not asked about the others.
    cached = (cached_file(options.checkpoint, options.revision, name) for name in names)
    return any(isinstance(path, str) for path in cached) or any(
        checkpoint_file(options, name) for name in names
    )
