"""The network's inputs that depend on time: how the power rises, and the steepest onset in each band.

Every power is relative to a running level, so the input's gain does not matter.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doa_ros.core.estimators.onset_mixture import layout
from doa_ros.core.estimators.onset_mixture.layout import BAND_AVERAGE, BAND_COUNT, BIN_COUNT, MIN_POWER

BINS = slice(layout.FIRST_BIN, layout.FIRST_BIN + BIN_COUNT)
_MIN_MAGNITUDE = np.float32(MIN_POWER**0.5)
_BAND_INDEX = np.arange(BAND_COUNT)
_BAND_CENTRES = (layout.BAND_CENTRE_BINS - layout.FIRST_BIN).astype(np.float32)
# The scale and the limits of the log power over the level, the decaying peak, the background and the noise floor.
_SCALES, _LOWER_LIMITS, _UPPER_LIMITS = np.array(
    [[1 / 4, 1 / 2, 1 / 3, 1 / 4], [-np.inf, -3, -2, -0.75], [np.inf, 3, 10 / 3, 3]], np.float32
)[:, :, None, None, None]


class PowerHistory(NamedTuple):
    """The log power of some blocks, and what came before each. The first axis of each field is the block."""

    log_power: np.ndarray  # (n_blocks, 2, n_bins) the mean over microphones
    level: np.ndarray  # (n_blocks, 1, 1)
    peak: np.ndarray  # (n_blocks, 2, n_bins) up to the previous frame
    background: np.ndarray  # (n_blocks, 1, n_bins) up to the previous block
    noise_floor: np.ndarray  # (n_blocks, 1, n_bins)

    def select_blocks(self, index: Sequence[int]) -> "PowerHistory":
        return PowerHistory(*[field.take(index, 0) for field in self])


class BandOnsets(NamedTuple):
    """The bin and frame of each band that rises most steeply in each block."""

    bins: np.ndarray  # (n_blocks, n_bands) counted from FIRST_BIN
    flat_index: np.ndarray  # (n_blocks, n_bands) into a flattened (n_blocks, 2, n_bins)
    phases: np.ndarray  # (n_blocks, n_bands, n_mics) complex64 of unit magnitude


def compute_power(spectra: np.ndarray) -> np.ndarray:
    power = np.square(spectra.real)
    power += np.square(spectra.imag)
    power += np.float32(MIN_POWER)
    return power


def compute_log_power(spectra: np.ndarray) -> np.ndarray:
    """(n_blocks, 2, n_mics, n_bins) -> (n_blocks, 2, n_bins). The mean of logarithms resists one loud microphone."""
    magnitude = np.abs(spectra)
    magnitude += _MIN_MAGNITUDE
    return np.full(spectra.shape[2], 2 / spectra.shape[2], np.float32) @ np.log(magnitude, out=magnitude)


def gather_vectors(spectra: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Return (..., n_mics) from (n_blocks, 2, n_mics, n_bins) `spectra`, at an `index` like BandOnsets.flat_index."""
    frame, bin_index = np.divmod(index, BIN_COUNT)
    return spectra.reshape(-1, *spectra.shape[2:])[frame, :, bin_index]


