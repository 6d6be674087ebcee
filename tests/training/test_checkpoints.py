"""Checkpoints evaluated after the fact, and what rankings and reports make of steps."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from mveb_sdk import Evaluator, ModelEntry, MvebError, evaluate, evaluate_many, hookimpl
from mveb_sdk.models.saved_steps import saved_step, saved_steps
from mveb_sdk.ranking.curves import step_curves
from mveb_sdk.results.reading import read_results
from support.toy import retrieval
from support.wandering import BEST_STEP, NOISE, Wandering

MODEL = Wandering.spec.name


def save(folder, noise=1.0):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text("{}")
    save_file({"noise": torch.tensor(noise)}, folder / "model.safetensors")
    return folder


@pytest.fixture
def loads(plugins, toy_trace, clips):
    """Registers the model, and lists the folders that it loads."""
    folders, model = [], Wandering(clips)

    def load(spec, options):
        folders.append(Path(options.checkpoint).name)
        model.spec = spec
        path = Path(options.checkpoint)
        model.load_state_dict(load_file(path / "model.safetensors" if path.is_dir() else path))
        return model

    class Plugin:
        @hookimpl
        def mveb_models(self):
            return [ModelEntry(Wandering.spec, load, is_pinned=True)]

    plugins.add(Plugin(), "mveb-adapter-wandering", "1.0")
    return folders


def points(output):
    (curve,) = step_curves(read_results(output)).curves
    return curve.points


@pytest.mark.parametrize("memory", [1e9, 1e5])
def test_a_pattern_gives_the_live_curve_on_one_decode(loads, clips, toy_trace, tmp_path, monkeypatch, memory):
    monkeypatch.setattr("mveb_sdk.runner.evaluate._INPUT_BYTES_KEPT", memory)
    live, steps = Evaluator(task := retrieval(clips), output=tmp_path / "live", workers=0), [5, 10, 100, 2000]
    for step, noise in zip(steps, NOISE, strict=False):
        live(Wandering(clips, noise), step=step)
        save(tmp_path / "run" / f"checkpoint-{step}", noise)

    runs = evaluate_many(
        [MODEL], task, checkpoint=tmp_path / "run/checkpoint-*", output=tmp_path / "out", decoder="tracing",
        workers=0, device="cpu",
    )  # fmt: skip

    assert [(run.spec.name, run.experiment["step"]) for run in runs] == [
        ("local/run", step) for step in steps
    ]
    assert points(tmp_path / "out") == points(tmp_path / "live")
    assert len(toy_trace("decode")) == len(clips)


@pytest.mark.parametrize("cache", [True, False])
def test_what_is_done_is_skipped_unless_weights_or_data_changed(loads, clips, tmp_path, cache):
    def run(task):
        loads.clear()
        options = {"checkpoint": tmp_path / "step_*", "output": tmp_path / "out", "cache": cache}
        return [run.scores for run in evaluate_many([MODEL], task, workers=0, device="cpu", **options)]

    save(tmp_path / "step_1", 5.0), save(tmp_path / "step_2", 3.0)
    first, (file,) = run(retrieval(clips)), tmp_path.glob("out/results/**/step_1/t2v.json")
    written = file.read_bytes()
    save(tmp_path / "step_2", 0.0), save(tmp_path / "step_3", 4.0)

    assert run(retrieval(clips))[:2] == [pytest.approx(first[0], abs=1e-6), {"t2v": 1}]
    assert (loads, file.read_bytes()) == (["step_2", "step_3"], written)
    assert [point.score for point in points(tmp_path / "out")][1] == 1
    assert run(retrieval(clips[:6]))[0] != pytest.approx(first[0], abs=1e-6)


def test_single_files_of_weights_give_the_curve_of_folders(loads, clips, tmp_path, caplog):
    (files := tmp_path / "files").mkdir()
    for step, noise in zip([5, 10, 100], NOISE, strict=False):
        folder = save(tmp_path / "folders" / f"checkpoint-{step}", noise)
        shutil.copy(folder / "model.safetensors", files / f"epoch=0-step={step}.safetensors")
    (files / "epoch=0-step=200.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-1])
    (files / "optimizer.pt").touch()

    for name in ("files", "folders"):
        options = {"checkpoint": tmp_path / name / "*", "output": tmp_path / "out" / name}
        evaluate_many([MODEL], retrieval(clips), workers=0, device="cpu", **options)

    assert points(tmp_path / "out/files") == points(tmp_path / "out/folders")
    assert "step=200.safetensors, which is half written" in caplog.text
    assert "optimizer.pt" in caplog.text


@pytest.mark.parametrize(
    "name", ["checkpoint-{}.pth.tar", "pytorch_model.bin.{}", "step_{}", "iter{}.weights"]
)
def test_a_pattern_knows_weights_by_their_content(tmp_path, caplog, name):
    files = [tmp_path / name.format(step) for step in range(5)]
    torch.save({"noise": torch.ones(99)}, files[0])
    torch.save({"noise": torch.ones(99)}, files[1], _use_new_zipfile_serialization=False)
    save_file({"noise": torch.ones(99)}, files[2])
    files[3].write_bytes(files[0].read_bytes()[:-40])
    files[4].write_text("loss 0.3")
    torch.save({"state": {}}, tmp_path / "pytorch_opt.bin.0")

    assert saved_steps([tmp_path / "*"]) == {str(files[step]): step for step in range(3)}
    assert f"{files[3]}, which is half written" in caplog.text
    assert saved_steps([tmp_path / "*#ema"]) == {f"{files[step]}#ema": step for step in range(3)}


@pytest.mark.parametrize("index", ["[]", "null", '{"weight_map": ["a"]}', '{"weight_map": {"a": 1}}'])
def test_an_index_of_the_wrong_shape_skips_its_step(tmp_path, caplog, index):
    whole, odd = save(tmp_path / "step-1"), save(tmp_path / "step-2")
    (odd / "model.safetensors.index.json").write_text(index)

    assert saved_steps([whole, odd]) == {whole: 1}
    assert "model.safetensors.index.json cannot be read" in caplog.text


def test_a_set_of_weights_is_refused_by_an_adapter_that_does_not_read_it(loads, clips, tmp_path):
    with pytest.raises(MvebError, match=r"never reads options\.weight_set, so #ema would not apply"):
        evaluate_many([MODEL], retrieval(clips), checkpoint=f"{save(tmp_path / 'run')}#ema", workers=0)


def test_evaluate_warns_once_of_a_half_written_checkpoint(loads, clips, tmp_path, caplog):
    save(tmp_path / "run/step-1")
    (save(tmp_path / "run/step-2") / "model.safetensors").write_bytes(b"")

    evaluate(MODEL, retrieval(clips), checkpoint=tmp_path / "run/*", workers=0, device="cpu")

    assert caplog.text.count("half written") == 1


def test_half_written_checkpoints_are_skipped_by_name(tmp_path, caplog):
    whole, cut, headless, bare, shard, zipped, config = (save(tmp_path / f"checkpoint-{n}") for n in range(7))
    (whole / "optimizer.pt").touch()
    weights = (whole / "model.safetensors").read_bytes()
    (cut / "model.safetensors").write_bytes(weights[:-1])
    (headless / "model.safetensors").write_bytes(weights[:20])
    (bare / "model.safetensors").unlink()
    (shard / "model.safetensors.index.json").write_text('{"weight_map": {"a": "model-2-of-2.safetensors"}}')
    torch.save(torch.ones(99), zipped / "head.pt")
    (zipped / "head.pt").write_bytes((zipped / "head.pt").read_bytes()[:-40])
    (config / "config.json").write_text('{"model_')
    save(tmp_path / "tmp-checkpoint-7"), (tmp_path / "checkpoint-8").mkdir()

    assert saved_steps([tmp_path / "*", whole]) == {str(whole): 0}
    assert caplog.text.count("half written") == 8


@pytest.mark.parametrize(
    ("path", "step", "name"),
    [
        ("run/checkpoint-500", 500, "run"),
        ("run/checkpoints/epoch=3-step=0120-loss=0.25", 120, "run"),
        ("run/global_step40/merged", 40, "run-merged"),
        ("run/lr1e-4-iter_20k", 20_000, "run-lr1e-4"),
        ("run/000300", 300, "run"),
        ("run/checkpoints/epoch=1-step=500.ckpt", 500, "run"),
        ("run/300.pt", 300, "run"),
        ("run/300.pth.tar", 300, "run"),
        ("run/pytorch_model.bin.4", 4, "run"),
        ("run/checkpoint-7.pth.tar#state_dict", 7, "run-state_dict"),
        ("run/seed-2", None, "run"),
        ("run/final", None, "run"),
    ],
)
def test_steps_are_read_from_names(path, step, name):
    assert saved_step(path)[:2] == (step, f"local/{name}")


def test_folders_that_a_shell_expanded_and_two_runs_of_one_name(loads, cli, toy_folder, tmp_path):
    folders = [save(tmp_path / run / "run" / f"step-{n}", ord(run) / n) for run in "ab" for n in (1, 2)]
    shutil.copytree(toy_folder, data := tmp_path / "data")
    command = ["evaluate", "--model", MODEL, "--data", data, "--only", "*.clustering.v", "--workers", 0]
    command += ["--output", tmp_path / "out", "--device", "cpu"]

    assert cli(*command, "--checkpoint", *folders)[0] == 0
    assert [len(curve.points) for curve in step_curves(read_results(tmp_path / "out")).curves] == [2, 2]
    assert "belongs to no option" in cli(*command, "stray")[2]
    assert "No folder or file of weights matches" in cli(*command, "--checkpoint", tmp_path / "none-*")[2]


@pytest.fixture(scope="module")
def trained(toy_folder, tmp_path_factory):
    output, clips = tmp_path_factory.mktemp("trained"), sorted(toy_folder.glob("*.mp4"))
    evaluator = Evaluator([retrieval(clips), retrieval(clips[:20], "fewer")], output=output, workers=0)
    for step, noise in {0: 9.0, 2: 1.5, BEST_STEP: 0.1, 4: 9.5}.items():
        evaluator(Wandering(clips, noise), step=step)
    evaluator(Wandering(clips, 2.0))
    return output


def test_the_leaderboard_has_one_row_a_training_run_unless_asked(cli, trained):
    def labels(*options):
        return [row["label"] for row in json.loads(cli("leaderboard", trained, "--json", *options)[1])]

    assert labels() == [f"{MODEL} [step={BEST_STEP}]", MODEL]
    assert len(labels("--all-steps")) == 5


def test_the_curves_mark_the_best_step_and_those_within_noise(cli, trained, tmp_path):
    rows = json.loads(cli("analyze", "steps", trained, "--json", "--plot", tmp_path / "curves.png")[1])
    cli("report", trained, "--mistakes", 0, "--output", page := tmp_path / "report.html")

    assert list(dict.fromkeys(row["task"] for row in rows)) == ["mean of 2 tasks", "fewer", "t2v"]
    assert {(row["step"], row["best"], row["within_noise"]) for row in rows} == {
        (0, False, False), (2, False, True), (BEST_STEP, True, True), (4, False, False),
    }  # fmt: skip
    assert all(row["interval"][0] < row["score"] <= row["interval"][1] for row in rows)
    assert page.read_text("utf-8").count("Step 3 is best, with 100.0. Within noise of it: step 2.") == 3
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_compare_takes_two_steps_and_gives_the_overall_difference(cli, trained):
    found = json.loads(cli("compare", trained, "--steps", "0,3", "--json")[1])

    overall = found["overall"]
    assert overall["difference"] == pytest.approx(sum(task["difference"] for task in found["tasks"]) / 2)
    assert 0 < overall["interval"][0] < overall["difference"] < overall["interval"][1]
    assert "Mean of 2 tasks" in (same := cli("compare", trained, "--steps", "0,4")[1])
    assert same.count("no clear difference") == 3
    assert "Its steps are: 0, 2, 3, 4" in cli("compare", trained, "--steps", "0,7")[2]
    assert "--steps 500,2000" in cli("compare", trained)[2]
