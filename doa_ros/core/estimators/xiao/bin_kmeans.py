"""The baseline of Xiao et al.: a direction per selected bin, then k-means on the circle."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.estimators.maps import MapEstimator
from doa_ros.core.estimators.settings import make_high_hz_field
from doa_ros.core.estimators.xiao.eigenvectors import EigenvectorExtractor, EigenvectorSettings
from doa_ros.core.fields import setting
from doa_ros.core.stream.hop import AnalysisBlock

SMOOTHING_DEG = 4.0  # of the histogram whose peaks initialise the clusters
ITERATIONS = 10


@dataclass(frozen=True)
class BinKmeansSettings(EigenvectorSettings):
    PREFIX = "bin_kmeans."

    high_hz: float = make_high_hz_field(1700.0)
    reach_deg: float = setting(
        10.0, "Bins further than this from every centre are ignored; 180 for plain k-means", "deg", 1, 180
    )


class BinKmeans(MapEstimator):
    """Its map is the histogram of the bins' azimuths, which is a sufficient statistic for k-means."""

    Options = BinKmeansSettings
    NATS = 8.0

    def __init__(self, model: ArrayModel, options: BinKmeansSettings):
        super().__init__(model, options, SMOOTHING_DEG)
        self._eigenvectors = EigenvectorExtractor(model, options, self.grid)
        self._max_distance_rad = math.radians(options.reach_deg)

    def _compute_evidence(self, block: AnalysisBlock) -> np.ndarray:
        best = self._eigenvectors.compute_agreement(self._eigenvectors.find_eigenvectors(block)).argmax(1)
        return np.bincount(best, minlength=len(self.grid))

    def _find_peaks(
        self,
        values: np.ndarray,
        weights: Callable[[np.ndarray], np.ndarray],
        count: int,
        min_relative_height: float = 0.0,
    ) -> np.ndarray:
        centres = super()._find_peaks(values, weights, count, min_relative_height)
        for _ in range(ITERATIONS if len(centres) else 0):
            offset = wrap_angle(self.grid.azimuths - centres[:, None])
            distance = np.abs(offset)
            members = values * (distance <= np.minimum(distance.min(0), self._max_distance_rad))
            centres = wrap_angle(centres + np.angle((members * np.exp(1j * offset)).sum(1)))
        return centres
