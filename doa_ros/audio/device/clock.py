"""Estimate the capture times of a device's blocks from their arrival times."""

from collections import deque

from doa_ros.core.stream.sample_clock import SampleClock

WINDOW_S = 2.0
STARTUP_S = 0.25  # a stream starts in bursts, so its first blocks are discarded
STEP_THRESHOLD_NS = 50_000_000  # a larger error means lost audio or a clock jump, and is corrected in one step


class DeviceClock:
    """A minimum-delay filter: a block can arrive late but never early, so the smallest recent delay is used."""

    def __init__(self, sample_rate: int):
        self._sample_period_ns = 1e9 / sample_rate
        self._sample_count = 0
        # (sample count, capture time of sample 0 that this arrival implies).
        self._origins: deque[tuple[int, int]] = deque()
        self._clock = SampleClock()
        self._startup_samples = round(STARTUP_S * sample_rate)
        self._window_samples = round(WINDOW_S * sample_rate)

    def get_stamp_ns(self, n_samples: int, arrival_ns: int, after_loss: bool = False) -> int | None:
        """Return the capture time in ns of the next block's first sample, or None during the first `STARTUP_S`.

        `after_loss` means that samples were dropped before this block.
        """
        start, self._sample_count = self._sample_count, self._sample_count + n_samples
        origin_ns = arrival_ns - round(self._sample_count * self._sample_period_ns)
        if after_loss:
            self._origins.clear()
        # Sliding-window minimum, kept in a monotonic deque.
        while self._origins and self._origins[-1][1] >= origin_ns:
            self._origins.pop()
        self._origins.append((self._sample_count, origin_ns))
        while self._origins[0][0] < self._sample_count - self._window_samples:
            self._origins.popleft()

        start_ns, end_ns = (
            self._origins[0][1] + round(count * self._sample_period_ns) for count in (start, self._sample_count)
        )
        step = start <= self._startup_samples or after_loss or abs(self._clock.error_ns(start_ns)) > STEP_THRESHOLD_NS
        stamp_ns = self._clock.stamp_ns(start_ns, end_ns - start_ns, step)
        return stamp_ns if start >= self._startup_samples else None
