"""Keeps the robot's voice out of published audio until the canceller can remove it."""

from dataclasses import dataclass

import numpy as np

from doa_ros.core.preprocessing.echo.result import EchoBlock
from doa_ros.core.preprocessing.echo.spectra import (
    BLOCK,
    EMPHASIS_RESPONSE,
    EPSILON,
    compute_error_spectra,
    compute_power,
)
from doa_ros.core.preprocessing.echo.state import DelayState

_RELEASE_RAMP = np.arange(1, BLOCK + 1, dtype=np.float32) / BLOCK
_ATTACK_RAMP = np.minimum(16 * _RELEASE_RAMP, 1)  # 2 ms
_DE_EMPHASIS = 1 / compute_power(EMPHASIS_RESPONSE)


@dataclass(frozen=True)
class DuckingParameters:
    misalignment_margin: float = 4.0  # on the residual's predicted power, for bins that stray far from it
    # While the delay is unknown, a block is taken for echo if it has this much more energy than the recent peak.
    min_energy_ratio: float = 2.0
    peak_decay: float = 0.98  # per block


class Ducker:
    """Attenuates each block by the fraction of its power that may be echo. Once the filter has converged, that is 0."""

    def __init__(self, parameters: DuckingParameters | None = None):
        self._parameters = parameters or DuckingParameters()
        self._gain = 1.0
        self._peak_energy = 0.0  # of the last seconds without playback

    def process(self, block: EchoBlock, samples: np.ndarray) -> np.ndarray:
        """Return `samples`, the block's (n_mics, 512) after equalisation, faded from the previous gain to its own."""
        previous, gain = self._gain, 1 - self._estimate_echo_fraction(block)
        self._gain = gain
        if gain == previous == 1:
            return samples
        return samples * (previous + (gain - previous) * (_ATTACK_RAMP if gain < previous else _RELEASE_RAMP))

    def _estimate_echo_fraction(self, block: EchoBlock) -> float:
        parameters = self._parameters
        if block.misalignment_power is not None:
            power = compute_power(compute_error_spectra(block.samples)).mean(0) + EPSILON
            residual_power = parameters.misalignment_margin * _DE_EMPHASIS * block.misalignment_power
            return float(np.minimum(residual_power, power).sum() / power.sum())
        if block.state is DelayState.LATE:
            return 1.0
        if block.state.is_locked:
            return 0.0
        energy = float(np.vdot(block.samples, block.samples))
        if block.reference is not None:
            return float(energy > parameters.min_energy_ratio * self._peak_energy)
        self._peak_energy = max(parameters.peak_decay * self._peak_energy, energy)
        return 0.0
