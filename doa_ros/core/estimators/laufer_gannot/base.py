"""The steps that variational and deterministic EM share."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from doa_ros.core.estimators.laufer_gannot.beams import Observations, SufficientStatistics, floor_residual

MIN_LOG_RESPONSIBILITY = -30.0  # smaller values have no effect, and become slow subnormal numbers


class GaussianMixture(ABC):
    """One fit to `observations`, with the statistics of earlier frames, `past`, as its prior."""

    responsibility: np.ndarray  # (n_selected, n_bins) r of (20) or (21)

    def __init__(self, observations: Observations, past: SufficientStatistics, options: Any):
        self.observations, self.past, self.options = observations, past, options
        self.statistics = past  # after an iteration, these include `observations`
        self.beta = 1 / observations.noise  # (n_freqs,) noise precision

    def fit(self, iterations: int) -> "GaussianMixture":
        """Run `iterations` iterations and return this mixture."""
        for _ in range(iterations):
            self.run_iteration()
        return self

    @abstractmethod
    def run_iteration(self) -> None:
        """Run one E-step and one M-step."""

    @abstractmethod
    def get_postfilter(self) -> np.ndarray:
        """Return the gain from each candidate's MVDR output to its speech estimate, shape (n_selected, n_bins)."""

    def get_mixture_weights(self) -> np.ndarray:
        """Return the unnormalised ψ, in time-frequency bins, shape (n_candidates,)."""
        return self.statistics.counts

    def _get_beta_per_bin(self) -> np.ndarray:
        return self.beta.astype(self.observations.power.dtype)[self.observations.freq]

    def _update_responsibilities(
        self, log_weight: np.ndarray, log_likelihood: np.ndarray, explained: np.ndarray
    ) -> None:
        """Compute `responsibility`, and from it `statistics`.

        `log_weight` has shape (n_candidates,), and the other arguments (n_selected, n_bins). `explained` is the part of
        zᴴΓ⁻¹z that each candidate's speech accounts for.
        """
        observations, past = self.observations, self.past
        log_rho = log_likelihood + log_weight.astype(log_likelihood.dtype)[observations.candidate]
        log_rho -= log_rho.max(0)
        rho = np.exp(np.maximum(log_rho, MIN_LOG_RESPONSIBILITY))
        self.responsibility = rho / rho.sum(0)
        counts = np.bincount(observations.candidate.ravel(), self.responsibility.ravel(), observations.n_candidates)
        speech = np.bincount(observations.freq, (self.responsibility * explained).sum(0), len(observations.energy))
        residual = floor_residual(observations.energy - speech, observations.energy)
        self.statistics = SufficientStatistics(
            past.counts + counts, past.residual + residual, past.n_values + observations.n_values
        )
