"""What the released manuals show still imports, and is still accepted.

The lists are those of 0.1.0, and only ever grow. What 0.2.0 shows is read from its own pages.
"""

import dataclasses
import inspect
import re
import subprocess
import typing
from importlib import import_module

import pytest
import typer

import mveb_sdk
from mveb_sdk.cli.main import build_app
from mveb_sdk.plugins.hooks import Hooks
from support.environments import ROOT
from support.platforms import needs_git

EXPORTS = {
    "mveb_sdk": """ALL_CONTEXT Clip Context DamagedMediaWarning Evaluator Image LoadOptions MediaError
        ModelEntry ModelSpec MvebError Parts Preprocessor Run Sampling TasksFailedError Vectors Waveform
        embed evaluate evaluate_many folder_tasks hookimpl load_model read_audio read_video""",
    "mveb_sdk.testing": "assert_conforms check_model parametrize_with_checks",
}
HOMES = {
    "adapter_kit.chat": "LastTokenEncoder",
    "adapter_kit.frames": "Normalize Resize encode_by_shape",
    "adapter_kit.lora": "apply_lora lora_base",
    "adapter_kit.media_tokens": "AudiblePreprocessor PatchGrid",
    "adapter_kit.user_text": "UserText",
    "adapter_kit.weights": "checkpoint_file load_preprocessing load_pretrained",
    "media.decoder": "Decoder",
    "ranking.audio_gain": "audio_gain",
    "ranking.compare": "compare",
    "ranking.contamination": "contamination",
    "ranking.directions": "direction_correlation",
    "ranking.frames": "frame_curves",
    "ranking.item_intervals": "score_interval",
    "ranking.leaderboard": "leaderboard",
    "ranking.paradigms": "paradigms",
    "ranking.pareto": "pareto",
    "ranking.score_table": "score_table",
    "ranking.selection": "select_tasks subset_agreement",
    "report.page": "write_report",
    "results.predictions": "predictions_path read_predictions",
    "results.published": "read_published",
    "results.reading": "read_results",
    "tasks.catalogue": "read_task_file",
    "tasks.task": "Benchmark Task",
    "training.lightning": "MvebLightningCallback",
    "training.trainer": "MvebTrainerCallback",
}

RUN_OPTIONS = """output checkpoint trust_remote_code protocol display_aspect decoder dtype limit skip_bad
    device devices batch_size workers decode_timeout cache cache_dir cache_limit_gb"""
PYTHON_OPTIONS = f"{RUN_OPTIONS} seed progress fingerprint distributed"
# The releases refused these for an evaluator too, when it was built or called.
LIVE_OPTIONS = re.sub(r"\b(checkpoint|devices?|dtype|fingerprint)\b", "", PYTHON_OPTIONS)
# The number of arguments that the manual passes by position, and the keywords that it shows.
CALLS = {
    "evaluate": (2, f"{PYTHON_OPTIONS} frames"),
    "evaluate_many": (2, f"{PYTHON_OPTIONS} frames"),
    "Evaluator": (1, f"{LIVE_OPTIONS} prefix input_cache_gb"),
    "Evaluator.__call__": (2, "fingerprint"),
    "Evaluator.run": (2, "fingerprint"),
    "folder_tasks": (1, "columns template metadata answers sound name"),
    "load_model": (2, "device trust_remote_code"),
    "embed": (2, ""),
    "read_video": (2, "fast decoder"),
    "read_audio": (1, "sample_rate max_seconds"),
    "Sampling": (
        0,
        "num_frames fps min_frames max_frames method display_aspect audio_rate audio_max_seconds",
    ),
    "ModelSpec": (
        0,
        """name modalities revision sampling sampling_paper fixed_frames similarity fusion ignores
        ignores_without_text dtype batch_size embed_dim max_tokens training_datasets n_parameters paradigm
        license release_date adapted_from needs_remote_code requires""",
    ),
    "ModelEntry": (2, "spec_for_config"),
    "Parts": (0, "text image video audio"),
    "Context": (0, "role instruction task family counterpart"),
    "testing:check_model": (1, "clips dtype expected_failures"),
    "testing:assert_conforms": (1, "clips dtype expected_failures"),
    "testing:parametrize_with_checks": (1, "expected_failures"),
    "ranking.compare:compare": (2, ""),
    "ranking.item_intervals:score_interval": (1, ""),
    "ranking.leaderboard:leaderboard": (1, ""),
    "ranking.pareto:pareto": (2, ""),
    "ranking.score_table:score_table": (1, "benchmark tasks"),
    "ranking.selection:select_tasks": (2, ""),
    "ranking.selection:subset_agreement": (2, ""),
    "report.page:write_report": (2, ""),
    "results.predictions:predictions_path": (1, ""),
    "results.predictions:read_predictions": (1, ""),
    "results.published:read_published": (0, ""),
    "results.reading:read_results": (1, ""),
    "tasks.catalogue:read_task_file": (1, ""),
    "tasks.task:Benchmark": (2, ""),
    "training.lightning:MvebLightningCallback": (1, "every_n_steps encoder"),
    "training.trainer:MvebTrainerCallback": (2, "every_n_steps encoder"),
}
ATTRIBUTES = {
    "Run": "scores results skipped failed bad_files files encoded reused seconds limited_by",
    "Clip": "frames times indices total_frames fps duration damage features",
    "Waveform": "samples sample_rate damage features",
    "Image": "pixels features",
    "LoadOptions": "checkpoint revision device dtype trust_remote_code",
    "Preprocessor": "video audio image",
}

