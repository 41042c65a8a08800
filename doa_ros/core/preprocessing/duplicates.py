"""Detect channels that carry the same signal."""

import numpy as np

from doa_ros.core.preprocessing.channel_faults import QUANTIZATION_STEP

DUPLICATE = "duplicate"
# Of 1 - correlation², after pre-emphasis. Real microphones differ by more through their own noise and phase response.
MAX_DUPLICATE_RESIDUAL, MIN_DISTINCT_RESIDUAL = 1e-6, 1e-4
MIN_POWER = (4 * QUANTIZATION_STEP) ** 2  # of a channel that is compared; quieter ones can be equal by chance
CONFIRMATION_FRAME_COUNT = 3


class DuplicateDetector:
    """Finds channels that are equal up to a gain. Which of them is the microphone cannot be known."""

    def __init__(self) -> None:
        self.mics: set[int] = set()
        self.pending_frame_count = 0  # consecutive frames that disagree with `mics`

    def process_frame(self, samples: np.ndarray) -> None:
        """Update `mics`, the set of duplicated microphones, from `samples`, shape (n_mics, n_samples).

        Call it for every frame while `pending_frame_count` is non-zero.
        """
        emphasized = np.subtract(samples[:, 1:], samples[:, :-1], dtype=np.float64)
        covariance = emphasized @ emphasized.T / emphasized.shape[1]
        power = covariance.diagonal().copy()
        np.fill_diagonal(covariance, 0)
        floored = np.maximum(power, MIN_POWER)
        residuals = 1 - (covariance**2 / floored).max(1) / floored
        mics = set(np.flatnonzero(residuals < MAX_DUPLICATE_RESIDUAL).tolist())
        # A copy at another gain differs from its original by quantisation noise.
        min_power = min((floored[mic] for mic in self.mics), default=MIN_POWER)
        mics |= {mic for mic in self.mics if residuals[mic] < MIN_DISTINCT_RESIDUAL + MIN_POWER / min_power}
        self.pending_frame_count = 0 if mics == self.mics else self.pending_frame_count + 1
        if self.pending_frame_count >= CONFIRMATION_FRAME_COUNT:
            self.mics, self.pending_frame_count = mics, 0
