"""Hub ids and folders that nobody registered."""

import json

import pytest

from mveb_sdk import ModelEntry, UsageError, get_model, hookimpl
from mveb_sdk.errors import PluginError
from support import toy
from support.adapters import files_of, offline_hub

COMMIT = "c" * 40


def recognising(kind, **marks):
    class Plugin:
        @hookimpl(**marks)
        def mveb_recognize(self, candidate):
            return ModelEntry(toy.SPEC, toy.Toy) if candidate.config.get("model_type") == kind else None

    return Plugin()


def saved(folder, file="config.json", **config):
    folder.mkdir(exist_ok=True)
    (folder / file).write_text(json.dumps(config))
    return folder


def test_a_hub_id_is_pinned_to_its_commit(plugins, tmp_path, monkeypatch):
    plugins.add(recognising("toy"), "mine")
    offline_hub(
        monkeypatch, tmp_path / "hub", {("a/b", COMMIT): files_of(saved(tmp_path / "x", model_type="toy"))}
    )
    (tmp_path / "hub/models--a--b/refs").mkdir()
    (tmp_path / "hub/models--a--b/refs/main").write_text(COMMIT)

    for name in ("a/b", f"a/b@{COMMIT}"):
        model = get_model(name)
        assert (model.spec.name, model.spec.revision, model.hub_revision) == ("a/b", COMMIT, COMMIT)


def test_a_folder_is_known_by_its_files(plugins, tmp_path):
    plugins.add(recognising("toy"), "mine")
    folder = saved(tmp_path / "run", model_type="toy")
    before = get_model(str(folder)).spec
    (folder / "model.safetensors").write_text("other weights")

    assert before.name == "local/run"
    assert before.revision != get_model(str(folder)).spec.revision


def test_a_third_party_goes_before_an_official_adapter_but_not_before_another(plugins, tmp_path):
    folder = str(saved(tmp_path, model_type="clip"))
    assert get_model(folder).plugin.distribution == "mveb-adapter-video-text"
    plugins.add(recognising("clip"), "mine")
    assert get_model(folder).plugin.distribution == "mine"
    plugins.add(recognising("clip"), "yours")
    with pytest.raises(PluginError, match="mine and yours"):
        get_model(folder)


def test_a_registered_model_at_another_commit_keeps_its_own_recipe(tmp_path, monkeypatch):
    name = "Haon-Chen/e5-omni-3B"
    offline_hub(
        monkeypatch, tmp_path / "hub", {(name, COMMIT): files_of(saved(tmp_path / "x", model_type="x"))}
    )
    model = get_model(f"{name}@{COMMIT}")
    assert (model.entry.loader, model.spec.revision) == (get_model(name).entry.loader, COMMIT)
    with pytest.raises(UsageError, match=f"Did you mean '{name}'"):
        get_model(name.lower())


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", {"model_type": "gpt2"}, "'gpt2'.*file.py:Name"),
        ("config.json", {"model_type": "clip", "auto_map": {"AutoModel": "own.Clip"}}, "code of its own"),
        ("adapter_config.json", {"base_model_name_or_path": "a/b"}, "--model a/b --checkpoint"),
        ("notes.json", {}, "no config.json"),
    ],
)
def test_what_nobody_recognises_gets_the_nearest_way_in(tmp_path, file, content, message):
    with pytest.raises(UsageError, match=message):
        get_model(str(saved(tmp_path, file, **content)))