SELECTION = "benchmark task published refresh exclude"
ANALYSIS = f"{SELECTION} format json"
COMMANDS = {
    "adapters": "",
    "analyze": f"{ANALYSIS} plot cost threshold pool",
    "cache": "cache-dir",
    "cache clear": "model data cache-dir",
    "check": "checkpoint device dtype trust-remote-code json clip",
    "compare": "json",
    "download": "benchmark task protocol model cache-dir",
    "evaluate": f"""{RUN_OPTIONS.replace("_", "-")} no-cache model benchmark task data only dry-run verbose
        frames json column template metadata answers no-sound""",
    "inspect": "model frames fps display-aspect output decode-timeout json",
    "leaderboard": f"{ANALYSIS} per-task unranked seed",
    "models": "json",
    "new-adapter": "",
    "report": "benchmark task published exclude output mistakes title",
    "tasks": "benchmark model family modality json",
}


def look_up(path):
    module, _, name = path.rpartition(":")
    found = import_module(f"mveb_sdk.{module}") if module else mveb_sdk
    for part in name.split("."):
        found = getattr(found, part)
    return found


def keywords_of(function):
    """With those behind `**options: Unpack[Options]`. A bare `**options` vouches for none."""
    names = set()
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            owner = function.__init__ if inspect.isclass(function) else function
            hint = parameter.annotation
            for options in typing.get_args(eval(hint, owner.__globals__) if isinstance(hint, str) else hint):
                names |= set(getattr(options, "__annotations__", ()))
        elif parameter.kind is not parameter.POSITIONAL_ONLY:
            names.add(name)
    return names


@pytest.mark.parametrize("module", EXPORTS)
def test_exported_names(module):
    package = import_module(module)
    assert [name for name in EXPORTS[module].split() if not hasattr(package, name)] == []


@pytest.mark.parametrize("module", HOMES)
def test_an_import_path_is_the_real_home_of_its_names(module):
    for name in HOMES[module].split():
        assert f"{look_up(f'{module}:{name}').__module__}.".startswith(f"mveb_sdk.{module}.")


@pytest.mark.parametrize("path", CALLS)
def test_arguments_and_keywords(path):
    function, (positional, keywords) = look_up(path), CALLS[path]
    signature = inspect.signature(function)
    signature.bind(*[None] * positional, **dict.fromkeys(keywords.split()))
    assert set(keywords.split()) - keywords_of(function) == set()


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_attributes(name):
    kind = look_up(name)
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    assert set(ATTRIBUTES[name].split()) - {*fields, *dir(kind)} == set()


def test_hooks():
    assert {"mveb_models", "mveb_tasks", "mveb_benchmarks", "mveb_decoders"} <= set(vars(Hooks))


@pytest.fixture(scope="module")
def program():
    return typer.main.get_command(build_app())


@pytest.mark.parametrize("words", COMMANDS)
def test_command_line_options(program, words):
    command = program
    for word in words.split():
        command = command.commands[word]
    accepted = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
    assert {f"--{name}" for name in COMMANDS[words].split()} - accepted == set()


@pytest.mark.parametrize(
    "name", ["audio", "contamination", "directions", "frames", "paradigms", "pareto", "select", "subset"]
)
def test_analyses(program, name):
    program.commands["analyze"].make_context("analyze", [name])


def page_of_0_2_0(name):
    shown = subprocess.run(["git", "-C", ROOT, "show", f"c4d11e1:{name}"], capture_output=True, text=True)
    if shown.returncode:
        pytest.skip("this checkout's history lacks c4d11e1")
    return shown.stdout


@needs_git
def test_every_option_of_0_2_0_is_still_accepted(program):
    sections = page_of_0_2_0("docs/commands.md").partition("## Shared options")[0].split("\n## ")[1:]
    assert len(sections) == 19
    for section in sections:
        command = program
        for word in section.partition("\n")[0].split():
            command = command.commands[word]
        accepted = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        listed = re.findall(r"^- `(--[\w-]+)", section, re.MULTILINE)
        shared = re.findall(r"`(--[\w-]+)`", section.partition("#shared-options")[2].partition("\n\n")[0])
        removed = {"--seed"} if command.name == "compare" else set()  # with a step in the changelog
        assert {*listed, *shared} - accepted == removed, command.name


@needs_git
def test_every_python_name_of_0_2_0_still_imports():
    exports = re.findall(
        r'"(\w+)"', page_of_0_2_0("mveb_sdk/__init__.py").partition("__all__")[2].partition("]")[0]
    )
    assert [name for name in exports if not hasattr(mveb_sdk, name)] == []

    page = page_of_0_2_0("docs/python.md")
    for modules, calls in re.findall(
        r"^\| (`(?:results|ranking|report)\..*?) \| (.*) \|$", page, re.MULTILINE
    ):
        homes = [import_module(f"mveb_sdk.{module}") for module in re.findall(r"`([\w.]+)`", modules)]
        for name in re.findall(r"(\w+)\(", calls):
            assert any(
                getattr(getattr(home, name, None), "__module__", "") == home.__name__ for home in homes
            )

    kit = page.partition("## The adapter kit")[2].partition("\n## ")[0].split("\n- ")[1:]
    assert len(kit) == 13
    for module, *names in (re.findall(r"`(\w+)`", line) for line in kit):
        assert [
            name for name in names if not hasattr(import_module(f"mveb_sdk.adapter_kit.{module}"), name)
        ] == []
