import csv

import pytest

from mveb_sdk import evaluate, folder_tasks
from support.clips import moving_frames, write_clip
from support.toy import Toy

MARKUP = """</span></script><img src=x onerror="document.title='ran'"><b>{{ 7 * 7 }}</b>"""


@pytest.fixture
def markup():
    return MARKUP


@pytest.fixture
def own_run(tmp_path):
    """The output of a model that guesses, on clips whose captions hold markup, as does its name."""
    clips, output = tmp_path / "clips", tmp_path / "output"
    for number in range(6):
        write_clip(clips / f"{number}.mp4", moving_frames(6, seed=number))
    with (clips / "metadata.csv").open("w", newline="") as file:
        rows = [(f"{number}.mp4", f"{MARKUP} {number}") for number in range(6)]
        csv.writer(file).writerows([("file_name", "caption"), *rows])
    evaluate(Toy(name=f"lab/{MARKUP}"), folder_tasks(clips), output=output, workers=0)
    return output
