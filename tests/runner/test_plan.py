import shutil
import weakref
from collections import Counter
from dataclasses import dataclass, fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mveb_sdk import (
    Preprocessor,
    Sampling,
    UsageError,
    evaluate,
    evaluate_many,
    get_model,
    read_audio,
    read_video,
)
from mveb_sdk.embedders import batches
from mveb_sdk.families.scoring.ranking import RankingProblem
from mveb_sdk.media.audio import decode as audio
from support.toy import Toy, retrieval, vector_of


def reciprocal_rank(documents):
    queries = np.stack([vector_of(f"caption {i}".encode()) for i in range(len(documents))])
    similarity = queries @ (documents / np.linalg.norm(documents, axis=1, keepdims=True)).T
    return np.mean(1 / (similarity >= similarity.diagonal()[:, None]).sum(axis=1))


@pytest.mark.parametrize("fusion", ["sum", "normalized_sum"])
def test_scores_equal_those_computed_by_hand(toy_clips, fusion):
    video = np.stack([vector_of(read_video(p, Sampling(num_frames=4)).frames.tobytes()) for p in toy_clips])
    sound = np.stack([vector_of(read_audio(p).samples.tobytes()) for p in toy_clips])
    weight = (lambda v: v) if fusion == "sum" else (lambda v: v / np.linalg.norm(v, axis=1, keepdims=True))

    run = evaluate(
        Toy(fusion=fusion), [retrieval(toy_clips), retrieval(toy_clips, "t2va", "t2va")], workers=0
    )

    expected = {"t2v": reciprocal_rank(video), "t2va": reciprocal_rank(weight(video) + weight(sound))}
    assert run.scores == pytest.approx(expected)


def test_each_distinct_input_is_encoded_once(toy_clips, tmp_path):
    copy = shutil.copy(toy_clips[0], tmp_path / "another name.mp4")
    model = Toy()
    tasks = [retrieval(toy_clips), retrieval([*toy_clips, copy], "t2va", "t2va")]

    run = evaluate(model, tasks, workers=0)

    assert (
        run.encoded
        == {kind: model.seen(kind) for kind in run.encoded}
        == {"video": 10, "audio": 10, "text": 11}
    )


def test_context_that_is_not_ignored_gets_its_own_vectors_from_one_decode(toy_clips, toy_trace):
    model = Toy(ignores={"task"})
    tasks = [retrieval(toy_clips, "a", prompt="A"), retrieval(toy_clips, "b", prompt="B")]

    evaluate(model, [*tasks, retrieval(toy_clips, "c", prompt="A")], decoder="tracing", workers=0)

    contexts = {context for kind, _, context in model.batches if kind == "video"}
    assert {(c.instruction, c.role, c.task, c.counterpart) for c in contexts} == {
        (prompt, "document", "", frozenset({"text"})) for prompt in "AB"
    }
    assert (model.seen("video"), len(toy_trace("decode"))) == (20, 10)


def test_a_joint_model_gets_whole_items(toy_clips):
    class Joint(Toy):
        def encode_joint(self, items, context):
            assert {item.modalities for item in items} == {("video", "audio")}
            return self._encode("joint", [item.video.frames.tobytes() for item in items], context)

    run = evaluate(Joint(fusion="joint"), retrieval(toy_clips, category="t2va"), workers=0)

    assert run.encoded == {"video+audio": 10, "text": 10}


def test_models_and_frame_counts_share_one_decode(toy_clips, toy_trace, tmp_path):
    task = retrieval(toy_clips)

    runs = evaluate_many(["toy/hashes", "toy/other"], task, frames=[1, 4], decoder="tracing", output=tmp_path)

    assert Counter(toy_trace("decode")) == {f"decode {path.name}": 1 for path in toy_clips}
    assert len(toy_trace("load")) == 2
    assert [run.experiment.get("num_frames") for run in runs] == [1, None, 1, None]
    assert len({run.files["t2v"] for run in runs}) == 4
    assert runs[0].scores == evaluate(Toy(sampling=Sampling(num_frames=1)), task, workers=0).scores
    assert runs[0].scores != runs[1].scores


def test_sound_is_decoded_once_for_all_frame_counts_and_models(toy_clips, monkeypatch):
    class Joint(Toy):
        def encode_joint(self, items, context):
            return self._encode("joint", [item.video.frames.tobytes() for item in items], context)

    decoded, decode = [], audio.decode_audio
    monkeypatch.setattr(audio, "decode_audio", lambda s, *rest: decoded.append(s.path) or decode(s, *rest))
    models = [Joint(fusion="joint"), Toy(name="toy/sparse", sampling=Sampling(fps=2))]

    runs = evaluate_many(models, retrieval(toy_clips, category="t2va"), frames=[1, 2, 4], workers=0)

    assert sorted(decoded) == toy_clips
    assert [run.encoded["video+audio"] for run in runs[:3]] == [10, 10, 10]


def test_an_interrupted_run_has_written_the_tasks_that_it_finished(toy_clips, tmp_path):
    class Interrupted(Toy):
        def encode_video(self, clips, context):
            if self.seen("video") + len(clips) > 8:
                raise KeyboardInterrupt
            return super().encode_video(clips, context)

    tasks = [retrieval(toy_clips[:3], "a"), retrieval(toy_clips[3:], "b"), retrieval(toy_clips[:2], "like a")]

    with pytest.raises(KeyboardInterrupt):
        evaluate(Interrupted(), tasks, output=tmp_path, workers=0)

    assert {path.stem for path in tmp_path.glob("results/**/*.json")} == {"a", "like a", "model_meta"}


