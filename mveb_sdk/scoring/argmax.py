"""Zero-shot classification as the paper scored it."""

import numpy as np

from mveb_sdk.encoders import Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.scoring.ranking import SCORES_PER_CHUNK
from mveb_sdk.scoring.similarity import Corpus, Rows


def nearest_classes(vectors: Matrix, class_vectors: Matrix, similarity: Similarity) -> Rows:
    """The most similar class for each row. Ties go to the lowest class index."""
    classes = Corpus(class_vectors, similarity)
    step = max(1, SCORES_PER_CHUNK // len(classes))
    chunks = (vectors[start : start + step] for start in range(0, len(vectors), step))
    return np.concatenate([classes.scores(chunk).argmax(axis=1) for chunk in chunks])
