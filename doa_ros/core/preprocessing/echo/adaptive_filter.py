"""The echo path from the loudspeaker to every microphone: a partitioned-block frequency-domain Kalman filter."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from doa_ros.core.preprocessing.echo.parameters import FilterParameters
from doa_ros.core.preprocessing.echo.spectra import (
    BAND_BINS,
    BLOCK,
    EMPHASIS_RESPONSE,
    EPSILON,
    N_BINS,
    OMEGA,
    compute_hann_power,
    compute_power,
    smooth_bins,
)
from doa_ros.core.stream.block import RATE

NONCAUSAL_TAPS = 32  # for the pre-ringing of a loopback's echo; only the last samples of a block lack their input
_WHITE_NOISE_POWER = 2 * BLOCK * compute_power(EMPHASIS_RESPONSE)


class ReferenceSpectra(NamedTuple):
    """Pre-emphasised frames of the loudspeaker's output. The inputs are the mid and, for stereo, the side."""

    frames: np.ndarray  # (n_partitions, n_inputs, N_BINS) complex64, the newest first
    power: np.ndarray

    @classmethod
    def from_frames(cls, frames: np.ndarray) -> "ReferenceSpectra":
        emphasised = frames * EMPHASIS_RESPONSE
        return cls(emphasised, compute_power(emphasised))