def compute_phase_similarity(phases: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return from 0 to 1 how alike the phases of two (..., n_mics) arrays are, apart from a common rotation."""
    products = np.einsum("...m,...m->...", phases.conj(), vectors * (1 / np.sqrt(compute_power(vectors))))
    return np.square(np.abs(products) * (1 / phases.shape[-1]))


class PowerTracker:
    """Follows the level, and each bin's decaying peak, background and noise floor."""

    def __init__(self) -> None:
        self._level, self._block_count = -np.inf, 0
        self._peak = self._background = self._noise_floor = np.zeros(BIN_COUNT, np.float32)

    def process(self, spectra: np.ndarray) -> PowerHistory:
        """`spectra` is (n_blocks, 2, n_mics, n_bins)."""
        log_power = compute_log_power(spectra)
        maxima = log_power.reshape(len(spectra), -1).max(1).tolist()
        level = np.empty((len(spectra), 1, 1), np.float32)
        for index, maximum in enumerate(maxima):
            level[index] = self._level = max(self._level - layout.LEVEL_DECAY, maximum)
        np.maximum(log_power, level - np.float32(layout.DYNAMIC_RANGE), out=log_power)

        peak = np.empty_like(log_power)
        background, noise_floor = np.empty((2, len(spectra), 1, BIN_COUNT), np.float32)
        decay, floor_rise = np.float32(layout.PEAK_DECAY), np.float32(layout.NOISE_FLOOR_RISE)
        for index, (frames, mean) in enumerate(zip(log_power, (log_power[:, 0] + log_power[:, 1]) * 0.5, strict=True)):
            if not self._block_count:
                self._peak, self._background, self._noise_floor = frames[0], mean, mean
            peak[index, 0], background[index] = self._peak, self._background
            self._peak = np.maximum(np.maximum(self._peak - decay, frames[0], out=peak[index, 1]) - decay, frames[1])
            self._noise_floor = np.minimum(self._noise_floor + floor_rise, self._background, out=noise_floor[index, 0])
            # Digital silence, as before a sound card's first samples, says nothing about the room: start again.
            self._block_count = (self._block_count + 1) * (maxima[index] > np.log(2 * MIN_POWER))
            rate = 1 / min(max(self._block_count, 1), layout.BACKGROUND_BLOCKS)
            self._background = self._background + rate * (mean - self._background)
        return PowerHistory(log_power, level, peak, background, noise_floor)


def extract_onset_features(spectra: np.ndarray, history: PowerHistory) -> tuple[BandOnsets, np.ndarray, np.ndarray]:
    """Return the onsets, (16, n_blocks, n_bands) band features, and (n_features, n_blocks) spectral features."""
    block_count, log_power = len(spectra), history.log_power
    relative = np.empty((4, *log_power.shape), np.float32)
    for row, baseline in zip(relative, (history.level - 8, *history[2:]), strict=True):
        np.subtract(log_power, baseline, out=row)
    rise = np.minimum(relative[1], relative[2]).reshape(block_count, -1)
    relative *= _SCALES
    np.minimum(np.maximum(relative, _LOWER_LIMITS, out=relative), _UPPER_LIMITS, out=relative)

    member = layout.BAND_MEMBERS[_BAND_INDEX, rise.take(layout.BAND_MEMBERS, 1).argmax(2)]
    frame, bins = np.divmod(member, BIN_COUNT)
    index = member + np.arange(0, 2 * BIN_COUNT * block_count, 2 * BIN_COUNT)[:, None]
    vectors = gather_vectors(spectra, index)
    power = compute_power(vectors)
    phases = vectors * (1 / np.sqrt(power))
    mic_average = np.full(power.shape[2], 1 / power.shape[2], np.float32)

    bands = np.empty((16, block_count, BAND_COUNT), np.float32)
    means = (relative.reshape(-1, BIN_COUNT) @ BAND_AVERAGE).reshape(4, block_count, 2, BAND_COUNT)
    bands[:8].reshape(4, 2, block_count, BAND_COUNT)[:] = means.swapaxes(1, 2)
    bands[8:12] = relative.reshape(4, -1).take(index, 1)
    bands[12] = frame - 0.5
    bands[13] = (bins - _BAND_CENTRES) * (1 / 3)
    bands[14] = 2 * compute_phase_similarity(phases, gather_vectors(spectra, index + (1 - 2 * frame) * BIN_COUNT)) - 1
    bands[15] = 2 * np.minimum(np.log(power @ mic_average) - np.log(power) @ mic_average, 3) - 0.5

    resolved = relative[0, :, :, : layout.RESOLVED_BIN_COUNT]
    spectral = np.concatenate([(resolved[:, 0] + resolved[:, 1]) * 0.5, bands[0], bands[1], bands[5], bands[7]], 1)
    return BandOnsets(bins, index, phases), bands, spectral.T
