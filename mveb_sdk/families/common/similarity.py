"""How alike vectors are, in float32. Greater is more alike, so distances are negated."""

from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from mveb_sdk.encoders import Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.errors import ModelError

Scores = NDArray[np.float32]
Rows = NDArray[np.intp]

# Four times this still fits float32, so no product or squared distance of two vectors overflows.
_MOST_SQUARED_NORM = 1e37


def _squared_norms(vectors: Matrix) -> Matrix:
    squares: Matrix = np.einsum("ij,ij->i", vectors, vectors)
    return squares


def unit(vectors: Matrix) -> Matrix:
    scaled: Matrix = vectors / np.maximum(np.sqrt(_squared_norms(vectors)), 1e-12)[:, None]
    return scaled


def _comparable(vectors: Matrix, similarity: Similarity) -> Matrix:
    with np.errstate(over="ignore"):
        narrow = np.asarray(vectors, dtype=np.float32)
        if not np.all(_squared_norms(narrow) < _MOST_SQUARED_NORM):
            raise ModelError("The model's vectors are too large to compare in float32. Scale them down.")
    return unit(narrow) if similarity == "cosine" else narrow


def _check_widths(first: Matrix, second: Matrix) -> None:
    if first.shape[1] != second.shape[1]:
        raise ModelError(
            f"The model gives vectors of {first.shape[1]} dimensions for one side and {second.shape[1]} for "
            "the other, so they cannot be compared. Project all modalities into one space."
        )


def paired(left: Matrix, right: Matrix, similarity: Similarity) -> Matrix:
    """The similarity of each left row to the right row beside it."""
    _check_widths(left, right)
    left, right = _comparable(left, similarity), _comparable(right, similarity)
    scores: Matrix
    if similarity == "euclidean":
        scores = -np.sqrt(_squared_norms(left - right))
    elif similarity == "manhattan":
        scores = -np.abs(left - right).sum(axis=1)
    else:
        scores = (left * right).sum(axis=1)
    return scores


class Corpus:
    """Documents to compare queries with.

    A matrix product rounds differently from one column to the next, so copies of a vector would not
    tie. Each distinct vector is therefore scored once, and its copies share that score.
    """

    def __init__(self, vectors: Matrix, similarity: Similarity) -> None:
        self._similarity = similarity
        vectors = _comparable(vectors, similarity)
        numbers: dict[bytes, int] = {}
        # Adding zero turns -0.0 into 0.0, which is the same value in other bytes.
        digests = (blake2b((row + 0).tobytes(), digest_size=16).digest() for row in vectors)
        self._copy_of = np.array([numbers.setdefault(digest, len(numbers)) for digest in digests])
        self._has_copies = len(numbers) < len(vectors)
        if self._has_copies:
            vectors = vectors[np.unique(self._copy_of, return_index=True)[1]]
        # In float32, the expansion of a squared distance cancels to noise between near vectors.
        self._distinct = vectors if similarity in ("cosine", "dot") else vectors.astype(np.float64)
        self._squared_norms = _squared_norms(self._distinct)

    def __len__(self) -> int:
        return len(self._copy_of)

    def scores(self, queries: Matrix, rows: Rows | None = None) -> Scores:
        """One line per query and one column per document, or per document in `rows`."""
        if rows is None:
            scores = self._against(queries, slice(None))
            return scores.take(self._copy_of, axis=1) if self._has_copies else scores
        wanted, copy_of = np.unique(self._copy_of[rows], return_inverse=True)
        return self._against(queries, wanted).take(copy_of, axis=1)

    def _against(self, queries: Matrix, wanted: Rows | slice) -> Scores:
        documents = self._distinct[wanted]
        _check_widths(queries, documents)
        queries = _comparable(queries, self._similarity).astype(documents.dtype, copy=False)
        if self._similarity == "manhattan":
            from scipy.spatial.distance import cdist

            return -np.asarray(cdist(queries, documents, "cityblock"), dtype=np.float32)
        products = queries @ documents.T
        if self._similarity != "euclidean":
            return np.asarray(products, dtype=np.float32)
        products *= -2
        products += _squared_norms(queries)[:, None]
        products += self._squared_norms[wanted]
        return -np.asarray(np.sqrt(np.maximum(products, 0, out=products), out=products), dtype=np.float32)