class AdaptiveFilter:
    """The microphones share one reference, and therefore one diagonal covariance and one Kalman gain."""

    def __init__(self, n_mics: int, power_gain: float, parameters: FilterParameters):
        self.taps = np.zeros((parameters.n_partitions, 1, n_mics, N_BINS), np.complex64)
        self._parameters = parameters
        exponents = np.arange(parameters.n_partitions - 1, dtype=np.float32)
        self._prior_profile, self._change_profile = (
            np.insert(second * decay**exponents, 0, 1)[:, None, None]
            for second, decay in (parameters.prior_profile, parameters.change_profile)
        )
        relative_frequency = OMEGA * np.float32(RATE / (2 * np.pi * parameters.cutoff_hz))
        self._high_pass = np.maximum(1 - 1 / (1 + relative_frequency**4), 0.003)
        # The smoothed power of the mid's taps, (n_partitions, 1, N_BINS), which scales every variance.
        self._tap_power = power_gain * self._prior_profile * self._high_pass
        self._variance = self._tap_power.copy()
        self._n_updates = 0

    @property
    def n_inputs(self) -> int:
        return self.taps.shape[1]

    def add_side_input(self) -> None:
        self.taps = np.concatenate([self.taps, np.zeros_like(self.taps)], axis=1)
        self._variance = np.concatenate([self._variance, self._tap_power], axis=1)

    def scale_taps(self, factor: float) -> None:
        self.taps *= factor
        self._tap_power *= factor**2
        self._variance *= factor**2

    def get_impulse_response(self, mic: int) -> np.ndarray:
        """Return the first partition of the mid's path, (BLOCK,)."""
        return fft.irfft(self.taps[0, 0, mic])[:BLOCK]

    def predict_echo(self, frames: np.ndarray) -> np.ndarray:
        """(n_frames, n_inputs, N_BINS) -> (n_mics, BLOCK + 1): the first n_frames partitions' output.

        That is the newest block and the sample before it, which pre-emphasis needs.
        """
        return fft.irfft((self.taps[: len(frames)] * frames[:, :, None]).sum((0, 1)))[:, BLOCK - 1 :]

    def predict_error_power(self, reference: ReferenceSpectra) -> np.ndarray:
        """Return the (N_BINS,) error power that the taps' uncertainty causes."""
        return (self._variance * reference.power).sum((0, 1))

    def predict_echo_power(self, reference: ReferenceSpectra, partition: int = 0) -> np.ndarray:
        """Return the (N_BINS,) power of one partition's output."""
        return self._tap_power[partition, 0] * reference.power[partition, 0]

    def predict_noise_power(self, input_power: float) -> np.ndarray:
        """Return the (N_BINS,) pre-emphasised power of the echo of white noise with this power per sample."""
        return self._tap_power[0, 0] * (_WHITE_NOISE_POWER * input_power)

    def compute_precision(self, predicted_error_power: np.ndarray, error_power: np.ndarray) -> np.ndarray:
        """Return the (N_BINS,) inverse variance of the error.

        The block's own error power stands for the noise, so double talk slows the adaptation at once, bin by bin.
        """
        parameters = self._parameters
        noise_power = parameters.noise_weight * error_power + EPSILON
        return 1 / (parameters.misalignment_weight * predicted_error_power + noise_power)

    def update(self, reference: ReferenceSpectra, errors: np.ndarray, precision: np.ndarray, is_reused: bool) -> None:
        """Take one Kalman step on `errors`, (n_mics, N_BINS). A reused block reduces the variance half as much."""
        # A bin beside a strong harmonic holds mostly spectral leakage, which says nothing about its own frequency.
        # Fitting the taps to it makes them diverge on tones.
        own_power = compute_hann_power(reference.frames)
        own_fraction = own_power.sum(0) / (reference.power.sum(0) + EPSILON)
        gain = self._variance * (precision * np.minimum(own_fraction / self._parameters.min_own_fraction, 1))
        self.taps += (gain * reference.frames.conj())[:, :, None] * errors
        gain *= np.minimum(reference.power, own_power)
        gain *= self._variance
        self._variance -= self._parameters.variance_step_size / (1 + is_reused) * gain
        self._n_updates += 1
        # Constraining one partition per step is cheaper than all, and converges as fast.
        partition = self._n_updates % len(self.taps)
        response = fft.irfft(self.taps[partition])
        response[..., BLOCK : 2 * BLOCK - (0 if partition else NONCAUSAL_TAPS)] = 0
        self.taps[partition] = fft.rfft(response)

    def add_process_noise(self, n_blocks: int, growth: np.ndarray, mic_weights: np.ndarray) -> None:
        """Apply the leakage and the process noise of `n_blocks`, and multiply the variance by `growth`, (N_BINS,)."""
        uncertainty = np.minimum(self._variance / self._tap_power, 1)
        self.taps *= (1 - self._parameters.leakage * n_blocks * uncertainty)[:, :, None]
        measured = smooth_bins(mic_weights @ compute_power(self.taps[:, 0]))[:, None] * self._high_pass
        # A changing path passes through weak states, and a late partition may not have been excited yet.
        floor = np.maximum(0.85 * self._tap_power, 0.1 * measured[0] * self._prior_profile)
        self._tap_power = np.maximum(measured, floor) + EPSILON
        self._variance = np.maximum(np.minimum(self._variance * growth, self._tap_power), self._variance)
        self._variance = np.minimum(self._variance, 2 * self._tap_power)
        self._variance += self._parameters.process_noise * n_blocks * self._tap_power

    def inflate_covariance(self, reference: ReferenceSpectra, error_power: np.ndarray, max_growth: float) -> None:
        """Raise the variance to what explains `error_power`, (N_BINS,), as a path change, by at most `max_growth`."""
        powers = np.stack([error_power, self.predict_echo_power(reference) / 2]) + EPSILON
        # A talker hardly raises this geometric mean over the echo's strongest bins, so it bounds each band's ratio.
        weights = np.sqrt(powers[1])
        mean_ratio = float(np.exp(weights @ (np.log(powers[0]) - np.log(powers[1])) / weights.sum()))
        error, echo = smooth_bins(powers, 2 * BAND_BINS - 1)
        fraction = 2 * (error / (echo + EPSILON)).clip(mean_ratio, 30 * mean_ratio)
        variance = np.minimum(fraction * self._tap_power[0] * self._change_profile, 2 * self._tap_power)
        self._variance = np.minimum(np.maximum(self._variance, variance), max_growth * self._variance)
