import subprocess
import sys

import pytest

from mveb_sdk import ModelEntry, get_model, hookimpl
from mveb_sdk.testing import assert_conforms
from support import qwen
from support.adapters import run_starter
from support.qwen_families import NAMES, load

BUILDABLE = [family for family in NAMES if family != "jina"]


@pytest.mark.parametrize("family", BUILDABLE)
def test_conforms(folders, family):
    assert_conforms(load(family, folders[family]), dtype="float32")


@pytest.mark.parametrize(
    ("family", "limit"),
    [
        ("vlm2vec", 8),  # loaded by transformers
        ("e5", 8),  # loaded by sentence-transformers
        *(pytest.param(family, None, marks=pytest.mark.exhaustive) for family in BUILDABLE),
    ],
)
def test_runs_the_starter_suite(folders, plugins, family, limit):
    entry = get_model(NAMES[family]).entry

    class WithoutRepositoryCode:
        @hookimpl
        def mveb_models(self):
            yield ModelEntry(
                entry.spec.replace(name="tiny", needs_remote_code=False, requires=()), entry.loader
            )

    plugins.add(WithoutRepositoryCode(), "tests")
    run_starter("tiny", folders[family], limit=limit, dtype="float32")


def test_the_models_are_declared_as_published(shared):
    qwen.assert_declared_as_published(shared, "mllm-embedding", count=14)


def test_registration_and_preprocessors_are_cheap_to_import():
    script = """
import sys, mveb_adapter_mllm_embedding as adapter
assert len(list(adapter.mveb_models())) == 14 and "numpy" not in sys.modules
import mveb_adapter_mllm_embedding.qwen3_frames
assert not {"torch", "transformers"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
