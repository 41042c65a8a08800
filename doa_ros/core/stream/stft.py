"""A streaming short-time Fourier transform and its inverse."""

import numpy as np
from scipy import fft

from doa_ros.core.stream.block import RATE

FRAME_SIZE, FRAME_HOP = 512, 256  # the pipeline's default frames: 32 ms every 16 ms


def get_bin_frequencies(frame_size: int) -> np.ndarray:
    """Return the (n_bins,) centre frequencies of a real FFT of `frame_size` samples, in Hz."""
    return np.arange(frame_size // 2 + 1) * (RATE / frame_size)


def make_hann_window(frame_size: int) -> np.ndarray:
    return (np.sin(np.pi * np.arange(frame_size) / frame_size) ** 2).astype(np.float32)


class Stft:
    """A causal STFT: frame n ends with sample (n + 1)·hop - 1, and the first frames are zero-padded on the left."""

    def __init__(
        self, n_channels: int, frame_size: int = FRAME_SIZE, hop: int = FRAME_HOP, window: np.ndarray | None = None
    ):
        self.frame_size, self.hop = frame_size, hop
        self.window = make_hann_window(frame_size) if window is None else window
        self._pending = np.zeros((n_channels, frame_size - hop), np.float32)

    def push(self, *blocks: np.ndarray) -> np.ndarray:
        """Append (n_channels, n_samples) float32 blocks. Return spectra, (n_frames, n_channels, n_bins) complex64."""
        audio = np.concatenate([self._pending, *blocks], axis=1)
        n_frames = (audio.shape[1] - self.frame_size) // self.hop + 1
        self._pending = audio[:, n_frames * self.hop :]
        channel, sample = audio.strides
        shape, strides = (n_frames, len(audio), self.frame_size), (self.hop * sample, channel, sample)
        frames = np.ndarray(shape, audio.dtype, audio.ravel("K"), 0, strides)  # a tenth of the cost of as_strided
        return fft.rfft(np.multiply(frames, self.window, order="C"))


class InverseStft:
    """The overlap-add inverse of an Stft with equal sizes and window. The output lags by `delay` samples."""

    def __init__(self, frame_size: int = FRAME_SIZE, hop: int = FRAME_HOP, window: np.ndarray | None = None):
        self.frame_size, self.hop, self.delay = frame_size, hop, frame_size - hop
        window = make_hann_window(frame_size) if window is None else window
        self._window = window / np.tile((window**2).reshape(-1, hop).sum(0), frame_size // hop)
        self._tail: np.ndarray | float = 0.0

    def push(self, spectra: np.ndarray) -> np.ndarray:
        """Synthesise (..., n_frames·hop) float32 samples from `spectra` (n_frames, ..., n_bins)."""
        n_samples = len(spectra) * self.hop
        frames = fft.irfft(spectra, self.frame_size) * self._window
        audio = np.zeros((*frames.shape[1:-1], n_samples + self.delay), np.float32)
        audio[..., : self.delay] = self._tail
        by_hop = audio.reshape(*audio.shape[:-1], audio.shape[-1] // self.hop, self.hop)
        parts = frames.reshape(*frames.shape[:-1], self.frame_size // self.hop, self.hop)
        parts = parts.transpose(-2, *range(1, parts.ndim - 2), 0, -1)
        for lag in reversed(range(len(parts))):  # sum in time order, so that rounding is independent of batch size
            by_hop[..., lag : lag + len(spectra), :] += parts[lag]
        self._tail = audio[..., n_samples:]
        return audio[..., :n_samples]
