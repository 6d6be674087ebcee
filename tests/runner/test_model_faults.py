import numpy as np
import pytest
import torch

from mveb_sdk import (
    ModelEntry,
    ModelError,
    MvebError,
    Preprocessor,
    TasksFailedError,
    evaluate,
    evaluate_many,
    hookimpl,
)
from support.clips import moving_frames, write_clip
from support.toy import SPEC, Toy, retrieval


def faulty(change, **spec):
    class Faulty(Toy):
        def encode_video(self, clips, context):
            return change(super().encode_video(clips, context), clips)

    return Faulty(**spec)


def on_third_clip(value):
    def change(vectors, clips):
        for vector, clip in zip(vectors, clips, strict=True):
            if clip.total_frames == 8:
                vector[3] = value()
        return vectors

    return change


@pytest.mark.parametrize(
    ("value", "words"),
    [(lambda: np.nan, "NaN"), (lambda: -np.inf, "infinity"), (lambda: 1 / 0, "ZeroDivisionError")],
)
def test_one_bad_item_is_named_and_fails_only_its_tasks(toy_clips, tmp_path, value, words):
    tasks = [retrieval(toy_clips, "all"), retrieval(toy_clips[3:], "rest")]

    with pytest.raises(TasksFailedError, match=rf"toy/hashes .*{words}.*02\.mp4") as failure:
        evaluate(faulty(on_third_clip(value)), tasks, output=tmp_path, workers=0)

    assert failure.value.run.scores == evaluate(Toy(), tasks[1], workers=0).scores
    assert {path.name for path in tmp_path.glob("results/**/*.json")} == {"rest.json", "model_meta.json"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda v, _: v[:1], r"shape \(1, 16\)"),
        (lambda v, _: v[:, None], r"shape \(4, 1, 16\)"),
        (lambda v, _: v[:, 0], r"shape \(4,\)"),
        (lambda v, _: v[:, : len(v)], "after vectors of size 4"),
        (lambda v, _: v[:, :8], "cannot be compared"),
        (lambda v, _: None, "NoneType"),
        (lambda v, _: {"vectors": v}, "dict"),
        (lambda v, _: np.ones_like(v), "one and the same vector"),
        (lambda v, _: np.zeros_like(v), "one and the same vector"),
        (lambda v, _: 1 + 1e-7 * v, "one and the same vector"),
    ],
)
def test_unusable_output_gives_no_score(toy_clips, tmp_path, change, words):
    with pytest.raises(MvebError, match=rf"toy/hashes .*{words}") as failure:
        evaluate(faulty(change), retrieval(toy_clips), output=tmp_path, workers=0)

    assert ".mp4" in str(failure.value)
    assert not list(tmp_path.rglob("*.json"))


def test_sound_does_not_hide_a_model_that_is_blind(toy_clips):
    with pytest.raises(TasksFailedError, match="same vector for all 10 different video"):
        evaluate(faulty(lambda v, _: np.ones_like(v)), retrieval(toy_clips, category="t2va"), workers=0)


@pytest.mark.parametrize(("differs", "alike"), [("video", "audio"), ("audio", "video")])
def test_clips_may_share_one_modality_if_another_tells_them_apart(tmp_path, differs, alike):
    paths = [
        write_clip(
            tmp_path / f"{i}.mp4",
            moving_frames(seed=i * (differs == "video")),
            tone_hz=300 + 50 * i * (differs == "audio"),
        )
        for i in range(3)
    ]
    tasks = [retrieval(paths, "both", "t2va"), retrieval(paths, "alike", f"t2{alike[0]}")]

    with pytest.raises(TasksFailedError, match="decodes alike") as failure:
        evaluate(Toy(), tasks, workers=0)

    assert list(failure.value.run.scores) == ["both"]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_narrow_tensors_are_widened(toy_clips, dtype):
    narrow = faulty(lambda v, _: torch.tensor(v, requires_grad=True).to(dtype))
    widened = faulty(lambda v, _: torch.tensor(v).to(dtype).float().numpy())
    task = retrieval(toy_clips)

    assert evaluate(narrow, task, workers=0).scores == evaluate(widened, task, workers=0).scores


def test_a_reused_output_buffer_is_copied(toy_clips):
    buffer = np.empty((4, 16), np.float32)
    model = faulty(lambda v, _: np.add(v, 0, out=buffer[: len(v)]))
    task = retrieval(toy_clips)

    assert evaluate(model, task, workers=0).scores == evaluate(Toy(), task, workers=0).scores


def test_the_batch_is_halved_when_memory_runs_out(toy_folder):
    def at_most_two(vectors, _):
        if len(vectors) > 2:
            raise torch.OutOfMemoryError("CUDA")
        return vectors

    model, task = faulty(at_most_two, batch_size=8), retrieval(sorted(toy_folder.glob("*.mp4")))

    assert evaluate(model, task, workers=0).scores == evaluate(Toy(), task, workers=0).scores
    sizes = [size for kind, size, _ in model.batches if kind == "video"]
    assert sizes[:3] == [8, 4, 2]
    assert sizes[-8:] == [2] * 8


def test_a_failed_task_stops_being_encoded(toy_folder):
    model = faulty(lambda v, _: v * np.nan)

    with pytest.raises(TasksFailedError):
        evaluate(model, retrieval(sorted(toy_folder.glob("*.mp4"))), workers=0)

    assert model.seen("video") == 4


def test_a_failing_preprocessor_is_the_models_fault(toy_clips):
    class Forgetful(Preprocessor):
        def video(self, clip):
            pass

    model = Toy()
    model.preprocessor = Forgetful()

    with pytest.raises(TasksFailedError, match="preprocessor raised TypeError") as failure:
        evaluate(model, retrieval(toy_clips), workers=0, skip_bad=True)

    assert failure.value.run.bad_files == []


def test_a_declared_modality_needs_its_method(toy_clips):
    with pytest.raises(ModelError, match="lacks encode_image"):
        evaluate(Toy(modalities={"video", "text", "image"}), retrieval(toy_clips))


@pytest.mark.parametrize("fails_to", ["load", "run"])
def test_models_that_do_not_fit_together_take_turns(toy_clips, plugins, fails_to):
    import weakref

    alive = weakref.WeakSet()

    class Big(Toy):
        def encode_video(self, clips, context):
            if len(alive) > 1:
                raise torch.OutOfMemoryError("CUDA")
            return super().encode_video(clips, context)

    def load(spec, options):
        if alive and fails_to == "load":
            raise torch.OutOfMemoryError("CUDA")
        alive.add(model := Big(spec))
        return model

    class Plugin:
        @hookimpl
        def mveb_models(self):
            return [ModelEntry(SPEC.replace(name=name), load) for name in ("big/a", "big/b")]

    plugins.add(Plugin(), "big")
    first, second = evaluate_many(
        ["big/a", "big/b"],
        [retrieval(toy_clips[:5], "a"), retrieval(toy_clips[5:], "b")],
        workers=0,
        cache=False,
        device="cpu",
    )

    assert (first.scores, len(first.scores)) == (second.scores, 2)
