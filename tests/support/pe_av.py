"""Random PE-AV checkpoints, with a byte-level tokenizer."""

from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import (
    PeAudioFeatureExtractor,
    PeAudioVideoConfig,
    PeAudioVideoModel,
    PeAudioVideoProcessor,
    PeVideoVideoProcessor,
    PreTrainedTokenizerFast,
)

from support import adapters


def byte_tokenizer():
    symbols = ["[PAD]", "[CLS]", "[SEP]", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({symbol: number for number, symbol in enumerate(symbols)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]")


def tiny_config():
    size = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    tower = {**size, "head_dim": 16}
    tokens = {"pad_token_id": 0, "cls_token_id": 1, "bos_token_id": 1, "sep_token_id": 2, "eos_token_id": 2}
    dac = {"encoder_hidden_size": 2, "codebook_dim": 8, "downsampling_ratios": [2, 8, 10, 12]}
    vision = {
        "model_type": "timm_wrapper",
        "architecture": "vit_pe_core_large_patch14_336",
        "model_args": {"img_size": 28, "embed_dim": 32, "depth": 1, "num_heads": 2},
        "num_classes": 24,
    }
    config = PeAudioVideoConfig(
        text_config={"model_type": "modernbert", "vocab_size": 259, **size, **tokens},
        audio_video_config={
            **tower,
            "audio_config": {**tower, "dac_config": dac},
            "video_config": {**tower, "vision_config": vision},
        },
    )
    config.audio_video_config.video_config.vision_config.num_labels = 24
    return config


def save_pe_av(folder, config, side):
    adapters.randomize(PeAudioVideoModel(config)).save_pretrained(folder)
    video = PeVideoVideoProcessor(
        do_resize=True, size={"height": side, "width": side}, do_rescale=True, do_normalize=True,
        image_mean=[0.5] * 3, image_std=[0.5] * 3,
    )  # fmt: skip
    PeAudioVideoProcessor(PeAudioFeatureExtractor(), video, byte_tokenizer()).save_pretrained(folder)
    return folder
