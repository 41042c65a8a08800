"""One Newton step from the network's direction towards the peak of the onsets' likelihood."""

import numpy as np

from doa_ros.core.array.acoustics import SOUND_SPEED, ArrayModel
from doa_ros.core.array.steering_table import to_unmounted_azimuths
from doa_ros.core.estimators.onset_mixture import layout
from doa_ros.core.estimators.onset_mixture.layout import REFINEMENT_PRIOR_PRECISION, REFINEMENT_STEP_RAD
from doa_ros.core.estimators.onset_mixture.spatial_features import (
    HZ_PER_BIN,
    BandLikelihood,
    SpatialFeatures,
    convert_to_ratios,
)

# The stencil: the peak itself, then a step to each side in azimuth and in elevation.
_AZIMUTH_OFFSETS, _ELEVATION_OFFSETS = REFINEMENT_STEP_RAD * np.array([[0, -1, 1, 0, 0], [0, 0, 0, -1, 1]])
# From the stencil's differences to the gradient and the curvature along each of the two axes.
_DIFFERENCES = np.kron(np.eye(2), [[-0.5, -1], [0.5, -1]] / REFINEMENT_STEP_RAD ** np.arange(1, 3))
_WAVENUMBERS = (2 * np.pi * HZ_PER_BIN / SOUND_SPEED * (layout.FIRST_BIN + np.arange(layout.BIN_COUNT))).astype("f4")


class Refiner:
    """Takes finite differences at each onset's own frequency, so that a steering table needs no derivative."""

    def __init__(self, model: ArrayModel, likelihood: BandLikelihood):
        self._model, self._concentration = model, likelihood.concentration[:, None]
        self._whitening = likelihood.whitening.matrices.real.copy()
        self._planar_positions = (model.positions[:, 0] - 1j * model.positions[:, 1]).copy()

    def compute_steps(
        self,
        directions: np.ndarray,
        blocks: np.ndarray,
        bins: np.ndarray,
        spatial: SpatialFeatures,
        weights: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the steps in radians, and the (n_peaks,) fraction of the azimuth's precision that is the prior's.

        The steps are like `directions`: (n_peaks, 2) for azimuth and elevation. The peaks were found in the (n_peaks,)
        `blocks`. `bins` and `weights` are (n_blocks, n_bands), of the onsets.
        """
        azimuths, elevations = directions[:, :1] + _AZIMUTH_OFFSETS, (directions[:, 1:] + _ELEVATION_OFFSETS)[..., None]
        lead_m = (np.exp(1j * azimuths)[:, :, None] * self._planar_positions).real * np.cos(elevations)
        lead_m = (lead_m + np.sin(elevations) * self._model.positions[:, 2]).astype(np.float32)
        peak_count, _, mic_count = lead_m.shape
        angles = _WAVENUMBERS.take(bins.take(blocks, 0).T)[:, :, None] * lead_m.reshape(peak_count, -1)
        angles = angles.reshape(layout.BAND_COUNT, -1, mic_count)
        if (table := self._model.table) is not None:
            correction = table.get_correction(
                layout.BAND_CENTRE_BINS * HZ_PER_BIN, to_unmounted_azimuths(self._model.array, azimuths.ravel())
            )
            angles += np.angle(correction[:, :, self._model.mics])
        parts = np.empty((layout.BAND_COUNT, 2, *angles.shape[1:]), np.float32)  # real and imaginary
        np.cos(angles, out=parts[:, 0])
        np.sin(angles, out=parts[:, 1])
        parts = parts.reshape(layout.BAND_COUNT, -1, mic_count) @ self._whitening
        parts = parts.reshape(layout.BAND_COUNT, 2, -1, mic_count)
        steering = np.empty(angles.shape, np.complex64)
        steering.real, steering.imag = parts[:, 0], parts[:, 1]
        products = steering.reshape(layout.BAND_COUNT, peak_count, -1, mic_count)
        products = products @ spatial.vectors.take(blocks, 1).conj()[..., None]
        norms = np.square(steering.view(np.float32)).reshape(-1, 2 * mic_count) @ np.ones(2 * mic_count, np.float32)
        matches = np.square(np.abs(products[..., 0]))
        matches /= norms.reshape(matches.shape)

        complements = 1 - self._concentration * matches[:, :, 0]
        slopes = layout.MAX_DEGREES_OF_FREEDOM * self._concentration / complements
        ratios = convert_to_ratios(complements)
        slopes *= weights.take(blocks, 0).T * ratios / (ratios + 4 * spatial.mean_ratios.take(blocks, 0).T)
        derivatives = np.einsum("bp,bpo->po", slopes, matches[:, :, 1:] - matches[:, :, :1]) @ _DIFFERENCES
        gradient, curvature = derivatives[:, ::2], derivatives[:, 1::2]
        precision = np.maximum(curvature, 0) + REFINEMENT_PRIOR_PRECISION
        limit = layout.MAX_REFINEMENT_RAD
        prior_fraction = REFINEMENT_PRIOR_PRECISION / precision
        steps = np.minimum(np.maximum(gradient / precision, -limit), limit)
        return steps * layout.REFINEMENT_GAIN / (1 - layout.PRIOR_DISCOUNT * prior_fraction), prior_fraction[:, 0]
