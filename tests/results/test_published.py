"""The fetch, against a repository on this disk."""

import json
import shutil
import subprocess

import pytest

from mveb_sdk.errors import StorageError, UsageError
from mveb_sdk.results import published
from mveb_sdk.results.published import read_published
from support.platforms import needs_git
from support.stored import store

TASK = "BreakfastClassification"


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    command = ["git", "-C", folder, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder):
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Results")


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("MVEB_CACHE_DIR", str(tmp_path / "cache"))
    folder = tmp_path / "upstream"
    store(folder, "lab/video", {TASK: 0.5, "SomeTextTask": 0.9}, mteb_version="2.13.1")
    store(folder, "lab/video", {TASK: 0.4}, experiment={"layers": [1, 2]}, mteb_version="2.13.1")
    store(folder, "lab/text", {"SomeTextTask": 0.8})
    git(folder, "init")
    git(folder, "config", "uploadpack.allowFilter", "true")
    commit(folder)
    return folder


def scores(runs):
    return [run.results[TASK].score for run in runs]


@needs_git
def test_only_video_results_are_downloaded(repository, tmp_path):
    # The server can no longer send a text result, so a fetch that asked for one would fail.
    blob = git(repository, "rev-parse", "HEAD:results/lab__text/1/SomeTextTask.json")
    (repository / ".git" / "objects" / blob[:2] / blob[2:]).unlink()
    runs = read_published(repository.as_uri())
    assert [(run.experiment, run.published) for run in runs] == [({}, True), ({"layers": [1, 2]}, True)]
    assert scores(runs) == [0.5, 0.4]
    assert {path.name for path in (tmp_path / "cache").rglob("*.json")} == {"model_meta.json", f"{TASK}.json"}


@needs_git
def test_the_copy_is_kept_until_a_refresh_succeeds(repository):
    url = repository.as_uri()
    read_published(url)
    store(repository, "lab/video", {TASK: 0.7})
    commit(repository)
    assert scores(read_published(url))[0] == 0.5
    assert scores(read_published(url, refresh=True))[0] == 0.7
    shutil.rmtree(repository)
    with pytest.raises(StorageError, match="Cannot fetch"):
        read_published(url, refresh=True)
    assert scores(read_published(url))[0] == 0.7


@needs_git
def test_a_folder_is_read_in_place_and_a_bare_repository_is_fetched(repository, tmp_path):
    assert read_published(repository)[0].folder.is_relative_to(repository)
    git(tmp_path, "clone", "--bare", repository, "bare.git")
    assert scores(read_published(tmp_path / "bare.git")) == [0.5, 0.4]


@needs_git
def test_a_git_hooks_variables_do_not_turn_the_fetch_on_the_users_repository(
    repository, tmp_path, monkeypatch
):
    monkeypatch.setenv("GIT_INDEX_FILE", str(tmp_path / "users-index"))
    assert scores(read_published(repository.as_uri())) == [0.5, 0.4]
    assert not (tmp_path / "users-index").exists()


@needs_git
def test_wrong_sources_are_named(repository, tmp_path):
    with pytest.raises(UsageError, match="neither a folder nor a git URL"):
        read_published(tmp_path / "typo")
    shutil.rmtree(repository / "results" / "lab__video")
    commit(repository)
    with pytest.raises(UsageError, match="no video results"):
        read_published(repository.as_uri())


@needs_git
def test_the_option_works_with_and_without_a_source(repository, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(published, "PUBLIC_RESULTS", repository.as_uri())
    mine = tmp_path / "mine"
    store(mine, "lab/video", {TASK: 0.6}, record={})
    for arguments in (
        ["--published", "--json"],
        ["--json", "--published"],
        ["--published", repository, "--json"],
        [f"--published={repository.as_uri()}", "--json"],
    ):
        code, out, _ = cli("leaderboard", mine, *arguments)
        assert code == 0
        assert [(row["label"], row["marks"]) for row in json.loads(out)] == [
            ("lab/video", ["v1 protocol"]),
            ("lab/video (published)", []),
            ("lab/video [layers=[1, 2]]", []),
        ]
    code, _, err = cli("leaderboard", "--published", mine, "--task", TASK)
    assert code == 2
    assert "Put folders before --published" in err
