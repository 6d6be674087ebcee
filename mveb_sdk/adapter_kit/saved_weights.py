"""Read weights as training code saves them: in a file of any name, and under the keys of its wrappers.

Use this module if you load a state dict yourself, as for a model that is not from transformers. Find the file
with `layouts.lone_weights_file`, and read it with `read_tensors`. No code in the file is run.
"""

import logging
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from mveb_sdk.adapter_kit.layouts import TRAINING_STATE, require_readable
from mveb_sdk.encoders import LoadOptions
from mveb_sdk.errors import ModelError
from mveb_sdk.models.weight_files import AVERAGED_SETS
from mveb_sdk.models.weight_files import weights_format as weights_format
from mveb_sdk.shell import shell_word
from mveb_sdk.wording import some

__all__ = ["read_saved", "read_tensors", "refusing_code", "weights_format"]

logger = logging.getLogger(__name__)

_HOLDERS = ("state_dict", "model_state_dict", "model", "module")
_INNER_WRAPPERS = r"(?:_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\."
_HEAD = re.compile(
    r"(?:^|\.)(?:(?:\w+_)?classifier|(?:lm_|qa_|decode_|auxiliary_)?head(?:_dist)?|fc|score|cls|objective|"
    r"decoder|encoder_to_decoder|predictor|quantizer|project_q|project_hid|proj_out|mask_token|"
    r"masked_spec_embed|talker|token2wav|logit_scale|logit_bias|position_ids)(?:\.|$)"
)


def is_head(key: str) -> bool:
    """Return whether a weight's key names a head for a task or for pretraining, which no embedding needs."""
    return bool(_HEAD.search(key))


@contextmanager
def refusing_code(checkpoint: str) -> Iterator[None]:
    """Turn the `UnpicklingError` of a load with `weights_only=True` into a `ModelError`.

    Put your own call of `torch.load` in this `with` block. You must still pass `weights_only=True`. The
    message of torch advises switching that protection off, which could run code from the file.

    Parameters
    ----------
    checkpoint
        The checkpoint's name, for the message.

    Yields
    ------
    None
        The block runs as usual.

    Raises
    ------
    ModelError
        If the block raises `UnpicklingError`.
    """
    try:
        yield
    except UnpicklingError as error:
        raise ModelError(
            f"{checkpoint} has a pickle that is damaged, too old for this torch, or holds more than tensors. "
            "Reading it could run code, so it is refused. If you trust it, load it yourself and save it as "
            "safetensors."
        ) from error


def read_saved(file: Path) -> Any:
    """Read everything that a safetensors or torch file holds, whatever the file's name.

    A torch file may hold only tensors, plain values and an `argparse.Namespace`. To get only the model's
    weights, use `read_tensors`.

    Parameters
    ----------
    file
        The file to read.

    Returns
    -------
    Any
        The tensors by key for safetensors, or the object that was given to `torch.save`. All tensors are on
        the CPU.

    Raises
    ------
    ModelError
        If the file has another format, is a torch archive that was cut short, or holds objects that could run
        code.
    """
    import torch
    from safetensors.torch import load_file

    require_readable(file)
    if weights_format(file) == "safetensors":
        return load_file(file)
    # Training scripts save their arguments too. Given a path, torch would go by its suffix.
    with refusing_code(str(file)), torch.serialization.safe_globals([Namespace]), file.open("rb") as opened:
        return torch.load(opened, map_location="cpu", weights_only=True)


