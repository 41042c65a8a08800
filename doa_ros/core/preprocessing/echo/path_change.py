"""Distinguish an echo path change from double talk: only a change gives the same gradient in successive blocks."""

import numpy as np

from doa_ros.core.preprocessing.echo.parameters import PathChangeParameters
from doa_ros.core.preprocessing.echo.spectra import BAND_BINS, EPSILON, N_BINS, smooth_bins


class EchoPathChangeDetector:
    """A leaky CUSUM of the phase agreement between each gradient and the recent ones, over all bins and by band.

    While the filter is correct, the mean agreement is negative at any level of near-end speech.
    """

    def __init__(self, n_mics: int, parameters: PathChangeParameters):
        self._parameters = parameters
        self._mean_gradient = np.zeros((2, n_mics, N_BINS), np.complex64)  # of the first two partitions
        self._moments = np.zeros((2, N_BINS), np.float32)  # the sums of the agreement and of its square
        self._statistic = 0.0

    @property
    def is_change_suspected(self) -> bool:
        return self._statistic > self._parameters.suspicion_threshold

    def reset(self) -> None:
        self._statistic = 0.0

    def detect_change(self, frames: np.ndarray, errors: np.ndarray, bin_weights: np.ndarray) -> float:
        """Return 0, or the factor by which the filter's variance may grow.

        `frames` is (n_partitions, n_inputs, N_BINS), `errors` (n_mics, N_BINS), and `bin_weights` (N_BINS,) in 0..1.
        """
        parameters = self._parameters
        gradient = frames[:2, :1].conj() * errors
        gradient *= bin_weights / (np.abs(gradient) + EPSILON)
        agreement = (self._mean_gradient.conj() * gradient).sum((0, 1)).real
        self._mean_gradient *= parameters.decay
        self._mean_gradient += gradient
        squares = agreement * agreement
        self._moments += agreement, squares
        # The 1 keeps blocks without echo from counting.
        increment = float(agreement.sum() / (squares.sum() ** 0.5 + 1))
        self._statistic = max(parameters.decay * self._statistic + increment, 0.0)
        if (excess := self._statistic - parameters.threshold) <= 0:
            return 0.0
        # The growth is limited, so that a false alarm costs little, while a real change soon raises the next alarm.
        self._statistic = parameters.statistic_after_alarm
        return parameters.variance_growth * 2 ** min(excess, 10)

    def compute_band_growth(self) -> np.ndarray:
        """Return (N_BINS,) factors, above 1 in bands that stay misaligned, and halve the sums behind them."""
        total, squares = BAND_BINS * smooth_bins(self._moments)
        self._moments *= 0.5
        return 3 ** (total / (np.sqrt(np.abs(squares)) + 1) - self._parameters.band_threshold).clip(0, 4)
