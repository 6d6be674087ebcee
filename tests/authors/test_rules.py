"""Each rule fails for an adapter broken on purpose, and none fails for a sound one."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from mveb_sdk import ALL_CONTEXT, Preprocessor, Sampling
from mveb_sdk.adapter_kit.frames import Resize
from mveb_sdk.testing import check_model
from mveb_sdk.testing.conformance import PURPOSES
from support.authors import SIZE, Joint, Sound, noise, pooled


def each(modality, vector_of, base=Sound, **spec):
    """A sound model whose one modality goes through `vector_of(input, context)`."""
    model = base(**spec)
    setattr(
        model, f"encode_{modality}", lambda batch, context: np.stack([vector_of(x, context) for x in batch])
    )
    return model


def after(modality, change, **spec):
    """A sound model whose one modality's matrix goes through `change(vectors, batch)`."""
    model = Sound(**spec)
    sound = getattr(model, f"encode_{modality}")
    setattr(model, f"encode_{modality}", lambda batch, context: change(sound(batch, context), batch))
    return model


def joint(change, **spec):
    """A sound joint model that gets `change(item)` for each item."""
    model = Joint(**spec)
    sound = model.encode_joint
    model.encode_joint = lambda items, context: sound([change(item) for item in items], context)
    return model


def with_preprocessor(model, preprocessor):
    model.preprocessor = preprocessor
    return model


def with_noise(scale, signal=1, **spec):
    generator = np.random.default_rng(0)
    return after("video", lambda v, _: 1 + signal * v + scale * generator.normal(size=v.shape), **spec)


def moved_by_padding(cosine, **spec):
    """Every sound but its batch's longest is turned by a fixed angle."""

    def change(vectors, batch):
        longest = max(len(waveform.samples) for waveform in batch)
        for vector, waveform in zip(vectors, batch, strict=True):
            if len(waveform.samples) < longest:
                across = np.roll(vector, 1) - vector * (np.roll(vector, 1) @ vector) / (vector @ vector)
                across *= np.linalg.norm(vector) / np.linalg.norm(across)
                vector[:] = cosine * vector + np.sqrt(1 - cosine**2) * across
        return vectors

    return after("audio", change, **spec)


def by_length(batch):
    return np.argsort([len(text) for text in batch])


def darkens_its_input(clip, _):
    vector = pooled(clip.frames)
    clip.frames[:] //= 2
    return vector


def needs(condition, vector):
    if not condition:
        raise RuntimeError("the input is out of range")
    return vector


class HoldsALock(Preprocessor):
    def __init__(self):
        self.lock = threading.Lock()


def is_long(item):
    return len(item.text or "") > 2000


def reads(field, modality, **spec):
    def vector_of(value, context):
        content = noise(value) if modality == "text" else pooled(value.frames)
        return content + noise(repr(getattr(context, field)))

    return each(modality, vector_of, **spec)


BLIND = {
    "video_matters[video]",
    "video_matters[text+video]",
    "video_matters[video+audio]",
    "video_matters[text+video+audio]",
}
DEAF = {
    "audio_matters[audio]",
    "audio_matters[text+audio]",
    "audio_matters[video+audio]",
    "audio_matters[text+video+audio]",
}
UNREAD = {
    "text_matters[text]",
    "text_matters[text+image]",
    "text_matters[text+video]",
    "text_matters[text+audio]",
    "text_matters[text+video+audio]",
}

