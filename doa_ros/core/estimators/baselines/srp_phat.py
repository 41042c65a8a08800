"""Steered response power with the phase transform (SRP-PHAT)."""

from dataclasses import dataclass

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.maps import MapEstimator, SteeredBand
from doa_ros.core.estimators.settings import EstimatorSettings
from doa_ros.core.stream.hop import AnalysisBlock


@dataclass(frozen=True)
class SrpPhatSettings(EstimatorSettings):
    PREFIX = "srp_phat."


class SrpPhat(MapEstimator):
    """Its map is the delay-and-sum output power of the spectra after normalising each bin to unit magnitude."""

    Options = SrpPhatSettings
    NATS, IS_COUNTS = 0.1, False

    def __init__(self, model: ArrayModel, options: SrpPhatSettings):
        super().__init__(model, options)
        self._band = SteeredBand(model, options, self.grid)

    def _compute_evidence(self, block: AnalysisBlock) -> np.ndarray:
        spectra = self._band.extract_spectra(block)
        phases = spectra / (np.abs(spectra) + np.finfo(np.float32).tiny)
        power = (np.abs(self._band.templates @ phases) ** 2).sum(0).sum(1)
        return power - power.min()
