"""Unregistered CLIPs and SigLIPs, against the classes and processors of transformers."""

import numpy as np
import PIL.Image
import pytest
import torch
import transformers as tf

from mveb_sdk import ModelError, Parts, embed, evaluate, folder_tasks, get_model, load_model
from mveb_sdk.testing import assert_conforms
from support import adapters
from support.colours import write_classes
from support.folders import write_table

XCLIP = get_model("microsoft/xclip-base-patch32").spec
TOWER = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
SQUARE = {"height": 32, "width": 32}
KINDS = {
    "clip": lambda: tf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE),
    "metaclip_2": lambda: tf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE),
    "chinese_clip": lambda: tf.ChineseCLIPImageProcessor(size=SQUARE, crop_size=SQUARE),
    "siglip": lambda: tf.SiglipImageProcessor(size=SQUARE),
    "siglip2": lambda: tf.Siglip2ImageProcessor(max_num_patches=9),  # keeps each frame's aspect
}


def save(folder, kind):
    text = {**TOWER, "vocab_size": 49408, "max_position_embeddings": 20}
    vision = {**TOWER, "patch_size": 16, **({"num_patches": 9} if kind == "siglip2" else {"image_size": 32})}
    config = tf.AutoConfig.for_model(kind, text_config=text, vision_config=vision)
    model = adapters.randomize(tf.AutoModel.from_config(config)).eval()
    parts = model, KINDS[kind](), tf.AutoTokenizer.from_pretrained(XCLIP.name, revision=XCLIP.revision)
    for part in parts:
        part.save_pretrained(folder)
    return *parts[:2], tf.AutoTokenizer.from_pretrained(folder, padding_side="right")


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_a_folder_gives_the_mean_of_its_frames_and_its_text(kind, tmp_path):
    model, processor, tokenizer = save(tmp_path, kind)
    encoder = load_model(str(tmp_path), device="cpu")
    items = adapters.sample_items(encoder.spec, ["video"])
    texts = ["A dog", "and on " * 50]

    frames = (
        processor(list(map(PIL.Image.fromarray, item.video.frames)), return_tensors="pt") for item in items
    )
    expected = [model.get_image_features(**inputs).pooler_output.mean(dim=0) for inputs in frames]
    np.testing.assert_allclose(embed(encoder, items), torch.stack(expected), atol=1e-4)
    padding = "max_length" if kind.startswith("siglip") else False
    ids = (
        tokenizer([t], padding=padding, truncation=True, max_length=20, return_tensors="pt") for t in texts
    )
    expected = [model.get_text_features(each.input_ids).pooler_output for each in ids]
    np.testing.assert_allclose(embed(encoder, [Parts(text=t) for t in texts]), torch.cat(expected), atol=1e-4)


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_a_run_counts_the_texts_that_were_cut(kind, tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("MVEB_CACHE_DIR", str(tmp_path / "cache"))
    save(tmp_path / "model", kind)
    names = [name for name, _ in write_classes(tmp_path / "clips", "{colour}{n}.mp4", each=2)]
    captions = [f"{'The camera pans ' * 9}{n}" for n in range(3)] + ["Then " * 30, "A Dog", "a" + " cat" * 17]
    write_table(tmp_path / "clips", [("file_name", "caption"), *zip(names, captions, strict=True)])
    tasks = [task for task in folder_tasks(tmp_path / "clips", sound=False) if task.category == "t2v"]
    for _ in ("cold", "warm"):
        caplog.clear()
        evaluate(str(tmp_path / "model"), tasks, device="cpu", workers=0)
        assert (
            "only 20 tokens. In clips.retrieval.t2v, texts that were cut: 4, of which 3 became" in caplog.text
        )


def test_conforms(tmp_path):
    save(tmp_path, "siglip2")
    assert_conforms(load_model(str(tmp_path), device="cpu"))


def test_weights_without_their_tokenizer_take_that_of_the_model_that_is_named(tmp_path):
    save(tmp_path / "base", "clip")
    alone = adapters.edited_copy(tmp_path / "base", tmp_path / "alone", without=["token*", "preprocessor*"])
    with pytest.raises(ModelError, match="--model NAME --checkpoint"):
        load_model(str(alone), device="cpu")
    tuned, base = (load_model(str(tmp_path / "base"), each, device="cpu") for each in (alone, None))
    items = adapters.sample_items(base.spec, ["text", "video"])
    np.testing.assert_array_equal(embed(tuned, items), embed(base, items))
