"""Tiny random checkpoints of the real Qwen classes, with a byte-level tokenizer and our own chat template."""

import json
import shutil

import torch
import transformers as hf
from safetensors.torch import load_file, save_file
from tokenizers.pre_tokenizers import ByteLevel

from mveb_sdk import get_model

_OMNI_TOKENS = {
    "image_token": "<|IMAGE|>", "video_token": "<|VIDEO|>", "audio_token": "<|AUDIO|>",
    "vision_bos_token": "<|vision_bos|>", "vision_eos_token": "<|vision_eos|>",
    "audio_bos_token": "<|audio_bos|>", "audio_eos_token": "<|audio_eos|>",
}  # fmt: skip
_OMNI_MEDIA = {
    "image": "<|vision_bos|><|IMAGE|><|vision_eos|>",
    "video": "<|vision_bos|><|VIDEO|><|vision_eos|>",
    "audio": "<|audio_bos|><|AUDIO|><|audio_eos|>",
}
_VL_TOKENS = ("<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>")
_VL_MEDIA = {name: f"<|vision_start|><|{name}_pad|><|vision_end|>" for name in ("image", "video")}
_LORA_TARGETS = ["q_proj", "v_proj", "down_proj"]


def _template(media):
    cases = "".join(f"{{% elif part.type == '{name}' %}}{tokens}" for name, tokens in media.items())
    return (
        "{% for turn in messages %}<|im_start|>{{ turn.role + '\n' }}{% for part in turn.content %}"
        "{% if part.type == 'text' %}{{ part.text }}" + cases + "{% endif %}{% endfor %}<|im_end|>{{ '\n' }}"
        "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant{{ '\n' }}{% endif %}"
    )


def _tokenizer(extra_special_tokens):
    vocabulary = {symbol: number for number, symbol in enumerate(sorted(ByteLevel.alphabet()))}
    tokenizer = hf.Qwen2Tokenizer(
        vocab=vocabulary,
        merges=[],
        eos_token="<|im_end|>",
        extra_special_tokens=extra_special_tokens,
        model_max_length=32768,
    )
    tokenizer.add_tokens(["<|im_start|>"], special_tokens=True)
    tokenizer.add_tokens(["<disc_emb>", "<gen_emb>"])
    return tokenizer


def _text_config(tokenizer, **rope):
    return {
        "vocab_size": len(tokenizer), "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2,
        "num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 32768,
        "bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3], **rope},
    }  # fmt: skip


def _vl_ids(tokenizer):
    names = ("vision_start_token_id", "vision_end_token_id", "image_token_id", "video_token_id")
    return dict(zip(names, tokenizer.convert_tokens_to_ids(list(_VL_TOKENS)), strict=True))


def _randomise(parameters, seed, gain=1.0):
    """With the default initialisation, all inputs get nearly the same vector."""
    generator = torch.Generator(torch.get_default_device()).manual_seed(seed)
    for name, weight in parameters:
        noise = torch.randn(weight.shape, generator=generator)
        if weight.ndim > 1:
            weight.data = gain * noise / weight[0].numel() ** 0.5
        else:
            weight.data = 0.1 * noise + name.endswith("weight")


def _save(folder, model_class, config, processor):
    with torch.random.fork_rng(devices=[]):
        model = model_class(config)
    _randomise(model.named_parameters(), seed=0)
    model.to(torch.bfloat16).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def save_thinker(folder, *, media=tuple(_OMNI_MEDIA), vision=(), audio=(), **text_config):
    """The Qwen2.5-Omni thinker, whose template knows the kinds of `media`."""
    tokenizer = _tokenizer(_OMNI_TOKENS)
    token = {name: tokenizer.convert_tokens_to_ids(text) for name, text in _OMNI_TOKENS.items()}
    config = hf.Qwen2_5OmniThinkerConfig(
        text_config={**_text_config(tokenizer), **text_config},
        vision_config={
            "depth": 2, "hidden_size": 32, "intermediate_size": 64, "num_heads": 2, "out_hidden_size": 32,
            "fullatt_block_indexes": [1], **dict(vision),
        },
        audio_config={
            "d_model": 32, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 64,
            "output_dim": 32, **dict(audio),
        },
        **{f"{name}_token_index": token[f"{name}_token"] for name in _OMNI_MEDIA},
        audio_start_token_id=token["audio_bos_token"],
        audio_end_token_id=token["audio_eos_token"],
        vision_start_token_id=token["vision_bos_token"],
    )  # fmt: skip
    processor = hf.Qwen2_5OmniProcessor(
        hf.Qwen2VLImageProcessor(),
        hf.Qwen2VLVideoProcessor(),
        hf.WhisperFeatureExtractor(feature_size=128, chunk_length=10),
        tokenizer,
        chat_template=_template({name: _OMNI_MEDIA[name] for name in media}),
    )
    return _save(folder, hf.Qwen2_5OmniThinkerForConditionalGeneration, config, processor)


