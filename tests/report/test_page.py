import base64
import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from sklearn.metrics.cluster import contingency_matrix

import mveb_sdk
from mveb_sdk import Sampling, evaluate, folder_tasks, read_video
from mveb_sdk.data.item import Item
from mveb_sdk.media.workers import Workers
from mveb_sdk.report import mistakes
from mveb_sdk.report.mistakes import MistakeFinder
from mveb_sdk.report.page import write_report
from mveb_sdk.results.predictions import predictions_path, read_predictions
from mveb_sdk.results.reading import read_results
from mveb_sdk.results.writing import write_result
from support import problems
from support.clips import moving_frames, write_clip
from support.folders import write_table, write_vectors
from support.stored import store, store_grid
from support.toy import Toy, retrieval, set_trap

GONE = "moved or changed since the run"


def report(cli, *arguments):
    code, out, _ = cli("report", *arguments)
    assert code == 0
    return Path(out.splitlines()[-1]).read_text(encoding="utf-8")


def test_the_worst_mistake_comes_first_with_its_own_frames(own_run):
    result = read_results(own_run)[0].results["clips.retrieval.v2t"]
    (predictions,) = read_predictions(predictions_path(result.path))
    worst = min(predictions, key=lambda prediction: prediction.score)
    found = MistakeFinder(2, Workers(0)).find(result)
    assert (len(found.worst), found.items) == (2, 6)
    assert found.wrong == sum(prediction.detail["rank"] != 1 for prediction in predictions)
    shown = found.worst[0]
    assert (shown.expected.text, shown.predicted.text) == (worst.expected.text, worst.predicted.text)
    strip = np.asarray(PIL.Image.open(io.BytesIO(base64.b64decode(shown.item.pictures[0].partition(",")[2]))))
    last = read_video(worst.item.video, Sampling(num_frames=4)).frames[-1]
    assert np.corrcoef(strip[:, -64:].mean(axis=2).ravel(), last.mean(axis=2).ravel())[0, 1] > 0.9


def test_a_clip_that_crashes_the_decoder_costs_only_its_picture(toy_clips, tmp_path, cli, monkeypatch):
    fatal = toy_clips[0].rename(toy_clips[0].with_name("crash.mp4"))
    evaluate(Toy(), retrieval([fatal, *toy_clips[1:]]), output=tmp_path / "out", workers=0)
    whole = report(cli, tmp_path / "out", "--mistakes", 10).count("data:image/jpeg")
    set_trap(monkeypatch, mistakes, "jpeg_strip")

    assert 0 < report(cli, tmp_path / "out", "--mistakes", 10).count("data:image/jpeg") < whole


def test_another_right_answer_at_the_top_is_no_mistake(tmp_path):
    problem = replace(problems.retrieval([0, 1], 3), qrels={"q0": {"0": 1, "2": 1}, "q1": {"1": 1}})
    vectors = {"query": np.float32([[1, 2, 3], [3, 1, 2]]), "document": np.eye(3, dtype=np.float32)}
    write_result(tmp_path, problems.task_result(problem.score(vectors, "cosine", "ndcg_at_10")))
    found = MistakeFinder(4, Workers(0)).find(read_results(tmp_path)[0].results["Toy"])
    assert [mistake.item.text for mistake in found.worst] == ["caption 1"]


def test_the_path_is_printed_last_and_the_page_holds_no_local_path(own_run, tmp_path, cli):
    assert cli("report", own_run)[1] == f"{own_run / 'report.html'}\n"
    page = report(cli, own_run, "--output", tmp_path / "new" / "page.html")
    assert "data:image/jpeg" in page
    assert GONE not in page
    assert str(tmp_path) not in page
    assert page == report(cli, own_run)


def test_without_mistakes_no_frame_or_caption_is_shown(own_run, cli):
    page = report(cli, own_run, "--mistakes", 0)
    assert "<img" not in page
    assert 'class="words"' not in page


@pytest.mark.parametrize("change", ["moved", "replaced", "emptied"])
def test_a_clip_that_is_no_longer_the_same_gets_no_frames(own_run, tmp_path, cli, change):
    for clip in (tmp_path / "clips").glob("*.mp4"):
        if change == "moved":
            clip.rename(clip.with_suffix(".old"))
        elif change == "replaced":
            write_clip(clip, moving_frames(6, seed=99))
        else:
            clip.write_bytes(b"")
    page = report(cli, own_run)
    assert GONE in page
    assert "<img" not in page


