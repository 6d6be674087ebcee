"""Every file, folder, row and column is used or named, and none is misread."""

import json
import random
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mveb_sdk import TasksFailedError, evaluate, folder_tasks
from mveb_sdk.media.inspector import Inspector
from mveb_sdk.media.workers import Workers
from support.clips import write_clip
from support.colours import COLOURS, Memoriser, Perfect, scores, write_classes
from support.copies import remux
from support.folders import HEADER, ROWS, as_csv, edited, failures, outcomes, refusal, write_table
from support.platforms import needs_case, needs_links
from support.toy import Toy


def test_the_summary_names_what_no_task_used_before_the_model_runs(tmp_path, caplog):
    names = write_classes(tmp_path)
    write_table(
        tmp_path,
        "Our clips\n"
        + as_csv([["file_name", "label", "rating", ""], *([*row, 5, "x"] for row in names[1:])]).replace(
            ",\n", ",,z\n", 1
        ),
    )
    for name in ("red/raw.insv", "notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "empty").mkdir()

    class Listening(Perfect):
        def encode_text(self, texts, context):
            self.said = caplog.text
            return super().encode_text(texts, context)

    scores(model := Listening(), tmp_path, "zero-shot.v")
    for words in (
        "'red/0.mp4'",
        "'red/raw.insv'",
        "'notes.txt'",
        "'empty/'",
        "'rating'",
        "'column 4'",
        "'Our clips'",
    ):
        assert words in model.said
    assert "red/1.mp4" not in model.said


def test_a_tidy_folder_gets_no_summary(tmp_path, caplog):
    write_table(tmp_path, [["file_name", "label"], *write_classes(tmp_path)])
    scores(Perfect(), tmp_path, "zero-shot.v", "classification.v")
    assert caplog.text == ""


def test_a_task_file_names_the_rows_of_other_splits(tmp_path, caplog):
    rows = [[*row, "test" if row[0].endswith("0.mp4") else "train"] for row in write_classes(tmp_path / "d")]
    write_table(tmp_path / "d", [["file_name", "label", "split"], *rows])
    (tmp_path / "t.yaml").write_text("dataset: d\ntasks:\n  T: {family: zero_shot, category: v2t}")
    assert evaluate(Perfect(), tmp_path / "t.yaml", workers=0).scores == {"T": 1}
    assert "the 3 rows of the split 'test' are scored, of 9" in caplog.text


@pytest.mark.parametrize("link", ["yellow", "red/more"])
@needs_links
def test_a_dangling_folder_is_an_error(tmp_path, link):
    write_classes(tmp_path)
    (tmp_path / link).symlink_to(tmp_path / "unmounted")
    assert f"lead nowhere: '{link}'" in refusal(tmp_path)


@pytest.mark.parametrize("name", ["00000.tar", "data/clips.zip"])
def test_an_archive_is_named(tmp_path, name):
    assert re.search(f"{name}.*Unpack", refusal(write_table(tmp_path, "x", name)))


@pytest.mark.parametrize(
    "text",
    [
        'file_name,caption\n0.mp4,a\n1.mp4,"big red\n2.mp4,b\n3.mp4,a pizza of 12"\n',
        'caption\tfile_name\na\t0.mp4\n"big\t1.mp4\n12"\t3.mp4\n',
        'file_name,caption\nvideo0,a\nvideo1,"big red\nvideo2,a pizza of 12"\n',
    ],
)
def test_stray_quotes_cannot_swallow_rows(tmp_path, text):
    assert re.search("row 3: .*rows of their own", refusal(write_table(tmp_path, text)))


@pytest.mark.parametrize("listed", [["aB.mp4", "Ab.mp4"], ["ab.mp4", "AB.mp4", "aB.mp4"]])
@needs_case
def test_a_file_does_not_stand_in_for_another_that_is_missing(tmp_path, listed):
    write_clip(tmp_path / "aB.mp4")
    write_table(
        tmp_path, [["file_name", "caption"], *([name, name + "!" * n] for n, name in enumerate(listed))]
    )
    with pytest.raises(TasksFailedError, match=f"{listed[1]}: the file is missing"):
        scores(Perfect(), tmp_path, "retrieval.t2v")


@pytest.mark.parametrize(
    "write", [repr, json.dumps, lambda texts: repr(tuple(texts)), lambda texts: repr(texts).replace(",", "")]
)
def test_a_list_in_a_cell_is_a_list(tmp_path, write):
    captions = {"a.mp4": ["a cat's toy", "[music] it plays"], "b.mp4": ["a dog", "a ball"]}
    write_table(tmp_path, [["file_name", "caption"], *([name, write(own)] for name, own in captions.items())])
    assert [q.text for q in outcomes(tmp_path)["retrieval.t2v"].queries.values()] == [
        *captions["a.mp4"],
        *captions["b.mp4"],
    ]


@pytest.mark.parametrize(
    "text", ["[music]", "[laughs] a man, [pause] a dog", "(quietly) a man", "{unclear} a dog"]
)
def test_brackets_in_a_caption_are_text(tmp_path, text):
    assert (
        outcomes(write_table(tmp_path, edited("caption", {0: text})))["retrieval.t2v"].queries["0"].text
        == text
    )


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("['cat', 'crêpe']", "several values"),
        ("[cat, crêpe]", "several values"),
        ("cat;crêpe", "several labels"),
        ("{'name': 'cat'}", "an object"),
        ('{"name": "cat"}', "an object"),
        ("['cat', 'cr", "broken"),
    ],
)
def test_a_structure_is_no_class(tmp_path, cell, words):
    assert words in failures(write_table(tmp_path, edited("label", {0: cell})))["zero-shot.v"]


