"""Result and prediction files: their layout, and what faults leave of them."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from mveb_sdk.data.item import Item
from mveb_sdk.errors import StorageError
from mveb_sdk.families.problem import Prediction, Scored
from mveb_sdk.media.source import Source
from mveb_sdk.results.layout import experiment_name, task_file
from mveb_sdk.results.predictions import predictions_path, read_predictions
from mveb_sdk.results.reading import read_record, read_results
from mveb_sdk.results.record import RECORD_KEY
from mveb_sdk.results.writing import write_result
from support import problems


def result(score=0.5, **changes):
    rows = [Prediction(str(n), problems.clip(n), "a", "b", score) for n in range(3)]
    return problems.task_result(Scored({"ndcg_at_10": score}, rows), **changes)


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


def settings_lines(folder):
    return [json.loads(line) for line in (folder / "run_settings.jsonl").read_text("utf-8").splitlines()]


def test_the_layout(tmp_path):
    spec = problems.SPEC.replace(name="my lab/toy", revision=None)
    default = write_result(tmp_path, result(spec=spec))
    experiment = write_result(tmp_path, result(spec=spec, experiment={"num_frames": 8, "fps": None}))

    run = "my_lab__toy/no_revision_available"
    folders = [run, f"{run}/experiments/fps_None__num_frames_8"]
    names = ["Toy.json", "model_meta.json", "run_settings.jsonl"]
    assert contents(tmp_path / "results").keys() == {
        f"{folder}/{name}" for folder in folders for name in names
    }
    assert [predictions_path(path) for path in (default, experiment)] == [
        tmp_path / "predictions" / folder / "Toy.jsonl" for folder in folders
    ]


@pytest.mark.parametrize("kind", problems.one_of_each_kind())
def test_every_kind_of_result_is_strict_json_and_comes_back(tmp_path, kind):
    problem, family, main_score = problems.one_of_each_kind()[kind]
    scored = problem.score(problems.random_vectors(problem), "cosine", main_score)
    part = replace(scored, predictions=scored.predictions[:5])
    written = problems.task_result(scored, part, family=family, main_score=main_score)
    path = write_result(tmp_path, written)

    stored = json.loads(path.read_text("utf-8"), parse_constant=pytest.fail)
    assert [entry["main_score"] for entry in stored["scores"]["test"]] == [round(written.main_score, 6)] * 2
    assert read_record(stored[RECORD_KEY], written.task, path) == written.record
    assert read_predictions(predictions_path(path)) == [scored.predictions, part.predictions]
    assert settings_lines(path.parent)[0]["subsets"] == ["default", "subset 1"]


def test_a_prediction_keeps_any_text_and_its_media_can_be_opened_from_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pack").write_bytes(b"0123456789")
    item = Item(
        text="a\nb\u2028 動画 \udcff", audio=Source(Path("pack"), "row 1", offset=2, size=3, digest="ab")
    )
    scored = Scored({"ndcg_at_10": 1.0}, [Prediction("0", item, Item(text=""), "", 1.0)])
    path = predictions_path(write_result(Path("out"), problems.task_result(scored)))

    monkeypatch.chdir("out")
    ((row,),) = read_predictions(path)
    assert (row.item.text, row.expected, row.predicted) == (item.text, Item(text=""), "")
    with row.item.audio.open() as file:
        assert file.read() == b"234"


AWKWARD_NAMES = [
    "..", ".", "../../../../up", "/absolute", "..\\..\\up", "C:x", "a\0b", "a\nb", ".hidden", "\udcff",
    "動" * 150, "x" * 300, "x" * 301, "a/b", "a_b", "a:b", "model_meta", "Model_Meta", "experiments",
    "results",
]  # fmt: skip


@pytest.mark.parametrize("name", AWKWARD_NAMES, ids=lambda name: ascii(name[:20]))
def test_no_name_leaves_its_place_in_the_output_folder(tmp_path, name):
    output = tmp_path / "a" / "b" / "c" / "d" / "out"
    spelled = name.replace("\udcff", "?")  # a spec refuses what is no text
    spec = problems.SPEC.replace(name=spelled, revision=spelled)
    for experiment, depth in (({}, 4), ({name: name}, 6)):
        path = write_result(output, result(task=name, spec=spec, experiment=experiment))
        assert len(Path(os.path.normpath(path)).relative_to(output).parts) == depth
        assert path.parents[depth - 1].samefile(output)
        assert json.loads(path.read_text("utf-8"))["task_name"] == name
        assert json.loads(path.with_name("model_meta.json").read_text("utf-8"))["name"] == spelled
        assert predictions_path(path).is_relative_to(output / "predictions")
        assert len(read_predictions(predictions_path(path))[0]) == 3
    assert contents(tmp_path).keys() == {f"a/b/c/d/out/{name}" for name in contents(output)}


def test_each_task_has_a_file_of_its_own():
    files = [task_file(name).casefold() for name in ["", *AWKWARD_NAMES]]
    assert len({*files, "model_meta.json"}) == len(files) + 1
    assert task_file("my clips (2).zero-shot.v") == "my clips (2).zero-shot.v.json"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"spec": problems.SPEC.replace(name="a/b c")}, {"spec": problems.SPEC.replace(name="a/b_c")}),
        ({"experiment": {"checkpoint": "runs/1"}}, {"experiment": {"checkpoint": "runs_1"}}),
        (
            {"spec": problems.SPEC.replace(adapted_from="a")},
            {"spec": problems.SPEC.replace(adapted_from="b")},
        ),
        ({"task": "a:b"}, {"task": task_file("a:b").removesuffix(".json")}),
    ],
)
def test_a_run_never_replaces_another_whose_name_gives_the_same_path(tmp_path, first, second):
    write_result(tmp_path, result(**first))
    before = contents(tmp_path)
    with pytest.raises(StorageError, match="holds the"):
        write_result(tmp_path, result(**second))
    assert contents(tmp_path) == before


def test_long_or_nested_settings_are_hashed():
    assert experiment_name({"sizes": [1, 2], "a": "x/y"}) == "a_x_y__sizes_[1,2]"
    assert len({experiment_name({"a": value}) for value in ({"k": 1}, {"k": 2}, "x" * 300, "x" * 301)}) == 4
    assert len(experiment_name({"a": {"k": 1}})) == len("exp_") + 16


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    results = [result(score=n / 100, task=f"task {n % 12}") for n in range(36)]
    with ThreadPoolExecutor(6) as pool:
        paths = set(pool.map(lambda each: write_result(tmp_path, each), results))

    assert sorted(line["task"] for line in settings_lines(min(paths).parent)) == sorted(p.stem for p in paths)
    assert len(contents(tmp_path / "results")) == 12 + 2
    for path in paths:
        score = json.loads(path.read_text("utf-8"))["scores"]["test"][0]["main_score"]
        assert read_predictions(predictions_path(path))[0][0].score == score


@pytest.mark.parametrize("files_that_fit", range(4))
def test_a_full_disk_leaves_the_old_files_whole(tmp_path, monkeypatch, files_that_fit):
    write_result(tmp_path, result())
    before, room = contents(tmp_path), iter(range(files_that_fit))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(StorageError, match=r"Cannot write .*[/\\]\w+\.jsonl?: No space left"):
        write_result(tmp_path, result(score=0.9, batch_size=2))
    assert contents(tmp_path) == before


def test_an_output_that_is_a_file_is_a_storage_error(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(StorageError, match="Cannot write"):
        write_result(tmp_path / "out", result())


def test_half_written_files_do_no_harm(tmp_path):
    folder = write_result(tmp_path, result(task="Kept")).parent
    for name in ("model_meta.json", "Toy.json", "Neighbour.json"):
        (folder / name).write_bytes(b'{"name": "lab/t\xc3')
    with (folder / "run_settings.jsonl").open("a") as file:
        file.write('{"task": "Toy", "split": "test", "subset": "default"}\n{"task": "Nei')
    write_result(tmp_path, result())

    assert [line["task"] for line in settings_lines(folder)] == ["Kept", "Toy"]
    (run,) = read_results(tmp_path)
    assert (run.meta.name, sorted(run.results)) == ("lab/toy", ["Kept", "Toy"])


def test_predictions_of_another_run_are_refused_but_reformatting_is_not(tmp_path):
    path, other = write_result(tmp_path / "a", result()), write_result(tmp_path / "b", result(score=0.9))
    path.write_text(
        json.dumps(json.loads(path.read_text("utf-8")), sort_keys=True, indent="\t"), newline="\r\n"
    )
    assert read_predictions(predictions_path(path))
    shutil.copy(other, path)
    with pytest.raises(StorageError, match="from another run"):
        read_predictions(predictions_path(path))


@pytest.mark.parametrize("lines", [0, 1, 3])
def test_predictions_cut_short_are_refused(tmp_path, lines):
    path = predictions_path(write_result(tmp_path, result()))
    path.write_text("".join(path.read_text("utf-8").splitlines(keepends=True)[:lines]))
    with pytest.raises(StorageError, match="damaged"):
        read_predictions(path)


def test_a_newer_format_is_neither_read_nor_replaced(tmp_path):
    path = write_result(tmp_path, result(format=99))
    with pytest.raises(StorageError, match=r"format 99\. Upgrade"):
        write_result(tmp_path, result())
    predictions_path(path).write_text('{"format": 99}\n')
    with pytest.raises(StorageError, match=r"format 99\. Upgrade"):
        read_predictions(predictions_path(path))