# What is wrong, the model, and exactly the checks that it must fail.
BROKEN = {
    "squeezes a batch of one": (
        lambda: after("text", lambda v, _: v.squeeze(), modalities={"text"}),
        {"shape[text]"},
    ),
    "loses a row": (lambda: after("video", lambda v, _: v[:2]), {"shape[video]"}),
    "returns None": (lambda: after("audio", lambda *_: None), {"shape[audio]"}),
    "stacks clips of different sizes": (
        lambda: after("video", lambda v, batch: needs(np.stack([c.frames for c in batch]).size, v)),
        {"shape[video]"},
    ),
    "declares another size": (lambda: Sound(modalities={"video"}, embed_dim=7), {"shape[video]"}),
    "gives NaN": (lambda: after("video", lambda v, _: v * np.nan), {"finite[video]"}),
    "overflows in a batch": (
        lambda: after("image", lambda v, _: v + (np.inf if len(v) > 1 else 0)),
        {"finite[image]"},
    ),
    "has towers of two sizes": (
        lambda: after("video", lambda v, _: v[:, :20], modalities={"text", "video"}),
        {"one_space[video]", "text_matters[text+video]", "video_matters[text+video]"},
    ),
    "leaves dropout on": (lambda: with_noise(0.002, modalities={"video"}), {"repeatable[video]"}),
    "subtracts some of the batch mean": (
        lambda: after("text", lambda v, _: v - 0.3 * v.mean(axis=0)),
        {"batch_mates[text]"},
    ),
    "pools its padding": (lambda: moved_by_padding(0.99), {"batch_mates[audio]"}),
    "drifts even for bfloat16": (lambda: moved_by_padding(0.97, dtype="bfloat16"), {"batch_mates[audio]"}),
    "returns rows sorted by length": (
        lambda: after("text", lambda v, batch: v[by_length(batch)]),
        {"batch_mates[text]", "order[text]"},
    ),
    "sorts twice instead of unsorting": (
        lambda: after("text", lambda v, batch: v[by_length(batch)[::-1]][by_length(batch)[::-1]]),
        {"order[text]"},
    ),
    "swaps rows that lie close together": (
        lambda: after("text", lambda v, batch: 100 + v[by_length(batch)], modalities={"text"}),
        {"batch_mates[text]", "order[text]"},
    ),
    "writes to its input": (lambda: each("video", darkens_its_input), {"inputs_unchanged[video]"}),
    "has a preprocessor that cannot be copied": (
        lambda: with_preprocessor(Sound(modalities={"video"}), HoldsALock()),
        {"preprocessor_copies[video]"},
    ),
    "is constant": (lambda: each("video", lambda *_: np.ones(SIZE)), {"distinct[video]", *BLIND}),
    "is zero": (lambda: each("video", lambda *_: np.zeros(SIZE)), {"distinct[video]", *BLIND}),
    "varies only in length, under cosine": (
        lambda: each("video", lambda c, _: np.full(SIZE, c.frames.mean()), modalities={"video"}),
        {"distinct[video]", "video_matters[video]"},
    ),
    "varies only by noise": (
        lambda: with_noise(0.0002, signal=0, modalities={"video"}, ignores=set()),
        {"distinct[video]", "video_matters[video]", "batch_mates[video]", "order[video]"},
    ),
    "embeds the printed tensor": (
        lambda: each("video", lambda c, _: noise(str(torch.from_numpy(c.frames).permute(0, 3, 1, 2)))),
        BLIND,
    ),
    "embeds the printed array": (lambda: each("video", lambda c, _: noise(str(c.frames))), BLIND),
    "embeds the printed array after a crop": (
        lambda: with_preprocessor(each("video", lambda c, _: noise(str(c.frames))), Resize(36, (32, 32), 3)),
        BLIND,
    ),
    "embeds the printed clip": (lambda: each("video", lambda c, _: noise(repr(c))), BLIND),
    "embeds the clip's shape": (lambda: each("video", lambda c, _: noise(str(c.frames.shape))), BLIND),
    "embeds the clip's times": (lambda: each("video", lambda c, _: noise(str(c.times))), BLIND),
    "is blind on the document side": (
        lambda: each("video", lambda c, context: pooled(c.frames * (context.role == "query")), ignores=set()),
        {"video_matters[video]"},
    ),
    "embeds the printed image": (
        lambda: each("image", lambda image, _: noise(str(image.pixels))),
        {"image_matters[image]", "image_matters[text+image]"},
    ),
    "embeds the printed samples": (lambda: each("audio", lambda w, _: noise(str(w.samples))), DEAF),
    "embeds the sound's length": (lambda: each("audio", lambda w, _: noise(str(len(w.samples)))), DEAF),
    "embeds the text's length": (lambda: each("text", lambda text, _: noise(str(len(text)))), UNREAD),
    "drowns audio in the sum": (
        lambda: after("audio", lambda v, _: v * 1e-7),
        DEAF - {"audio_matters[audio]"},
    ),
    "drops audio beside video": (
        lambda: joint(lambda item: replace(item, audio=None) if item.video else item),
        {"audio_matters[video+audio]", "audio_matters[text+video+audio]"},
    ),
    "drops text among three": (
        lambda: joint(lambda item: replace(item, text=None) if item.video and item.audio else item),
        {"text_matters[text+video+audio]"},
    ),
    "needs two frames": (
        lambda: each("video", lambda c, _: needs(len(c.frames) > 1, pooled(c.frames))),
        {"one_frame[video]"},
    ),
    "divides by the time span": (
        lambda: each("video", lambda c, _: pooled(c.frames) / np.ptp(c.times), fixed_frames=True),
        {"one_frame[video]"},
    ),
    "needs a whole window": (
        lambda: each("audio", lambda w, _: needs(len(w.samples) >= 400, pooled(w.samples))),
        {"short_audio[audio]"},
    ),
    "divides by the peak": (
        lambda: each("audio", lambda w, _: pooled(w.samples / w.samples.max())),
        {"silence[audio]"},
    ),
    "does not truncate": (
        lambda: each("text", lambda text, _: needs(len(text.split()) <= 1024, noise(text))),
        {"long_text[text]"},
    ),
    "truncates its placeholders": (
        lambda: joint(lambda item: needs(not (item.video and is_long(item)), item)),
        {"long_text[text+video+audio]"},
    ),
    "averages no tokens": (
        lambda: each("text", lambda text, _: noise(text) / len(text)),
        {"empty_text[text]"},
    ),
    **{
        f"reads the ignored {field}": (lambda field=field: reads(field, "text"), {"ignored_context[text]"})
        for field in sorted(ALL_CONTEXT)
    },
    "reads an instruction ignored without text": (
        lambda: reads("instruction", "video", ignores=set(), ignores_without_text={"instruction"}),
        {"ignored_context[video]"},
    ),
    "treats one ignored family apart": (
        lambda: each("text", lambda text, context: noise(text) + (context.family == "pair_classification")),
        {"ignored_context[text]"},
    ),
}

