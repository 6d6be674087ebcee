"""Clustering: k-means on ten resamples of the rows, scored against the labels."""

import random
from dataclasses import dataclass
from typing import Any

import numpy as np

from mveb_sdk.encoders.dispatch import Matrix
from mveb_sdk.scoring import SEED
from mveb_sdk.scoring.similarity import Rows

_RUNS = 10
_DRAWS = 16384


@dataclass(frozen=True)
class Clustered:
    metrics: dict[str, Any]
    clusters: Rows
    """(runs, rows): each row's cluster in each run."""


def score_clustering(vectors: Matrix, labels: Rows) -> Clustered:
    from sklearn.cluster import MiniBatchKMeans
    from sklearn.metrics import adjusted_mutual_info_score, v_measure_score

    generator = random.Random(SEED)
    clusters, v_measures, amis = [], [], []
    for _ in range(_RUNS):
        sample = np.array(generator.choices(range(len(labels)), k=_DRAWS))
        k_means = MiniBatchKMeans(
            len(np.unique(labels)), batch_size=512, n_init=1, random_state=SEED, compute_labels=False
        )
        # The sample repeats rows, so assigning each row once gives its clusters for less.
        clusters.append(k_means.fit(vectors[sample]).predict(vectors))
        v_measures.append(float(v_measure_score(labels[sample], clusters[-1][sample])))
        amis.append(float(adjusted_mutual_info_score(labels[sample], clusters[-1][sample])))
    metrics = {
        "v_measures": {"Level 0": v_measures},
        "v_measure": float(np.mean(v_measures)),
        "v_measure_std": float(np.std(v_measures)),
        "ami_scores": {"Level 0": amis},
        "ami": float(np.mean(amis)),
        "ami_std": float(np.std(amis)),
    }
    return Clustered(metrics, np.array(clusters, dtype=np.intp))


def cluster_majorities(clusters: Rows, labels: Rows) -> tuple[Rows, Matrix]:
    """For each row: the label that most often leads its cluster, and its own label's mean share there."""
    classes, numbers = np.unique(labels, return_inverse=True)
    leaders, shares = [], []
    for run in clusters:
        table = np.zeros((len(classes), len(classes)))
        np.add.at(table, (run, numbers), 1)
        leaders.append(table.argmax(axis=1)[run])
        shares.append(table[run, numbers] / table.sum(axis=1)[run])
    most_often = [np.bincount(votes).argmax() for votes in np.transpose(leaders)]
    return classes[most_often], np.mean(shares, axis=0)
