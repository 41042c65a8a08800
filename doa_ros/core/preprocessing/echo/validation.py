"""Detect a microphone that was configured as the playback. Cancelling it would cancel every talker."""

import numpy as np

from doa_ros.core.preprocessing.echo.spectra import EPSILON
from doa_ros.core.stream.stft import Stft

LOW_BINS = slice(2, 16)  # 60 to 500 Hz
MIN_SIMILARITY = 0.6  # microphones 30 cm apart reach this in a reverberant room
SIMILARITY_DECAY = 0.7  # per update
MAX_LEVEL_RANGE_DB = 20.0


class ReferenceValidator:
    """At low frequencies adjacent microphones have the same waveform, whereas an echo is delayed and filtered.

    A loudspeaker with neither delay nor filter is recognised by its pauses, in which the microphones keep their noise.
    """

    def __init__(self) -> None:
        self._similarity: float | None = None
        self._has_paused = False

    def detect_microphone(self, reference: np.ndarray, microphones: np.ndarray) -> bool:
        """Add simultaneous (n_samples,) and (n_mics, n_samples), and return whether the reference is a microphone."""
        if self._has_paused:
            return False
        spectra = Stft(1 + len(microphones)).push(np.vstack([reference, microphones]))
        cross = spectra[:, 1:, LOW_BINS] * spectra[:, :1, LOW_BINS].conj()
        similarity = float(np.abs((cross.real.sum(0) / (np.abs(cross).sum(0) + EPSILON)).mean(1)).max())
        previous = similarity if self._similarity is None else self._similarity
        self._similarity = SIMILARITY_DECAY * previous + (1 - SIMILARITY_DECAY) * similarity
        levels_db = 10 * np.log10((np.abs(spectra) ** 2).sum(2) + 1e-12)
        differences_db = (levels_db[:, 0] - np.median(levels_db[:, 1:], axis=1))[levels_db[:, 1:].max(1) > -100]
        self._has_paused = len(differences_db) > 0 and float(np.ptp(differences_db)) > MAX_LEVEL_RANGE_DB
        return not self._has_paused and self._similarity > MIN_SIMILARITY
