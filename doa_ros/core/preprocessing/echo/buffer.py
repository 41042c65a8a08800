"""A sliding window of a long signal, addressed by absolute sample indices."""

import numpy as np


class SampleBuffer:
    """Holds the samples from index `start` to `end`. All others read as zero."""

    def __init__(self, n_channels: int, start: int = 0):
        self.start = self.end = self._origin = start
        self._samples = np.zeros((n_channels, 0), np.float32)

    def append(self, samples: np.ndarray) -> None:
        """`samples` is (n_channels, n_samples)."""
        end = self.end + samples.shape[1]
        if end - self._origin > self._samples.shape[1]:
            storage = np.empty((len(samples), 2 * (end - self.start)), np.float32)
            storage[:, : self.end - self.start] = self.read(self.start, self.end)
            self._samples, self._origin = storage, self.start
        self._samples[:, self.end - self._origin : end - self._origin] = samples
        self.end = end

    def read(self, start: int, end: int) -> np.ndarray:
        """Return (n_channels, end - start) float32: a view if the buffer holds the whole range, else a copy."""
        if self.start <= start and end <= self.end:
            return self._samples[:, start - self._origin : end - self._origin]
        samples = np.zeros((len(self._samples), end - start), np.float32)
        first, last = max(start, self.start), min(end, self.end)
        if first < last:
            samples[:, first - start : last - start] = self.read(first, last)
        return samples

    def read_latest(self, n_samples: int, offset: int = 0) -> np.ndarray:
        """Return the `n_samples` that end `offset` samples before `end`, as `read` does."""
        return self.read(self.end - offset - n_samples, self.end - offset)

    def discard_before(self, index: int) -> None:
        self.start = max(self.start, min(index, self.end))
