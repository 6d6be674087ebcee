"""Real X-CLIP weights on real clips, against what mteb 2.28.6 scored."""

import json

import pytest
import torch
from joblib import cpu_count
from mveb_adapter_video_text.xclip import XClip

from support.reference import MODEL, REFERENCE_SCORES, tolerance


@pytest.fixture
def all_cores():
    """The longest test by far, and the last to be handed out."""
    before = torch.get_num_threads()
    torch.set_num_threads(cpu_count())
    yield
    torch.set_num_threads(before)


def test_the_seven_scores_from_one_pass_over_each_clip(cli, shared, tmp_path, monkeypatch, all_cores):
    batches, encode_video = [], XClip.encode_video

    def counting(self, clips, context):
        batches.append(len(clips))
        return encode_video(self, clips, context)

    monkeypatch.setattr(XClip, "encode_video", counting)
    data = ["--data", shared / "data/kinetics400-mini", "--data", shared / "data/msrvtt-mini"]

    code, _, stderr = cli("evaluate", "--model", MODEL, *data, "--output", tmp_path, "--cache-dir", tmp_path)

    assert code == 0, stderr
    files = {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("results/*/*/*-mini.*.json")}
    scores = {name: result["scores"]["test"][0]["main_score"] for name, result in files.items()}
    assert scores == {
        task: pytest.approx(score, abs=tolerance(task)) for task, score in REFERENCE_SCORES.items()
    }
    assert sum(batches) == 214
