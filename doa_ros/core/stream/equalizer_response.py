"""The frequency-dependent gain correction that accompanies a block of samples."""

import functools

import numpy as np

from doa_ros.core.stream.stft import get_bin_frequencies

KNOTS_HZ = np.array([250.0, 1000, 2000, 3000, 4000, 5500, 7000])  # gains are linear in dB between these


class EqualizerResponse:
    """Immutable real gain factors by microphone and frequency, interpolated between the frequencies KNOTS_HZ."""

    def __init__(self, knots_db: np.ndarray):
        """`knots_db` holds each microphone's gain in dB at the frequencies KNOTS_HZ, shape (n_mics, n_knots)."""
        self._knots_db = knots_db
        self._factors: dict[int, np.ndarray] = {}
        self.is_flat = not knots_db.any()

    def get_factors(self, n_bins: int) -> np.ndarray:
        """Return float32 amplitude gains, shape (n_mics, n_bins), for the bins of a real FFT at 16 kHz."""
        if n_bins not in self._factors:
            self._factors[n_bins] = (10 ** (self._knots_db @ _get_bin_weights(n_bins) / 20)).astype(np.float32)
        return self._factors[n_bins]

    def equalize_spectra(self, spectra: np.ndarray) -> np.ndarray:
        """Return the equalised (..., n_mics, n_bins) spectra."""
        return spectra if self.is_flat else spectra * self.get_factors(spectra.shape[-1])


@functools.cache
def _get_bin_weights(n_bins: int) -> np.ndarray:
    return get_interpolation_weights(get_bin_frequencies(2 * (n_bins - 1)))


def get_interpolation_weights(freqs: np.ndarray) -> np.ndarray:
    """Return the weights, shape (n_knots, n_freqs), that interpolate linearly from KNOTS_HZ to `freqs` (Hz)."""
    return np.array([np.interp(freqs, KNOTS_HZ, knot) for knot in np.eye(len(KNOTS_HZ))], np.float32)
