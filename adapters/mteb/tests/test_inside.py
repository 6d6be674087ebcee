"""Our encoders inside mteb, on the catalogue's tasks with synthetic data from a stand-in hub."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mveb_sdk import evaluate, get_tasks
from support.hub import stand_in_hub
from support.hub_synthetic import publish

pytestmark = pytest.mark.oracle
ROOT = Path(__file__).parents[3]
IN_MTEB = """
import sys
import datasets, mteb
from mveb_adapter_mteb.inside import MtebModel
from support.hub_reference import _loopback_only

sys.addaudithook(_loopback_only)
datasets.config.USE_PARQUET_EXPORT = False
model, output, *names = sys.argv[1:]
cache = mteb.ResultCache(output)
mteb.evaluate(MtebModel(model, device="cpu"), mteb.get_tasks(tasks=names), cache=cache, co2_tracker=False)
"""


@pytest.mark.parametrize(
    ("is_scaffold", "names"),
    [
        (True, ["MSRVTTT2V", "HMDB51ZeroShot", "BreakfastClassification"]),
        (False, ["MSRVTTAT2V", "AVMemeExamVideoAudioCentricQA", "HMDB51Clustering"]),
    ],
    ids=["a scaffolded adapter", "a model that reads sound and context"],
)
def test_mteb_writes_our_scores(tmp_path, cli, is_scaffold, names):
    paths = [ROOT / "tests", ROOT / "adapters" / "mteb"]
    script = "from support.hub_media import SensitiveEncoder\nmodel = SensitiveEncoder()"
    if is_scaffold:
        subprocess.run([sys.executable, "-m", "mveb_sdk", "new-adapter", "lab"], cwd=tmp_path, check=True)
        script = (
            f"import sys\nsys.path.append({str(tmp_path / 'mveb-adapter-lab')!r})\n"
            "from mveb_adapter_lab import mveb_models\n(model,) = mveb_models()"
        )
    (tmp_path / "model.py").write_text(script)
    model, tasks = f"{tmp_path}/model.py:model", get_tasks(*names)
    with stand_in_hub(tmp_path / "hub") as hub:
        publish(hub, tasks)
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
        subprocess.run(
            [sys.executable, "-c", IN_MTEB, model, tmp_path / "mteb", *names], env=environment, check=True
        )
        ours = evaluate(model, tasks, cache_dir=tmp_path / "cache", workers=0, device="cpu")
    for name in names:
        (file,) = (tmp_path / "mteb").rglob(f"{name}.json")
        written = json.loads(file.read_text())
        assert written["mteb_version"]
        assert written["scores"]["test"][0]["main_score"] == pytest.approx(ours.scores[name], abs=1e-5)
    assert json.loads((file.parent / "model_meta.json").read_text())["name"] == ours.spec.name
