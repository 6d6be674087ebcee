"""A type checker accepts the calls that work, and a wrong argument gets an `MvebError`."""

import subprocess
import sys
from pathlib import Path

import pytest

import mveb_sdk
from mveb_sdk import MvebError, Parts, Sampling, UsageError, evaluate, folder_tasks
from mveb_sdk.ranking.compare import compare
from mveb_sdk.ranking.item_intervals import score_interval
from mveb_sdk.ranking.pareto import pareto
from mveb_sdk.ranking.score_table import score_table
from mveb_sdk.results.predictions import predictions_path, read_predictions
from support.colours import Perfect, write_classes
from support.environments import ROOT
from support.reference_pages import options_of, parameters_of

# In strict mode, an ignore that is not needed is an error too.
PROGRAM = """
from mveb_sdk import Context, EvaluateOptions, Evaluator, evaluate, evaluate_many, export_vectors
from mveb_sdk import get_model, load_model, search

load_model("a/b").encode_text(["a dog"], Context()).shape
options: EvaluateOptions = {"limit": 8}
evaluate(load_model("a/b"), "starter", **options)
evaluate_many(["a/b"], "starter", dimensions=[8, 16], checkpoint=["one", "two"])
search(get_model("a/b"), "clips", "a dog", dimensions=8).hits[0].file_name

search("a/b", "clips", limit=8)  # type: ignore[call-arg]
search("a/b", "clips", dimensions=[8, 16])  # type: ignore[arg-type]
export_vectors("a/b", "clips", "a.parquet", output="out")  # type: ignore[call-arg]
evaluate("a/b", "starter", frames=[1, 2])  # type: ignore[arg-type]
evaluate("a/b", "starter", dimensions=8)  # type: ignore[call-arg]
Evaluator("starter", step=1)  # type: ignore[call-arg]
"""


@pytest.mark.slow
def test_a_type_checker_accepts_what_works_and_no_more(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", tmp_path / "program.py"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def right_calls():
    """The arguments of a call that works, by function."""
    running = {"workers": 0, "cache": False}
    return {
        "evaluate": {"model": Perfect(), "tasks": folder_tasks("clips")[:1], **running},
        "evaluate_many": {"models": [Perfect()], "tasks": folder_tasks("clips")[:1], **running},
        "Evaluator": {"tasks": folder_tasks("clips")[:1]},
        "search": {"models": Perfect(), "data": "clips", "queries": "red", **running},
        "export_vectors": {"model": Perfect(), "data": "clips", "path": "a.parquet", **running},
        "folder_tasks": {"path": "clips"},
        "table_tasks": {"rows": [{"file_name": "red/0.mp4", "caption": "red"}], "root": "clips"},
        "get_model": {"name": "microsoft/xclip-base-patch32"},
        "get_benchmark": {"name": "starter"},
        "read_task_file": {},
        "embed": {"encoder": Perfect(), "items": [Parts(text="red")]},
        "read_video": {"path": "clips/red/0.mp4"},
        "read_audio": {"path": "clips/red/0.mp4"},
        "sample_indices": {"sampling": Sampling(fps=1), "total_frames": 10, "end_time": 2},
    }


@pytest.fixture
def clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classes(Path("clips"))


@pytest.mark.parametrize("wrong", [object(), -1.5, [[1]], {"a": 1}], ids=["object", "number", "list", "dict"])
def test_no_argument_of_a_wrong_type_ends_in_another_error(clips, wrong):
    others = []
    for name, arguments in right_calls().items():
        function = getattr(mveb_sdk, name)
        for parameter in {*parameters_of(function), *options_of(function)} - {"options"}:
            try:
                function(**arguments | {parameter: wrong})
            except MvebError:
                pass
            except Exception as error:
                others.append(f"{name}({parameter}): {error!r:.60}")
    assert not others, "\n".join(sorted(others))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"frames": [1, 2]}, "pass them to evaluate_many"),
        ({"frames": 0}, "`frames` cannot be 0"),
        ({"worker": 1}, "Did you mean 'workers'"),
        ({"dry_run": True}, "`evaluate` takes: audio_seconds, "),
    ],
)
def test_a_wrong_option_is_named_with_its_remedy(options, words):
    with pytest.raises(UsageError, match=words):
        evaluate(Perfect(), "starter", **options)


@pytest.mark.parametrize(
    "items", [[], ["red"], [Parts()], [Parts(text="red"), Parts(text="red", video="a")], [Parts(audio="a")]]
)
def test_embed_refuses_what_is_no_batch_for_the_encoder(items):
    with pytest.raises(UsageError):
        mveb_sdk.embed(Perfect(), items)


def test_the_steps_of_results_refuse_what_they_would_misread(clips):
    run = evaluate(Perfect(), folder_tasks("clips")[:1], output="out", workers=0)
    (result,), (file,) = run.results.values(), run.files.values()
    for call, words in [
        (lambda: pareto(mveb_sdk.Results(run).table(), "params"), "`cost` cannot be"),
        (lambda: compare(run, run, steps=(0, 1)), "`steps` picks runs from folders"),
        (lambda: score_interval(result), "Give a stored result"),
        (lambda: score_table([run]), "Give a list of stored runs"),
    ]:
        with pytest.raises(UsageError, match=words):
            call()
    assert len(read_predictions(str(predictions_path(str(file))))[0]) == 9
