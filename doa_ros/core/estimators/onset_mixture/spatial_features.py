"""The network's inputs that depend on the array: how well each onset fits a plane wave from each direction.

With c = |gᴴz|² of a whitened unit steering vector g and onset z, the likelihood ratio is (1 - λc)⁻⁸. The fixed exponent
saves a logarithm; each band's λ gives it the peak of a complex angular Gaussian with that band's degrees of freedom.
"""

import math
from typing import NamedTuple

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.onset_mixture import layout
from doa_ros.core.estimators.onset_mixture.onset_features import BandOnsets
from doa_ros.core.estimators.onset_mixture.whitening import DiffuseWhitening, normalize_phases
from doa_ros.core.stream.block import RATE
from doa_ros.core.stream.stft import FRAME_SIZE

HZ_PER_BIN = RATE / FRAME_SIZE


class SpatialFeatures(NamedTuple):
    vectors: np.ndarray  # (n_bands, n_blocks, n_mics) complex64: the onsets as whitened unit vectors
    ratios: np.ndarray  # (n_blocks, n_bands, n_templates * n_cells) likelihood ratios
    mean_ratios: np.ndarray  # (n_blocks, n_bands)
    bands: np.ndarray  # (4, n_blocks, n_bands) band features


def convert_to_ratios(complements: np.ndarray) -> np.ndarray:
    """Turn 1 - λc into the likelihood ratio, in place."""
    for _ in range(3):
        np.square(complements, out=complements)
    return np.divide(1, complements, out=complements)


def compute_geometry_features(positions: np.ndarray) -> np.ndarray:
    """Return (8, n_cells): the second moments of (n_mics, 3) `positions` as seen from each cell, and their size."""
    planar = (positions[:, 0] + 1j * positions[:, 1]) * np.exp(-1j * layout.CELL_AZIMUTHS[:, None])
    axes = np.broadcast_arrays(planar.real, planar.imag, positions[:, 2])
    mean_square = float(np.square(positions).sum(1).mean())
    features = np.empty((8, layout.CELL_COUNT), np.float32)
    features[:6] = [
        2 * (axes[row] * axes[column]).mean(1) / mean_square for row in range(3) for column in range(row, 3)
    ]
    features[6], features[7] = math.log(mean_square) / 2 + 2.5, math.log(len(positions) / 4)
    return features


class BandLikelihood:
    """Holds a steering vector for each band's centre and each of the cells' directions."""

    def __init__(self, model: ArrayModel):
        frequencies = layout.BAND_CENTRE_BINS * HZ_PER_BIN
        self.whitening = DiffuseWhitening(model, frequencies)
        freedom = self.whitening.degrees_of_freedom / layout.MAX_DEGREES_OF_FREEDOM
        self.concentration = (1 - (1 - layout.CONCENTRATION) ** freedom).astype(np.float32)  # (n_bands,) λ
        offsets, elevations = np.radians(layout.get_template_angles_deg(model.is_level)).T
        azimuths = (offsets[:, None] + layout.CELL_AZIMUTHS).ravel()
        steering = model.steering(frequencies, azimuths, elevations.repeat(layout.CELL_COUNT))
        templates = self.whitening.whiten(normalize_phases(steering)) * np.sqrt(self.concentration)[:, None, None]
        # (n_bands, 2 n_mics, n_directions) real. Its product with z gives the real part of gᴴz.
        self._templates = templates.view(np.float32).swapaxes(1, 2).copy()
        self._direction_average = np.full(len(azimuths), 1 / len(azimuths), np.float32)
        radius = math.sqrt(np.square(model.positions).sum(1).mean())
        self._constants = np.array([2 * freedom - 1, np.log(radius * layout.BAND_CENTRE_BINS) / 2 - 0.5])[:, None]

    def extract_features(self, onsets: BandOnsets) -> SpatialFeatures:
        vectors = self.whitening.whiten(onsets.phases.swapaxes(0, 1))
        parts = np.concatenate([vectors, 1j * vectors], 1).view(np.float32) @ self._templates
        parts = np.square(parts, out=parts).reshape(len(parts), 2, -1)
        ratios = (parts[:, 0] + parts[:, 1]).reshape(*vectors.shape[:2], -1)
        bands = np.empty((4, *onsets.bins.shape), np.float32)
        bands[1] = ratios.max(2).T * (4 / self.concentration) - 2.5
        convert_to_ratios(np.subtract(1, ratios, out=ratios))
        mean_ratios = (ratios.reshape(-1, ratios.shape[2]) @ self._direction_average).reshape(len(ratios), -1).T
        bands[0], bands[2:] = np.log(mean_ratios) * 0.5, self._constants
        return SpatialFeatures(vectors, ratios.swapaxes(0, 1), mean_ratios, bands)
