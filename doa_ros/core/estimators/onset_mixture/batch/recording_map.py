"""A recording's ψ: the mixture weights of all directions, as Dirichlet counts of the onsets that each explains."""

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.array.grid import AzimuthGrid
from doa_ros.core.estimators.onset_mixture.batch.em import STATIONARY_WEIGHT
from doa_ros.core.estimators.onset_mixture.batch.grid_search import GridSearch
from doa_ros.core.estimators.onset_mixture.batch.likelihood import get_onset_likelihood
from doa_ros.core.estimators.onset_mixture.live_map import compute_prior_map
from doa_ros.core.estimators.onsets import Onsets

PRIOR_COUNT = 2.0  # the onsets that the prior is worth
MAX_ONSETS = 3000  # of one segment
ITERATIONS = 10


class RecordingMap:
    def __init__(self, model: ArrayModel, grid: AzimuthGrid):
        self._likelihood = get_onset_likelihood(model)
        self._search = GridSearch(self._likelihood, grid.step)
        ring_index, ring_sizes = np.unique(self._search.heights, return_inverse=True, return_counts=True)[1:]
        spacing = np.maximum(len(grid) / ring_sizes[ring_index], 1)[:, None] * grid.step
        # A point of a sparse, raised ring stands for all the azimuths up to its neighbours.
        overlap = np.maximum(1 - np.abs(wrap_angle(self._search.azimuths[:, None] - grid.azimuths)) / spacing, 0)
        self._projection = (overlap / overlap.sum(1, keepdims=True)).astype(np.float32)
        self._direction_prior = (self._search.prior / self._search.prior.sum()).astype(np.float32)
        self._azimuth_prior = compute_prior_map(model, grid)
        self._counts = np.zeros(len(grid), np.float32)

    def add_segment(self, onsets: Onsets) -> None:
        """Run EM on an even sample of one segment's onsets, and add its counts to those before."""
        stride = -(-len(onsets.bins) // MAX_ONSETS) or 1
        sample = Onsets(*[values[::stride] for values in onsets])
        ratios = self._search.compute_ratios(self._likelihood.whiten_onsets(sample))[0]
        onset_weights, prior = stride * (sample.novelty + STATIONARY_WEIGHT), self._direction_prior
        counts = np.zeros_like(self._counts)
        for _ in range(ITERATIONS):
            learned = prior * (self._projection @ counts + 1e-9)
            weights = 0.5 * (prior + learned / learned.sum())  # half stays flat, so that a weak talker can enter
            counts = (weights * ((onset_weights / (1 + ratios @ weights)) @ ratios)) @ self._projection
        self._counts += counts

    def compute_psi(self) -> np.ndarray:
        """Return (n_azimuths,) summing to 1."""
        counts = self._counts * (self._azimuth_prior > 0) + PRIOR_COUNT * self._azimuth_prior
        return counts / counts.sum()
