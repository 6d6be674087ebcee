"""Vectors as an index would hold them: shortened, or with fewer bits a value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mveb_sdk.encoders import Similarity
from mveb_sdk.encoders.dispatch import Matrix, lengths, unit

Precision = Literal["float32", "float16", "int8", "binary"]
Sides = Mapping[str, Matrix]
_UNIT_TOLERANCE = 0.01  # a vector that was normalised in bfloat16 is off by up to 0.004


class CannotShrinkError(Exception):
    """The task is skipped at this size, which is no fault of the model."""


@dataclass(frozen=True)
class Size:
    dimensions: int | None = None
    precision: Precision = "float32"

    @property
    def settings(self) -> dict[str, int | str]:
        """Empty for the model's own vectors."""
        named: dict[str, int | str] = {"dimensions": self.dimensions} if self.dimensions else {}
        return named if self.precision == "float32" else named | {"precision": self.precision}

    def applied(self, sides: Sides, similarity: Similarity) -> tuple[Sides, Similarity]:
        """The values that the stored ones stand for, and how to compare them."""
        if self.dimensions:
            sides = _shortened(sides, self.dimensions)
        match self.precision:
            case "float16":
                most = np.finfo(np.float16).max
                sides = {n: m.clip(-most, most).astype(np.float16).astype(m.dtype) for n, m in sides.items()}
            case "int8":
                sides = _int8(sides, similarity)
            case "binary":
                return _signs(sides), "dot"  # the order of Hamming distances, with no rounding to break ties
        return sides, similarity


def _shortened(sides: Sides, dimensions: int) -> Sides:
    width = next(iter(sides.values())).shape[1]
    if dimensions > width:
        raise CannotShrinkError(f"the vectors have only {width} dimensions")
    cut = {name: matrix[:, :dimensions] for name, matrix in sides.items()}
    were_unit = all(np.abs(lengths(matrix) - 1).max() < _UNIT_TOLERANCE for matrix in sides.values())
    return {name: unit(m) for name, m in cut.items()} if were_unit and dimensions < width else cut


def _int8(sides: Sides, similarity: Similarity) -> Sides:
    """One step for all sides. A cosine needs only directions, so long vectors do not crush short ones."""
    scales = {name: lengths(matrix) if similarity == "cosine" else 1 for name, matrix in sides.items()}
    step = max(float(np.abs(matrix / scales[name]).max()) for name, matrix in sides.items()) / 127 or 1
    return {name: np.rint(m / scales[name] / step) * step * scales[name] for name, m in sides.items()}


def _signs(sides: Sides) -> Sides:
    """At about the values' own size, on which a probe's regularisation depends. A power of two is exact."""
    squares = sum(float(np.square(matrix, dtype=np.float64).sum()) for matrix in sides.values())
    mean_square = squares / sum(matrix.size for matrix in sides.values()) or 1
    size = 2.0 ** round(np.log2(mean_square) / 2)
    return {name: np.where(matrix > 0, size, -size).astype(matrix.dtype) for name, matrix in sides.items()}
