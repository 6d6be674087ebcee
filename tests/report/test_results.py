"""`Results`, the one screen that ends a run, and the costs in it."""

import gc
import inspect
import json
import re
import time
from pathlib import Path

import numpy as np
import pytest

from mveb_sdk import ModelEntry, MvebError, Results, evaluate, evaluate_many, folder_tasks, hookimpl
from mveb_sdk.ranking.audio_gain import audio_gain
from mveb_sdk.ranking.compare import compare
from mveb_sdk.report.page import write_report
from mveb_sdk.results.record import Cost
from support.colours import Perfect, write_classes
from support.folders import write_table
from support.scored import write_scores
from support.toy import Toy

CLIPS = np.arange(200)


class Timed(Perfect):
    """Takes 20 ms a clip, and 30 ms a batch of texts."""

    def __init__(self, spec=Perfect.spec, options=None):
        super().__init__()
        self.spec = spec

    def encode_video(self, clips, context):
        time.sleep(0.02 * len(clips))
        return super().encode_video(clips, context)

    def encode_text(self, texts, context):
        time.sleep(0.03)
        return super().encode_text(texts, context)


@pytest.fixture
def clips(tmp_path, monkeypatch, toy_trace, plugins):
    class Plugin:
        @hookimpl
        def mveb_models(self):
            return [ModelEntry(Perfect.spec.replace(revision="1", fixed_frames=True), Timed, is_pinned=True)]

    plugins.add(Plugin(), "colours")
    monkeypatch.chdir(tmp_path)
    names = write_classes(tmp_path / "clips", each=6)
    rows = [(name, colour, "ab"[n % 2]) for n, (name, colour) in enumerate(names)]
    return write_table(tmp_path / "clips", [["file_name", "label", "camera"], *rows])


