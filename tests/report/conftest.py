import csv

import numpy as np
import pytest

from mveb_sdk import evaluate, folder_tasks
from mveb_sdk.report.page import write_report
from mveb_sdk.results.reading import read_results
from support.browser import chromium
from support.clips import moving_frames, write_clip
from support.scored import write_scores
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


@pytest.fixture(scope="module")
def three_models(tmp_path_factory):
    output = tmp_path_factory.mktemp("three")
    for model, right in [("lab/a-poor-model", 30), ("lab/the-best-model", 90), ("lab/a-fair-model", 60)]:
        for task, category in [("clips.one", "v2c"), ("clips.two", "va2c")]:
            write_scores(
                output, model, task, np.arange(100) < right, category=category, chance={"accuracy": 0.1}
            )
    return write_report(read_results(output), output / "report.html")


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails on any console message, script error or further request."""
    pages, noise = [], []

    def open_page(path, **options):
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", lambda error: noise.append(str(error)))
        page.on("request", lambda request: request.url == path.as_uri() or noise.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert noise == []
