"""The STFT frame sizes of a separator, and the delays that follow from them."""

from typing import NamedTuple

import numpy as np

from doa_ros.core.stream.block import UPDATE_SAMPLES


class Framing(NamedTuple):
    """Frame length and hop in samples. The hop divides 512."""

    frame_size: int
    frame_hop: int

    @property
    def delay_samples(self) -> int:
        """The lag of the overlap-add output behind the input."""
        return self.frame_size - self.frame_hop

    @property
    def delay_updates(self) -> int:
        """`delay_samples` in 512-sample blocks, rounded up and at least 1."""
        return max(-(-self.delay_samples // UPDATE_SAMPLES), 1)

    @property
    def frames_per_update(self) -> int:
        return UPDATE_SAMPLES // self.frame_hop

    def create_silence(self, n_updates: int, n_tracks: int) -> np.ndarray:
        """Return zero spectra for `n_updates` 512-sample blocks, shape (n_frames, n_tracks, n_bins)."""
        return np.zeros((n_updates * self.frames_per_update, n_tracks, self.frame_size // 2 + 1), np.complex64)