def test_the_notebook_runs_with_imports_from_the_package_alone(clips):
    notebook = json.loads((Path(__file__).parents[2] / "examples/choose_a_model.ipynb").read_text("utf-8"))
    first, *cells = ("".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code")
    assert re.findall(r"(?:from|^import) (\S+)", "\n".join([first, *cells]), re.M) == ["mveb_sdk"]
    names, shown = {}, []
    exec(first, names)
    names["MODELS"] = ["toy/hashes", "lab/colour"]
    for cell in cells:
        statements, _, last = cell.rpartition("\n")
        exec(statements, names)
        shown.append(eval(last, names))
    results, scores, costs, sliced, compared, report = shown
    assert "Choose colour" in results._repr_html_()
    assert list(scores)[:7] == ["model", "task", "metric", "score", "low", "high", "baseline"]
    assert scores.baseline.notna().all()
    assert sorted(costs.model) == ["lab/colour", "toy/hashes"]
    assert (len(sliced), set(compared.gate)) == (2 * len(scores), {"passed"})
    assert "data:image/jpeg" in report.read_text("utf-8")


def test_runs_in_memory_give_what_their_files_give(clips):
    runs = evaluate_many([Perfect(), Toy()], folder_tasks(clips), output="out", workers=0)
    in_memory, on_disk = Results(runs), Results.load("out")
    for view in ("scores", "leaderboard", "verdicts", "costs"):
        assert getattr(in_memory, view)().equals(getattr(on_disk, view)()), view
    assert repr(in_memory) == "<Results: 2 runs of lab/colour, toy/hashes on 4 tasks>"
    assert in_memory.compare(*runs).equals(on_disk.compare("colour", "hashes"))
    assert {task.better for task in compare(*runs).tasks} - {None} == {"a"}
    folder = in_memory.runs[0].folder
    del in_memory
    gc.collect()
    assert not folder.exists()


def documented_columns(method, given=()):
    """The columns that a method's docstring lists for a call with the optional arguments `given`."""
    columns = []
    for names, condition, argument in re.findall(
        r"^ +- (`.*?`)(?: \(only (with|without) `(\w+)`\))?:", inspect.getdoc(method), re.MULTILINE
    ):
        if not condition or (condition == "with") == (argument in given):
            columns += re.findall("`(.*?)`", names.replace("<by>", "camera"))
    return columns


def test_the_documented_columns_are_the_real_ones(clips):
    tasks = [task for task in folder_tasks(clips) if task.family == "zero_shot"]
    results = Results(evaluate_many([Perfect(), Toy()], tasks, workers=0))
    calls = {name: [{}] for name in ("leaderboard", "estimates", "verdicts", "costs")}
    calls["scores"] = [{}, {"by": "camera"}]
    pair = {"a": "colour", "b": "hashes"}
    calls["compare"] = [pair, pair | {"by": "camera"}, pair | {"margin": 2}]
    for name, all_arguments in calls.items():
        for arguments in all_arguments:
            method = getattr(results, name)
            assert list(method(**arguments)) == documented_columns(method, arguments), (name, arguments)

    table = results.by_task()
    assert (table.index.name, table.columns.names) == ("model", ["task", "metric", None])
    assert list(table.columns.unique(2)) == documented_columns(Results.by_task)

    methods = inspect.getmembers(Results, inspect.isfunction)
    with_frames = {name for name, method in methods if method.__annotations__.get("return") == "DataFrame"}
    assert with_frames == {*calls, "by_task"}


@pytest.mark.parametrize(
    "call",
    [
        lambda _: Results("out"),
        lambda _: Results([{"task": 1}]),
        lambda _: Results(None),
        lambda _: Results([]),
        lambda _: Results.load(),
        lambda _: Results.load(["out"]),
        lambda results: Results(results.runs, tasks=3),
        lambda results: results.scores(by=["camera"]),
        lambda results: results.scores(by="camera"),
        lambda results: results.compare("a", None),
        lambda results: results.compare("a", "b"),
        lambda results: results.compare("a", "a", margin="2"),
        lambda results: results.report("page.pdf"),
        lambda results: results.report(mistakes=-1),
        lambda results: results.report(3),
        lambda results: results.report(None),
        lambda results: results.report(by=3),
        lambda results: results.report(show_outside="perhaps"),
        lambda results: results.run(3),
        lambda results: results.table(all_steps="perhaps"),
        lambda results: results.card(model=3),
        lambda results: audio_gain(results),
        lambda _: write_report([], "page.html"),
        lambda results: write_report(results, "page.html"),
        lambda results: write_report(results.runs, 3),
        lambda results: write_report(results.runs, "out"),
        lambda results: write_report(results.runs, "page.html", tasks=3),
        lambda results: write_report(results.runs, "page.html", benchmark=3),
        lambda results: write_report(results.runs, "page.html", mistakes=-1),
    ],
)
def test_a_wrong_argument_gets_our_own_error(tmp_path, monkeypatch, call):
    monkeypatch.chdir(tmp_path)
    write_scores(tmp_path / "out", "lab/a", "clips.one", CLIPS < 100)
    results = Results.load("out")
    with pytest.raises(MvebError):
        call(results)


@pytest.mark.parametrize(
    ("right", "advice"),
    [
        ({"a": (180, 180), "b": (100, 179)}, "Choose a: it is the only model that is never clearly beaten."),
        (
            {"a": (180, 180), "bb": (179, 179), "ccc": (90, 180)},
            "Choose bb: a and bb are never clearly beaten, "
            "and it is the fastest, at 2.0 clips a second against 1.0.",
        ),
        (
            {"a": (180, 100), "b": (100, 180)},
            "Every model is clearly beaten somewhere. Choose a for Classification; and b for Zero-shot.",
        ),
        (
            {"a": (180,), "b": (179, 100)},
            "Do not choose yet. Evaluate a on Zero-shot: it failed there, or was not run.",
        ),
        (
            {"a": (20, 21), "b": (19, 20)},
            "No model is clearly above the baseline in any use, so there is none to choose.",
        ),
    ],
)
def test_the_advice(tmp_path, right, advice):
    for model, counts in right.items():
        for family, count in zip(("classification", "zero_shot"), counts, strict=False):
            cost = Cost(hardware="an abacus", clip_seconds=1 / len(model))
            options = {"family": family, "chance": {"accuracy": 0.1}, "cost": cost}
            write_scores(tmp_path, f"lab/{model}", f"clips.{family}", count > CLIPS, **options)
    assert Results.load(tmp_path).advice == advice


def test_speed_does_not_decide_while_the_faster_model_is_far_behind(tmp_path):
    for model, right in {"a": CLIPS < 120, "bb": len(CLIPS) - 104 <= CLIPS}.items():
        cost = Cost(hardware="an abacus", clip_seconds=1 / len(model))
        write_scores(tmp_path, f"lab/{model}", "clips.one", right, chance={"accuracy": 0.1}, cost=cost)
    advice = Results.load(tmp_path).advice
    assert "do not choose by speed yet: bb trails a by 8.0 points" in advice
    assert "more clips would show it" in advice


def test_a_run_ends_with_every_comparable_result_in_its_folder(clips, cli):
    command = ["evaluate", "--data", clips, "--workers", 0, "--protocol", "v1"]
    cli(*command, "--model", "toy/other")
    code, printed, _ = cli(*command, "--model", "toy/hashes", "--model", "lab/colour")
    lines = printed.splitlines()
    assert (code, lines[0].split()) == (0, ["Metric", "colour", "hashes", "other", "Baseline"])
    assert len(lines) < 20
    assert printed.count("protocol=v1") == 1
    assert lines[-1].startswith("Choose colour")
    assert "It leads" in cli(*command, "--model", "lab/colour", "--details")[1]


def test_an_option_that_one_model_cannot_take_costs_the_others_nothing(clips, cli):
    command = ["evaluate", "--data", clips, "--workers", 0, "--frames", 1, "--model", "lab/colour", "--json"]
    assert [cli(*command, *more)[0] for more in ([], ["--dry-run"])] == [2, 2]
    planned = json.loads(cli(*command, "--model", "toy/hashes", "--dry-run")[1])
    assert {row["model"] for row in planned if "fixed frame count" in (row["skipped"] or "")} == {
        "lab/colour"
    }
    code, printed, messages = cli(*command, "--model", "toy/hashes")
    refused, other = json.loads(printed)
    assert (code, refused["scores"], len(other["scores"])) == (0, {}, 4)
    assert "Left out: lab/colour has a fixed frame count" in messages


def test_an_encoding_counts_once_and_a_cached_one_as_when_it_was_new(clips, cli):
    cold, warm = (
        evaluate("lab/colour", folder_tasks(clips), output="out", workers=0, cache_dir="cache") for _ in "12"
    )
    (cost,) = Results(cold).costs().to_dict("records")
    assert (warm.encoded, Results(warm).costs().to_dict("records")) == ({}, [cost])
    assert (cost["clips_a_second"] <= 50, cost["query_seconds"] >= 0.03, cost["bytes_a_clip"]) == (
        True,
        True,
        12,
    )
    # All four tasks hold the clips, and zero-shot also holds the texts.
    zero_shot = cold.results["clips.zero-shot.v"].record.cost
    assert cost["encoding_seconds"] == pytest.approx(
        zero_shot.inputs["video"] / cost["clips_a_second"] + zero_shot.encodings["text"]
    )
    (point,) = json.loads(cli("analyze", "pareto", "out", "--cost", "time", "--json")[1])
    assert point["seconds"] == cost["encoding_seconds"]
    assert cost["hardware"] in point["timed_by"]


def test_a_sweep_of_frames_ends_in_a_sentence(clips, cli):
    printed = cli("evaluate", "--data", clips, "--workers", 0, "--model", "toy/hashes", "--frames", "1,4")[1]
    assert re.search(r"^hashes: num_frames=1 .*\(95%: ", printed, re.M)