def test_vectors_go_with_their_last_task_and_none_is_encoded_twice(toy_folder, monkeypatch):
    class Watching(Toy):
        def encode_video(self, clips, context):
            held.append(sum(matrix() is not None for matrix in matrices))
            return super().encode_video(clips, context)

    def watched(output, rows, spec):
        matrix = as_matrix(output, rows, spec)
        matrices.extend([weakref.ref(matrix)] * (model.batches[-1][0] == "video"))
        return matrix

    held, matrices, model, as_matrix = [], [], Watching(), batches.as_matrix
    monkeypatch.setattr(batches, "as_matrix", watched)
    thirds = np.split(np.array(sorted(toy_folder.glob("*.mp4"))), 3)
    tasks = [retrieval(paths, f"{turn} {i}") for turn in ("first", "again") for i, paths in enumerate(thirds)]

    run = evaluate(model, tasks, workers=0)

    assert held == [0, 1] * 3  # two batches a task, and none from the task before
    assert (run.encoded, list(run.scores)) == ({"video": 24, "text": 8}, [task.name for task in tasks])


def test_the_revision_of_local_data_follows_a_plugins_own_fields(toy_clips):
    @dataclass(frozen=True, kw_only=True)
    class Weighted(RankingProblem):
        weights: object

    def revision(weights):
        task = retrieval(toy_clips[:2])
        problem = Weighted(
            **{f.name: getattr(task.problem, f.name) for f in fields(task.problem)}, weights=weights
        )
        return evaluate(Toy(), replace(task, problem=problem), workers=0).results["t2v"].dataset_revision

    assert revision([0.5, 1.5]) == revision(np.array([0.5, 1.5], np.float32)) != revision([0.5, 1.25])


def test_a_fixed_frame_count_is_stated(toy_clips):
    with pytest.raises(UsageError, match="exactly 4 frames"):
        evaluate(Toy(fixed_frames=True), retrieval(toy_clips), frames=8)


def test_a_task_beyond_the_input_surface_is_skipped_before_it_loads(toy_clips):
    needs_audio = retrieval(["no such file.mp4"], "t2va", "t2va")
    model = Toy(modalities={"video", "text"})

    run = evaluate(model, [retrieval(toy_clips), needs_audio], workers=0)

    assert (list(run.scores), run.skipped) == (["t2v"], {"t2va": "the model takes no audio"})
    with pytest.raises(UsageError, match="can run none"):
        evaluate(model, needs_audio)


def test_two_tasks_of_one_name_are_refused(toy_clips):
    with pytest.raises(UsageError, match="Two different tasks"):
        evaluate(Toy(), [retrieval(toy_clips), retrieval(toy_clips[:5])])


def test_a_model_that_writes_into_its_input_harms_no_other_task(toy_clips):
    class Scribbler(Toy):
        def encode_video(self, clips, context):
            vectors = super().encode_video(clips, context)
            for clip in clips:
                clip.frames[:] = 0
            return vectors

    run = evaluate(Scribbler(ignores=()), [retrieval(toy_clips, "a"), retrieval(toy_clips, "b")], workers=0)

    assert run.scores["a"] == run.scores["b"]


def test_the_preprocessor_runs_in_the_workers(toy_clips):
    import os

    class Shrink(Preprocessor):
        def video(self, clip):
            return replace(clip, frames=clip.frames[:, :8, :8], features={"pid": np.array(os.getpid())})

    class Small(Toy):
        preprocessor = Shrink()

        def encode_video(self, clips, context):
            seen.update((clip.frames.shape, int(clip.features["pid"]) == os.getpid()) for clip in clips)
            return super().encode_video(clips, context)

    seen = set()
    evaluate(Small(), retrieval(toy_clips), workers=1)

    assert seen == {((4, 8, 8, 3), False)}


def test_batches_hold_clips_of_like_length(toy_folder):
    class Measuring(Toy):
        def encode_video(self, clips, context):
            lengths = [len(clip.frames) for clip in clips]
            spreads.append(max(lengths) - min(lengths))
            return super().encode_video(clips, context)

    spreads = []
    short, long = np.split(np.array(sorted(toy_folder.glob("*.mp4"))), 2)
    alternating = np.stack([short, long], axis=1).ravel()

    evaluate(Measuring(sampling=Sampling()), retrieval(alternating), workers=0)

    assert len(spreads) == 6
    assert np.mean(spreads) < 5  # in the order given it would be 13


@settings(max_examples=8)
@given(batch_size=st.integers(1, 30), workers=st.integers(0, 2), warm=st.integers(2, 24))
def test_scores_do_not_depend_on_batch_size_workers_or_cache(
    toy_folder, tmp_path_factory, batch_size, workers, warm
):
    paths = sorted(toy_folder.glob("*.mp4"))
    task = retrieval(paths, category="t2va")
    cached = {"fingerprint": "w", "cache_dir": tmp_path_factory.mktemp("cache")}
    evaluate(Toy(), retrieval(paths[:warm]), workers=0, **cached)

    run = evaluate(Toy(), task, batch_size=batch_size, workers=workers, **cached)

    assert run.reused == 2 * warm
    assert run.scores == evaluate(Toy(), task, workers=0).scores


def test_a_model_that_was_looked_up_runs_as_its_name_does(toy_clips, toy_trace):
    by_name = evaluate("toy/hashes", retrieval(toy_clips), workers=0, device="cpu")
    found = evaluate(get_model("toy/hashes"), retrieval(toy_clips), workers=0, device="cpu")

    assert found.scores == by_name.scores
    assert found.reused == sum(by_name.encoded.values()) == 20
