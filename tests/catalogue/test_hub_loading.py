"""What is fetched, what is kept, and what a user is told when the Hub does not deliver."""

import hashlib
import io
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import constants, snapshot_download
from scipy.io import wavfile

from mveb_sdk import DataError, get_tasks
from mveb_sdk.data.card import resolve_configs
from mveb_sdk.data.parquet import file as parquet_file
from mveb_sdk.errors import StorageError
from support import hub_media
from support.hub import COMMIT, StandInHub
from support.hub_repos import class_labels, media, write_repo

CLIPS = [0, 1, 2, 1, 3, 4]


def rows(**changes):
    labels = class_labels(["cat", "dog"], [0, 1, 0, 1, 0, 1])
    return {"video": media("video", CLIPS), "audio": media("audio", CLIPS), "label": labels, **changes}


@pytest.fixture
def load(tmp_path):
    def load(dataset=f"me/pets@{COMMIT}", **keys):
        values = {
            "dataset": dataset,
            "family": "clustering",
            "category": "v2c",
            "untidy_rows": "keep",
            **keys,
        }
        path = tmp_path / f"task-{threading.get_ident()}.yaml"
        path.write_text(json.dumps({"tasks": {"Pets": values}}))
        return get_tasks(path)[0].load("v1", tmp_path / "cache")

    return load


@pytest.fixture
def pets(hub):
    write_repo(hub.folder("me/pets"), {"default": {"test": rows()}})
    return hub


def content(source):
    with source.open() as file:
        return file.read()


def videos(data):
    return [content(item.video) for item in data.problems[0].items]


EXPECTED = [hub_media.video(number) for number in CLIPS]


def test_only_the_needed_split_is_fetched_and_only_the_needed_column_is_stored(hub, load, tmp_path):
    configs = {"default": {"train": rows(), "test": rows()}, "other": {"test": rows()}}
    write_repo(hub.folder("me/pets"), configs)
    data = load()
    assert sorted(set(hub.downloads)) == [
        "me/pets/README.md",
        "me/pets/data/test-00000-of-00002.parquet",
        "me/pets/data/test-00001-of-00002.parquet",
    ]
    (problem,) = data.problems
    assert (data.revision, problem.class_names, problem.labels) == (COMMIT, ["cat", "dog"], [0, 1] * 3)
    assert videos(data) == EXPECTED
    assert [item.video.digest for item in problem.items] == [hashlib.sha256(v).hexdigest() for v in EXPECTED]
    assert sorted(path.read_bytes() for path in (tmp_path / "cache").rglob("media/*")) == sorted(
        set(EXPECTED)
    )
    assert not list(Path(constants.HF_HUB_CACHE).rglob("*.parquet"))


def test_a_warm_load_needs_neither_the_hub_nor_its_cache(pets, load):
    cold = load()
    shutil.rmtree(constants.HF_HUB_CACHE)
    pets.requests.clear()
    assert load() == cold
    assert pets.requests == []


def test_the_hubs_own_cache_is_enough_offline(pets, load, monkeypatch):
    snapshot_download("me/pets", repo_type="dataset", revision=COMMIT)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    pets.requests.clear()
    assert videos(load()) == EXPECTED
    assert pets.requests == []


def test_half_a_split_is_never_scored_offline(pets, load, monkeypatch):
    snapshot_download("me/pets", repo_type="dataset", revision=COMMIT, ignore_patterns="*00001-of*")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(DataError, match=r"HF_HUB_OFFLINE.*mveb-sdk download"):
        load()


