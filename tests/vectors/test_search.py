"""Searching a folder without labels."""

import json
import re

import numpy as np
import pytest

from mveb_sdk import (
    DataError,
    ModelError,
    MvebError,
    UsageError,
    evaluate,
    export_vectors,
    folder_tasks,
    search,
)
from support import colours
from support.clips import write_clip
from support.colours import COLOURS, Backwards, Memoriser, Perfect, colour_frames, write_classes
from support.folders import write_table, write_vectors
from support.platforms import needs_links


class Cached(Perfect):
    spec = Perfect.spec.replace(revision="1")


@pytest.fixture
def archive(tmp_path, monkeypatch):
    monkeypatch.setenv("MVEB_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    write_classes(tmp_path / "archive", "{colour}-{n}.mp4", COLOURS)
    return tmp_path / "archive"


def colours_found(found):
    return [hit.file_name.split("-")[0] for hit in found.hits]


def page_data(path):
    return json.loads(re.findall(r'id="data">(.*?)</script>', path.read_text("utf-8"))[0])


def test_the_command_gives_each_models_hits(archive, cli, tmp_path):
    (tmp_path / "queries.txt").write_bytes("\ufeffBlue  sky \r\n\r\nred car\r\n".encode())
    models = ["--model", f"{colours.__file__}:Perfect", "--model", f"{colours.__file__}:Memoriser"]
    asked = ["--query", "red car", "--queries", "queries.txt", "--top", 2, "--workers", 0]
    code, printed, said = cli("search", "--data", archive, *models, *asked, "--json")
    hits = json.loads(printed)
    assert code == 0
    assert list(hits[0]) == ["query", "model", "rank", "file_name", "start", "end", "score"]
    assert [(hit["query"], hit["rank"], hit["file_name"][:3]) for hit in hits] == [
        ("red car", 1, "red"), ("red car", 2, "red"), ("Blue sky", 1, "blu"), ("Blue sky", 2, "blu"),
    ]  # fmt: skip
    assert "lab/memory takes no text" in said
    assert len(page_data(tmp_path / "search.html")["asked"]) == 4
    assert hits[0]["file_name"] in cli("search", "--data", archive, *models, *asked)[1]


def test_a_new_query_encodes_no_clip_and_a_changed_file_is_seen(archive):
    def green():
        return search(f"{__file__}:Cached", archive, "green", top=4, workers=0, fingerprint="1")

    assert search(f"{__file__}:Cached", archive, "red", workers=0, fingerprint="1").encoded == 12
    again = green()
    assert (again.encoded, colours_found(again)[:3]) == (0, ["green"] * 3)
    write_clip(archive / "red-0.mp4", colour_frames("green", 99))
    changed = green()
    assert changed.encoded == 1
    assert "red-0.mp4" in [hit.file_name for hit in changed.hits]


def test_an_example_finds_its_kind_and_not_itself(archive):
    found = search(
        [Perfect(), Memoriser()], archive, like=archive / "blue-1.mp4", top=2, page="p.html", workers=0
    )
    assert {hit.file_name for hit in found.hits[:2]} == {"blue-0.mp4", "blue-2.mp4"}
    assert [hit.model for hit in found.hits[2:]] == ["lab/memory"] * 2
    assert found.to_judge == 0


def test_a_hit_in_a_long_video_has_its_time(tmp_path):
    scenes = ["red", "red", "blue", "green"]
    frames = np.concatenate([colour_frames(colour, n, 10) for n, colour in enumerate(scenes)])
    write_clip(tmp_path / "long.mp4", frames, fps=1)
    write_clip(tmp_path / "short.mp4", frames[:20], fps=1)
    found = search(Perfect(), tmp_path, "blue", top=1, workers=0)
    assert (found.clips, found.hits[0].clip) == (5, ("long.mp4", (20, 30)))
    assert search(Perfect(), tmp_path, "blue", window=0, workers=0).clips == 2


def test_a_file_of_vectors_searches_as_its_model_does(archive, tmp_path):
    name = f"{__file__}:Cached"
    export_vectors(name, archive, "vectors.parquet", workers=0)
    by_file, by_model = (
        [hit.file_name for hit in search(each, archive, like=archive / "red-0.mp4", workers=0).hits]
        for each in ("vectors.parquet", name)
    )
    assert by_file == by_model
    names = sorted(path.name for path in archive.iterdir())
    vectors = [COLOURS[name.split("-")[0]] for name in names] + [COLOURS["blue"]]
    own = write_vectors(
        tmp_path / "own.parquet", vectors, file_name=[*names, None], text=[*[None] * 12, "sky"]
    )
    assert colours_found(search(own, archive, "sky", top=3, workers=0)) == ["blue"] * 3
    with pytest.raises(MvebError, match="grass"):
        search(own, archive, "grass", workers=0)


def test_a_bad_file_is_named_and_left_out(archive, caplog):
    (archive / "broken.mp4").write_bytes(b"no video")
    for _ in range(2):
        found = search(f"{__file__}:Cached", archive, "red", top=20, workers=0)
        assert (len(found.hits), colours_found(found)[:3]) == (12, ["red"] * 3)
        assert "broken.mp4" in found.bad_files[0]
    assert "broken.mp4" in caplog.text


class BlindToBlue(Cached):
    def encode_video(self, clips, context):
        vectors = super().encode_video(clips, context)
        return vectors * (vectors[:, 2:] < 0)

    def encode_text(self, texts, context):
        return super().encode_text(texts, context) * [[text != "blue"] for text in texts]


def test_a_zero_vector_is_a_fault_under_cosine(archive):
    with pytest.raises(ModelError, match=r"lab/colour returned a zero vector.* for 'blue'$"):
        search(BlindToBlue(), archive, ["red", "blue"], workers=0)
    for _ in range(2):  # the second search reads the stored index
        with pytest.raises(ModelError, match=r"a zero vector.* for blue-0.mp4, blue-1.mp4, blue-2.mp4$"):
            search(f"{__file__}:BlindToBlue", archive, "red", workers=0, fingerprint="1")
    by_dot_product = BlindToBlue()
    by_dot_product.spec = by_dot_product.spec.replace(similarity="dot")
    assert colours_found(search(by_dot_product, archive, ["red", "blue"], workers=0))[:3] == ["red"] * 3


def test_hits_that_only_one_model_found_are_asked_first(archive, tmp_path):
    found = search([Perfect(), Backwards()], archive, "red", top=8, page="p.html", workers=0)
    data = page_data(found.page)
    first, second = (set(hits) for _, hits in data["results"][0]["models"])
    asked = [number for _, number in data["asked"]]
    assert (set(asked[:8]), set(asked[8:])) == (first ^ second, first & second)
    assert str(tmp_path) not in found.page.read_text("utf-8")


@needs_links
def test_no_frame_comes_from_outside_the_folder_unless_asked(archive, tmp_path):
    (archive / "red-0.mp4").rename(tmp_path / "private.mp4")
    (archive / "red-0.mp4").symlink_to(tmp_path / "private.mp4")
    for is_asked in (False, True):
        found = search(Perfect(), archive, "red", top=3, page="p.html", show_outside=is_asked, workers=0)
        pictures = {clip["name"]: "frames" in clip for clip in page_data(found.page)["clips"]}
        assert pictures == {"red-0.mp4": is_asked, "red-1.mp4": True, "red-2.mp4": True}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"queries": [f"query {n}" for n in range(201)], "page": "p.html"}, "up to 2,000 hits.*--no-page"),
        ({"queries": "red", "page": "p.csv"}, r"end p.csv in .html"),
        ({}, "Say what to search for"),
        ({"queries": " "}, "A query is blank"),
        ({"queries": ["red", "a\0b"]}, "not UTF-8 text"),
        ({"queries": "caf\udce9"}, "not UTF-8 text"),
        ({"queries": ["007", "1.5"], "page": "p.html"}, "only numbers, such as 007.*--no-page"),
        ({"queries": "red", "top": 0}, "top"),
        ({"like": "absent.mp4"}, "no file 'absent.mp4'"),
        ({"queries": "red", "limit": 2}, "Unknown option 'limit'.* `search` takes"),
    ],
)
def test_a_wrong_call_is_refused_before_any_encoding(archive, options, message):
    model = Perfect()
    with pytest.raises(UsageError, match=message):
        search(model, archive, workers=0, **options)
    assert model.texts == []


def test_evaluate_without_labels_points_to_what_works(archive):
    with pytest.raises(DataError, match=r"search.*embed.*audit"):
        folder_tasks(archive)


def test_clips_without_a_caption_are_distractors(archive, caplog):
    captions = {"red-0.mp4": "green", "blue-0.mp4": "blue"}
    write_table(
        archive, [("file_name", "caption"), *((p.name, captions.get(p.name, "")) for p in archive.iterdir())]
    )
    run = evaluate(Perfect(), [task for task in folder_tasks(archive) if task.category == "t2v"], workers=0)
    assert run.encoded == {"video": 12, "text": 2}
    assert max(run.scores.values()) < 0.7  # three green clips come first
    assert "10 clips have no caption" in caplog.text
