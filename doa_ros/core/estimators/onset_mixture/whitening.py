"""Phase vectors, whitened against a diffuse field. All that the likelihoods know of the array comes through here."""

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.onset_mixture.layout import DIAGONAL_LOADING, MAX_DEGREES_OF_FREEDOM, SENSOR_NOISE


class DiffuseWhitening:
    """For an array at some frequencies in Hz."""

    def __init__(self, model: ArrayModel, frequencies: np.ndarray):
        eigenvalues, eigenvectors = np.linalg.eigh(model.coherence(frequencies))
        # (n_frequencies, n_mics, n_mics) Each acts on row vectors: the first whitens, the second makes noise diffuse.
        self.matrices = (eigenvectors / np.sqrt(eigenvalues + DIAGONAL_LOADING)[:, None]).astype(np.complex64)
        self.mixing = (eigenvectors * np.sqrt(eigenvalues.clip(0) + SENSOR_NOISE)[:, None]).swapaxes(1, 2)
        # (n_frequencies,) At low frequencies a diffuse field fills fewer than n_mics dimensions.
        whitened = (eigenvalues + SENSOR_NOISE) / (eigenvalues + DIAGONAL_LOADING)
        self.degrees_of_freedom = np.minimum(whitened.sum(1) ** 2 / (whitened**2).sum(1), MAX_DEGREES_OF_FREEDOM)

    def whiten(self, phases: np.ndarray) -> np.ndarray:
        """(n_frequencies, n_vectors, n_mics) complex64 -> whitened unit vectors."""
        return normalize_vectors(phases @ self.matrices)


def normalize_phases(vectors: np.ndarray) -> np.ndarray:
    """The phase transform. Levels differ with the microphones' gains and a talker's range, and say little more."""
    return vectors * (1 / (np.abs(vectors) + np.float32(1e-30)))


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Scale contiguous (..., n_mics) complex64 to unit length, in place. Zero stays zero."""
    parts = vectors.view(np.float32)
    parts /= np.sqrt(np.einsum("...m,...m->...", parts, parts) + np.float32(1e-24))[..., None]
    return vectors
