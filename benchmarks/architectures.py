"""Each paradigm's architecture with random weights, at its real size or a tiny one. Nothing is downloaded."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import transformers as hf
from tokenizers.pre_tokenizers import ByteLevel

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import adapters, ebind, pe_av, qwen

_TINY = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}


def _save_clip_tokenizer(folder: Path) -> None:
    symbols = sorted(ByteLevel.alphabet())
    tokens = [*symbols, *(f"{symbol}</w>" for symbol in symbols), "<|startoftext|>", "<|endoftext|>"]
    hf.CLIPTokenizer(vocab={token: n for n, token in enumerate(tokens)}, merges=[]).save_pretrained(folder)


def _xclip(folder: Path, is_tiny: bool) -> Path:
    """The library's default is base/32."""
    frames = {**_TINY, "mit_hidden_size": 512, "mit_num_attention_heads": 2}
    config = hf.XCLIPConfig(text_config=_TINY, vision_config=frames) if is_tiny else hf.XCLIPConfig()
    adapters.randomize(hf.XCLIPModel(config)).save_pretrained(folder)
    hf.VideoMAEImageProcessor().save_pretrained(folder)
    _save_clip_tokenizer(folder)
    return folder


def _vjepa2(folder: Path, is_tiny: bool) -> Path:
    """The library's default is ViT-L on 64 frames."""
    tiny = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2, "crop_size": 32}
    config = hf.VJEPA2Config(**tiny, pred_num_hidden_layers=1) if is_tiny else hf.VJEPA2Config()
    adapters.randomize(hf.VJEPA2Model(config)).save_pretrained(folder)
    hf.VJEPA2VideoProcessor(crop_size=config.crop_size).save_pretrained(folder)
    return folder


def _pe_av(folder: Path, is_tiny: bool) -> Path:
    if is_tiny:
        return pe_av.save_pe_av(folder, pe_av.tiny_config(), side=28)
    config = hf.PeAudioVideoConfig()
    config.audio_video_config.video_config.vision_config.num_labels = 1024
    return pe_av.save_pe_av(folder, config, side=336)


def _ebind(folder: Path, is_tiny: bool) -> Path:
    _save_clip_tokenizer(folder)
    return ebind.save_ebind(folder) if is_tiny else ebind.save_ebind(folder, (1024, 24, 24), (768, 12))


def _language_model(width: int, layers: int, heads: int, **rope: Any) -> dict[str, Any]:
    return {
        "hidden_size": 2048, "intermediate_size": width, "num_hidden_layers": layers,
        "num_attention_heads": 16, "num_key_value_heads": heads,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e6, **rope},
    }  # fmt: skip


def _thinker(folder: Path, is_tiny: bool) -> Path:
    """Qwen2.5-Omni-3B."""
    if is_tiny:
        return qwen.save_thinker(folder)
    vision = {
        "depth": 32, "hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16, "out_hidden_size": 2048,
        "fullatt_block_indexes": [7, 15, 23, 31],
    }  # fmt: skip
    audio = {
        "d_model": 1280, "encoder_layers": 32, "encoder_attention_heads": 20, "encoder_ffn_dim": 5120,
        "output_dim": 2048,
    }  # fmt: skip
    text = _language_model(11008, 36, 2, mrope_section=[16, 24, 24])
    return qwen.save_thinker(folder, vision=vision, audio=audio, **text)


def _e5(folder: Path, is_tiny: bool) -> Path:
    return qwen.save_pipeline(folder / "pipeline", _thinker(folder, is_tiny), task="any-to-any")


def _qwen3_vl(folder: Path, is_tiny: bool) -> Path:
    vision = {
        "depth": 24, "hidden_size": 1024, "intermediate_size": 4096, "num_heads": 16, "out_hidden_size": 2048,
        "num_position_embeddings": 2304, "deepstack_visual_indexes": [5, 11, 17],
    }  # fmt: skip
    text = _language_model(6144, 28, 8, mrope_section=[24, 20, 20], mrope_interleaved=True)
    plain = (
        qwen.save_qwen3_vl(folder) if is_tiny else qwen.save_qwen3_vl(folder, vision, head_dim=128, **text)
    )
    return qwen.save_pipeline(folder / "pipeline", plain)


ARCHITECTURES: dict[str, Callable[[Path, bool], Path]] = {
    "microsoft/xclip-base-patch32": _xclip,
    "facebook/vjepa2-vitl-fpc64-256": _vjepa2,
    "facebook/pe-av-large": _pe_av,
    "encord-team/ebind-full": _ebind,
    "Qwen/Qwen2.5-Omni-3B": _thinker,
    "Haon-Chen/e5-omni-3B": _e5,
    "Qwen/Qwen3-VL-Embedding-2B": _qwen3_vl,
}
"""Each writes a checkpoint for the registered model, and returns its folder."""