@pytest.mark.slow
@pytest.mark.parametrize("is_whole", [True, False])
def test_a_cache_that_datasets_filled_is_enough_offline(pets, tmp_path, is_whole):
    def python(code, **environment):
        done = subprocess.run(
            [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    python(
        "import datasets; datasets.config.USE_PARQUET_EXPORT = False; "
        f"datasets.load_dataset('me/pets', revision='{COMMIT}')"
    )
    shards = sorted(Path(constants.HF_HUB_CACHE).rglob("*.parquet"))
    assert len(shards) == 2
    if not is_whole:
        shards[1].unlink()
    task = {"dataset": f"me/pets@{COMMIT}", "family": "clustering", "category": "v2c", "untidy_rows": "keep"}
    (tmp_path / "task.yaml").write_text(json.dumps({"tasks": {"Pets": task}}))
    load = f"get_tasks('{tmp_path}/task.yaml')[0].load('v1', '{tmp_path}/cache').problems[0].labels"
    pets.requests.clear()
    said = python(f"from mveb_sdk import get_tasks; print({load})", HF_HUB_OFFLINE="1")
    assert ("[0, 1, 0, 1, 0, 1]" if is_whole else "is not fully in the cache") in said
    assert pets.requests == []
    assert "[0, 1, 0, 1, 0, 1]" in python(f"from mveb_sdk import get_tasks; print({load})")


def test_the_hub_is_asked_once_a_file_and_again_when_its_address_expires(pets, load, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret")
    with StandInHub(pets.root) as storage:
        threading.Thread(target=storage.serve_forever, args=(0.01,), daemon=True).start()
        storage.repos, pets.storage_url = pets.repos, storage.url
        assert videos(load()) == EXPECTED
        assert sum(path.endswith(".parquet") for path in pets.requests) == 2
        pets.signature = storage.signature = "2"
        assert len(load(category="a2c").problems[0].items) == 6
        storage.shutdown()
    assert storage.tokens_at_storage == {None}


def test_a_branch_is_followed_and_its_commit_recorded(pets, load, monkeypatch):
    assert load("me/pets@main").revision == COMMIT
    write_repo(pets.folder("me/pets", "d" * 40), {"default": {"test": rows(video=media("video", [9] * 6))}})
    moved = load("me/pets@main")
    assert (moved.revision, videos(moved)) == ("d" * 40, [hub_media.video(9)] * 6)
    assert videos(load()) == EXPECTED
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load("me/pets@main") == moved


def test_a_gated_data_set_opens_with_the_token(pets, load, monkeypatch):
    pets.repos["me/pets"].gated_by = "made-up-token"
    with pytest.raises(DataError, match=f"gated. Accept its terms at {pets.url}/datasets/me/pets.*HF_TOKEN"):
        load()
    monkeypatch.setenv("HF_TOKEN", "made-up-token")
    assert videos(load()) == EXPECTED


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"dataset": f"me/pest@{COMMIT}"}, "no data set at .*me/pest. Check its name; if it is private"),
        ({"dataset": f"me/pets@{'e' * 40}"}, "has no revision e{40}"),
        ({"dataset": "me/pets"}, "owner/name@revision"),
        ({"config": "cats"}, "no config 'cats'. It has: default"),
        ({"split": "validation"}, "no split 'validation'. It has: test"),
        ({"label": "labels"}, "the header 'label' is nearly 'labels'"),
        ({"label": "video"}, "row 0: 'video' holds media"),
        ({"columns": {"video": "label"}}, "holds neither media nor a file's name"),
    ],
)
def test_messages(pets, load, keys, message):
    with pytest.raises(DataError, match=message):
        load(**keys)


def test_an_unreachable_hub(hub, load, monkeypatch):
    with socket.socket() as deaf:  # bound but not listening, so that the port is ours and refuses
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        monkeypatch.setattr("time.sleep", lambda _: None)
        with pytest.raises(DataError, match=r"Cannot fetch me/pets from http://127.0.0.1.*HF_ENDPOINT"):
            load()


@pytest.mark.parametrize("mishap", [503, 429, "cut"])
def test_a_passing_fault_in_any_request_for_a_shard_is_overcome(pets, load, monkeypatch, mishap):
    monkeypatch.setattr("time.sleep", lambda _: None)
    pets.mishaps = [mishap, None] * 6
    assert (videos(load()), pets.mishaps) == (EXPECTED, [])


