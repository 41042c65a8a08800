"""The overlap-save frames of the echo canceller. A frame is two blocks."""

import numpy as np
from scipy import fft

from doa_ros.core.stream.block import UPDATE_SAMPLES

BLOCK = UPDATE_SAMPLES
N_BINS = BLOCK + 1
OMEGA = np.linspace(0, np.pi, N_BINS, dtype=np.float32)  # radians per sample
PRE_EMPHASIS = 0.9  # adaptation sees flatter spectra, in which strong low harmonics leak less into weak bins
EMPHASIS_RESPONSE = (1 - PRE_EMPHASIS * np.exp(-1j * OMEGA)).astype(np.complex64)
BAND_BINS = 17  # over which the echo path's power is taken to be constant
EPSILON = 1e-18


def compute_power(spectra: np.ndarray) -> np.ndarray:
    magnitude = np.abs(spectra)
    return np.square(magnitude, out=magnitude)


def compute_hann_power(spectra: np.ndarray) -> np.ndarray:
    """Return the power of frames (..., N_BINS) under a Hann window, scaled to be unchanged for white noise."""
    windowed = 2 * spectra
    windowed[..., 1:] -= spectra[..., :-1]
    windowed[..., :-1] -= spectra[..., 1:]
    return compute_power(windowed) / 6


def compute_frames(signal: np.ndarray) -> np.ndarray:
    """(n_inputs, (n_frames + 1) * BLOCK) -> (n_frames, n_inputs, N_BINS), the newest frame first."""
    blocks = signal.reshape(len(signal), -1, BLOCK).transpose(1, 0, 2)[::-1]
    return fft.rfft(np.concatenate([blocks[1:], blocks[:-1]], axis=2))


def apply_pre_emphasis(samples: np.ndarray) -> np.ndarray:
    """(..., n_samples + 1) -> (..., n_samples)."""
    return samples[..., 1:] - PRE_EMPHASIS * samples[..., :-1]


def compute_error_spectra(error: np.ndarray) -> np.ndarray:
    """(n_mics, BLOCK) -> (n_mics, N_BINS), as the second half of a frame."""
    frame = np.zeros((len(error), 2 * BLOCK), np.float32)
    frame[:, BLOCK:] = error
    return fft.rfft(frame)


def smooth_bins(values: np.ndarray, width: int = BAND_BINS) -> np.ndarray:
    """Return the moving mean of (..., N_BINS) over an odd `width`, mirrored at both ends."""
    half = width // 2
    mirrored = np.concatenate([values[..., half + 1 : 0 : -1], values, values[..., -2 : -half - 2 : -1]], axis=-1)
    sums = mirrored.cumsum(-1, float)
    return ((sums[..., width:] - sums[..., :-width]) / width).astype(np.float32)
