"""How much likelier an onset is to be a plane wave from some direction than part of a diffuse field."""

import functools
import math

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.onset_mixture.batch.direction_space import DirectionSpace
from doa_ros.core.estimators.onset_mixture.layout import CONCENTRATION
from doa_ros.core.estimators.onset_mixture.whitening import DiffuseWhitening, normalize_phases, normalize_vectors
from doa_ros.core.estimators.onsets import Onsets, compute_matches, get_onset_band
from doa_ros.core.stream.stft import FRAME_SIZE, get_bin_frequencies

MAX_SAMPLED_RATIO = 100.0  # a greater ratio is too rare in a diffuse field to be sampled
TALKER_FRACTION = 0.2  # of the onsets, which a talker is expected to own while speaking


class OnsetLikelihood:
    """The complex angular Gaussian ratio (1 - λ)(1 - λc)^-N, where c = |gᴴz|² of whitened unit vectors.

    Only the microphones' phases go into z and g, and the ratio is scaled to a mean of 1 in a diffuse field.
    """

    def __init__(self, model: ArrayModel):
        self.space = DirectionSpace(model)
        self._frequencies = get_bin_frequencies(FRAME_SIZE)[get_onset_band(model)]
        self._whitening = DiffuseWhitening(model, self._frequencies)
        self._exponents = -self._whitening.degrees_of_freedom.astype(np.float32)[:, None]  # (n_bins, 1) -N
        self._offsets = math.log(1 - CONCENTRATION) + math.log(CONCENTRATION) * self._exponents
        self._offsets -= np.log(self._estimate_diffuse_mean())

    def _estimate_diffuse_mean(self) -> np.ndarray:
        """Return (n_bins, 1): the mean ratio in a diffuse field, by Monte Carlo."""
        mixing = self._whitening.mixing.astype(np.complex64)
        noise = np.random.default_rng(0).standard_normal((96, 2 * mixing.shape[1]), np.float32).view(np.complex64)
        vectors = self._whitening.whiten(normalize_phases(noise @ mixing))
        azimuths = self.space.model.make_azimuth_grid(15).azimuths
        matches = np.abs(vectors @ self.compute_templates(azimuths, 0 * azimuths).swapaxes(1, 2)) ** 2
        ratios = np.exp(np.log(1 / CONCENTRATION - matches) * self._exponents[:, None] + self._offsets[:, None])
        return np.minimum(ratios, MAX_SAMPLED_RATIO).mean((1, 2))[:, None]

    def whiten_onsets(self, onsets: Onsets) -> Onsets:
        """Return the same onsets with whitened unit vectors, as the other methods take them."""
        phases = normalize_phases(onsets.vectors)[:, None]
        return onsets._replace(
            vectors=normalize_vectors((phases @ self._whitening.matrices.take(onsets.bins, 0))[:, 0])
        )

    def compute_templates(self, azimuths: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """Return (n_bins, n_directions, n_mics) complex64, for `compute_matches`."""
        return self._whitening.whiten(
            normalize_phases(self.space.compute_steering(self._frequencies, azimuths, heights))
        ).conj()

    def compute_common_mode_template(self) -> np.ndarray:
        """Return (n_bins, 1, n_mics), of a signal that is the same in every channel."""
        return normalize_vectors(self._whitening.matrices.sum(1, keepdims=True)).conj()

    def compute_ratios(self, onsets: Onsets, templates: np.ndarray) -> np.ndarray:
        """Return the (n_onsets, n_directions) likelihood ratios."""
        return self.convert_matches(onsets, compute_matches(onsets, templates))

    def convert_matches(self, onsets: Onsets, matches: np.ndarray) -> np.ndarray:
        """Return the likelihood ratios of (n_onsets, n_directions) `matches`."""
        ratios = np.log(1 / CONCENTRATION - matches)  # the rest is done in place, for speed
        ratios *= self._exponents.take(onsets.bins, 0)
        ratios += self._offsets.take(onsets.bins, 0)
        return np.exp(ratios, out=ratios)

    def compute_slopes(self, onsets: Onsets, matches: np.ndarray) -> np.ndarray:
        """Return the derivative of the log ratio by the match."""
        return self._exponents.take(onsets.bins, 0) / (matches - 1 / CONCENTRATION)


@functools.lru_cache(maxsize=1)
def get_onset_likelihood(model: ArrayModel) -> OnsetLikelihood:
    """One serves both the directions and ψ, since it takes milliseconds to make."""
    return OnsetLikelihood(model)


def compute_log_likelihood_gains(ratios: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Return what each onset gains if a talker with these `ratios` joins a mixture that gives it this `density`."""
    gains = ratios * (TALKER_FRACTION / density)
    gains += 1 - TALKER_FRACTION
    return np.log(gains, out=gains)
