"""The paper's variational EM, with one method per step."""

import numpy as np
from scipy.special import digamma

from doa_ros.core.estimators.laufer_gannot.base import GaussianMixture
from doa_ros.core.estimators.laufer_gannot.beams import Observations, SufficientStatistics
from doa_ros.core.estimators.laufer_gannot.hyperparameters import (
    approximate_gamma_shape,
    estimate_alpha0,
    estimate_gamma_shape,
)
from doa_ros.core.estimators.laufer_gannot.settings import VemSettings


class VariationalMixture(GaussianMixture):
    """Attributes have the paper's names. Speech quantities are (n_selected, n_bins), and noise ones (n_freqs,)."""

    options: VemSettings

    def __init__(self, observations: Observations, past: SufficientStatistics, options: VemSettings):
        super().__init__(observations, past, options)
        # The paper gives no initialisation. Start at r = 1: from r = 1/M, every speech estimate collapses to zero.
        self.responsibility = np.ones_like(observations.power)
        self.a, self.b = np.full_like(observations.power, options.a), options.b * observations.power
        self.tau = self.a / self.b
        self.c0, self.d0 = np.full(len(observations.noise), options.c0), options.d0 * observations.noise
        self.alpha0 = options.alpha0
        self.alpha_p = self.alpha0 + past.counts

    def run_iteration(self) -> None:
        self.infer_speech()
        self.infer_speech_precision()
        self.infer_responsibilities()
        self.infer_weights()
        self.infer_noise_precision()
        self.update_hyperparameters()

    def infer_speech(self) -> None:
        """Update the speech posterior by (11) and (12). Its mean is `gain`, the H of (14), times the MVDR output."""
        data_precision = self.responsibility * self._get_beta_per_bin()
        self.variance = 1 / (data_precision + self.tau)
        self.gain = data_precision * self.variance
        self.speech_power = self.gain**2 * self.observations.power + self.variance

    def infer_speech_precision(self) -> None:
        """Update the posterior of the speech precision τ by (17) and (18)."""
        self.a_p, self.b_p = self.a + 1, self.b + self.speech_power
        self.tau = self.a_p / self.b_p

    def infer_responsibilities(self) -> None:
        """Update r by (20) and (37b), omitting the terms that all candidates share."""
        explained = 2 * self.gain * self.observations.power - self.speech_power
        self._update_responsibilities(digamma(self.alpha_p), self._get_beta_per_bin() * explained, explained)

    def infer_weights(self) -> None:
        """Update the Dirichlet posterior of the mixture weights ψ by (22)."""
        self.alpha_p = self.alpha0 + self.statistics.counts

    def infer_noise_precision(self) -> None:
        """Update the posterior of the noise precision β by (25) to (27)."""
        self.c_p, self.d_p = self.c0 + self.statistics.n_values, self.d0 + self.statistics.residual
        self.beta = self.c_p / self.d_p

    def update_hyperparameters(self) -> None:
        """Run the M-step, (28) to (31), for the hyperparameters that `options` marks as learned."""
        options = self.options
        if options.learn_a:
            self.a = (approximate_gamma_shape if options.approximate_digamma else estimate_gamma_shape)(
                self.a_p, self.b / self.b_p
            )
        if options.learn_b:
            self.b = self.a / self.tau
        if options.learn_c0:
            self.c0 = estimate_gamma_shape(self.c_p, self.d0 / self.d_p)
        if options.learn_d0:
            self.d0 = self.c0 / self.beta
        if options.learn_alpha0:
            self.alpha0 = estimate_alpha0(self.alpha0, self.alpha_p, options.newton_steps)

    def get_mixture_weights(self) -> np.ndarray:
        """Return the numerator of (23), shape (n_candidates,)."""
        return self.alpha_p

    def get_postfilter(self) -> np.ndarray:
        """Return the H of (14), shape (n_selected, n_bins)."""
        return self.gain
