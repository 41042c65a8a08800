"""Minimum-variance distortionless response (MVDR) beamformers from the statistics of the mixture's classes.

Weights have shape (n_bins, n_mics, n_talkers) and are conjugated, so that the output is `frames @ weights`.
"""

from collections.abc import Sequence

import numpy as np

from doa_ros.core.separation.guided.cacgmm import Component
from doa_ros.core.separation.guided.hermitian import (
    POWER_FLOOR,
    compute_inner_product,
    compute_squared_norm,
    compute_trace,
    compute_whitening_matrices,
    normalize_trace,
)

INTERFERER_WEIGHT = 4.0  # competing speech harms recognition more than noise of the same power


def get_interference_weights(n_talkers: int) -> np.ndarray:
    """Return the weight of each class in each talker's interference covariance, shape (n_talkers, n_classes)."""
    weights = INTERFERER_WEIGHT * (1 - np.eye(n_talkers + 1, dtype=np.float32)[1:])
    weights[:, 0] = 1
    return weights


class Mvdr:
    """The beamformers of all talkers.

    `spatial_covariances` come from get_spatial_covariances. `prior_power` is added to every class, so that one with no
    observations is still rejected; it is a fraction of the bin's total power. `loading` is the diagonal loading of the
    interference covariance, relative to its trace.
    """

    def __init__(
        self, components: Sequence[Component], spatial_covariances: np.ndarray, prior_power: float, loading: float
    ):
        covariances = np.stack([component.covariance for component in components])
        covariances *= 1 / (compute_trace(covariances).sum(0) + POWER_FLOOR)
        covariances += prior_power * spatial_covariances
        interference = np.tensordot(get_interference_weights(len(components) - 1), covariances, 1)
        whitening, _ = compute_whitening_matrices(normalize_trace(interference), loading / interference.shape[-1])
        self._inverse = whitening.conj().swapaxes(2, 3) @ whitening
        self._target_covariances = covariances[1:]

    def compute_image_weights(self) -> np.ndarray:
        """Return the weights that estimate each talker's reverberant image at the first microphone (Souden's form)."""
        gain = np.einsum("kfab,kfba->kf", self._inverse, self._target_covariances).real[..., None]
        return _normalize_weights(_multiply_vectors(self._inverse, self._target_covariances[..., 0]), gain)

    def estimate_direct_responses(self, steering: np.ndarray) -> np.ndarray:
        """Estimate each talker's direct-path transfer function. It and `steering` are (n_talkers, n_bins, n_mics).

        One power iteration from `steering` prevents errors of direction and calibration from cancelling the talker. The
        phase reference is the array's centre, which is invariant to rotation. The level reference is the RMS over all
        microphones, which lacks the comb-filter notches of a single one.
        """
        response = _multiply_vectors(self._target_covariances, _multiply_vectors(self._inverse, steering))
        phase = compute_inner_product(response, steering)
        return (
            response
            * phase
            * (steering.shape[2] ** 0.5 / (np.abs(phase) * np.sqrt(compute_squared_norm(response)) + POWER_FLOOR))
        )

    def compute_weights(self, responses: np.ndarray) -> np.ndarray:
        """Return the weights that are distortionless for `responses`, shape (n_talkers, n_bins, n_mics)."""
        weights = _multiply_vectors(self._inverse, responses)
        return _normalize_weights(weights, compute_inner_product(responses, weights).real)


def _multiply_vectors(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def _normalize_weights(weights: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return (weights.conj() * (1 / (gain + POWER_FLOOR))).transpose(1, 2, 0).copy()
