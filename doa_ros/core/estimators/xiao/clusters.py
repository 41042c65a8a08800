"""Step 3 of Xiao et al.: EM clustering of eigenvectors.

`agreement` is w·|qᴴe|, shape (n_bins, n_azimuths), for a bin's reliability w and eigenvector q and an azimuth's
steering vector e. A cluster's centre is an index into the azimuths.
"""

from typing import NamedTuple

import numpy as np


class Clusters(NamedTuple):
    centres: np.ndarray  # (n_clusters,)
    weights: np.ndarray  # (n_clusters,) the mixture weights π
    auxiliary: np.ndarray  # (n_clusters, n_azimuths) the M-step's objective, divided by β and by the cluster's size


def run_em_step(agreement: np.ndarray, centres: np.ndarray, weights: np.ndarray, beta: float | None) -> Clusters:
    """Run one E-step and one M-step. `beta` is the concentration; None assigns each bin to its best cluster."""
    scores = agreement[:, centres]
    if beta is None:
        membership = np.eye(len(centres))[scores.argmax(1)]
    else:
        membership = weights * np.exp(beta * (scores - scores.max(1, keepdims=True)).astype(float))
        membership /= membership.sum(1, keepdims=True)
    membership = membership.astype(np.float32) + 1e-12  # avoids 0/0 for an empty cluster
    counts = membership.sum(0)
    auxiliary = (membership / counts).T @ agreement
    return Clusters(auxiliary.argmax(1), counts / counts.sum(), auxiliary)


def fit_clusters(agreement: np.ndarray, centres: np.ndarray, beta: float | None, iterations: int) -> Clusters:
    """Run EM from `centres` and equal weights, until it converges or for `iterations` steps."""
    clusters = run_em_step(agreement, centres, np.full(len(centres), 1 / len(centres)), beta)
    for _ in range(iterations - 1):
        previous, clusters = clusters, run_em_step(agreement, clusters.centres, clusters.weights, beta)
        if (clusters.centres == previous.centres).all() and np.abs(clusters.weights - previous.weights).max() < 1e-3:
            break
    return clusters
