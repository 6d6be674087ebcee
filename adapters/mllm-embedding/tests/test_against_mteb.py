"""Our vectors against those of mteb's wrappers on the same folder, in the models' own bfloat16."""

from itertools import cycle
from unittest.mock import patch

import numpy as np
import pytest
from mveb_adapter_mllm_embedding.qwen3_frames import Qwen3Frames

from mveb_sdk import Context, Image, Parts, Sampling, embed
from mveb_sdk.families.clustering import Clustering
from mveb_sdk.tasks.catalogue import catalogue
from support.adapters import (
    TASK_OF_FAMILY,
    assert_same_vectors,
    mixes,
    reference_vectors,
    sample_clip,
    sample_frames,
    sample_items,
)
from support.qwen_families import NAMES, QWEN2_VL, load

pytestmark = pytest.mark.oracle

ROLES = [
    Context("query", "Find the clip", family="retrieval"),
    Context("document", family="retrieval", task="MSRVTTA2V"),  # which has a prompt for queries only
    Context(None, Clustering.instruction, family="clustering"),
]


@pytest.fixture(scope="module")
def pair(folders):
    """Our encoder of a family, and the wrapper that mteb registers for it."""
    import mteb

    pairs = {}

    def of(family):
        if family not in pairs:
            meta = mteb.get_model_meta(NAMES[family])
            settings = {**meta.loader_kwargs, "revision": None, "device": "cpu"}
            settings.pop("base_revision", None)
            if family == "lco":
                settings["max_audio_length"] = 160_000  # it would pad each sound to five minutes
            load_base = QWEN2_VL.from_pretrained
            with patch.object(
                QWEN2_VL, "from_pretrained", lambda _, **rest: load_base(folders["ume"], **rest)
            ):
                wrapper = meta.loader(str(folders[family]), **settings)
            wrapper.mteb_model_meta = meta  # without its modalities, the wrapper drops the media
            pairs[family] = load(family, folders[family], "bfloat16"), wrapper
        return pairs[family]

    return of


def compare(pair, items, context=ROLES[0]):
    ours, theirs = pair
    # mteb batches UME-R1's texts and images, which lets them change each other's reasoning.
    expected = reference_vectors(theirs, items, context, batch_size=ours.spec.batch_size)
    given = context.without(ours.spec.ignored_for(set(items[0].modalities)))
    assert_same_vectors(embed(ours, items, given), expected)


@pytest.mark.parametrize("family", NAMES)
def test_each_modality_alone_and_all_together(pair, family):
    spec = pair(family)[0].spec
    chosen = [mix for mix in mixes(*spec.modalities) if len(mix) in (1, len(spec.modalities))]
    for mix, context in zip(chosen, cycle(ROLES)):
        compare(pair(family), sample_items(spec, mix, count=2), context)


@pytest.mark.exhaustive
@pytest.mark.parametrize("context", ROLES, ids=lambda context: context.role)
@pytest.mark.parametrize("family", NAMES)
def test_every_mix_in_every_role(pair, family, context):
    spec = pair(family)[0].spec
    for mix in mixes(*spec.modalities):
        compare(pair(family), sample_items(spec, mix), context)


@pytest.mark.parametrize("family", ["lco", "e5", "omniembed", "nemotron", "bidirlm"])
def test_long_text_is_cut_alike_and_never_at_the_cost_of_media(pair, family):
    text = " ".join(f"word {number}" for number in range(150))
    (item,) = sample_items(pair(family)[0].spec, ["audio"], count=1)
    compare(pair(family), [Parts(text=text), Parts(text="short")])
    compare(pair(family), [Parts(text=text, audio=item.audio)])


@pytest.mark.parametrize("family", ["lco", "e5", "qwen3", "ume", "vlm2vec", "bidirlm"])
@pytest.mark.parametrize(
    ("seconds", "size"),
    [(0.1, (40, 30)), (0.3, (270, 480)), pytest.param(0.1, (1080, 1920), marks=pytest.mark.exhaustive)],
)
def test_frames_are_sized_alike(pair, family, seconds, size):
    sampling = pair(family)[0].spec.sampling
    compare(pair(family), [Parts(video=sample_clip(0, sampling, seconds, size))])


@pytest.mark.parametrize("size", [(40, 40), pytest.param((1200, 1600), marks=pytest.mark.exhaustive)])
def test_qwen3_sizes_images_alike(pair, size):
    compare(pair("qwen3"), [Parts(image=Image(sample_frames(0, 1, size)[0]))])


@pytest.mark.parametrize("count", [3, pytest.param(31, marks=pytest.mark.exhaustive)])
def test_qwen3_shares_its_pixel_budget_among_frames_alike(count):
    import torch
    from mteb.models.model_implementations.qwen3_vl_embedding_models import MAX_TOTAL_PIXELS, resize_video

    clip = sample_clip(0, Sampling(num_frames=count), seconds=0.2, size=(720, 1280))
    expected = resize_video(torch.from_numpy(clip.frames).permute(0, 3, 1, 2), MAX_TOTAL_PIXELS)
    assert np.abs(Qwen3Frames(32).video(clip).features["pixels"] - expected.numpy()).max() < 0.2


def test_vlm2vec_has_the_same_instruction_for_each_task(pair):
    from mteb.models.model_implementations import vlm2vec_models as theirs

    spec = pair("vlm2vec")[0].spec
    instructed = {*theirs._VLM2VEC2_TASK_PROMPTS, *theirs._VLM2VEC2_VIDEO_CLS_INSTRUCTIONS} & set(catalogue())
    assert len(instructed) == 15
    for task in (*sorted(instructed), "MSRVTTA2V"):
        roles = ("query", "document") if "T2V" in task else ("document", "query")
        for modality, role in zip(("text", "video"), roles, strict=True):
            role = role if task in theirs._VLM2VEC2_TASK_PROMPTS else None
            compare(pair("vlm2vec"), sample_items(spec, [modality], count=1), Context(role, task=task))


@pytest.mark.parametrize("family", TASK_OF_FAMILY)
def test_jina_picks_the_same_lora_and_prompt(pair, family):
    spec = pair("jina")[0].spec
    for modality in spec.modalities:
        context = Context("query" if family in ("retrieval", "qa") else None, family=family)
        compare(pair("jina"), sample_items(spec, [modality], count=1), context)
