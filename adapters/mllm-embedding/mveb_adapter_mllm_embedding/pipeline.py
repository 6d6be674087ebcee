"""Loading a sentence-transformers checkpoint: pinned, whole, and with its own pooling."""

import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from huggingface_hub import constants
from sentence_transformers import SentenceTransformer
from transformers import AutoVideoProcessor, PreTrainedModel

from mveb_adapter_mllm_embedding.qwen_layers import speed_up_qwen
from mveb_sdk import LoadOptions, ModelError, ModelSpec
from mveb_sdk.adapter_kit.checkpoint import has_chat_processor
from mveb_sdk.adapter_kit.lora import apply_lora, lora_base, require_lora_effect
from mveb_sdk.adapter_kit.saved_weights import refusing_code
from mveb_sdk.adapter_kit.weights import (
    PROCESSOR_FILES,
    SAFETENSORS_FILES,
    TOKENIZER_FILES,
    checkpoint_file,
    checkpoint_folder,
    holds_any,
    if_offline,
    require_all_weights,
    without_chatter,
)

_BASE_REVISIONS = {"Tevatron/Qwen2.5-Omni-7B-Thinker": "8876e9bc7e6af2ecbdfb14e0416e2c1105f0f7bb"}
_NEVER_LOADED = ("*.pt", "*.pth", "*.onnx*", "*.gguf", "*.h5", "*.msgpack", "*.ot", "openvino/*")  # exports
_MODEL_FILES = ("config.json", "model*.safetensors", "model.safetensors.index.json", "pytorch_model*")


def load_pipeline(
    spec: ModelSpec, options: LoadOptions, video_processor: Mapping[str, Any] | None = None
) -> Any:
    """`video_processor` has settings for a video processor that takes the place of the checkpoint's own."""
    if Path(options.checkpoint).is_file():
        raise ModelError(f"{spec.name} needs the folder that SentenceTransformer.save writes, not one file.")
    if options.weight_set:
        raise ModelError(
            f"sentence-transformers loads a whole folder, so #{options.weight_set} cannot apply."
        )
    base = lora_base(options, _BASE_REVISIONS)
    if not any(source and checkpoint_file(source, "modules.json") for source in (options, base)):
        if offline := if_offline(base or options):
            raise ModelError(f"{(base or options).checkpoint} has no modules.json{offline}.")
        raise ModelError(
            f"{options.checkpoint} has no modules.json, so sentence-transformers would guess mean pooling "
            "and no prompts. Save it with SentenceTransformer.save, or copy modules.json, the numbered "
            "folders and the two *sentence*.json files from the model that it was tuned from."
        )
    trust: dict[str, Any] = {"trust_remote_code": options.trust_remote_code}
    with (
        _one_folder(options, base) as folder,
        torch.random.fork_rng(devices=[]),
        refusing_code(options.checkpoint),
        without_chatter(),
    ):
        _require_preprocessing(spec, options.checkpoint, folder)
        parts = {}
        if video_processor:
            parts["video_processor"] = AutoVideoProcessor.from_pretrained(folder, **trust, **video_processor)
        pipeline: Any = SentenceTransformer(
            str(folder),
            device=options.device,
            model_kwargs={"dtype": getattr(torch, options.dtype)},
            processor_kwargs=parts,
            **trust,
        )
        if sys.platform == "win32":
            _release_files(pipeline)
    require_all_weights((base or options).checkpoint, _left_random(pipeline))
    require_lora_effect(options.checkpoint, pipeline)
    if base:
        apply_lora(pipeline[0].model, options)
    speed_up_qwen(pipeline)
    return pipeline.eval()


def _release_files(pipeline: Any) -> None:
    """Copy the weights into memory, since Windows cannot delete a file while tensors are mapped from it."""
    for tensor in (*pipeline.parameters(), *pipeline.buffers()):
        if tensor.device.type == "cpu":
            tensor.data = tensor.data.clone()


def _require_preprocessing(spec: ModelSpec, checkpoint: str, folder: Path) -> None:
    """Without its files, transformers builds a tokenizer that has no vocabulary, and does not say so."""
    files = {path.name for path in folder.rglob("*")}
    needed = (TOKENIZER_FILES if name == "text" else PROCESSOR_FILES for name in spec.modalities)
    if any(map(files.isdisjoint, needed)):
        raise ModelError(
            f"{checkpoint} lacks its processor or tokenizer. SentenceTransformer.save adds them."
        )


def _left_random(pipeline: Any) -> set[str]:
    # sentence-transformers drops the loading report, but transformers marks each weight that it has read.
    models = (module for module in pipeline.modules() if isinstance(module, PreTrainedModel))
    unread = {
        id(weight)
        for model in models
        for weight in model.parameters()
        if not getattr(weight, "_is_hf_initialized", False)
    }
    keys = (key for key, weight in pipeline[0].named_parameters() if id(weight) in unread)
    return {key for key in keys if not any(part in key for part in (".lora_", ".lm_head.", ".pooler.dense."))}


@contextmanager
def _one_folder(options: LoadOptions, base: LoadOptions | None) -> Iterator[Path]:
    """The checkpoint's files, with the base's weights in place of a LoRA's.

    Given a hub id, both sentence-transformers (for a LoRA's base) and some repositories' own code (for
    all weights) load the newest revision, whichever was asked for.
    """
    own = _download(options)
    if base is None and Path(options.checkpoint).is_dir():
        yield own
        return
    # A load that fails may leave files open, and its own error is the one to show.
    with TemporaryDirectory(ignore_cleanup_errors=True) as parent:
        folder = Path(parent, own.name)
        folder.mkdir()
        if base is None:
            _mirror(own, folder)
        else:
            weights = _download(base)
            if not (has_chat_processor(options) and (own / "modules.json").is_file()):
                _mirror(weights, folder, *_MODEL_FILES)
            _mirror(own, folder, "adapter_*", *_MODEL_FILES)
            for pattern in _MODEL_FILES:
                for path in weights.glob(pattern):
                    _place(path, folder / path.name)
        yield folder


def _download(options: LoadOptions) -> Path:
    ignored = [*_NEVER_LOADED, *(["pytorch_model*"] if holds_any(options, SAFETENSORS_FILES) else [])]
    return checkpoint_folder(options, ignore_patterns=ignored)


def _mirror(source: Path, target: Path, *left_out: str) -> None:
    for path in source.rglob("*"):
        relative = path.relative_to(source)
        patterns = (".*", *_NEVER_LOADED, *left_out)
        if path.is_file() and not any(fnmatchcase(relative.as_posix(), pattern) for pattern in patterns):
            _place(path, target / relative)


def _place(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    # Windows keeps symbolic links for administrators. A hard link marks its source as changed, and a run
    # ends if a user's own checkpoint changes.
    is_downloaded = source.is_relative_to(constants.HF_HUB_CACHE)
    links = [target.symlink_to, target.hardlink_to] if is_downloaded else [target.symlink_to]
    for link in () if source.suffix == ".py" else links:  # code finds its siblings where a link points
        with suppress(OSError):
            return link(source.resolve())
    shutil.copyfile(source, target)
