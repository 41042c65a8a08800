"""Frequency bands that share statistics. High bins hold little speech power, so grouping them saves computation."""

from typing import NamedTuple

import numpy as np

from doa_ros.core.stream.stft import get_bin_frequencies

BINS_PER_BAND = 4


class Bands(NamedTuple):
    """A partition of the STFT bins into bands."""

    centre_bins: np.ndarray  # (n_bands,) the bin from which each band's statistics are estimated
    freqs: np.ndarray  # (n_bands,) Hz
    band_indices: np.ndarray  # (n_bins,) the band of each bin

    @classmethod
    def from_frame_size(cls, frame_size: int, max_fine_hz: float) -> "Bands":
        """Use one band per bin up to `max_fine_hz`, and one per BINS_PER_BAND bins above it."""
        freqs = get_bin_frequencies(frame_size)
        n_fine = int((freqs <= max_fine_hz).sum())
        centre_bins = np.r_[:n_fine, n_fine + BINS_PER_BAND // 2 : len(freqs) : BINS_PER_BAND]
        return cls(
            centre_bins,
            freqs[centre_bins],
            np.searchsorted((centre_bins[:-1] + centre_bins[1:]) / 2, np.arange(len(freqs))),
        )
