"""One table gives the same checks and the same score as a folder and through a task file."""

import json
import shutil

import numpy as np
import pytest

from mveb_sdk import ALL_CONTEXT, ModelSpec, Sampling, TasksFailedError, evaluate, folder_tasks
from support.clips import write_clip
from support.folders import write_table
from support.toy import Toy

COLOURS = {"red": (200, 30, 30), "green": (30, 200, 30), "blue": (30, 30, 200)}


class Perfect:
    spec = ModelSpec(
        name="lab/colour", modalities={"video", "text"}, sampling=Sampling(num_frames=1), ignores=ALL_CONTEXT
    )

    def encode_video(self, clips, context):
        return np.stack([clip.frames.mean(axis=(0, 1, 2)) for clip in clips])

    def encode_text(self, texts, context):
        return np.array([COLOURS[text.split()[0].lower()] for text in texts], float)


@pytest.fixture
def data(toy_folder, tmp_path):
    return shutil.copytree(toy_folder, tmp_path / "data")


def both_roads(data, model, name, **keys):
    """Each road's score, or its error."""
    path = data.parent / "task.yaml"
    path.write_text(json.dumps({"dataset": "data", "tasks": {"Mine": keys}}))
    found = []
    for tasks in ([task for task in folder_tasks(data, sound=False) if task.name == f"data.{name}"], path):
        try:
            found += evaluate(model, tasks, workers=0).scores.values()
        except TasksFailedError as error:
            found += error.run.failed.values()
    assert len(found) == 2
    return found


CLASSIFICATION = {"name": "classification.v", "family": "classification", "category": "v2c"}


def test_several_rows_of_one_clip_give_a_random_model_nothing(data):
    rows = [[f"{n:02}.mp4", "abcd"[n % 4], f"caption {n} {nth}"] for n in range(24) for nth in range(3)]
    write_table(data, [["file_name", "label", "caption"], *rows])
    folder, task_file = both_roads(data, Toy(), **CLASSIFICATION)
    assert folder == task_file < 0.5
    assert both_roads(data, Toy(), **CLASSIFICATION, untidy_rows="keep")[1] > 0.6


@pytest.mark.parametrize("prefix", ["", "copy-"])
def test_a_test_split_that_repeats_the_training_split_is_refused(data, prefix):
    for n in range(24):
        shutil.copy(data / f"{n:02}.mp4", data / f"copy-{n:02}.mp4")
    rows = [
        [f"{p}{n:02}.mp4", "abcd"[n % 4], split]
        for p, split in (("", "train"), (prefix, "test"))
        for n in range(24)
    ]
    write_table(data, [["file_name", "label", "split"], *rows])
    folder, task_file = both_roads(data, Toy(), **CLASSIFICATION, train_split="train")
    assert folder == task_file
    assert "both splits" in folder


@pytest.mark.parametrize("category", ["t2v", "v2t"])
@pytest.mark.parametrize("captions", [["{} 1", "{} 2", "{} 3"], ["{} shared", "{} Shared."]])
def test_a_perfect_model_scores_one_with_several_or_shared_captions(tmp_path, category, captions):
    rows = []
    for name, colour in COLOURS.items():
        for nth in range(4 if "shared" in captions[0] else 1):
            write_clip(
                tmp_path / f"data/{name}{nth}.mp4", np.full((2, 16, 16, 3), colour, np.uint8) + 9 * nth
            )
            own = [captions[nth % 2]] if "shared" in captions[0] else captions
            rows += [[f"{name}{nth}.mp4", caption.format(name)] for caption in own]
    write_table(tmp_path / "data", [["file_name", "caption"], *rows])
    keys = {"family": "retrieval", "category": category, "columns": {"text": "caption"}}
    assert both_roads(tmp_path / "data", Perfect(), f"retrieval.{category}", **keys) == [1, 1]


def test_a_folders_definitions_work_as_a_task_file(data, tmp_path):
    tasks = folder_tasks(data)
    keys = {task.name: task.definition.model_dump(mode="json", exclude_defaults=True) for task in tasks}
    (tmp_path / "task.yaml").write_text(json.dumps({"tasks": keys}))
    folder, task_file = (evaluate(Toy(), road, workers=0).scores for road in (tasks, tmp_path / "task.yaml"))
    assert folder == task_file
    assert len(folder) == 22


def test_an_edited_prompt_is_not_compared_unmarked(data, tmp_path, cli):
    for name, prompt in (("a", "find"), ("b", "avoid")):
        keys = {"family": "retrieval", "category": "t2v", "columns": {"text": "caption"}, "prompt": prompt}
        (tmp_path / "task.yaml").write_text(json.dumps({"dataset": "data", "tasks": {"Mine": keys}}))
        evaluate(Toy(), tmp_path / "task.yaml", output=tmp_path / name, workers=0)
    assert "not comparable" in cli("compare", tmp_path / "a", tmp_path / "b")[1]