def test_options_may_look_like_lists(tmp_path):
    problem = outcomes(write_table(tmp_path, edited("option_0", {0: "[1, 2]"})))["qa.v"]
    assert problem.documents["q0_c0"].text == "[1, 2]"


@pytest.mark.parametrize("folder", ["_unlabeled", "Unlabelled", "_trash"])
def test_a_folder_of_unlabelled_clips_is_no_class(tmp_path, folder, caplog):
    write_classes(tmp_path)
    write_classes(tmp_path, f"{folder}/{{colour}}.mp4", each=1, seed=50)
    assert scores(Perfect(), tmp_path, "classification.v") == {"classification.v": 1}
    assert f"{folder}/red.mp4" in caplog.text


def test_rows_marked_as_unlabelled_are_no_class(tmp_path, caplog):
    found = outcomes(write_table(tmp_path, [HEADER, *ROWS, ["x.mp4", "_unlabeled", "test", "what"]]))
    assert found["clustering.v"].class_names == found["classification.v"].class_names == ["cat", "crêpe"]
    assert "1 rows that are marked as unlabelled" in caplog.text


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("videos_train", "videos_val"),
        ("TrainSet", "TestSet"),
        ("train2017", "val2017"),
        ("train", "validate"),
    ],
)
def test_split_folders_in_usual_spellings(tmp_path, train, test):
    write_classes(tmp_path / train, each=2)
    write_classes(tmp_path / test, each=1, seed=50)
    problem = outcomes(tmp_path, sound=False)["classification.v"]
    assert (problem.class_names, len(problem.train), len(problem.test)) == (["blue", "green", "red"], 6, 3)


def test_classes_may_end_in_a_splits_name(tmp_path):
    for name in ("bullet_train", "freight_train", "test_tube"):
        write_classes(tmp_path / name, "{n}.mp4", ["red"], 2, seed=len(name) * 10)
    assert len(outcomes(tmp_path, sound=False)["zero-shot.v"].documents) == 3


def test_joined_names_are_words_in_a_prompt(tmp_path):
    labels = [
        "PaintRedWall",
        "paint_blue_wall",
        "BMXRiding",
        "paint-green-wall",
        "T-shirt",
        "iPhone",
        "New York",
    ]
    write_table(tmp_path, [["file_name", "label"], *([f"{n}.mp4", label] for n, label in enumerate(labels))])
    texts = {
        item.text.removeprefix("a video of ") for item in outcomes(tmp_path)["zero-shot.v"].documents.values()
    }
    assert texts == {
        "paint red wall",
        "paint blue wall",
        "BMX riding",
        "paint green wall",
        "T-shirt",
        "iPhone",
        "New York",
    }


