"""Multiple signal classification (MUSIC) on short blocks, with the pseudospectrum normalised per frequency.

Few talkers are active at one frequency within a block, so a small signal subspace suffices for any number of talkers,
even more than there are microphones.
"""

from dataclasses import dataclass

import numpy as np

from doa_ros.core.array.acoustics import ArrayModel
from doa_ros.core.estimators.maps import MapEstimator, SteeredBand
from doa_ros.core.estimators.settings import EstimatorSettings
from doa_ros.core.fields import setting
from doa_ros.core.preprocessing.recording import Recording
from doa_ros.core.stream.block import UPDATE_S
from doa_ros.core.stream.hop import AnalysisBlock

MIN_SUBSPACE_DISTANCE = 1e-3  # squared, of a steering vector from the signal subspace


@dataclass(frozen=True)
class MusicSettings(EstimatorSettings):
    PREFIX = "music."

    block_s: float = setting(0.256, "The audio that goes into one covariance", "s", UPDATE_S, 600)
    rank: int = setting(2, "Size of the signal subspace; no more than half the microphones is used", "", 1, 16)


class Music(MapEstimator):
    """Its map is the pseudospectrum, summed over frequencies and blocks."""

    Options = MusicSettings
    NATS, IS_COUNTS = 4.0, False

    def __init__(self, model: ArrayModel, options: MusicSettings):
        super().__init__(model, options)
        self._band = SteeredBand(model, options, self.grid)
        self._rank, self._covariance_blocks = min(options.rank, model.n_mics // 2), round(options.block_s / UPDATE_S)
        self._covariance = np.zeros((len(self._band.templates), model.n_mics, model.n_mics), np.complex128)
        self._n_blocks = 0
        self._evidence_per_block = np.zeros(len(self.grid))  # of the latest block

    def _compute_evidence(self, block: AnalysisBlock) -> np.ndarray:
        spectra = self._band.extract_spectra(block)
        self._covariance += spectra @ spectra.conj().swapaxes(1, 2)
        self._n_blocks += 1
        return self._finish_block() if self._n_blocks == self._covariance_blocks else np.zeros(len(self.grid))

    def _get_recent_evidence(self, increment: np.ndarray) -> np.ndarray:
        if not self._n_blocks:
            self._evidence_per_block = increment / self._covariance_blocks
        return self._evidence_per_block

    def _compute_recording_map(self, recording: Recording) -> np.ndarray:
        return super()._compute_recording_map(recording) + self._finish_block()

    def _finish_block(self) -> np.ndarray:
        """Return the block's pseudospectrum minus its minimum, shape (n_azimuths,), and reset the covariance."""
        eigenvalues, eigenvectors = np.linalg.eigh(self._covariance)
        self._covariance[:], self._n_blocks = 0, 0
        projection = (np.abs(self._band.templates @ eigenvectors[:, :, -self._rank :].astype(np.complex64)) ** 2).sum(
            -1
        )
        spectrum = 1 / np.maximum(1 - projection[eigenvalues[:, -1] > 0], MIN_SUBSPACE_DISTANCE)
        total = (spectrum / spectrum.max(1, keepdims=True)).sum(0)
        return total - total.min()
