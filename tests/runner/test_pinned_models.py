"""A model whose revision and sources decide its vectors need not load for a repeat run."""

import json
import subprocess
import sys

import pytest

from support.toy import install

ENTRY = """
from mveb_sdk import ModelEntry, hookimpl
from support.toy import SPEC
ENTRY = ModelEntry(SPEC.replace(name="lab/pinned"), "pinned.model:Model", is_pinned=True)
mveb_models = hookimpl(lambda: [ENTRY])
"""
MODEL = """
from support.toy import Toy
SIGN = 1
class Model(Toy):
    def encode_text(self, texts, context):
        return SIGN * super().encode_text(texts, context)
"""
PROGRAM = """
import json, sys
{first}
from mveb_sdk import evaluate, folder_tasks
tasks = [task for task in folder_tasks(sys.argv[1], sound=False) if task.name.endswith("t2v")]
run = evaluate("lab/pinned", tasks, workers=0, device="cpu")
print(json.dumps([run.reused, "pinned.model" in sys.modules] ))
"""


@pytest.fixture
def run(toy_trace, toy_folder, tmp_path):
    """In a new process. Gives the vectors reused, and whether the encoder's module was imported."""
    package = tmp_path / "site" / "pinned"
    install(package.parent, "mveb-adapter-pinned", "pinned")
    package.mkdir()
    (package / "__init__.py").write_text(ENTRY)
    (package / "model.py").write_text(MODEL)

    def run(first=""):
        call = [sys.executable, "-B", "-c", PROGRAM.format(first=first), toy_folder]
        return tuple(json.loads(subprocess.check_output(call)))

    return run


def test_a_repeat_run_loads_nothing_until_a_source_changes(run, tmp_path):
    assert [run(), run()] == [(0, True), (48, False)]
    (tmp_path / "site/pinned/config.json").write_text("{}")
    assert run() == (0, True)


def test_a_program_that_alters_it_neither_gets_nor_spoils_the_cached_vectors(run):
    altering = "import pinned.model; pinned.model.SIGN = -1"
    assert [run(altering), run(), run(altering), run()] == [(0, True), (0, True), (48, True), (48, False)]


def test_looking_up_an_official_model_leaves_nothing_that_slows_open():
    program = """
import sys
from importlib import metadata
official = [point for point in metadata.entry_points(group="mveb_sdk") if "video_text" in point.module]
metadata.entry_points = lambda group: official
sys.addaudithook = sys.exit
from mveb_sdk import get_model
print(get_model("microsoft/xclip-base-patch32").entry.is_pinned, sys.getprofile())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True None\n"
