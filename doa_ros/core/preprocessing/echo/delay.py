"""Estimators of the delay between the reference and one microphone. Both signals end at the same time."""

import functools
from typing import NamedTuple

import numpy as np
from scipy import fft

from doa_ros.core.preprocessing.echo.spectra import BLOCK, EPSILON
from doa_ros.core.stream.block import RATE
from doa_ros.core.stream.stft import make_hann_window

MICROPHONE_SAMPLES = 6 * BLOCK  # the longest window of the microphone
MIN_LAG = -4 * BLOCK
BAND_HZ = (150, 7000)
WHITENING_FLOOR = 0.01  # of the mean magnitude, so that an empty band stays empty
PEAK_HALF_WIDTH = 20  # samples


class DelayEstimate(NamedTuple):
    lag: float  # samples by which the microphone is behind the reference
    score: float  # in standard deviations under the null hypothesis
    peak_ratio: float  # to the highest other peak


def estimate_delay(reference: np.ndarray, microphone: np.ndarray, response: np.ndarray | None = None) -> DelayEstimate:
    """Find the peak of GCC-PHAT, for lags from MIN_LAG to the difference of the signals' lengths.

    With the echo path's impulse `response`, the lag is that of its first tap; without, that of the strongest arrival.
    """
    n_reference, n_microphone = len(reference), len(microphone)
    size = fft.next_fast_len(n_reference - MIN_LAG, real=True)
    signals = np.zeros((2 if response is None else 3, size), np.float32)
    signals[0, -n_reference:] = reference * _get_window(n_reference, BLOCK)
    signals[1, -n_microphone:] = microphone * _get_window(n_microphone, n_microphone // 2)
    if response is not None:
        signals[2, : len(response)] = response
    spectra = fft.rfft(signals)
    low, high = (frequency * size // RATE for frequency in BAND_HZ)
    magnitudes = np.abs(spectra[:, low:high])
    spectra[:, low:high] *= 1 / (magnitudes + (WHITENING_FLOOR * magnitudes.mean(1, keepdims=True) + EPSILON))
    spectra[:, :low] = spectra[:, high:] = 0
    if response is not None:
        spectra[0] *= spectra[2]
    white_reference, white_microphone, correlation = fft.irfft([*spectra[:2], spectra[1] * spectra[0].conj()], size)
    correlation = np.abs(np.concatenate([correlation[MIN_LAG - 1 :], correlation[: n_reference - n_microphone]]))
    index = int(correlation[1:-1].argmax())
    before, peak, after = correlation[index : index + 3].tolist()
    fraction = 0.5 * (after - before) / max(2 * peak - before - after, peak / 4, EPSILON)
    # Speech is not stationary, so the standard deviation depends on the lag.
    deviation = float(np.linalg.norm(white_microphone * np.roll(white_reference, index + MIN_LAG)))
    correlation[max(index - PEAK_HALF_WIDTH, 0) : index + PEAK_HALF_WIDTH] = 0
    peak_ratio = peak / (float(correlation.max()) + EPSILON)
    return DelayEstimate(index + MIN_LAG + fraction, peak / (deviation + EPSILON), peak_ratio)


def estimate_tone_delay(
    reference: np.ndarray, microphone: np.ndarray, max_bandwidth_hz: float, min_coherence: float
) -> int | None:
    """Return the lag of a narrowband reference to within a few milliseconds, by the envelope of the correlation.

    None if the reference is broadband or absent from the microphone, or if the window holds no start or end of a tone.
    """
    size, n_lags = fft.next_fast_len(len(reference), real=True), len(reference) - len(microphone) + 1
    spectrum = fft.rfft(reference, size)
    magnitudes = np.abs(spectrum)
    if not 0 < magnitudes.sum() ** 2 * RATE / size < max_bandwidth_hz * (magnitudes @ magnitudes):
        return None
    envelope = 2 * np.abs(fft.ifft(spectrum * fft.rfft(microphone, size).conj(), size)[:n_lags])
    cumulative = np.r_[0, np.cumsum(np.square(reference, dtype=float))]
    energy = cumulative[len(microphone) :] - cumulative[:n_lags] + 1e-3 * cumulative[-1]
    unexplained = np.maximum(1 - envelope**2 / (energy * float(microphone @ microphone) + EPSILON), 0)[::-1]
    # Repeated beeps match at several lags, of which the shortest is the likeliest.
    lag = int((unexplained + 0.02 * np.arange(n_lags) / n_lags).argmin())
    is_edge = unexplained[min(lag + 2 * BLOCK, n_lags - 1)] > 3 * unexplained[lag] + 0.1
    return lag if is_edge and unexplained[lag] < (1 - min_coherence) / 2 else None


@functools.cache
def _get_window(size: int, rise: int, fall: int = 32) -> np.ndarray:
    """A window that favours the newest samples. Without `fall`, the two signals' ends would match at lag 0."""
    return np.r_[
        make_hann_window(2 * rise)[:rise], np.ones(size - rise - fall, np.float32), make_hann_window(2 * fall)[fall:]
    ]
