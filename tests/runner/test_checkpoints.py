import json

import pytest

from mveb_sdk import UsageError, evaluate
from support.toy import SPEC, retrieval


def saved(folder, content):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "weights.bin").write_text(content)
    return folder


def test_a_repeated_checkpoint_evaluates_each(cli, toy_folder, toy_trace, tmp_path):
    folders = [saved(tmp_path / name, name) for name in ("a/last", "b/last", "a/step-2")]
    options = [word for folder in folders for word in ("--checkpoint", folder)]

    _, printed, _ = cli(
        "evaluate", "--model", SPEC.name, "--data", toy_folder, "--only", "*.t2v", "--workers", 0, "--json",
        "--decoder", "tracing", "--device", "cpu", "--output", tmp_path / "out", *options,
    )  # fmt: skip

    runs = json.loads(printed)
    assert [run["model"] for run in runs] == ["local/last", "local/last", "local/a"]
    assert len({file for run in runs for file in run["files"].values()}) == 3
    assert (len(toy_trace("load")), len(toy_trace("decode"))) == (3, 24)
    with pytest.raises(UsageError, match="evaluate_many"):
        evaluate(SPEC.name, retrieval([]), checkpoint=folders)
