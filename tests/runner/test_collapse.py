"""A score that ties would decide is no score, and a sound model's vectors may still be much alike."""

import shutil

import numpy as np
import pytest
import torch

from mveb_sdk import TasksFailedError, evaluate, folder_tasks
from support.toy import Toy, retrieval


def model(video=None, text=None):
    """`video` gets the toy's vector and the clip's number, `text` its vector and the text."""

    class Changed(Toy):
        def encode_video(self, clips, context):
            pairs = zip(super().encode_video(clips, context), clips, strict=True)
            return np.stack([video(v, clip.total_frames - 6) if video else v for v, clip in pairs])

        def encode_text(self, texts, context):
            pairs = zip(super().encode_text(texts, context), texts, strict=True)
            return np.stack([text(v, words) if text else v for v, words in pairs])

    return Changed()


FIRST_HALF = np.arange(16) < 8


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"video": lambda v, n: v * (n == 3)}, "96% of the different video"),
        ({"video": lambda v, n: v if n < 2 else 1 + 1e-6 * v}, "92% of the different video"),
        ({"text": lambda v, t: v if t == "caption 1" else np.ones(16)}, "96% of the different text"),
        ({"video": lambda v, _: v * FIRST_HALF, "text": lambda v, _: v * ~FIRST_HALF}, "equally similar"),
        ({"video": lambda v, n: np.arange(16.0) * (n + 1)}, "equally similar"),
    ],
    ids=["dead", "saturated", "texts", "two spaces", "one direction"],
)
def test_collapse_fails_the_task(toy_folder, changes, words):
    with pytest.raises(TasksFailedError, match=words):
        evaluate(model(**changes), retrieval(sorted(toy_folder.glob("*.mp4"))), workers=0)


@pytest.mark.parametrize("change", [lambda v, _: np.sign(v), lambda v, _: 100 + v], ids=["binary", "offset"])
def test_coarse_or_close_vectors_are_scored(toy_folder, change):
    assert evaluate(model(change, change), retrieval(sorted(toy_folder.glob("*.mp4"))), workers=0).scores


@pytest.mark.parametrize("rare", [2, 12])
def test_one_vector_a_class_is_perfect_however_rare_a_class_is(toy_folder, tmp_path, rare):
    folder = shutil.copytree(toy_folder, tmp_path / "clips")
    rows = [f"{n:02}.mp4,{'fault' if n < rare else 'normal'}" for n in range(24)]
    (folder / "metadata.csv").write_text("\n".join(["file_name,label", *rows]))
    tasks = [task for task in folder_tasks(folder, sound=False) if "zero-shot" in task.name]

    def sees(count):
        return model(lambda _, n: np.eye(2)[int(n < count)], lambda _, t: np.eye(2)[int("fault" in t)])

    assert set(evaluate(sees(rare), tasks, workers=0).scores.values()) == {1.0}
    if rare > 2:
        with pytest.raises(TasksFailedError, match="same vector for 96%"):
            evaluate(sees(1), tasks, workers=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("family", ["classification", "clustering", "pair_classification", "zero_shot"])
def test_vectors_that_differ_only_by_rounding_fail_in_every_family(toy_folder, family, dtype):
    def rounded(vector, _):
        exact = torch.linspace(1, 2, 16) * (1 + torch.finfo(dtype).eps / 8 * torch.from_numpy(vector))
        return exact.to(dtype).float().numpy()

    tasks = [task for task in folder_tasks(toy_folder, sound=False) if task.family == family]
    with pytest.raises(TasksFailedError, match="one and the same vector"):
        evaluate(model(rounded), tasks, workers=0)
