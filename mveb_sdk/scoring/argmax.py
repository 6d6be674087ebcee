"""Zero-shot classification as the paper scored it."""

import numpy as np

from mveb_sdk.encoders import Similarity
from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.scoring.ranking import score_chunks
from mveb_sdk.scoring.similarity import Corpus, Rows


def nearest_classes(vectors: Matrix, class_vectors: Matrix, similarity: Similarity) -> Rows:
    """The most similar class for each row. Ties go to the lowest class index."""
    classes = Corpus(class_vectors, similarity)
    return np.concatenate([scores.argmax(axis=1) for scores in score_chunks(vectors, classes)])
