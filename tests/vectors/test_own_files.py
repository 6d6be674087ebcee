"""A file of vectors that the user wrote."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mveb_sdk import DataError, TasksFailedError, evaluate, evaluate_many, folder_tasks, get_model
from support.colours import COLOURS, Perfect
from support.folders import write_table
from support.server import Server

CLIPS = [(f"{colour}/{n}.mp4", colour) for colour in ("red", "green", "blue") for n in range(3)]


def rows(spell=str):
    clips = [
        {"file_name": spell(name), "embedding": [*COLOURS[colour], n / 64]}
        for n, (name, colour) in enumerate(CLIPS)
    ]
    return clips + [{"text": f"a video of {name}", "embedding": [*v, 0]} for name, v in COLOURS.items()]


@pytest.fixture
def bare(tmp_path):
    return write_table(tmp_path / "clips", [["file_name", "label"], *CLIPS])


def saved(folder, own, name="mine.parquet"):
    pd.DataFrame(own).to_parquet(path := folder.parent / name)
    return str(path)


def zero_shot(file, *folders):
    tasks = [t for folder in folders for t in folder_tasks(folder, sound=False) if t.family == "zero_shot"]
    return evaluate(file, tasks, workers=0).scores[tasks[0].name]


@pytest.mark.parametrize(
    "spell",
    [
        str,
        "./{}".format,
        "clips/{}".format,
        "/mnt/clips/{}".format,
        lambda n: n.replace("/", "\\"),
        lambda n: n[:-4],
    ],
)
def test_names_as_users_write_them(bare, spell):
    assert zero_shot(saved(bare, rows(spell)), bare) == 1


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float16(), 4), pa.large_list(pa.float32()), pa.list_(pa.float64())]
)
def test_vectors_as_pyarrow_writes_them(bare, kind):
    table = pa.Table.from_pandas(pd.DataFrame(rows()))
    table = table.set_column(1, "Features", table["embedding"].cast(kind))
    pq.write_table(table, file := bare.parent / "mine.parquet", row_group_size=4)
    assert zero_shot(str(file), bare) == 1


def test_empty_stand_ins_for_the_clips_keep_their_own_vectors(cli, bare):
    for name, _ in CLIPS:
        write_table(bare, b"", name)
    call = ["--model", saved(bare, rows()), "--data", bare, "--output", bare.parent / "out", "--workers", 0]
    code, out, errors = cli("evaluate", *call, "--json")
    assert code == 0, errors
    assert set(json.loads(out)[0]["scores"].values()) == {1}


def test_spans(bare):
    spans = [(name, n + 0.1, n + 1.1, colour) for name, colour in CLIPS[::3] for n in range(2)]
    spans += [("red/0.mp4", 5, 6, "blue")]
    write_table(bare, [["file_name", "start", "end", "label"], *spans])
    own = [
        {
            "file_name": name,
            "Start Time": np.float32(a),
            "end": np.float32(b),
            "embedding": [*COLOURS[c], a / 9],
        }
        for name, a, b, c in spans
    ]
    assert zero_shot(saved(bare, own + rows()[9:]), bare) == 1


def test_missing_and_repeated_items_are_listed(bare, caplog):
    own = [*rows()[2:], {**rows()[3], "embedding": [0, 0, 0, 1]}, rows()[4]]
    with pytest.raises(TasksFailedError) as caught:
        zero_shot(saved(bare, own), bare)
    assert "2 video items are missing: clips/red/0.mp4, clips/red/1.mp4" in str(caught.value)
    assert "repeated with different vectors: clips/green/0.mp4" in str(caught.value)
    assert "repeated with the same vector: clips/green/1.mp4" in caplog.text


@pytest.mark.parametrize("vector", [None, [], [1, None, 1, 1], [np.inf] * 4])
def test_a_broken_vector_is_named(bare, vector):
    with pytest.raises(TasksFailedError, match=r"NaN or infinite: clips/red/0\.mp4"):
        zero_shot(saved(bare, [{**rows()[0], "embedding": vector}, *rows()[1:]]), bare)


def test_one_row_never_serves_two_clips(bare):
    other = write_table(bare.parent / "other", [["file_name", "label"], *CLIPS])
    with pytest.raises(TasksFailedError, match="fits another clip"):
        zero_shot(saved(bare, rows()), bare, other)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"file_name": "a.mp4", "text": "a cat", "vector": [1.0]}, "`modality` column"),
        ({"file_name": "a.mp4", "x": 1.0, "y": 2.0}, "list of numbers"),
        ({"label": "cat", "vector": [1.0]}, "no `file_name` or `text`"),
        ({"file_name": "a.mp4", "modality": "film", "vector": [1.0]}, "no modality"),
        ({"file_name": "a.mp4", "start": "soon", "vector": [1.0]}, "Write seconds"),
    ],
)
def test_a_doubtful_file_is_refused(bare, row, message):
    with pytest.raises(DataError, match=message):
        get_model(saved(bare, [row]))


def test_its_content_is_its_identity(bare, tmp_path):
    def result(own):
        run = evaluate(saved(bare, own), folder_tasks(bare), workers=0, output=tmp_path / "out")
        return run.files["clips.zero-shot.v"]

    assert result(rows()) == result(rows()) != result(rows()[:-1])


def test_models_of_all_kinds_share_a_run(colours, tmp_path):
    with Server() as server:
        models = [saved(tmp_path / "x", rows()), f"{server.url}?model=m&frames=2", Perfect()]
        runs = evaluate_many(models, folder_tasks(colours, sound=False), workers=0, output=tmp_path)
    assert [run.spec.name for run in runs] == ["vectors/mine", "server/m", "lab/colour"]
    assert [run.scores["colours.zero-shot.v"] for run in runs] == [1, 1, 1]


@pytest.mark.parametrize(
    ("precision", "offset", "kind"), [("ubinary", 0, np.uint8), ("binary", 128, np.int64)]
)
def test_packed_bits_are_never_ranked_as_bytes(tmp_path, precision, offset, kind):
    random = np.random.default_rng(0)
    clips = random.normal(size=(60, 64))
    bits = np.r_[clips, clips + 1.5 * random.normal(size=clips.shape)] > 0
    names, texts = [f"{n}.mp4" for n in range(60)], [f"caption {n}" for n in range(60)]
    write_table(tmp_path, [("file_name", "caption"), *zip(names, texts, strict=True)])
    tasks = [task for task in folder_tasks(tmp_path, sound=False) if task.category == "t2v"]

    def scores(name, vectors, **more):
        columns = {"file_name": names + [None] * 60, "text": [None] * 60 + texts, "vector": list(vectors)}
        pq.write_table(pa.table(columns | more), tmp_path / name)
        return evaluate(str(tmp_path / name), tasks).scores

    packed = (np.packbits(bits, axis=1).astype(int) - offset).astype(kind)
    with pytest.raises(DataError, match=f"says `{precision}` if they do"):
        scores("unknown.parquet", packed)
    assert scores("packed.parquet", packed, precision=[precision] * 120) == scores(
        "signs.parquet", 2 * bits - 1
    )
    assert scores("int8.parquet", np.int8(30 * np.r_[clips, clips])) == {tasks[0].name: 1}
