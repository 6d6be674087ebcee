"""One tiny checkpoint for each family of MLLM embedders, built when it is first asked for."""

from dataclasses import replace
from pathlib import Path

import transformers

from mveb_sdk import get_model
from support import qwen

NAMES = {
    "lco": "LCO-Embedding/LCO-Embedding-Omni-3B",
    "e5": "Haon-Chen/e5-omni-3B",
    "omniembed": "Tevatron/OmniEmbed-v0.1",
    "nemotron": "nvidia/omni-embed-nemotron-3b",
    "qwen3": "Qwen/Qwen3-VL-Embedding-2B",
    "ume": "zhibinlan/UME-R1-2B",
    "vlm2vec": "VLM2Vec/VLM2Vec-V2.0",
    "bidirlm": "BidirLM/BidirLM-Omni-2.5B-Embedding",
    "jina": "jinaai/jina-embeddings-v5-omni-nano",
}
THINKER = transformers.Qwen2_5OmniThinkerForConditionalGeneration
QWEN2_VL = transformers.Qwen2VLForConditionalGeneration
_PROMPTS = {"query": "Query: ", "document": "passage: "}

# It stands in for jina's repository code, and its vector is a hash of all that it is called with.
_RECORDER = """
import hashlib

import numpy as np
import torch
from transformers import AutoTokenizer


class Recorder(torch.nn.Module):
    modalities = ("text", "image", "video", "audio", "message")

    def __init__(self, folder, model_args=None, tokenizer_args=None, config_args=None, **_):
        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.video_size = dict(tokenizer_args["video_processor"].size)
        self.calls = []

    def preprocess(self, inputs, prompt=None, task=None):
        self.calls += inputs
        return {"seeds": [self._seed(item, prompt, task) for item in inputs]}

    def _seed(self, item, prompt, task):
        parts = item if isinstance(item, tuple) else (item,)
        arrays = [(type(part).__name__, np.asarray(part)) for part in parts]
        described = [(kind, array.shape, array.dtype, array.tobytes()) for kind, array in arrays]
        return list(hashlib.sha256(repr((described, prompt, task, self.video_size)).encode()).digest())

    def forward(self, features, **_):
        vectors = [np.random.default_rng(seed).normal(size=32) for seed in features["seeds"]]
        return {"sentence_embedding": torch.tensor(np.stack(vectors))}

    @classmethod
    def load(cls, folder):
        return cls(folder)
"""


class Folders(dict):
    """A family's key, or that of a plain checkpoint under it, to its folder."""

    def __init__(self, root: Path):
        self.root = root

    def __missing__(self, key):
        self[key] = self._build(key, self.root / key)
        return self[key]

    def _build(self, key, folder):
        match key:
            case "lco":
                return qwen.save_thinker(folder)
            case "ume":
                return qwen.save_qwen2_vl(folder)
            case "plain-qwen3":
                return qwen.save_qwen3_vl(folder)
            case "bidirectional":
                return qwen.save_thinker(folder, is_causal=False)
            case "e5":
                return qwen.save_pipeline(folder, self["lco"], task="any-to-any", prompts=_PROMPTS)
            case "omniembed":
                return qwen.save_lora(folder, self["lco"], THINKER, files_of=self["e5"])
            case "nemotron":
                return qwen.save_pipeline(
                    folder, self["bidirectional"], "mean", "any-to-any", prompts=_PROMPTS
                )
            case "qwen3":
                return qwen.save_pipeline(folder, self["plain-qwen3"])
            case "vlm2vec":
                return qwen.save_lora(folder, self["ume"], QWEN2_VL, files_of=self["ume"], use_dora=True)
            case "bidirlm":  # its classes are not here, so the thinker takes its calls
                return qwen.save_pipeline(folder, self["bidirectional"], "mean", "any-to-any")
            case "jina":
                qwen.copy_with_keys(self["plain-qwen3"], folder, str)
                (folder / "recorder.py").write_text(_RECORDER)
                module = '[{"idx": 0, "name": "0", "path": "", "type": "recorder.Recorder"}]'
                (folder / "modules.json").write_text(module)
                return folder


def load(family, folder, dtype="float32"):
    """Like `load_model`, without the limits on versions, which concern repository code that is not here."""
    model = get_model(NAMES[family], folder)
    unlimited = replace(model, spec=model.spec.replace(requires=()))
    return unlimited.load("cpu", dtype, trust_remote_code=model.spec.needs_remote_code)
