"""Time-frequency masks from a complex angular central Gaussian mixture model (cACGMM) with directional priors.

Class 0 is the background and the others are the talkers. `frames` have shape (n_bins, n_frames, n_mics), and per-class
values (n_classes, n_frames, n_bins).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doa_ros.core.separation.guided.hermitian import (
    POWER_FLOOR,
    compute_scatter_matrices,
    compute_whitening_matrices,
    normalize_trace,
)

PRIOR_DIFFUSE_RATIO = 0.5  # the diffuse-to-direct power ratio of a talker's prior
PRIOR_FRAMES = 6.0  # the weight of the prior, in observed frames
LIKELIHOOD_EXPONENT = 0.6  # below 1, since most bins hold more than the one source that the model assumes
MIN_CLASS_WEIGHT = 3e-4  # the floor of a class's mixture weight in a frame


def compute_prior_covariance(
    coherence: np.ndarray, sensor_noise: float, steering: np.ndarray | None = None
) -> np.ndarray:
    """Return a prior spatial covariance of unit trace, shape (n_bins, n_mics, n_mics).

    It is the background's, from the diffuse `coherence` of that shape, or a talker's if `steering`, shape (n_bins,
    n_mics), is given. `sensor_noise` is the power of white noise relative to the diffuse field, and models microphone
    mismatch. If it is too low for the gain mismatch, the background class takes the low frequencies.
    """
    covariance = (coherence + sensor_noise * np.eye(coherence.shape[1])).astype(np.complex64)
    if steering is not None:
        direct_path = normalize_trace(steering[:, :, None] * steering[:, None].conj())
        covariance = PRIOR_DIFFUSE_RATIO * covariance + direct_path * covariance.shape[1]
    return normalize_trace(covariance)


class Component:
    """The sufficient statistics of one class, each of shape (n_bins, n_mics, n_mics) and of the dtype of `prior`."""

    def __init__(self, prior: np.ndarray):
        self.prior = prior  # from compute_prior_covariance
        self.normalized_scatter = np.zeros_like(prior)  # Σ mask·xxᴴ/variance, which is independent of level
        self.covariance = np.zeros_like(prior)  # Σ mask·xxᴴ

    def accumulate_statistics(self, frames: np.ndarray, masks: np.ndarray, variances: np.ndarray) -> None:
        """Add `frames` to the statistics (the M-step). `masks` and `variances` have shape (n_frames, n_bins)."""
        normalized_scatter, covariance = compute_scatter_matrices(frames, np.stack([masks / variances, masks]))
        self.normalized_scatter += normalized_scatter
        self.covariance += covariance

    def scale_statistics(self, factor: np.ndarray | float) -> None:
        """Multiply the statistics by `factor`, element by element."""
        self.normalized_scatter *= factor
        self.covariance *= factor


def get_spatial_covariances(components: Sequence[Component], extra_scatter: np.ndarray | float = 0.0) -> np.ndarray:
    """Return each class's spatial covariance of unit trace, shape (n_classes, n_bins, n_mics, n_mics).

    It is the sum of the class's normalised scatter, its weighted prior and `extra_scatter`.
    """
    return normalize_trace(
        np.stack([component.normalized_scatter + PRIOR_FRAMES * component.prior for component in components])
        + extra_scatter
    )


class Posteriors(NamedTuple):
    """The result of the E-step. Both fields have shape (n_classes, n_frames, n_bins)."""

    masks: np.ndarray  # the posterior probability that the class dominates the bin
    variances: np.ndarray  # the scale of the class's spatial covariance in the bin


class Cacgmm:
    """The mixture for given spatial covariances. `loading` is the diagonal loading, relative to their trace."""

    def __init__(self, spatial_covariances: np.ndarray, loading: float):
        n_classes, n_bins, n_mics, _ = spatial_covariances.shape
        whitening, log_det = compute_whitening_matrices(spatial_covariances, loading / n_mics)
        # The classes' matrices are concatenated, so that one product per bin serves all of them.
        self._whitening = whitening.transpose(1, 3, 0, 2).astype(np.complex64, order="C").reshape(n_bins, n_mics, -1)
        self._averaging = np.repeat(np.eye(n_classes, dtype=np.float32) / n_mics, 2 * n_mics, axis=1)
        self._log_det = log_det[:, None].astype(np.float32)

    def compute_posteriors(self, frames: np.ndarray, background_odds: np.ndarray | None = None) -> Posteriors:
        """Run the E-step. `background_odds`, shape (n_frames, n_bins), multiplies the background's likelihood."""
        n_bins, n_frames, n_mics = frames.shape
        parts = (frames @ self._whitening).view(np.float32).reshape(n_bins * n_frames, -1)
        variances = self._averaging @ np.square(parts, out=parts).T + POWER_FLOOR
        variances = variances.reshape(-1, n_bins, n_frames).swapaxes(1, 2).copy()
        cost = LIKELIHOOD_EXPONENT * (n_mics * np.log(variances) + self._log_det)
        likelihood = np.exp(np.maximum(cost.min(0) - cost, -30))  # the floor avoids slow subnormal numbers
        if background_odds is not None:
            likelihood[0] *= background_odds
        masks = likelihood / likelihood.sum(0)
        for _ in range(2):  # estimate time-varying mixture weights, shared by all bins of a frame
            masks = likelihood * (masks.sum(2, keepdims=True) + MIN_CLASS_WEIGHT * n_bins)
            masks /= masks.sum(0)
        return Posteriors(masks, variances)


def refine_posteriors(
    posteriors: Posteriors,
    components: Sequence[Component],
    frames: np.ndarray,
    loading: float,
    background_odds: np.ndarray | None = None,
) -> Posteriors:
    """Run one more EM iteration on `frames`, which `components` have not accumulated. `components` do not change."""
    spatial_covariances = get_spatial_covariances(
        components, compute_scatter_matrices(frames, posteriors.masks / posteriors.variances)
    )
    return Cacgmm(spatial_covariances, loading).compute_posteriors(frames, background_odds)
