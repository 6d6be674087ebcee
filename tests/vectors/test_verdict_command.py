"""The command that a search page gives for the verdict."""

from pathlib import Path

import pytest
import typer

from mveb_sdk import SearchOptions
from mveb_sdk.archive.command import verdict_command
from mveb_sdk.cli.main import build_app
from mveb_sdk.runner.settings import Settings
from support.colours import Backwards, Perfect, write_classes
from support.folders import write_table
from support.platforms import words_of


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_evaluate_takes_every_option_of_a_search(tmp_path):
    options = {
        "checkpoint": "lab/tuned", "display_aspect": True, "decoder": "decord", "device": "cpu",
        "dtype": "float16", "batch_size": 2, "workers": 0, "decode_timeout": 1.5, "cache": False,
        "cache_dir": "./my cache", "cache_limit_gb": 1.0, "fingerprint": "-1", "trust_remote_code": True,
        "fast": True, "center": False, "dimensions": 64, "precision": "int8",
    }  # fmt: skip
    assert options.keys() == SearchOptions.__annotations__.keys() - {"progress"}
    command = verdict_command(["lab/one"], "clips", True, Settings(**options, progress=True))
    evaluate = typer.main.get_command(build_app()).commands["evaluate"]
    parsed = evaluate.make_context("evaluate", words_of(command)[2:]).params
    as_parsed = options | {"checkpoint": ["lab/tuned"], "cache_dir": Path("my cache")}
    as_parsed |= {"dimensions": ["64"], "precision": ["int8"]}
    assert {name: parsed[name] for name in options} == as_parsed
    assert parsed["sound"] is True


def test_only_absolute_paths_are_rewritten(tmp_path):
    kept = ["lab/one", "mteb:lab/one", "toys.py:Toy", "http://localhost:8000/v1?model=a&frames=2"]
    rewritten = {
        f"{tmp_path}/lab/one": "./lab/one",
        f"mteb:{tmp_path}/weights": "mteb:./weights",
        f"{tmp_path.parent}/toys.py:Toy": "../toys.py:Toy",
    }
    words = words_of(verdict_command([*kept, *rewritten], tmp_path / "clips", None, Settings()))
    assert words[2:8] == ["--data", "./clips", "--metadata", "judgements.csv", "--output", "judged"]
    assert words[9::2] == [*kept, *rewritten.values()]


def test_models_that_are_objects_get_python_code(tmp_path, capsys):
    names = write_classes(tmp_path / "Ann's")
    queries = [f"{word} {colour}" for word in ("a", "the", "some") for colour in ("red", "green", "blue")]
    rows = [[query, name, int(colour in query)] for query in queries for name, colour in names]
    write_table(tmp_path, [["query", "file_name", "relevance"], *rows], "judgements.csv")
    models = [Perfect(), Backwards()]
    exec(verdict_command(models, "Ann's", False, Settings(workers=0)), {"models": models})
    assert "Choose colour" in capsys.readouterr().out