SOUND = {
    "sums": Sound,
    "normalises its sum": lambda: Sound(fusion="normalized_sum"),
    "fuses for itself": Joint,
    "samples by rate": lambda: Sound(sampling=Sampling(fps=2, min_frames=4, max_frames=4, audio_rate=48000)),
    "takes every frame and little sound": lambda: Sound(sampling=Sampling(audio_max_seconds=0.5)),
    "takes one frame": lambda: Sound(sampling=Sampling(num_frames=1)),
    "takes a fixed count only": lambda: each(
        "video", lambda c, _: needs(len(c.frames) == 4, pooled(c.frames)), fixed_frames=True
    ),
    "returns bfloat16": lambda: after("video", lambda v, _: torch.from_numpy(v).bfloat16()),
    "is moved slightly by padding": lambda: moved_by_padding(0.9997),
    "is moved by padding in bfloat16": lambda: moved_by_padding(0.998, dtype="bfloat16"),
    "has long vectors": lambda: after("video", lambda v, _: v * 1e6, modalities={"video"}, similarity="dot"),
    "has short vectors": lambda: after(
        "video", lambda v, _: v * 1e-9, modalities={"video"}, similarity="dot"
    ),
    "has vectors that lie close together": lambda: after("video", lambda v, _: v + 20, modalities={"video"}),
    "varies only in length, under dot": lambda: each(
        "video", lambda c, _: np.full(SIZE, c.frames.mean()), modalities={"video"}, similarity="dot"
    ),
    "reads context that it does not ignore": lambda: reads("role", "text", ignores=ALL_CONTEXT - {"role"}),
    "reads an instruction only with text": lambda: reads(
        "instruction", "text", ignores=set(), ignores_without_text=ALL_CONTEXT
    ),
}


def failures(model, **options):
    return {outcome.name: outcome.message for outcome in check_model(model, **options) if outcome.failed}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_adapter_fails_its_own_checks_and_no_other(fault):
    build, expected = BROKEN[fault]
    found = failures(build())
    assert set(found) == expected
    assert all("Likely cause: " in message for message in found.values())


def test_every_rule_is_proved_by_a_broken_adapter():
    proved = {name.partition("[")[0] for _, names in BROKEN.values() for name in names}
    assert proved == {rule.name for rules in PURPOSES.values() for rule in rules}


@pytest.mark.parametrize("trait", SOUND)
def test_a_sound_adapter_passes(trait):
    assert {outcome.status for outcome in check_model(SOUND[trait]())} == {"passed"}


def test_the_dtype_in_use_sets_the_tolerance():
    assert failures(moved_by_padding(0.998))
    assert not failures(moved_by_padding(0.998), dtype="bfloat16")


def test_the_context_field_at_fault_is_named():
    message = failures(reads("counterpart", "text"))["ignored_context[text]"]
    assert "changed with context.counterpart." in message
