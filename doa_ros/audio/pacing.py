"""Schedule the localizer's timer just after the predicted arrival of audio, to minimise wake-ups and latency."""

import math
import statistics
from collections import deque
from itertools import pairwise

from doa_ros.core.stream.block import UPDATE_S

HISTORY_BLOCKS = 16
ARRIVAL_QUANTILE = 0.85  # of the arrival delay; waiting for the slowest block would delay all the others
MARGIN_S = 0.0005
STREAM_TIMEOUT_S = 0.5  # in addition to the median interval between blocks


class WakeupScheduler:
    """Predicts block arrival times from recent ones. Times are in seconds on any monotonic clock."""

    def __init__(self) -> None:
        self._audio_s = 0.0  # the total duration received
        self._block_s = UPDATE_S  # the duration of the latest block
        self._arrivals: deque[float] = deque(maxlen=HISTORY_BLOCKS)
        self._origins: deque[float] = deque(maxlen=HISTORY_BLOCKS)  # the stream's start time that each arrival implies

    def record_arrival(self, arrival: float, duration_s: float) -> None:
        """Record that a block of `duration_s` arrived at the time `arrival`."""
        self._audio_s += duration_s
        self._block_s = duration_s or self._block_s
        self._arrivals.append(arrival)
        self._origins.append(arrival - self._audio_s)

    def get_wait_s(self, now: float, period_s: float, unfinished_s: float) -> float:
        """Return the seconds until enough audio arrives to complete as many 32 ms blocks as fit in `period_s`.

        `unfinished_s` is the duration already received of the next such block. Return `period_s` itself if the arrivals
        are unpredictable, or if it is shorter than 32 ms.
        """
        n_updates = int(period_s / UPDATE_S + 1e-6)
        if not n_updates or not self._origins:
            return period_s
        max_wait_s = period_s + UPDATE_S / 2
        n_blocks = math.ceil((n_updates * UPDATE_S - unfinished_s) / self._block_s - 0.01)
        n_blocks = max(min(n_blocks, int(max_wait_s / self._block_s)), 1)
        origin = sorted(self._origins)[int(ARRIVAL_QUANTILE * len(self._origins))]
        wait_s = origin + self._audio_s + n_blocks * self._block_s + MARGIN_S - now
        return wait_s if 0 < wait_s <= max_wait_s else period_s

    def get_overdue_s(self, now: float) -> float:
        """Return the seconds since the stream timed out; negative if it has not, or has not started."""
        if not self._arrivals:
            return -math.inf
        median_interval_s = statistics.median_low(
            [later - earlier for earlier, later in pairwise(self._arrivals)] or [0.0]
        )
        return now - self._arrivals[-1] - max(median_interval_s, self._block_s) - STREAM_TIMEOUT_S
