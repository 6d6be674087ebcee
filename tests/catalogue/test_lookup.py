"""Naming tasks and benchmarks, in the library and in `mveb-sdk tasks`."""

import json

import pytest

from mveb_sdk import ModelEntry, ModelSpec, UsageError, get_benchmark, get_tasks, hookimpl
from mveb_sdk.errors import PluginError
from mveb_sdk.tasks.catalogue import read_task_file
from mveb_sdk.tasks.task import Benchmark
from support import hub_media

TASK = "{{dataset: clips, family: clustering, category: v2c, tasks: {{{}: {{}}}}}}"


def add(plugins, tasks=(), benchmarks=(), models=()):
    class Plugin:
        @hookimpl
        def mveb_tasks(self):
            return tasks

        @hookimpl
        def mveb_benchmarks(self):
            return benchmarks

        @hookimpl
        def mveb_models(self):
            return models

    plugins.add(Plugin(), "their-plugin")


@pytest.fixture
def listed(cli):
    def names(*arguments):
        code, output, errors = cli("tasks", "--json", *arguments)
        assert code == 0, errors
        return [task["name"] for task in json.loads(output)]

    return names


@pytest.mark.parametrize(
    ("spellings", "size"),
    [
        (["MVEB", "mveb", "MVEB(v1)"], 23),
        (["MVEB(text, video)", "mveb-text-video", "MVEB(text,video)", "MVEB(text, video, beta)"], 19),
        (["MVEB(video)", "mveb-video", "MVEB(video, v1)"], 9),
        (["MVEB+", "mveb-plus"], 184),
    ],
)
def test_spellings(spellings, size):
    assert {get_benchmark(name).name for name in spellings} == {spellings[0]}
    assert len(get_tasks(*spellings)) == size


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("HMDB51Zeroshot", "Did you mean 'HMDB51ZeroShot'"),
        ("mveb-vidoe", "Did you mean 'mveb-video'"),
        ("missing.yaml", "Cannot read .*missing.yaml"),
        (".", "is a folder. Pass it as --data"),
    ],
)
def test_wrong_names(name, message):
    with pytest.raises(UsageError, match=message):
        get_tasks(name)


def test_a_task_file_cannot_take_a_built_in_name(tmp_path):
    (tmp_path / "mine.yaml").write_text(TASK.format("hmdb51clustering"))
    with pytest.raises(UsageError, match="exists already"):
        get_tasks(tmp_path / "mine.yaml")


def test_a_plugin_adds_tasks_and_benchmarks(plugins, listed, tmp_path):
    (tmp_path / "mine.yaml").write_text(TASK.format("Mine"))
    benchmark = Benchmark("Theirs", ["Mine", "VGGSoundV"], aliases=["their-own"])
    add(plugins, read_task_file(tmp_path / "mine.yaml"), [benchmark])
    assert listed("--benchmark", "their-own") == ["Mine", "VGGSoundV"]


@pytest.mark.parametrize(
    ("benchmark", "message"),
    [
        (Benchmark("Theirs", ["VGGSoundV"], aliases=["mveb-video"]), "Both mveb-sdk and their-plugin"),
        (Benchmark("Theirs", ["Absent"]), "nothing registers: Absent"),
    ],
)
def test_a_plugins_contradictions(plugins, benchmark, message):
    add(plugins, benchmarks=[benchmark])
    with pytest.raises(PluginError, match=message):
        get_tasks("Theirs")


def test_filters(plugins, listed):
    add(plugins, models=[ModelEntry(ModelSpec(name="me/eyes", modalities={"video"}), "unused:loader")])
    assert len(listed()) == 272 + len(listed("--benchmark", "starter"))
    assert len(listed("--modality", "image")) == 14
    assert listed("--benchmark", "mveb", "--model", "me/eyes") == ["BreakfastClassification"]
    assert listed("--benchmark", "mveb", "--family", "zero-shot", "--modality", "audio") == [
        "WorldSenseAudioVideoZeroShot"
    ]


def test_a_folders_tasks(listed, tmp_path):
    for number in range(12):
        path = tmp_path / "pets" / ["cat", "dog"][number % 2] / f"{number}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hub_media.video(number))
    assert listed("--data", tmp_path / "pets", "--family", "clustering") == ["pets.clustering.v"]


def test_the_table_shows_sizes_and_known_issues(cli):
    code, output, _ = cli("tasks", "--task", "Kinetics700V", "--task", "MELDVideoZeroShot")
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert code == 0
    assert lines[1].startswith("Kinetics700V classification v2c accuracy 11,190 ")
    assert lines[2].startswith("MELDVideoZeroShot [1] zero_shot")
    assert lines[-1].startswith("[1] Each clip has one emotion label")


def test_a_wrong_filter(cli):
    code, _, errors = cli("tasks", "--family", "retreival")
    assert (code, "Did you mean 'retrieval'" in errors) == (2, True)
