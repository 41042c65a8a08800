"""The live map ψ: where detections have recently been."""

import math
from collections.abc import Sequence

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.array.grid import AzimuthGrid
from doa_ros.core.detection import Detection
from doa_ros.core.stream.block import UPDATE_S

PRIOR_COUNT = 0.1  # the detections that the prior is worth; with no sound, ψ sinks back to it
MIN_COUNT = 1e-12  # keeps the decay out of the slow subnormal range


def compute_prior_map(model: ArrayModel, grid: AzimuthGrid) -> np.ndarray:
    """Return (n_azimuths,) summing to 1: more where favoured, and 0 where excluded."""
    weights = model.prior.get_prior_weights(grid.azimuths) * ~model.prior.get_exclusion_mask(grid.azimuths)
    return weights / max(weights.sum(), MIN_COUNT)


class LiveMap:
    """Dirichlet counts that decay with the time constant `memory_s`. Each detection adds its probability density."""

    def __init__(self, model: ArrayModel, grid: AzimuthGrid, memory_s: float):
        self._grid, self._decay = grid, math.exp(-UPDATE_S / memory_s)
        self._prior = compute_prior_map(model, grid)
        self._is_allowed = self._prior > 0
        self._counts = np.zeros(len(grid))

    def process(self, detections: Sequence[Detection], turn: float) -> np.ndarray:
        """Return (n_azimuths,) ψ after a block in which the array has turned by `turn` radians."""
        self._counts = self._decay * self._grid.rotate_map(self._counts, turn) + MIN_COUNT
        for detection in detections:
            variance = detection.variance + detection.bias**2 + self._grid.step**2 / 4
            density = np.exp(np.maximum((np.cos(self._grid.azimuths - detection.azimuth) - 1) / variance, -30))
            self._counts += density * (detection.probabilities[1] / density.sum())
        counts = self._counts * self._is_allowed + PRIOR_COUNT * self._prior + MIN_COUNT * (not self._prior.any())
        return counts / counts.sum()
