"""Capture times for a stream whose messages have no stamps."""

from collections.abc import Iterable

from doa_ros.core.stream.sample_clock import SampleClock
from doa_ros.core.stream.timeline import JITTER_NS, RESTART_NS

TRANSPORT_JITTER_NS = 100_000_000  # smaller arrival time errors are not treated as sound card clock drift
MAX_BURST_NS = 10_000_000_000  # after an interruption, during which delayed audio may still arrive


class ArrivalClock:
    """Derives capture times, on the clock of the arrival times, from the first arrival and the sample count.

    It starts at the first arrival time minus the block's duration. A block that is RESTART_NS late follows either lost
    audio or a stalled transport, and the clock steps forward. After a stall the delayed blocks arrive in a burst,
    before their predicted end, and the step is reverted.
    """

    def __init__(self) -> None:
        self._clock = SampleClock(TRANSPORT_JITTER_NS)
        self._arrival_ns = 0
        self._reversible_step_ns = self._interruption_ns = 0

    def get_stamp_ns(self, duration_ns: int, arrival_ns: int, later_arrivals_ns: Iterable[int] = ()) -> int:
        """Return the capture time of the next block's first sample.

        `later_arrivals_ns` are the arrivals of the following blocks, as far as they are known. They reveal a stall
        before any step is taken.
        """
        start_ns = arrival_ns - duration_ns
        must_step, self._arrival_ns = arrival_ns < self._arrival_ns - RESTART_NS, arrival_ns
        if must_step or arrival_ns > self._interruption_ns + MAX_BURST_NS:
            self._reversible_step_ns = 0
        if self._clock.error_ns(start_ns) >= TRANSPORT_JITTER_NS:
            for count, later_ns in enumerate(later_arrivals_ns, 2):
                start_ns = min(start_ns, later_ns - count * duration_ns)
        error_ns = self._clock.error_ns(start_ns)
        if error_ns >= RESTART_NS:
            must_step, self._interruption_ns = True, arrival_ns
            self._reversible_step_ns += error_ns
        elif error_ns < -JITTER_NS and self._reversible_step_ns:
            # A step back of more than RESTART_NS would start a new stream.
            step_ns = min(-error_ns, self._reversible_step_ns, RESTART_NS - JITTER_NS)
            self._reversible_step_ns -= step_ns
            must_step, start_ns = True, start_ns - error_ns - step_ns
        return self._clock.stamp_ns(start_ns, duration_ns, must_step)
