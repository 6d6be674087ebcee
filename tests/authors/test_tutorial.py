"""The guide to adapters runs, and the reference has all that an adapter needs."""

import ast
import json
import re
import zipfile

import pytest

from mveb_sdk.testing.conformance import PURPOSES, check_model
from support.environments import ROOT
from support.manual import blocks, page
from support.reference_pages import public_names

GUIDE = page("guides/write-an-adapter.md")


@pytest.mark.slow
def test_the_tutorial_goes_from_an_empty_folder_to_a_wheel(workshop, tmp_path):
    steps = [f"cat > {path} <<'END'\n{code}END\n" if path else code for _, path, code in blocks(GUIDE)]
    workshop.run("".join(steps), cwd=tmp_path)

    package = tmp_path / "mveb-adapter-colours"
    (result,) = (package / "out" / "results").rglob("starter.zero-shot.v.json")
    score = json.loads(result.read_text("utf-8"))["scores"]["test"][0]["main_score"]
    assert f"scores {100 * score:g} points," in GUIDE
    with zipfile.ZipFile(package / re.search(r"`(dist/.*\.whl)`", GUIDE)[1]) as wheel:
        assert {"mveb_adapter_colours/encoder.py", "mveb_adapter_colours/py.typed"} < set(wheel.namelist())


def test_the_reference_names_every_check():
    names = [rule.name for rules in PURPOSES.values() for rule in rules]
    assert [name for name in names if f"`{name}`" not in check_model.__doc__] == []


def test_our_own_adapters_use_only_what_a_stranger_is_offered():
    used = set()
    for path in ROOT.glob("[ae]*/*/mveb_adapter_*/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                used |= {(node.module or "", alias.name) for alias in node.names}
            elif isinstance(node, ast.Import):
                used |= {(alias.name, "*") for alias in node.names}
    from_the_core = {pair for pair in used if pair[0].partition(".")[0] == "mveb_sdk"}
    assert ("mveb_sdk", "hookimpl") in from_the_core
    assert {f"{module}.{name}" for module, name in from_the_core} - public_names().keys() == set()
