"""Repair integer overflow: samples that wrap round to the opposite sign instead of clipping."""

import numpy as np

MIN_PEAK = 0.5  # a step of more than 1 needs a sample beyond this
# An overflow is first recognised by a step of nearly the whole range, with two small steps on each side of it.
MIN_EVIDENT_STEP, MAX_ADJACENT_STEP, MIN_EVIDENT_STEP_COUNT = 1.5, 0.45, 2
CLIPPING_LEVEL = 0.999
MAX_EXCURSION_S = 0.01  # beyond full scale: half a period at 50 Hz
MAX_ROUGHNESS_RATIO = 0.2  # of the second difference's energy round an excursion, after its repair to before it
CONTEXT_LENGTH = 4  # samples on each side of an excursion


class WraparoundRepairer:
    """Restores samples that overflowed full scale (±1) by adding ±2, once it has detected an overflow in the stream.

    Pass it each block once. An excursion (a run of samples beyond full scale) is repaired only if that makes the signal
    far smoother, which fails for loud high frequencies.
    """

    def __init__(self) -> None:
        self.repaired_columns: list[int] = []  # in the latest block
        self._is_enabled = False
        self._previous: np.ndarray | None = None  # (1, n_channels) the last repaired sample

    def repair_block(self, samples: np.ndarray, sample_rate: int, peak: float | None = None) -> np.ndarray:
        """Return finite `samples` (n_samples, n_channels), or a copy whose overflows are restored beyond full scale.

        `peak` is the largest magnitude in `samples`, if the caller has it.
        """
        self.repaired_columns = []
        if not len(samples):
            return samples
        peak = float(np.abs(samples).max()) if peak is None else peak
        if MIN_PEAK < peak <= 1:
            self._is_enabled = self._is_enabled or _has_evident_overflow(samples)
            if self._is_enabled:
                extended = np.concatenate([samples[:1] if self._previous is None else self._previous, samples])
                for column in np.flatnonzero((np.abs(np.diff(extended, axis=0)) > 1).any(0)).tolist():
                    if _unwrap_samples(extended[:, column], MAX_EXCURSION_S * sample_rate):
                        self.repaired_columns.append(column)
                samples = extended[1:] if self.repaired_columns else samples
        self._previous = samples[-1:].copy()
        return samples


def _has_evident_overflow(samples: np.ndarray) -> bool:
    steps = np.abs(np.diff(samples, axis=0))
    if steps.max(initial=0) < MIN_EVIDENT_STEP:
        return False
    is_small = (steps > 0) & (steps < MAX_ADJACENT_STEP)
    is_clipped = ((steps == 0) & (np.abs(samples[1:]) >= CLIPPING_LEVEL)).any(0)
    is_evident = (steps[2:-2] > MIN_EVIDENT_STEP) & is_small[:-4] & is_small[1:-3] & is_small[3:-1] & is_small[4:]
    return int(np.count_nonzero(is_evident & ~is_clipped)) >= MIN_EVIDENT_STEP_COUNT


def _get_roughness(signal: np.ndarray) -> float:
    difference = np.diff(signal, min(2, len(signal) - 1))
    return float(difference @ difference)


def _unwrap_samples(signal: np.ndarray, max_excursion_length: float) -> bool:
    """Return True if `signal` (n_samples,) has changed. An excursion ends when its steps have cancelled."""
    period_counts = -np.round(np.diff(signal) / 2)
    indices = np.flatnonzero(period_counts)
    counts, positions = period_counts[indices].tolist(), [*(indices + 1).tolist(), len(signal)]
    first, has_changed = 0, False
    while first < len(counts):
        start, last, offset = positions[first], first, counts[first]
        while offset and last + 1 < len(counts) and positions[last + 1] - start <= max_excursion_length:
            last += 1
            offset += counts[last]
        stop = positions[last + 1] if offset else positions[last]
        first += 1
        if stop - start > max_excursion_length:
            continue
        context_start = max(start - CONTEXT_LENGTH, 0)
        original = signal[context_start : stop + CONTEXT_LENGTH]
        repaired = original.copy()
        repaired[start - context_start : stop - context_start] += 2 * np.cumsum(period_counts[start - 1 : stop - 1])
        # The context is judged without the steps of adjacent excursions, which are still to be repaired.
        unwrapped = np.concatenate([repaired[:1], repaired[0] + np.cumsum((np.diff(repaired) + 1) % 2 - 1)])
        if _get_roughness(unwrapped) <= MAX_ROUGHNESS_RATIO * _get_roughness(original):
            original[:], first, has_changed = repaired, last + 1, True
    return has_changed
