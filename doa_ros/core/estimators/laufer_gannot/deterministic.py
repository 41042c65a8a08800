"""The paper's baseline: EM with point estimates of the speech and noise powers."""

import numpy as np

from doa_ros.core.estimators.laufer_gannot.base import GaussianMixture


class DeterministicMixture(GaussianMixture):
    """Treats ψ, the speech powers and the noise power as unknown constants."""

    def run_iteration(self) -> None:
        """Evaluate (21) with each speech power at its maximum-likelihood value, max(P − 1/β, 0), then update β."""
        beta = self._get_beta_per_bin()
        snr = np.maximum(beta * self.observations.power - 1, 0)
        log_psi = np.log(self.statistics.counts + np.finfo(np.float32).tiny)
        self._update_responsibilities(log_psi, snr - np.log1p(snr), snr / beta)
        self.beta = self.statistics.n_values / self.statistics.residual

    def get_postfilter(self) -> np.ndarray:
        """Return the responsibilities, which are the mask of (15)."""
        return self.responsibility