def read_tensors(file: Path, options: LoadOptions) -> dict[str, Any]:
    """Read one set of weights from a checkpoint's file, without the optimiser's state and the like.

    By default it takes the averaged weights, under `state_dict_ema` or `model_ema`. Without those, it takes
    the weights under `state_dict`, `model_state_dict`, `model` or `module`, or else all tensors. If it takes
    one of these keys, a warning names any other sets of weights.

    Parameters
    ----------
    file
        A safetensors or torch file.
    options
        The options that your loader was given. Their `weight_set`, which a user gives as `PATH#NAME`, picks a
        key of the file, or a prefix within the default set.

    Returns
    -------
    dict[str, Any]
        The state dict, on the CPU. The name of the set is removed from the keys.

    Raises
    ------
    ModelError
        If `read_saved` refuses the file, if it holds no state dict, or if it has no set of that name.

    Examples
    --------
    >>> from pathlib import Path
    >>> import torch
    >>> from mveb_sdk import LoadOptions
    >>> from mveb_sdk.adapter_kit.saved_weights import read_tensors
    >>> model = torch.nn.Linear(2, 2)
    >>> torch.save({"model": model.state_dict(), "epoch": 3}, "last.ckpt")
    >>> model.load_state_dict(read_tensors(Path("last.ckpt"), LoadOptions("last.ckpt")))
    <All keys matched successfully>
    """
    saved = read_saved(file)
    tensors = dict(_flattened(saved))
    if not tensors:
        raise ModelError(f"{file} holds no state dict. Save one with `torch.save(model.state_dict(), ...)`.")
    sets = [name for name, value in saved.items() if isinstance(value, Mapping) and _under(name, tensors)]
    taken = next((name for name in (*AVERAGED_SETS, *_HOLDERS) if name in sets), None)
    if name := options.weight_set:
        if picked := _under(name, tensors) or _under(f"{taken}.{name}", tensors):
            return picked
        names = sets or sorted({key.partition(".")[0] for key in tensors})
        raise ModelError(f"{file} holds no weights under {name!r}, only under {some(names)}.")
    if not taken:
        return tensors
    # The state of a loss or of a callback is no other set of the model's weights.
    size = len(_under(taken, tensors))
    if others := [name for name in sets if name != taken and 2 * len(_under(name, tensors)) > size]:
        warn_of_other_sets(options, repr(taken), others)
    return _under(taken, tensors)


def _flattened(saved: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each tensor within nested mappings, under its keys joined by dots. Training state is left out."""
    import torch

    for key, value in saved.items() if isinstance(saved, Mapping) else ():
        if torch.is_tensor(value):
            yield f"{prefix}{key}", value
        elif not TRAINING_STATE.search(str(key)):
            yield from _flattened(value, f"{prefix}{key}.")


def _under(name: str, tensors: Mapping[str, Any]) -> dict[str, Any]:
    """Return the tensors whose keys start with this name and a dot, under the rest of their keys."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}


def warn_of_other_sets(options: LoadOptions, taken: str, others: Sequence[str]) -> None:
    """Say which of a checkpoint's sets of weights is used, and how to take one of the `others`."""
    logger.warning(
        "%s holds several sets of weights. It was read from %s, and not from %s. %s",
        options.checkpoint,
        taken,
        some(others),
        _how_to_take(options, others[0]),
    )


def _how_to_take(options: LoadOptions, name: str) -> str:
    """Return a sentence with the option that picks a set of weights, by a name within those picked so far."""
    is_local = Path(options.checkpoint).exists()
    chosen = (
        f"{options.checkpoint if is_local else 'FOLDER'}#{'.'.join(filter(None, (options.weight_set, name)))}"
    )
    return f"To take {name!r}, {'' if is_local else 'download it and '}pass --checkpoint {shell_word(chosen)}"


def fitting_prefixes(wanted: Collection[str], placeless: Collection[str], base_prefix: str) -> Counter[str]:
    """Count, for each prefix of a wrapper, the saved keys that would be among `wanted` without that prefix.

    `wanted` has keys of the model, and `placeless` the saved keys that fit nowhere.
    """
    bare = {key.removeprefix(f"{base_prefix}.") for key in wanted}
    prefixes: Counter[str] = Counter()
    for key in placeless:
        parts = re.sub(_INNER_WRAPPERS, "", key).split(".")
        if depth := next((start for start in range(len(parts)) if ".".join(parts[start:]) in bare), 0):
            wrappers = parts[: depth - 1] if parts[depth - 1] == base_prefix else parts[:depth]
            prefixes[".".join(wrappers)] += 1
    return prefixes


def wrapper_renames(
    options: LoadOptions, missing: Collection[str], placeless: Collection[str], base_prefix: str
) -> dict[str, str]:
    """Return a `key_mapping` for transformers that strips a wrapper's prefix, such as `module.`, from keys.

    `missing` has the model's keys that were not loaded, and `placeless` the saved keys that fit nowhere. The
    mapping is empty if nothing is missing, or if no wrapper is found. Raise `ModelError` if several prefixes
    fit equally well.
    """
    if not missing:
        return {}
    renames = {_INNER_WRAPPERS: ""} if any(re.search(_INNER_WRAPPERS, key) for key in placeless) else {}
    prefixes = fitting_prefixes(missing, placeless, base_prefix)
    best = sorted(prefix for prefix, count in prefixes.items() if count == max(prefixes.values()))
    if best[1:]:
        raise ModelError(
            f"{options.checkpoint} holds the model's weights more than once, under {some(best)}. "
            f"{_how_to_take(options, best[-1])}"
        )
    return renames | {f"^{re.escape(prefix)}\\.": "" for prefix in best if prefix}