def save_qwen2_vl(folder):
    """It stops generating after a dozen tokens or so, and often writes <gen_emb> on the way."""
    tokenizer = _tokenizer(list(_VL_TOKENS))
    config = hf.Qwen2VLConfig(
        text_config=_text_config(tokenizer),
        vision_config={"depth": 1, "embed_dim": 32, "hidden_size": 32, "num_heads": 2},
        **_vl_ids(tokenizer),
    )
    frames = hf.Qwen2VLVideoProcessor(size={"shortest_edge": 3136, "longest_edge": 7840})
    processor = hf.Qwen2VLProcessor(hf.Qwen2VLImageProcessor(), tokenizer, frames, _template(_VL_MEDIA))
    _save(folder, hf.Qwen2VLForConditionalGeneration, config, processor)
    marker = tokenizer.convert_tokens_to_ids("<gen_emb>")
    hf.GenerationConfig(
        do_sample=True,  # as in the published 7B model
        eos_token_id=list(range(0, 256, 8)),
        pad_token_id=tokenizer.pad_token_id,
        sequence_bias=[[[marker], 2.5]],
        no_repeat_ngram_size=2,
        min_new_tokens=5,
    ).save_pretrained(folder)
    return folder


def save_qwen3_vl(folder, vision=(), **text_config):
    tokenizer = _tokenizer(list(_VL_TOKENS))
    text = _text_config(tokenizer, mrope_section=[4, 2, 2], mrope_interleaved=True)
    config = hf.Qwen3VLConfig(
        text_config={**text, "head_dim": 16, **text_config},
        vision_config={
            "depth": 2, "hidden_size": 32, "intermediate_size": 64, "num_heads": 2, "out_hidden_size": 32,
            "num_position_embeddings": 16, "deepstack_visual_indexes": [0], **dict(vision),
        },
        **_vl_ids(tokenizer),
    )  # fmt: skip
    images = hf.Qwen2VLImageProcessor(patch_size=16)
    processor = hf.Qwen3VLProcessor(images, tokenizer, hf.Qwen3VLVideoProcessor(), _template(_VL_MEDIA))
    return _save(folder, hf.Qwen3VLForConditionalGeneration, config, processor)


def save_pipeline(folder, plain, pooling="lasttoken", task="feature-extraction", **settings):
    """A plain checkpoint, or a LoRA of one, as a sentence-transformers folder."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer

    reading = {}
    if task != "feature-extraction":
        output = {"method": "forward", "method_output_name": ["hidden_states", -1]}
        kinds = dict.fromkeys(("text", *_OMNI_MEDIA), output) | {
            "message": {**output, "format": "structured"}
        }
        reading = {"modality_config": kinds, "module_output_name": "token_embeddings"}
    ending = {"chat_template": {"add_generation_prompt": pooling == "lasttoken"}}
    backbone = Transformer(str(plain), transformer_task=task, processing_kwargs=ending, **reading)
    pooled = Pooling(backbone.model.config.get_text_config().hidden_size, pooling)
    pipeline = SentenceTransformer(modules=[backbone, pooled, Normalize()], **settings)
    pipeline.save(str(folder), create_model_card=False)
    return folder


def save_lora(folder, base, model_class, *, files_of=None, trained=True, **config):
    """A LoRA of `base`, beside all files of the folder `files_of` except its model's."""
    from peft import LoraConfig, get_peft_model

    if files_of:
        shutil.copytree(files_of, folder)
        for name in ("model.safetensors", "config.json"):
            (folder / name).unlink()
    model = model_class.from_pretrained(base)
    with torch.random.fork_rng(devices=[]):
        tuned = get_peft_model(model, LoraConfig(r=4, **{"target_modules": _LORA_TARGETS, **config}))
    kinds = ("lora_A", "lora_B") if trained else ("lora_A",)
    matrices = [pair for pair in tuned.named_parameters() if any(kind in pair[0] for kind in kinds)]
    _randomise(matrices, seed=1, gain=0.4)
    tuned.save_pretrained(folder, save_embedding_layers=False)
    return folder


def copy_with_keys(source, folder, rename):
    """A copy of a checkpoint in which each key is `rename(key)`, or is left out if that is `None`."""
    shutil.copytree(source, folder)
    (path,) = folder.glob("*.safetensors")
    weights = {rename(key): value for key, value in load_file(source / path.name).items()}
    weights.pop(None, None)
    save_file(weights, path, metadata={"format": "pt"})
    return folder


def assert_declared_as_published(shared, paradigm, count):
    """The registered specs of a paradigm against the paper's models in the test data."""
    models = json.loads((shared / "spec" / "models.json").read_bytes())["models"]
    published = [model for model in models if model["in_paper"] and model["paradigm"] == paradigm]
    assert len(published) == count
    for model in published:
        spec = get_model(model["id"]).spec
        assert (spec.revision, spec.paradigm, spec.similarity) == (model["revision"], paradigm, "cosine")
        assert spec.modalities == set(model["modalities"])
        assert (spec.n_parameters, spec.embed_dim) == (model["parameters"], model["embedding_size"])
        assert (spec.max_tokens, spec.release_date) == (model["max_text_tokens"], model["release_date"])
        assert spec.needs_remote_code == model["needs_remote_code"]
        assert spec.adapted_from == model["base_model"]
        assert spec.license == model["license"] or "Qwen research licence" in model["notes"][0]
        declared = spec.training_datasets
        assert (None if declared is None else list(declared)) == model["training_datasets"]
        samplings = {"sampling": spec.sampling, "sampling_paper": spec.sampling_paper or spec.sampling}
        for key, sampling in samplings.items():
            expected = model[key] | {"min_frames": model[key]["min_frames"] or 1}
            assert sampling.audio_rate == (expected.pop("audio_rate_hz") or 16000)
            assert {name: getattr(sampling, name) for name in expected} == expected
