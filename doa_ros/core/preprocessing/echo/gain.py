"""Track a gain that varies within a block, as that of a compressor or of automatic gain control does."""

import math

import numpy as np

from doa_ros.core.preprocessing.echo.parameters import GainParameters
from doa_ros.core.preprocessing.echo.spectra import BLOCK, EPSILON


class GainTracker:
    """Fits a piecewise linear gain, common to all microphones, with a random walk as its prior.

    The walk's variance is itself estimated, by MacKay's evidence update. With a constant gain it falls to its minimum,
    and the fit then removes nothing from a talker's speech.
    """

    def __init__(self, parameters: GainParameters):
        self._parameters = parameters
        self._variance, self._start_variance = parameters.variance_range[0], 0.0
        self._peak_energy = 0.0
        n_segments = parameters.n_segments
        # One ramp per segment, after a step at the start of the block.
        starts = np.arange(-1, n_segments)[:, None]
        self._basis = (np.arange(1, BLOCK + 1) * n_segments / BLOCK - starts).clip(0, 1).astype(np.float32)

    @property
    def is_varying(self) -> bool:
        return self._variance > 10 * self._parameters.variance_range[0]

    def estimate_gain(self, regressor: np.ndarray, error: np.ndarray) -> np.ndarray | None:
        """Return the (BLOCK,) factor on `regressor` that minimises `error`, or None while the gain is constant.

        Both are pre-emphasised, (n_mics, BLOCK).
        """
        parameters, basis = self._parameters, self._basis
        power = np.einsum("mt,mt->t", regressor, regressor)
        gradient = (basis @ np.einsum("mt,mt->t", regressor, error)).astype(float)
        information = ((basis * power) @ basis.T).astype(float)
        error_energy = float(np.vdot(error, error)) + EPSILON
        residual_energy, variance = error_energy, self._variance
        # Further iterations use the noise that the fit leaves, and let a compressor's attack exceed the usual variance.
        for _ in range(parameters.n_iterations if self.is_varying else 1):
            noise = residual_energy * parameters.noise_correlation / BLOCK
            regularization = np.full(len(basis), noise / variance)
            regularization[0] = noise / (variance + self._start_variance)
            inverse = np.linalg.inv(information + np.diag(regularization))
            increments = inverse @ gradient
            explained_energy = float(increments @ (gradient + regularization * increments))
            residual_energy = max(error_energy - explained_energy, 1e-3 * error_energy)
            degrees_of_freedom = float(np.vdot(inverse[1:], information[1:]))
            block_variance = float(increments[1:] @ increments[1:]) / (degrees_of_freedom + EPSILON)
            variance = max(variance, block_variance)
        # The gain at the end of a block with little echo is uncertain, so it may step at the start of the next.
        self._start_variance = (
            min(noise * float(inverse.sum()), parameters.max_step_variance) if self.is_varying else 0.0
        )
        ratio = block_variance / (self._variance * parameters.evidence_margin)
        echo_energy = information.item(0, 0)
        self._peak_energy = max(parameters.peak_decay * self._peak_energy, echo_energy, EPSILON)
        # A compressor's gain is constant below its threshold, so only loud blocks are evidence of a constant gain.
        weight = echo_energy / (echo_energy + residual_energy + (ratio < 1) * self._peak_energy / 10)
        low, high = parameters.variance_range
        self._variance = min(max(self._variance * math.exp(weight * (ratio - 1) / (ratio + 1)), low), high)
        if not self.is_varying:
            return None
        return (1 + increments.astype(np.float32) @ basis).clip(1 / parameters.max_ratio, parameters.max_ratio)