def test_a_503_on_a_whole_file_is_overcome(hub, load, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    expected = write_clips(hub.folder("me/pets"), ["test/cat/1.mp4", "test/dog/1.mp4"])
    hub.mishaps = [503, 503]
    assert (videos(load()), hub.mishaps) == (expected, [])


def test_a_lasting_503_is_reported(pets, load, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    pets.mishaps = [503] * 100
    with pytest.raises(DataError, match=r"Cannot fetch me/pets .*503"):
        load()


def test_a_mirror_that_ignores_ranges_never_gives_other_bytes(pets, load):
    pets.serves_ranges = False
    with pytest.raises(DataError, match="does not serve parts of files"):
        load()


def test_a_damaged_shard_is_named(pets, load):
    shard = pets.folder("me/pets") / "data" / "test-00001-of-00002.parquet"
    shard.write_bytes(shard.read_bytes()[:-20])
    with pytest.raises(DataError, match=r"test-00001-of-00002.parquet is no readable Parquet.*delete"):
        load()


@pytest.mark.parametrize("pattern", ["media/*", "*.json"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:30])])
def test_a_damaged_cache_is_made_again(pets, load, tmp_path, pattern, harm):
    load()
    for path in list((tmp_path / "cache").rglob(pattern)):
        harm(path)
    assert videos(load()) == EXPECTED


def test_data_that_the_first_release_unpacked_opens_without_the_hub(hub, load, tmp_path):
    shutil.copytree(Path(__file__).with_name("data_cache_format_1"), tmp_path / "cache")
    (problem,) = load(family="classification", train_split="train").problems
    clips = [content(item.video) for item in (*problem.train, *problem.test)]
    assert clips == [b"clip %d" % number for number in (0, 1, 2, 3, 4, 5, 6, 5)]
    assert (problem.class_names, problem.test_labels, hub.requests) == (["dog", "cat"], [0, 1, 0, 1], [])


@pytest.mark.parametrize(
    "pattern",
    [
        "/private/*.parquet",
        "../*.parquet",
        "..\\*.parquet",
        "C:/a.parquet",
        "\\a.parquet",
        "https://example.invalid/a.parquet",
    ],
)
def test_a_card_cannot_point_outside_its_data_set(pets, load, pattern):
    card = {"configs": [{"config_name": "default", "data_files": [{"split": "test", "path": pattern}]}]}
    (pets.folder("me/pets") / "README.md").write_text(f"---\n{json.dumps(card)}\n---\n")
    with pytest.raises(DataError, match="points outside"):
        load()


def test_only_a_cards_paths_are_taken_for_paths():
    config = {"config_name": "all", "description": "a: see https://example.invalid", "data_files": "a.csv"}
    configs = resolve_configs("me/pets", ["a.csv"], {"configs": [config | {"escapechar": "\\"}]})
    assert list(configs["all"].splits.values()) == [["a.csv"]]
    with pytest.raises(DataError, match="points outside"):
        resolve_configs("me/pets", ["a.csv"], {"configs": [config | {"data_dir": "C:data"}]})


def test_a_newer_cache_is_refused(pets, load, tmp_path):
    load()
    next((tmp_path / "cache").rglob("split.json")).write_text('{"format": 2}')
    with pytest.raises(StorageError, match="newer mveb-sdk"):
        load()


def test_an_interrupted_load_resumes(pets, load, tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(parquet_file, "_content", interrupt)
        load()
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.suffix == ".tmp"]
    assert videos(load()) == EXPECTED


def test_runs_that_start_together_fetch_each_clip_once(pets, load, monkeypatch):
    read, unwrap = [], parquet_file._content
    monkeypatch.setattr(parquet_file, "_content", lambda cell: read.append(1) or unwrap(cell))
    with ThreadPoolExecutor(4) as pool:
        loads = [pool.submit(load) for _ in range(4)]
    assert [videos(each.result()) for each in loads] == [EXPECTED] * 4
    assert len(read) == len(CLIPS)


