"""The network's inputs that tell the residue of the robot's own voice from a visitor."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doa_ros.core.estimators.onset_mixture import layout
from doa_ros.core.estimators.onset_mixture.layout import BAND_AVERAGE, BAND_COUNT
from doa_ros.core.estimators.onset_mixture.onset_features import (
    BINS,
    BandOnsets,
    compute_log_power,
    compute_phase_similarity,
    compute_power,
    gather_vectors,
)
from doa_ros.core.stream.block import UPDATE_SAMPLES
from doa_ros.core.stream.hop import EchoObservation
from doa_ros.core.stream.stft import Stft


class EchoSpectra(NamedTuple):
    """The first axis of each field is the block."""

    estimate: np.ndarray  # (n_blocks, 2, n_mics, n_bins) complex64, of what the canceller subtracted
    envelope: np.ndarray  # (n_blocks, n_bands) of the playback, from 0 to 2 at its running level
    flags: np.ndarray  # (n_blocks, 2) whether the delay is unknown, and whether there is playback

    def select_blocks(self, index: Sequence[int]) -> "EchoSpectra":
        return EchoSpectra(*[field.take(index, 0) for field in self])


class EchoAnalyzer:
    """Transforms the canceller's estimate and the playback. It does nothing while the robot is silent."""

    def __init__(self, mic_count: int):
        self._mic_count, self._level = mic_count, layout.MIN_REFERENCE_LEVEL
        self._stft: Stft | None = None

    def process(self, observations: Sequence[EchoObservation | None]) -> EchoSpectra | None:
        """Return None if every observation is."""
        if not any(observations):
            self._stft = None
            return None
        samples = np.zeros((self._mic_count + 1, len(observations), UPDATE_SAMPLES), np.float32)
        flags = np.zeros((len(observations), 2), np.float32)
        for index, observation in enumerate(observations):
            if observation:
                samples[:-1, index] = 0 if observation.estimate is None else observation.estimate
                samples[-1, index], flags[index] = observation.reference, (not observation.is_delay_locked, 1)
        self._stft = self._stft or Stft(len(samples))
        spectra = self._stft.push(samples.reshape(len(samples), -1))
        spectra = spectra.reshape(len(observations), 2, len(samples), -1)[..., BINS]
        envelope = np.log(compute_power(spectra[:, :, -1]).mean(1) @ BAND_AVERAGE)
        for row, maximum, observation in zip(envelope, envelope.max(1).tolist(), observations, strict=True):
            if observation:
                self._level = max(self._level - layout.LEVEL_DECAY, maximum, layout.MIN_REFERENCE_LEVEL)
            row -= self._level - layout.REFERENCE_RANGE
        return EchoSpectra(spectra[:, :, :-1], np.maximum(envelope, 0) * (1 / 6), flags)


def extract_echo_features(
    echo: EchoSpectra, log_power: np.ndarray, onsets: BandOnsets
) -> tuple[np.ndarray, np.ndarray]:
    """Return (6, n_blocks, n_bands) band features and (n_features, n_blocks) spectral features, 0 without playback.

    `log_power` is (n_blocks, 2, n_bins), of the canceller's output. Residue that the loudspeaker's distortion or a
    step in its delay leaves has the phases of the estimate, which the last band feature shows.
    """
    echo_ratio = np.minimum(np.maximum(compute_log_power(echo.estimate) - log_power + 4, 0), 12) * 0.25
    bands = np.empty((layout.ECHO_FEATURE_COUNT, len(log_power), BAND_COUNT), np.float32)
    bands[0] = (echo_ratio[:, 0] + echo_ratio[:, 1]) @ BAND_AVERAGE * 0.5
    bands[1], bands[2:4], bands[4] = echo.envelope, echo.flags.T[:, :, None], echo_ratio.take(onsets.flat_index)
    bands[5] = (
        2 * compute_phase_similarity(onsets.phases, gather_vectors(echo.estimate, onsets.flat_index)) * (bands[4] > 0)
    )
    bands *= echo.flags[:, 1:]
    return bands, np.concatenate([bands[0], bands[1], echo.flags], 1).T
