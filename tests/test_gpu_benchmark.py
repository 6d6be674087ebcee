"""The benchmark for GPUs, with tiny models on the CPU."""

import math
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_each_paradigm_gives_the_vectors_of_a_plain_loop(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(Path(__file__).parents[1])])
    from benchmarks.gpu import measure
    from mveb_sdk import get_model

    figures = measure(is_tiny=True)

    assert figures.pop("device") == "cpu"
    assert len({get_model(name).spec.paradigm for name in figures}) == 6
    for name, own in figures.items():
        is_float32 = get_model(name).spec.dtype == "float32"
        assert own["default"]["error_of_distance"] < (1e-4 if is_float32 else 0.15), name
        assert 0 < own["default"]["clips_a_second"] < math.inf
