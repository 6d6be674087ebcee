"""Weights as training code saves them: in a file of any name, and under the keys of its wrappers."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

from mveb_sdk.errors import ModelError
from mveb_sdk.models.checkpoints import WEIGHT_SUFFIXES
from mveb_sdk.wording import some

_STANDARD = ("model.safetensors*", "pytorch_model.bin*")
_TRAINING_STATE = re.compile("optim|scheduler|scaler|rng_state|training_args|sampler")
_HOLDERS = ("state_dict", "model_state_dict", "model", "module")
_INNER_WRAPPERS = r"(?:_orig_mod|_checkpoint_wrapped_module|_fsdp_wrapped_module)\."
_HEAD = re.compile(
    r"(?:^|\.)(?:(?:\w+_)?classifier|(?:lm_|qa_|decode_|auxiliary_)?head(?:_dist)?|fc|score|cls|objective|"
    r"decoder|encoder_to_decoder|predictor|quantizer|project_q|project_hid|proj_out|mask_token|"
    r"masked_spec_embed|talker|token2wav|logit_scale|logit_bias|position_ids)(?:\.|$)"
)


def is_head(key: str) -> bool:
    """It serves a task, or the pretraining, and no embedding was ever meant to pass through it."""
    return bool(_HEAD.search(key))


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


def lone_weights_file(checkpoint: str) -> Path | None:
    """`None` for a Hub id, or a folder with the names that transformers looks for."""
    path = Path(checkpoint)
    if path.is_file():
        return path
    if not path.is_dir() or any(any(path.glob(pattern)) for pattern in _STANDARD):
        return None
    files = sorted(
        f for f in path.iterdir() if f.suffix in WEIGHT_SUFFIXES and not _TRAINING_STATE.search(f.name)
    )
    if files[1:]:
        raise ModelError(f"{path} holds {some(file.name for file in files)}. Name one as the checkpoint.")
    if any(path.rglob("*.distcp")) or any(path.rglob("*_model_states.pt")):
        raise ModelError(f"{path} is sharded by FSDP or DeepSpeed. Merge it into one file with their tools.")
    if not files:
        raise ModelError(f"{path} holds no file of weights ({', '.join(WEIGHT_SUFFIXES)}).")
    return files[0]


def read_tensors(file: Path) -> dict[str, Any]:
    """Less the optimiser's state and the like, which is often saved beside them."""
    import torch
    from safetensors.torch import load_file

    if file.suffix == ".safetensors":
        return load_file(file)
    with refusing_code(str(file)):
        saved = torch.load(file, map_location="cpu", weights_only=True)
    if isinstance(saved, Mapping):
        held = [name for name in _HOLDERS if isinstance(saved.get(name), Mapping)]
        saved = saved[held[0]] if held else saved
    tensors = {k: v for k, v in saved.items() if torch.is_tensor(v)} if isinstance(saved, Mapping) else {}
    if not tensors:
        raise ModelError(f"{file} holds no state dict, at its top or under {some(_HOLDERS)}.")
    return tensors


def wrapper_renames(
    checkpoint: str, missing: Collection[str], placeless: Collection[str], base_prefix: str
) -> dict[str, str]:
    """For transformers' `key_mapping`, if the missing weights lie under a prefix such as `module.`."""
    if not missing:
        return {}
    wanted = {key.removeprefix(f"{base_prefix}.") for key in missing}
    renames = {_INNER_WRAPPERS: ""} if any(re.search(_INNER_WRAPPERS, key) for key in placeless) else {}
    prefixes: Counter[str] = Counter()
    for key in placeless:
        parts = re.sub(_INNER_WRAPPERS, "", key).split(".")
        depth = next((n for n in range(len(parts)) if ".".join(parts[n:]) in wanted), 0)
        wrappers = parts[: depth - 1] if depth and parts[depth - 1] == base_prefix else parts[:depth]
        prefixes["".join(f"{part}." for part in wrappers)] += bool(depth)
    most = max(prefixes.values(), default=0)
    best = sorted(prefix for prefix, count in prefixes.items() if count == most > 0)
    if best[1:]:
        raise ModelError(
            f"{checkpoint} holds the model's weights more than once, under {some(best)}. Save one."
        )
    return renames | {f"^{re.escape(prefix)}": "" for prefix in best if prefix}