def test_a_row_group_is_not_read_whole(hub, load, monkeypatch):
    noise = np.random.default_rng(0)
    table = pa.table({"video": [noise.bytes(200_000) for _ in range(200)], "label": [0, 1] * 100})
    pq.write_table(table, hub.folder("me/pets") / "test.parquet", write_batch_size=1)
    held, unwrap = [], parquet_file._content
    monkeypatch.setattr(
        parquet_file, "_content", lambda cell: held.append(pa.total_allocated_bytes()) or unwrap(cell)
    )
    before = pa.total_allocated_bytes()
    assert videos(load()) == table["video"].to_pylist()
    assert max(held) - before < table.nbytes / 4


def test_a_row_without_audio_keeps_its_video_and_is_reported(hub, load, caplog):
    write_repo(
        hub.folder("me/pets"), {"default": {"test": rows(audio=media("audio", [0, 1, None, 3, 4, 5]))}}
    )
    items = load(category="va2c").problems[0].items
    assert [item.modalities for item in items[1:3]] == [("video", "audio"), ("video",)]
    assert content(items[3].audio) == hub_media.audio(3)
    assert "row 2, audio is blank" in caplog.text


def test_audio_that_was_uploaded_decoded(hub, load):
    sounds = [{"array": [0.25, -0.5 * row], "sampling_rate": 8000} for row in range(2)]
    pq.write_table(pa.table({"audio": sounds, "label": [0, 1]}), hub.folder("me/pets") / "test.parquet")
    rate, samples = wavfile.read(io.BytesIO(content(load(category="a2c").problems[0].items[1].audio)))
    assert (rate, samples.tolist()) == (8000, [0.25, -0.5])


def write_clips(folder, names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(hub_media.video(number))
    return [hub_media.video(number) for number in range(len(names))]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test/metadata.csv", "file_name,label\na b.mp4,cat\nb.mp4,dog\n"),
        ("test.tsv", "video\tlabel\ntest/a b.mp4\tcat\n./test/b.mp4\tdog\n"),
        ("test.json", '[{"video": "test/a b.mp4", "label": "cat"}, {"video": "test/b.mp4", "label": "dog"}]'),
        (
            "data/test.jsonl",
            '{"video": {"path": "hf://datasets/me/pets@main/test/a b.mp4", "bytes": null}, "label": "cat"}\n'
            '{"video": {"path": "hf://datasets/me/pets/test/b.mp4", "bytes": null}, "label": "dog"}\n',
        ),
    ],
)
def test_media_in_files_of_their_own(hub, load, name, text):
    folder = hub.folder("me/pets")
    expected = write_clips(folder, ["test/a b.mp4", "test/b.mp4", "test/unused.mp4", "data/train.mp4"])
    (folder / name).write_text(text)
    data = load()
    assert (videos(data), data.problems[0].class_names) == (expected[:2], ["cat", "dog"])
    assert "me/pets/test/unused.mp4" not in hub.downloads


def test_one_folder_a_class(hub, load):
    expected = write_clips(hub.folder("me/pets"), ["test/cat/1.mp4", "test/dog/1.mp4", "train/cow/1.mp4"])
    data = load()
    assert (videos(data), data.problems[0].class_names) == (expected[:2], ["cat", "dog"])


def test_hub_data_cannot_name_a_file_of_this_machine(hub, load, tmp_path):
    write_clips(tmp_path, ["private.mp4"])
    cells = [{"bytes": None, "path": str(tmp_path / "private.mp4")}] * 2
    pq.write_table(pa.table({"video": cells, "label": [0, 1]}), hub.folder("me/pets") / "test.parquet")
    with pytest.raises(DataError, match="not one of its files"):
        load()
