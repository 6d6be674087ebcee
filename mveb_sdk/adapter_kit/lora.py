"""Find the base of a LoRA checkpoint, and apply the whole LoRA to it or refuse.

`checkpoint.Checkpoint` does this for you. Use this module if you load the base model in another way. Applying
a LoRA needs the package peft.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mveb_sdk.adapter_kit.saved_weights import is_head, refusing_code
from mveb_sdk.adapter_kit.weights import checkpoint_file, if_offline, require_all_weights
from mveb_sdk.encoders import LoadOptions
from mveb_sdk.errors import ModelError
from mveb_sdk.plugins.registry import registry

__all__ = ["apply_lora", "lora_base", "require_lora_effect"]

# Classes of one architecture, and releases of transformers, differ only in these levels of nesting.
_WRAPPERS = frozenset({"base_model", "model", "thinker", "language_model"})


def lora_base(options: LoadOptions, revisions: Mapping[str, str] | None = None) -> LoadOptions | None:
    """Return the options that load a LoRA's base, or `None` if the checkpoint is not a LoRA.

    A checkpoint is a LoRA if it has an `adapter_config.json`. The base's revision is the one that this file
    names, or else that in `revisions`, or else that of the registered model of the same name.

    Parameters
    ----------
    options
        The options that name the checkpoint.
    revisions
        The revision to load for each base, by its Hub id. `None` adds none to those of the registered models.

    Returns
    -------
    LoadOptions | None
        A copy of `options` with the base's checkpoint and revision. The revision is `None` if the base is a
        folder, or if none is known.

    Raises
    ------
    ModelError
        If the LoRA names no base.
    """
    path = checkpoint_file(options, "adapter_config.json")
    if not path:
        return None
    config = json.loads(path.read_bytes())
    base = config.get("base_model_name_or_path")
    if not base:
        raise ModelError(f"{options.checkpoint} names no base. Set base_model_name_or_path in {path.name}.")
    if Path(base).is_dir():
        return replace(options, checkpoint=base, revision=None)
    registered = {name: model.value.spec.revision for name, model in registry().models().items()}
    revision = config.get("revision") or {**registered, **(revisions or {})}.get(base)
    return replace(options, checkpoint=base, revision=revision)


def apply_lora(model: Any, options: LoadOptions, *, merge: bool = False) -> None:
    """Put the checkpoint's LoRA into its loaded base model, and leave that model in eval mode.

    The LoRA may have been trained on a class with a task's head. The weights of such a head are left out.

    Parameters
    ----------
    model
        The base model, which is changed in place.
    options
        The options that name the LoRA, and not those of its base.
    merge
        Whether to add the LoRA to the base's weights. The model is then faster, but in half precision small
        updates are rounded away.

    Raises
    ------
    ModelError
        If the LoRA lacks weights, has weights that fit nowhere, or changes nothing.
    """
    import torch
    from peft import PeftConfig, PeftModel, set_peft_model_state_dict
    from safetensors.torch import load_file

    if path := checkpoint_file(options, "adapter_model.safetensors"):
        saved = load_file(path)
    elif path := checkpoint_file(options, "adapter_model.bin"):
        with refusing_code(options.checkpoint):
            saved = torch.load(path, map_location="cpu", weights_only=True)
    else:
        raise ModelError(
            f"{options.checkpoint} has no adapter_model.safetensors or .bin{if_offline(options)}."
        )
    # It may have been trained on a class with a task's head, which nests the model one level deeper.
    wrappers = {*_WRAPPERS, getattr(model, "base_model_prefix", "")}
    modules = {_unwrapped(name, wrappers): name for name, _ in model.named_modules()}
    renamed = {key: _renamed(key, modules, wrappers) for key in saved}
    weights = {
        new_key or key: saved[key] for key, new_key in renamed.items() if not _is_task_head(key, new_key)
    }
    config = PeftConfig.from_pretrained(str(path.parent))
    kept = [
        name for name in getattr(config, "modules_to_save", None) or () if any(name in key for key in weights)
    ]
    config.modules_to_save = kept or None  # type: ignore[attr-defined]
    with torch.random.fork_rng(devices=[]):  # peft draws initial weights
        tuned = PeftModel(model, config, autocast_adapter_dtype=merge)
    report: Any = set_peft_model_state_dict(tuned, weights)
    require_all_weights(options.checkpoint, (key for key in report.missing_keys if ".default." in key))
    if stray := sorted(report.unexpected_keys):
        raise ModelError(
            f"{len(stray)} weights of the LoRA {options.checkpoint} have no place in its base, such as "
            f"{stray[0]}. Check base_model_name_or_path and target_modules in adapter_config.json."
        )
    require_lora_effect(options.checkpoint, model)
    if merge:
        tuned.merge_and_unload()
    model.eval()


def require_lora_effect(checkpoint: str, model: Any) -> None:
    """Raise an error if the model holds a LoRA whose B matrices are all zero.

    A LoRA starts that way and then changes nothing, so the base model would be scored under another name.
    `apply_lora` makes this check itself. Call it where another library has loaded the LoRA, before any merge.

    Parameters
    ----------
    checkpoint
        The checkpoint's name, for the message.
    model
        The loaded model. One without a LoRA passes.

    Raises
    ------
    ModelError
        If any of the model's LoRAs changes nothing.
    """
    has_effect: dict[str, bool] = {}
    for key, weight in model.named_parameters():
        if adapter := key.partition(".lora_B.")[2].partition(".")[0]:
            has_effect[adapter] = has_effect.get(adapter) or bool(weight.any())
    idle = [adapter for adapter in has_effect if not has_effect[adapter]]
    if idle:
        raise ModelError(
            f"The LoRA {idle[0]!r} of {checkpoint} changes nothing: all of its B matrices are zero. "
            "Was it saved before training, or were its keys renamed?"
        )


def _is_task_head(key: str, in_model: str | None) -> bool:
    """Return whether a saved weight belongs to a task's head, and should be left out.

    `in_model` is its key in the model, or `None` if it has no place there. A whole classifier is left out
    even if it has a place, since it may have another number of classes than the base's.
    """
    return is_head(key) and (not in_model or (".lora_" not in key and "classifier." in key))


def _unwrapped(name: str, wrappers: Collection[str]) -> str:
    """Return a dotted module name without the parts that are in `wrappers`."""
    return ".".join(part for part in name.split(".") if part not in wrappers)


def _renamed(key: str, modules: Mapping[str, str], wrappers: Collection[str]) -> str | None:
    """Return the key that peft gives to a saved weight in this model, or `None` if no module fits it.

    `modules` maps each module's name without wrappers to its full name.
    """
    saved_module = key.partition(".lora_")[0] if ".lora_" in key else key.rpartition(".")[0]
    module = modules.get(_unwrapped(saved_module, wrappers))
    return f"base_model.model.{module}{key.removeprefix(saved_module)}" if module else None