@pytest.mark.parametrize(
    "outside", ["../private/x.mp4", "v/../../private/x.mp4", "..\\private\\x.mp4", "{root}/private/x.mp4"]
)
def test_a_path_out_of_the_folder_needs_the_users_word(tmp_path, outside):
    write_clip(tmp_path / "private/x.mp4")
    folder = write_table(tmp_path / "data", edited("file_name", {0: outside.format(root=tmp_path)}))
    assert re.search("row 2: .*leads out.*--allow-path", refusal(folder))
    assert "leads out" in refusal(folder, allow_paths=[tmp_path / "priv"])

    source = outcomes(folder, allow_paths=[tmp_path / "private"])["clustering.v"].items[-1].video
    assert (source.path, source.name, source.is_outside) == (
        tmp_path / "private/x.mp4",
        "private/x.mp4",
        True,
    )

    (tmp_path / "t.yaml").write_text(
        "dataset: data\nsplit: all\ntasks:\n  T: {family: clustering, category: v2c}"
    )
    with pytest.raises(TasksFailedError, match="leads out"):
        evaluate(Perfect(), tmp_path / "t.yaml", workers=0)


@needs_links
def test_a_link_inside_the_folder_works_and_is_known_to_lead_out(tmp_path):
    write_classes(tmp_path / "data")
    (tmp_path / "data/red/0.mp4").rename(tmp_path / "blob")
    (tmp_path / "data/red/0.mp4").symlink_to(tmp_path / "blob")
    assert scores(Perfect(), tmp_path / "data", "zero-shot.v") == {"zero-shot.v": 1}
    items = outcomes(tmp_path / "data")["clustering.v"].items
    assert [item.video.name for item in items if item.video.is_outside] == ["data/red/0.mp4"]


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """Twelve clips of each colour, each with a copy in another container."""
    folder = tmp_path_factory.mktemp("stock")
    for name, _ in write_classes(folder, "{colour}-{n}.mp4", COLOURS, each=12):
        remux(folder / name, (folder / name).with_suffix(".mkv"))
    return folder


@settings(max_examples=4)
@given(st.integers(0, 10**6), st.integers(3, 4), st.booleans())
def test_any_folder_scores_a_perfect_model_in_full_and_a_memory_at_chance(
    stock, tmp_path_factory, seed, classes, is_split
):
    generator, folder = random.Random(seed), tmp_path_factory.mktemp("any") / "data"
    folder.mkdir()
    rows = []
    for colour in list(COLOURS)[:classes]:
        for n in range(generator.randint(8, 12)):
            forms = ["mp4", *generator.choices(["mp4", "mkv"], k=generator.randint(0, 2) if n > 1 else 0)]
            for nth, form in enumerate(forms):
                name = f"{generator.getrandbits(40):x}.{form}"
                shutil.copy(stock / f"{colour}-{n}.{form}", folder / name)
                split = ["train", "test"][n % 2 if nth == 0 or n < 6 else generator.randint(0, 1)]
                rows += [[name, colour, f"a {colour} wall", split if is_split else ""]] * generator.randint(
                    1, 2
                )
    tasks = ("classification.v", "pairs.v", "retrieval.t2v")

    def results(model, names=tasks):
        generator.shuffle(rows)
        write_table(folder, [["file_name", "label", "caption", "split"], *rows])
        chosen = [
            task for task in folder_tasks(folder, sound=False) if task.name.removeprefix("data.") in names
        ]
        return evaluate(model, chosen, workers=0)

    assert set(results(Perfect()).scores.values()) == {1}
    memory = results(Memoriser(), tasks[:2]).scores
    assert memory["data.classification.v"] < 1 / classes + 0.3
    assert memory["data.pairs.v"] < 0.75
    assert results(Memoriser(), tasks[:2]).scores == memory

    [task] = [task for task in folder_tasks(folder, sound=False) if task.family == "classification"]
    data = task.load("v1", folder, Inspector(Workers(0)))
    used = {item.video.path.name for item in (*data.problems[0].test, *(data.problems[0].train or ()))}
    left_out = sum(
        int(n) for note in data.usage.usage.notes for n in re.findall(r"leaves out (\d+) rows?\. Each", note)
    )
    assert sum(row[0] in used for row in rows) + left_out == len(rows)


def test_nothing_is_called_unused_that_a_failed_task_would_have_used(toy_clips, caplog):
    rows = [[clip.name, "the only class", f"clip {n}"] for n, clip in enumerate(toy_clips)]
    folder = write_table(toy_clips[0].parent, [["file_name", "label", "caption"], *rows])

    with pytest.raises(TasksFailedError, match="Two classes are needed") as raised:
        evaluate(Toy(), folder_tasks(folder, sound=False), workers=0)

    assert raised.value.run.results
    assert "no task uses" not in caplog.text
