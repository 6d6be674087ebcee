"""The stratified subsample of `datasets`, row for row: its draws decide which clips are scored."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def stratified_subsample(classes: Sequence[int], keep: int, seed: int) -> list[int]:
    generator = np.random.default_rng(seed)
    _, members, counts = np.unique(classes, return_inverse=True, return_counts=True)
    dropped = _apportion(counts, len(classes) - keep, generator)
    kept = _apportion(counts - dropped, keep, generator)
    dropped_rows: list[int] = []
    kept_rows: list[int] = []
    for number, count in enumerate(counts):
        rows = np.flatnonzero(members == number)[generator.permutation(count)].tolist()
        dropped_rows += rows[: dropped[number]]
        kept_rows += rows[dropped[number] :][: kept[number]]
    generator.permutation(dropped_rows)  # unused, but it moves the generator on
    return [int(row) for row in generator.permutation(kept_rows)]


def _apportion(counts: NDArray[np.intp], total: int, generator: np.random.Generator) -> NDArray[np.int64]:
    exact = total * counts / counts.sum()
    shares: NDArray[np.int64] = np.floor(exact).astype(np.int64)
    fractions = exact - shares
    for fraction in np.unique(fractions)[::-1]:
        if (missing := total - int(shares.sum())) == 0:
            break
        tied = np.flatnonzero(fractions == fraction)
        shares[generator.choice(tied, size=min(len(tied), missing), replace=False)] += 1
    return shares