def test_lost_or_damaged_predictions_cost_only_their_mistakes(own_run, cli):
    first, second = sorted((own_run / "predictions").rglob("*.jsonl"))
    first.write_text(first.read_text("utf-8")[:200])
    second.unlink()
    assert report(cli, own_run).count("no predictions to show") == 2


def test_a_moved_output_folder_keeps_its_intervals(own_run, tmp_path, cli):
    moved = shutil.move(own_run, tmp_path / "elsewhere")
    store(tmp_path / "mteb", "lab/other", {"clips.retrieval.t2v": 0.5})
    *ours, other = json.loads(cli("leaderboard", moved, tmp_path / "mteb", "--per-task", "--json")[1])
    assert [row["interval"][0] < row["score"] < row["interval"][1] for row in ours] == [True, True]
    assert other["interval"] is None


def test_a_limited_run_is_shown_but_not_ranked(tmp_path, cli):
    store(tmp_path, "lab/a", {"t": 0.125}, record={"comparable": False, "limit": 5})
    page = report(cli, tmp_path)
    assert 'class="ranking"' not in page
    assert re.search(r'not ranked</span></span>\s*<span class="score">12.5', page)


def test_a_row_of_another_protocol_is_marked(tmp_path, cli):
    store_grid(tmp_path, {"a": [0.5], "b": [0.4]}, mteb_version="2.13.1")
    store(tmp_path, "mine", {"t0": 0.6}, record={})
    assert "differs</span> mine: v1 protocol." in report(cli, tmp_path)


def test_a_sweep_gets_its_curve(tmp_path, cli):
    for count in (1, 8):
        record = {"sampling": {"num_frames": count}}
        store(tmp_path, "lab/a", {"t": count / 10}, experiment={"num_frames": count}, record=record)
    assert ">Frames per clip</text>" in report(cli, tmp_path)


def test_the_output_cannot_replace_a_file_of_another_kind(tmp_path, cli):
    result = store(tmp_path, "lab/a", {"t": 0.5}) / "t.json"
    before = result.read_bytes()
    assert cli("report", tmp_path, "--output", result)[0] == 2
    assert result.read_bytes() == before


def test_a_known_issue_is_shown_with_the_task_that_has_it(cli, shared, tmp_path):
    page = report(cli, shared / "published-results", "--benchmark", "MVEB", "--output", tmp_path / "r.html")

    assert re.search(r"MELDEmotionAudioVideoClustering: .*ambiguous", page)


def write_zero_shot(output, model, rankings):
    """Clip n is of class n % 3, and `rankings[n]` gives the model's order of the classes."""
    problem = problems.retrieval([n % 3 for n in range(len(rankings))], 3)
    problem = replace(
        problem,
        queries=dict(zip(problem.queries, problems.clips(len(rankings)), strict=True)),
        documents={str(n): Item(text=name) for n, name in enumerate("abc")},
    )
    queries = np.float32([[3 - order.index(name) for name in "abc"] for order in rankings])
    scored = problem.score({"query": queries, "document": np.eye(3, dtype=np.float32)}, "cosine", "accuracy")
    options = {"family": "zero_shot", "main_score": "accuracy", "spec": problems.SPEC.replace(name=model)}
    write_result(output, problems.task_result(scored, **options))
    return next(run for run in read_results(output) if run.model == model).results["Toy"]


def test_of_equally_wrong_answers_the_farthest_comes_first_and_all_are_counted(tmp_path):
    result = write_zero_shot(tmp_path, "m", ["abc", "abc", "acb", "abc", "cba", "cab", "abc", "cab", "cab"])
    found = MistakeFinder(1, Workers(0)).find(result)
    assert [(each.item.files, each.rank) for each in found.worst] == [(["clip7.mp4"], 3)]
    assert [(each.name, each.score, each.answers) for each in found.confusion.classes] == [
        ("b", 0, {"a": 1, "c": 2}),
        ("c", pytest.approx(2 / 3), {"c": 2, "a": 1}),
        ("a", 1, {"a": 3}),
    ]
    assert MistakeFinder(0, Workers(0)).find(result).confusion is None


