from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mveb_sdk import Sampling
from mveb_sdk.media.video.selection import sample_indices

counts = st.integers(1, 3000)
methods = st.sampled_from(["uniform", "stride"])


@pytest.mark.parametrize(
    ("method", "total", "size", "expected"),
    [
        ("uniform", 100, 8, [0, 14, 28, 42, 57, 71, 85, 99]),
        ("stride", 100, 8, [0, 12, 24, 36, 48, 60, 72, 84]),
        ("uniform", 5, 8, [0, 0, 1, 1, 2, 3, 3, 4]),
        ("stride", 5, 8, [0, 1, 2, 3, 4, 0, 1, 2]),
        ("stride", 127, 64, list(range(64))),
        ("uniform", 6, 3, [0, 2, 5]),  # 2.5 rounds to even
        ("uniform", 100, 1, [0]),
        ("stride", 100, 1, [0]),
    ],
)
def test_fixed_count(method, total, size, expected):
    assert sample_indices(Sampling(num_frames=size, method=method), total, 4.0) == expected


@pytest.mark.parametrize(
    ("rule", "end_time", "size"),
    [
        ({"fps": 2}, 4.9, 9),
        ({"fps": 2}, 0.1, 1),
        ({"fps": 2, "min_frames": 4}, 0.1, 4),
        ({"fps": 2, "min_frames": 400}, 0.1, 100),
        ({"fps": 2, "max_frames": 6}, 4.9, 6),
        ({"fps": 1e308}, 4.9, 100),
        ({}, 4.9, 100),
    ],
)
def test_count_by_rate(rule, end_time, size):
    assert len(sample_indices(Sampling(**rule), 100, end_time)) == size


@given(counts, st.integers(1, 200), methods)
def test_a_fixed_count_is_met_within_the_clip(total, size, method):
    indices = sample_indices(Sampling(num_frames=size, method=method), total, 1.0)
    assert (len(indices), indices[0]) == (size, 0)
    assert len(set(indices)) == min(size, total)
    assert max(indices) < total


@given(counts, st.integers(2, 200))
def test_uniform_spans_the_clip_evenly(total, size):
    indices = sample_indices(Sampling(num_frames=size), total, 1.0)
    steps = [later - earlier for earlier, later in pairwise(indices)]
    assert indices[-1] == total - 1
    assert min(steps) >= 0
    assert max(steps) - min(steps) <= 2


@given(counts, st.floats(0, 500), st.floats(0.01, 100), st.integers(1, 100), methods)
def test_sampling_by_rate_never_repeats_a_frame(total, end_time, fps, most, method):
    indices = sample_indices(Sampling(fps=fps, max_frames=most, method=method), total, end_time)
    assert 1 <= len(indices) <= most
    assert indices == sorted(set(indices) & set(range(total)))
