"""Level detectors for the reference and the microphones."""

import numpy as np
from scipy import fft

from doa_ros.core.preprocessing.echo.spectra import compute_power
from doa_ros.core.stream.stft import make_hann_window

MIN_POWER = 1e-9  # about the last bit of 16


class ActivityDetector:
    """Counts the blocks since the reference was last within 65 dB of its peak, and since it was within 30 dB."""

    def __init__(self) -> None:
        self.n_silent_blocks = self.n_quiet_blocks = 1_000_000
        self.peak_power = 0.0

    def update(self, samples: np.ndarray) -> None:
        """`samples` is one block's mid and side."""
        power = float(np.vdot(samples, samples)) / samples.shape[1]
        self.n_silent_blocks = 0 if power > max(3e-7 * self.peak_power, MIN_POWER) else self.n_silent_blocks + 1
        self.n_quiet_blocks += 1
        if power > max(1e-3 * self.peak_power, MIN_POWER):
            self.peak_power, self.n_quiet_blocks = max(0.999 * self.peak_power, power), 0


class OnsetDetector:
    """Detects a block 6 dB above the signal's peak power, which falls by the factor `decay` per block."""

    def __init__(self, decay: float, hold_blocks: int = 3):
        self._decay, self._hold_blocks = decay, hold_blocks
        self._peak_energy, self._n_blocks_since_onset = 0.0, 0

    def detect_onset(self, samples: np.ndarray) -> bool:
        """Add a block, and return whether one of the last `hold_blocks` was an onset."""
        energy = float(np.vdot(samples, samples))
        self._n_blocks_since_onset = 0 if energy > 4 * self._peak_energy else self._n_blocks_since_onset + 1
        self._peak_energy = max(self._decay * self._peak_energy, energy)
        return self._n_blocks_since_onset < self._hold_blocks


def estimate_power_gain(reference: np.ndarray, microphones: np.ndarray, mic_weights: np.ndarray) -> float:
    """Estimate the echo path's power gain from aligned (1024,) and (n_mics, 1024) samples.

    Noise and talkers can only raise the ratio of the powers, so it is taken from the bands where it is low.
    """
    spectra = fft.rfft(np.vstack([reference, microphones]) * make_hann_window(len(reference)))[
        :, 16:464
    ]  # 250 Hz to 7 kHz
    bands = compute_power(spectra).reshape(len(spectra), 14, -1).sum(2) + MIN_POWER
    ratios = mic_weights @ bands[1:] / bands[0]
    return 4 * float(np.percentile(ratios[bands[0] > 1e-4 * bands[0].max()], 25))
