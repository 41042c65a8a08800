"""A peak limiter that keeps a stream within full scale without clipping."""

import numpy as np

MAX_AMPLITUDE = 0.99
ATTACK_RATE, RELEASE_RATE = 0.02, 0.0005  # the maximum decrease and increase of the gain per sample


class Limiter:
    """A peak limiter with no delay. It passes audio below MAX_AMPLITUDE unchanged."""

    def __init__(self) -> None:
        self._gain = 1.0

    def process(self, samples: np.ndarray, peak: float | None = None) -> np.ndarray:
        """Limit `samples`, shape (n_samples,) float32. `peak` is an upper bound on their magnitude, if known."""
        if peak is None:
            peak = np.abs(samples).max(initial=0)
        if not len(samples) or (self._gain == 1.0 and peak <= MAX_AMPLITUDE):
            return samples
        steps = np.arange(1, len(samples) + 1)
        max_gain = MAX_AMPLITUDE / np.maximum(np.abs(samples), MAX_AMPLITUDE)
        attack_gain = np.minimum.accumulate((max_gain + ATTACK_RATE * steps)[::-1])[::-1] - ATTACK_RATE * steps
        release_gain = (
            np.minimum(np.minimum.accumulate(max_gain - RELEASE_RATE * steps), self._gain) + RELEASE_RATE * steps
        )
        gain = np.minimum(attack_gain, release_gain)
        self._gain = round(float(gain[-1]), 9)
        return (samples * gain).astype(np.float32)
