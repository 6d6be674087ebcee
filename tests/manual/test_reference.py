"""Every public name is described where it is defined, truthfully, and its examples run."""

import ast
import doctest
import inspect
import re
import typing
from functools import cache
from pathlib import Path

import griffe
import pytest

import mveb_sdk
import mveb_sdk.testing
from mveb_sdk import Definition, ModelEntry, evaluate, folder_tasks, hookimpl
from support.colours import Perfect, write_classes
from support.environments import ROOT, working_tree_files
from support.manual import page
from support.reference_pages import (
    described_in,
    is_property,
    options_of,
    parameters_of,
    public_names,
    sections_of,
)

NAMES = public_names()


def is_code(value):
    return inspect.isclass(value) or inspect.isroutine(value) or is_property(value)


CODE = {name: value for name, value in NAMES.items() if is_code(value)}


def faults_of(value):
    """What a docstring lacks, and what it describes that does not exist."""
    sections = sections_of(value)
    summary = sections.get("text", "")
    # A dataclass without a docstring is given its signature as one.
    if not summary or (
        inspect.isclass(value) and (not value.__doc__ or summary.startswith(f"{value.__name__}("))
    ):
        return ["no description"]
    if is_property(value):
        return []
    parameters, options = parameters_of(value), options_of(value)
    if value is Definition:  # its fields are the keys of a task file
        return [f"{key} is not in tables.md" for key in parameters if f"`{key}`" not in page("tables.md")]
    shared = described_in(evaluate) | described_in(folder_tasks)
    described = {name for owner in getattr(value, "__mro__", [value]) for name in described_in(owner)}
    faults = [f"{name} is not described" for name in parameters if name not in described]
    faults += [f"the option {name} is not described" for name in options if name not in described | shared]
    taken = described_in(value, ("parameters", "other parameters"))
    faults += [f"there is no parameter {name}" for name in sorted(taken - {*parameters, *options})]
    returns = inspect.isroutine(value) and inspect.signature(value).return_annotation not in (None, "None")
    if returns and not (
        {"returns", "yields"} & sections.keys() or summary.startswith(("Return", "Yield", "Say"))
    ):
        faults.append("its result is not described")
    return faults


def test_the_check_finds_each_kind_of_fault():
    def function(clip, size) -> int:
        """Shrink a clip.

        Parameters
        ----------
        clip
            The clip.
        width
            Its new width.
        """

    function.__module__ = "mveb_sdk.made_up"
    assert faults_of(function) == [
        "size is not described",
        "there is no parameter width",
        "its result is not described",
    ]
    assert faults_of(lambda: None) == ["no description"]


@pytest.mark.parametrize("package", [mveb_sdk, mveb_sdk.testing])
def test_the_reference_has_every_exported_name(package):
    assert [name for name in package.__all__ if f"{package.__name__}.{name}" not in NAMES] == []


@pytest.mark.parametrize("name", CODE)
def test_a_public_name_is_described(name):
    assert faults_of(CODE[name]) == []


@cache
def source():
    return griffe.load("mveb_sdk", search_paths=[ROOT])


@pytest.mark.parametrize("name", sorted(NAMES.keys() - CODE.keys()))
def test_a_public_constant_is_described(name):
    assert source()[name.partition(".")[2]].docstring


def calls_in_prose():
    """Each call of a public function or class that a page shows within a sentence, with its callables."""
    by_name = {}
    for name, value in CODE.items():
        if not is_property(value) and not typing.is_typeddict(value):
            by_name.setdefault(name.rpartition(".")[2], []).append(value)
    for path in (name for name in working_tree_files() if name.suffix == ".md" and name.stem != "CHANGELOG"):
        text = (ROOT / path).read_text(encoding="utf-8")
        for name, arguments in re.findall(r"`(?:\w+\.)?(\w+)\(([^`]*)\)`", text):
            if name in by_name:
                yield path, f"{name}({arguments})", by_name[name]


def fits(written, function):
    """Whether a call has real keywords. An argument that is a bare name must be the parameter's name."""
    call = ast.parse(re.sub(r"=(?=[,)])", "=...", written.replace("…", "..."))).body[0].value
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        return True
    parameters = parameters_of(function)
    keywords = {keyword.arg for keyword in call.keywords if keyword.arg}
    names = [argument.id if isinstance(argument, ast.Name) else None for argument in call.args]
    return (
        keywords <= {*parameters, *options_of(function)}
        and len(names) <= len(parameters)
        and all(name in (None, parameter) for name, parameter in zip(names, parameters, strict=False))
    )


def test_a_documented_signature_is_the_real_one():
    calls = list(calls_in_prose())
    assert len(calls) > 10
    assert [
        (path, call) for path, call, functions in calls if not any(fits(call, each) for each in functions)
    ] == []
    assert not fits("search(models, folder)", mveb_sdk.search)
    assert not fits("search(models, limit=)", mveb_sdk.search)


@pytest.fixture
def readers_folder(tmp_path, monkeypatch, plugins):
    """What the reference's first page says that the examples take for granted."""

    class Plugin:
        @hookimpl
        def mveb_models(self):
            yield ModelEntry(Perfect.spec.replace(name="org/model"), load)

    def load(spec, options):
        encoder = Perfect()
        encoder.spec = spec
        return encoder

    monkeypatch.chdir(tmp_path)
    plugins.add(Plugin(), "examples")
    write_classes(Path("clips"), each=6)


@pytest.mark.parametrize("name", [name for name, value in CODE.items() if ">>>" in (value.__doc__ or "")])
def test_an_example_runs(name, readers_folder):
    example = doctest.DocTestParser().get_doctest(CODE[name].__doc__, {"__name__": "example"}, name, None, 0)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(example, out=report.append).failed == 0, "".join(report)


def test_the_checks_take_a_model_that_is_not_loaded(readers_folder):
    outcomes = mveb_sdk.testing.check_model(mveb_sdk.get_model("org/model"), device="cpu")
    assert "shape[video]" in {outcome.name for outcome in outcomes if not outcome.failed}
