"""The release of a mute, delayed until the reverberation has decayed."""

import numpy as np

from doa_ros.core.stream.block import UPDATE_S

MIN_RELEASE_S = 0.2  # about a sound card's output latency
MAX_RELEASE_S = 1.0  # about a hall's reverberation time
MAX_POWER_RATIO = 0.7  # over two updates: the decay of a room with a T60 of 2.5 s


class MuteGate:
    """Extends a mute until the input power stops falling, by MIN_RELEASE_S to MAX_RELEASE_S. Closed means muted."""

    def __init__(self) -> None:
        self.is_muted = False
        self._unmuted_s = MAX_RELEASE_S
        self._powers = (0.0, 0.0)

    def set_muted(self, is_muted: bool) -> None:
        """Start or end a mute. A mute closes the gate even if it ends before the next block."""
        self.is_muted = bool(is_muted)
        if is_muted:
            self._unmuted_s = 0.0

    def update_gate(self, samples: np.ndarray) -> bool:
        """Process one block's `samples` (n_mics, 512). Return True if the block must be muted."""
        self._unmuted_s = 0.0 if self.is_muted else self._unmuted_s + UPDATE_S
        if self._unmuted_s >= MAX_RELEASE_S:
            return False
        power = float(np.vdot(samples, samples))
        if self._unmuted_s > MIN_RELEASE_S and power >= MAX_POWER_RATIO * self._powers[0]:
            self._unmuted_s = MAX_RELEASE_S
        self._powers = self._powers[1], power
        return self._unmuted_s < MAX_RELEASE_S
