"""Spans on their way through the plan, the cache and the feed."""

from dataclasses import replace

import pytest

from mveb_sdk import Sampling, TasksFailedError, evaluate, read_audio, read_video
from mveb_sdk.embedders import batches, feed, local
from mveb_sdk.media import digests, limits
from mveb_sdk.media.source import Source
from mveb_sdk.media.video import spans as video_spans
from support.clips import moving_frames, tone, write_clip
from support.media import x264
from support.toy import SPEC, Toy, retrieval, vector_of

SPANS = [(start / 4, start / 4 + 0.5) for start in range(14)]


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    sound = tone(441, 2) * tone(0.2, 2)  # it ends halfway
    return write_clip(tmp_path_factory.mktemp("spans") / "film.mp4", moving_frames(96), sound=sound, **x264())


def task(path, spans, category="t2v", group=lambda _: None):
    whole = retrieval([path] * len(spans), category=category)
    documents = {
        name: replace(item, group=group(name), **{m: Source.of(path).cut(*span) for m in item.media})
        for (name, item), span in zip(whole.problem.documents.items(), spans, strict=True)
    }
    return replace(whole, problem=replace(whole.problem, documents=documents))


def calls_of(monkeypatch, module, name):
    calls, real = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


class Noting(Toy):
    def _encode(self, modality, contents, context):
        self.__dict__.setdefault(modality, []).extend(contents)
        return super()._encode(modality, contents, context)


@pytest.mark.parametrize("workers", [0, 2])
def test_the_model_gets_each_spans_own_frames_and_sound(film, workers):
    spans, model = [*SPANS[::-1], (None, None)], Noting()

    run = evaluate(model, task(film, spans, "t2va"), workers=workers)

    frames = [read_video(film, SPEC.sampling, start=a, end=b).frames.tobytes() for a, b in spans]
    assert sorted(model.video) == sorted(frames)
    assert {read_audio(film, start=a, end=b).samples.tobytes() for a, b in SPANS[:8]} < set(model.audio)
    assert run.results["t2v"].record.no_audio == [str(film)]


def test_the_file_is_hashed_checked_and_scanned_once_and_sent_in_pieces(film, monkeypatch):
    places = [(digests, "digest_of"), (local, "check_track"), (video_spans, "scan_packets")]
    monkeypatch.setattr(digests, "_known", {})
    once = [calls_of(monkeypatch, *place) for place in places]
    pieces = calls_of(monkeypatch, feed, "prepare_tracks")
    monkeypatch.setattr(feed, "_BYTES_IN_A_PIECE", 5 * 4 * 48 * 64 * 3)

    evaluate(Toy(), task(film, SPANS[::-1]), workers=0)

    assert list(map(len, once)) == [1, 1, 1]
    assert [len(wanted) for *_, wanted in pieces] == [4, 5, 5]
    assert [source.span for *_, wanted in pieces for source in wanted] == SPANS


def test_a_span_counts_in_the_cache_and_the_revision(film, toy_trace):
    tasks = [task(film, SPANS[:3]), task(film, [*SPANS[:2], SPANS[5]]), task(film, SPANS[:3], group=str)]
    runs = [evaluate("toy/hashes", one, workers=0) for one in tasks]

    assert [run.encoded.get("video", 0) for run in runs] == [3, 1, 0]
    assert len({run.results["t2v"].dataset_revision for run in runs}) == 3
    frames = read_video(film, SPEC.sampling, start=1.25, end=1.75).frames
    assert any(line.endswith(f" {vector_of(frames.tobytes())[0]}") for line in toy_trace("video"))


@pytest.mark.parametrize("category", ["t2v", "t2a"])
def test_a_bad_span_spares_the_others(film, category):
    run = evaluate(Toy(), task(film, [*SPANS[:4], (9, 10)], category), skip_bad=True, workers=0)

    record = run.results["t2v"].record
    assert (record.left_out, record.items["document"]) == ([f"{film} [9-10 s]"], 4)


def test_a_bad_file_is_listed_once_for_all_its_spans(tmp_path):
    (path := tmp_path / "empty.mp4").touch()
    with pytest.raises(TasksFailedError) as failure:
        evaluate(Toy(), task(path, SPANS), workers=0)
    assert len(failure.value.run.bad_files) == 1


def test_a_decoder_of_whole_files_is_given_no_span(film, toy_trace):
    with pytest.raises(TasksFailedError, match="tracing reads only whole files"):
        evaluate(Toy(), task(film, [*SPANS, (None, None)]), decoder="tracing", skip_bad=True, workers=0)
    assert len(toy_trace("decode")) <= 1


def test_a_model_that_keeps_every_frame_is_refused_past_the_limit(film, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNSAMPLED_BYTES", 50 * 48 * 64 * 3)
    evaluate(Toy(sampling=Sampling()), task(film, SPANS), workers=0)
    assert len(read_video(film).frames) == 96
    with pytest.raises(TasksFailedError, match=r"keeps every frame, and 96 frames.*--frames"):
        evaluate(Toy(sampling=Sampling()), task(film, [SPANS[0], (None, None)]), workers=0)


def test_a_batch_ends_at_its_bytes(film, monkeypatch):
    monkeypatch.setattr(batches, "_BYTES_IN_A_BATCH", 4 * 48 * 64 * 3)
    evaluate(model := Toy(), task(film, SPANS), workers=0)
    assert {size for modality, size, _ in model.batches if modality == "video"} == {2}