def test_a_disagreement_counts_what_one_model_alone_gets_right(tmp_path, cli):
    first = write_zero_shot(tmp_path, "first", ["abc", "bac", "cab", "bac", "abc", "cab"])
    second = write_zero_shot(tmp_path, "second", ["abc", "abc", "abc", "abc", "abc", "cab"])
    found = MistakeFinder(2, Workers(0)).disagreement(first, second)
    assert (found.only_first_right, found.only_second_right, found.both_wrong) == (2, 1, 1)
    assert [(each.item.files, is_first) for each, is_first in found.examples] == [
        (["clip2.mp4"], False),
        (["clip3.mp4"], True),
    ]
    assert "Only first is right on 2, and only second on 1." in report(cli, tmp_path)


def test_sound_and_training_overlap_are_stated_and_flagged(tmp_path, cli):
    for model, data, aloud in [("seen", ["Kinetics400"], 0.4), ("fresh", [], 0.7)]:
        options = {"meta": {"training_datasets": data}}
        store(tmp_path, model, {"kinetics400.v": 0.5}, record={}, **options)
        store(tmp_path, model, {"aloud": aloud}, record={"without_audio": "kinetics400.v"}, **options)
    page = report(cli, tmp_path)
    assert "With sound, scores average 5.0 points better. It hurts 1 of 2 models: seen." in page
    assert "may be too high: seen (Kinetics-400)." in page
    assert re.findall(r'(\w+)</a>\s*<span class="flag"[^>]*>trained on', page) == ["seen"]


@pytest.mark.parametrize("chosen", ["shared.v", "shared.va"])
def test_sound_is_worked_out_from_a_chosen_tasks_partner_and_from_no_other_private_task(tmp_path, chosen):
    for name, aloud in [("shared", 0.6), ("secret", 0.9)]:
        store(tmp_path, "m", {f"{name}.v": 0.5}, record={})
        store(tmp_path, "m", {f"{name}.va": aloud}, record={"without_audio": f"{name}.v"})
    page = write_report(read_results(tmp_path), tmp_path / "page.html", tasks=chosen).read_text("utf-8")
    assert "With sound, m averages 10.0 points better." in page
    assert "secret" not in page


@pytest.mark.parametrize("protocol", ["own", "v1"])
def test_the_counts_on_a_page_agree_with_its_scores(tmp_path, protocol):
    labels, files = np.arange(90) % 3, [f"{n}.mp4" for n in range(90)]
    vectors = 1.2 * np.eye(3, 16)[labels] + np.random.default_rng(0).normal(size=(90, 16))
    folder = write_table(tmp_path / "clips", [["file_name", "label"], *zip(files, labels, strict=True)])
    model = write_vectors(tmp_path / "weak.parquet", vectors, file_name=files)
    evaluate(model, folder_tasks(folder, sound=False), protocol=protocol, output=tmp_path, workers=0)
    results = read_results(tmp_path)[0].results
    found = {name.split(".")[1]: MistakeFinder(1, Workers(0)).find(own) for name, own in results.items()}

    classes = [each.score for each in found["classification"].confusion.classes]
    assert np.mean(classes) == pytest.approx(results["clips.classification.v"].score, abs=1e-6)
    assert len({each.score for each in found["pairs"].confusion.classes}) == 2

    (rows,) = read_predictions(predictions_path(results["clips.clustering.v"].path))
    runs = np.transpose([row.detail["clusters"] for row in rows])
    tables = [contingency_matrix([row.expected for row in rows], run) for run in runs]
    misplaced = np.mean([90 - table.max(axis=0).sum() for table in tables])
    assert found["clustering"].wrong == pytest.approx(misplaced, abs=2)


def test_every_class_of_the_style_sheet_is_in_use():
    files = [path for path in Path(mveb_sdk.__file__).parent.rglob("*") if path.suffix in (".html", ".js")]
    markup = " ".join(path.read_text(encoding="utf-8") for path in files)
    markup += " ".join(
        path.read_text(encoding="utf-8") for path in Path(mistakes.__file__).parent.glob("*.py")
    )
    sheet = (Path(mistakes.__file__).parent / "templates/report.css").read_text(encoding="utf-8")
    assert set(re.findall(r"\.([a-z][\w-]*)", sheet)) - set(re.findall(r"[\w-]+", markup)) == set()
