"""Steps 1 and 2 of Xiao et al.: select the bins that one talker dominates, and compute an eigenvector for each."""

from dataclasses import dataclass

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.array.grid import AzimuthGrid
from doa_ros.core.errors import InputError
from doa_ros.core.estimators.maps import compute_plane_wave_templates
from doa_ros.core.estimators.onsets import HIGH_HZ, LOW_HZ, OnsetFinder, Onsets, compute_matches, get_onset_band
from doa_ros.core.estimators.settings import EstimatorSettings
from doa_ros.core.fields import setting
from doa_ros.core.stream.hop import AnalysisBlock
from doa_ros.core.stream.stft import FRAME_SIZE, get_bin_frequencies

PAST_FRAMES = 2  # a bin's covariance spans its frame and this many earlier ones, at three adjacent frequencies
POWER_STEPS = 3  # each divides the error by the ratio of the first two eigenvalues
_FRAME_STEPS, _BIN_STEPS = (steps.ravel() for steps in np.mgrid[: PAST_FRAMES + 1, -1:2])


@dataclass(frozen=True)
class EigenvectorSettings(EstimatorSettings):
    least_reliability: float = setting(
        0.55, "The share of a bin's power that its first eigenvalue must hold", "", 0, 0.99
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.high_hz <= LOW_HZ or self.low_hz >= HIGH_HZ:
            raise InputError(
                f"{self.PREFIX}low_hz to high_hz leaves no bins: they are chosen from {LOW_HZ:g} to {HIGH_HZ:g} Hz"
            )


class EigenvectorExtractor:
    """Returns eigenvectors as Onsets whose `vectors` are w·q: the eigenvector q times its reliability w."""

    def __init__(self, model: ArrayModel, options: EigenvectorSettings, grid: AzimuthGrid):
        band = get_onset_band(model)
        freqs = get_bin_frequencies(FRAME_SIZE)[band]
        self._first_bin, self._min_reliability = band.start, options.least_reliability
        self._is_in_band = (options.low_hz <= freqs) & (freqs <= options.high_hz)
        self._finder = OnsetFinder(model)
        self._templates = compute_plane_wave_templates(model, freqs, grid)
        self._recent_spectra = np.zeros((PAST_FRAMES, model.n_mics, FRAME_SIZE // 2 + 1), np.complex64)

    def find_eigenvectors(self, *blocks: AnalysisBlock) -> Onsets:
        """Return the eigenvectors of the next `blocks`. Only novel onsets are used, to reject stationary noise."""
        self._recent_spectra = np.concatenate(
            [self._recent_spectra[-PAST_FRAMES:], *[block.spectra for block in blocks]]
        )
        onsets = self._finder.find_onsets(*blocks)
        onsets = onsets.select_indices(np.flatnonzero(self._is_in_band[onsets.bins] & (onsets.novelty > 0)))
        frames, bins = onsets.frames[:, None] + _FRAME_STEPS, onsets.bins[:, None] + (self._first_bin + _BIN_STEPS)
        vectors, reliability = compute_dominant_eigenvectors(self._recent_spectra[frames, :, bins], onsets.vectors)
        weighted = onsets._replace(vectors=reliability[:, None] * vectors)
        return weighted.select_indices((reliability > self._min_reliability).nonzero()[0])

    def compute_agreement(self, eigenvectors: Onsets) -> np.ndarray:
        """Return w·|qᴴe| for each azimuth's steering vector e, from 0 to 1, shape (n_eigenvectors, n_azimuths)."""
        return np.sqrt(compute_matches(eigenvectors, self._templates))


def compute_dominant_eigenvectors(snapshots: np.ndarray, initial_vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each covariance's principal eigenvector, (n, n_mics), and its eigenvalue over the trace, (n,).

    `snapshots` has shape (n, n_snapshots, n_mics) and is not all zero. Power iteration from `initial_vectors`, shape
    (n, n_mics), is much cheaper than `eigh`.
    """
    snapshots = snapshots / np.sqrt(_compute_squared_norms(snapshots))[:, None, None]
    covariance = snapshots.swapaxes(1, 2) @ snapshots.conj()
    vectors = initial_vectors[:, :, None] / np.sqrt(_compute_squared_norms(initial_vectors[:, :, None]))[:, None, None]
    for _ in range(POWER_STEPS):
        previous, vectors = vectors, covariance @ vectors
    power = _compute_squared_norms(vectors)
    return vectors[:, :, 0] / np.sqrt(power)[:, None], np.sqrt(power / _compute_squared_norms(previous))


def _compute_squared_norms(matrices: np.ndarray) -> np.ndarray:
    parts = np.ascontiguousarray(matrices).view(np.float32)
    return np.einsum("nij,nij->n", parts, parts)
