"""The loudspeaker's clock, volume and memoryless non-linearity."""

import functools
import math

import numpy as np
from scipy import fft

from doa_ros.core.preprocessing.echo.parameters import LoudspeakerParameters
from doa_ros.core.preprocessing.echo.playback import PlaybackQueue
from doa_ros.core.preprocessing.echo.spectra import BLOCK, EMPHASIS_RESPONSE, OMEGA
from doa_ros.core.stream.block import MAX_AMPLITUDE

SINC_HALF_LENGTH, SINC_PHASES = 16, 512
PPM = 1e-6 * BLOCK  # in samples per block
MAX_DRIFT = 480 * PPM  # the range of the sinc table
# Indices of the state vector.
VOLUME, TIMING, SLOPES, DRIFT = 0, 1, slice(2, -1), -1

_RAMP = np.arange(BLOCK, dtype=np.float32) / BLOCK
_DERIVATIVE = (1j * OMEGA).astype(np.complex64)


@functools.cache
def _get_sinc_table() -> np.ndarray:
    """Row i interpolates at i / SINC_PHASES - 0.25 samples after the centre tap."""
    fractions = np.arange(3 * SINC_PHASES // 2 + 1)[:, None] / SINC_PHASES - 0.25
    lag = np.arange(-SINC_HALF_LENGTH, SINC_HALF_LENGTH + 1) - fractions
    return (np.sinc(lag) * np.cos(np.pi / 2 * (lag / (SINC_HALF_LENGTH + 1)).clip(-1, 1)) ** 2).astype(np.float32)


class LoudspeakerModel:
    """A resampler and a Hammerstein non-linearity, fitted by one extended Kalman filter.

    All microphones and bins share these few parameters, so they converge much sooner than the taps do.
    Without `has_own_clock`, the playback is captured with the microphones and cannot drift.

    Attributes:
        position: the playback index of the current block's first sample.
        drift: samples per block by which the loudspeaker's clock is faster.
    """

    def __init__(
        self, playback: PlaybackQueue, position: float, has_own_clock: bool, parameters: LoudspeakerParameters
    ):
        self.position, self.drift, self.volume = position, 0.0, 1.0
        self._playback, self._has_own_clock, self._parameters = playback, has_own_clock, parameters
        self._knees = np.array(parameters.knees, np.float32)[:, None]
        self._nodes = np.r_[-MAX_AMPLITUDE, -self._knees[::-1, 0], self._knees[:, 0], MAX_AMPLITUDE]
        self._node_basis = self._compute_basis(self._nodes)
        self._slopes = np.zeros(len(self._node_basis))
        deviations = np.array(
            [
                parameters.volume_std,
                np.multiply(parameters.timing_std, has_own_clock),
                *[parameters.slope_std] * len(self._slopes),
                np.multiply(parameters.drift_std_ppm, PPM * has_own_clock),
            ]
        )
        self._covariance, self._process_noise = (np.diag(column**2) for column in deviations.T)
        self._extra_drift_noise = (parameters.initial_drift_noise_ppm * PPM * has_own_clock) ** 2
        self._transition = np.eye(len(deviations))
        self._transition[TIMING, DRIFT] = 1
        self._tabulate_nonlinearity()

    def set_position(self, position: float, timing_std: float) -> None:
        self.position = position if self._has_own_clock else round(position)
        self._covariance[TIMING] = self._covariance[:, TIMING] = 0
        self._covariance[TIMING, TIMING] = timing_std**2 * self._has_own_clock

    def advance_block(self) -> None:
        """Move on by one block, silent or not."""
        self.position += BLOCK + self.drift
        if self._has_own_clock:
            self._covariance = self._transition @ self._covariance @ self._transition.T
        self._covariance += self._process_noise

    def read_block(self, n_inputs: int, position: float) -> np.ndarray:
        """Return (n_inputs, BLOCK) of the playback from `position` on, resampled to the microphones' clock."""
        if not self._has_own_clock:
            return self._playback.read(round(position), round(position) + BLOCK)[:n_inputs]
        # The fraction changes little within a block, so a cross-fade of two fixed filters follows it.
        start, table = math.floor(position), _get_sinc_table()
        fraction = position - start - self.drift / 2 + 0.25
        first, last = table[round(fraction * SINC_PHASES)], table[round((fraction + self.drift) * SINC_PHASES)]
        rows = self._playback.read(start - SINC_HALF_LENGTH, start + BLOCK + SINC_HALF_LENGTH)[:n_inputs]
        return np.array([np.correlate(row, first) + _RAMP * np.correlate(row, last - first) for row in rows])

    def render_output(self, samples: np.ndarray) -> np.ndarray:
        """Apply the non-linearity to the mid of (n_inputs, n_samples), and the volume to all."""
        output = samples.copy()
        output[0] = np.interp(samples[0], self._nodes, self._node_values)
        output *= self.volume
        return output

    def update(
        self,
        input_frame: np.ndarray,
        output_frame: np.ndarray,
        cross_spectrum: np.ndarray,
        path_power: np.ndarray,
        error_power: float,
    ) -> bool:
        """Take one Kalman step, and return whether the volume or the timing has stepped.

        Args:
            input_frame, output_frame: (2 * BLOCK,), the mid before and after `render` and any further gain.
            cross_spectrum: (N_BINS,), the error times its precision and the conjugate of the first partition.
            path_power: (N_BINS,), the first partition's power times that precision.
            error_power: the precision-weighted power of the error in the bins that hold echo.
        """
        undistorted = np.interp(input_frame, self._nodes, self._node_values).astype(np.float32)
        gains = np.divide(output_frame, undistorted, out=np.zeros_like(undistorted), where=undistorted != 0)
        spectra = fft.rfft(np.vstack([output_frame, self._compute_basis(input_frame) * gains]))
        jacobian = np.concatenate([spectra[:1], spectra[:1] * _DERIVATIVE, spectra[1:]])
        jacobian *= EMPHASIS_RESPONSE
        real_jacobian = jacobian.view(np.float32)
        # Half of the frame is observed.
        information = ((jacobian * path_power).view(np.float32) @ real_jacobian.T).astype(float) / 2
        gradient = (real_jacobian @ cross_spectrum.view(np.float32)).astype(float)
        steps = [self._detect_step(index, gradient, information, error_power) for index in (VOLUME, TIMING)]

        cross_covariance = self._covariance[:, :DRIFT]  # the drift is observed only through the timing
        system = information @ cross_covariance[:DRIFT]
        system.flat[:: len(system) + 1] += 1
        gain = np.linalg.solve(system.T, cross_covariance.T).T
        correction = gain @ gradient
        covariance = self._covariance - gain @ information @ cross_covariance.T
        self._covariance = (covariance + covariance.T) / 2
        self._covariance[DRIFT, DRIFT] += self._extra_drift_noise
        self._extra_drift_noise *= self._parameters.initial_drift_noise_decay

        self.volume *= min(max(1 + correction.item(VOLUME), 0.1), 10)
        if self._has_own_clock:
            self.position += min(max(correction.item(TIMING), -1), 1)  # the linearisation holds no further
            self.drift = min(max(self.drift + correction.item(DRIFT), -MAX_DRIFT), MAX_DRIFT)
        self._slopes += correction[SLOPES]
        self._tabulate_nonlinearity()
        return any(steps)

    def predict_distortion_power(self, samples: np.ndarray) -> float:
        """Return the mean power that the non-linearity's uncertainty leaves of input `samples`, (n_samples,)."""
        deviations = np.interp(samples, self._nodes, self._node_deviations)
        return self.volume**2 * float(deviations @ deviations) / len(samples)

    def _tabulate_nonlinearity(self) -> None:
        """Compute the non-linearity and its standard deviation at the nodes, between which both are interpolated."""
        basis = self._node_basis
        self._node_values = self._nodes + self._slopes @ basis
        variances = np.abs((self._covariance[SLOPES, SLOPES] @ basis * basis).sum(0))
        unmodelled = self._parameters.unmodelled_fraction * (self._node_values - self._nodes) ** 2
        self._node_deviations = np.sqrt(variances + unmodelled)

    def _compute_basis(self, samples: np.ndarray) -> np.ndarray:
        """Return (n_slopes, n_samples): the excess over each knee, and even terms for an asymmetric excursion."""
        excess = samples - np.minimum(np.maximum(samples, -self._knees), self._knees)
        return np.concatenate([excess, np.abs(excess[1::3])])

    def _detect_step(self, index: int, gradient: np.ndarray, information: np.ndarray, error_power: float) -> bool:
        """If a step of state `index` explains the error, add its square to that state's variance."""
        slope, curvature = gradient.item(index), information.item(index, index)
        variance, parameters = self._covariance.item(index, index), self._parameters
        if variance * curvature <= 0 or slope**2 / curvature <= max(
            parameters.min_step_statistic * (1 + curvature * variance), parameters.min_step_fraction * error_power
        ):
            return False
        self._covariance[index, index] += (slope / curvature) ** 2
        return True
