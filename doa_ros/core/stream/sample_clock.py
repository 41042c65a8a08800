"""Timestamps from a sample count, slewed towards a measured clock."""

MAX_SLEW = 0.002  # several times the drift of a poor crystal, and far too slow to look like a gap


class SampleClock:
    """Stamps consecutive blocks by adding their durations, and corrects drift from a measured clock gradually.

    Its rate changes by up to MAX_SLEW while the predicted time is `tolerance_ns` or more from the measured time.
    """

    def __init__(self, tolerance_ns: int = 0):
        self._tolerance_ns = tolerance_ns
        self._next_ns: int | None = None

    def error_ns(self, measured_ns: int) -> int:
        """Return the next block's measured start time minus its predicted one."""
        return 0 if self._next_ns is None else measured_ns - self._next_ns

    def stamp_ns(self, measured_ns: int, duration_ns: int, step: bool = False) -> int:
        """Return the next block's start time, and advance. `step` resets the clock to `measured_ns`."""
        error_ns = self.error_ns(measured_ns)
        if step or self._next_ns is None:
            start_ns = measured_ns
        else:
            max_ns = round(MAX_SLEW * duration_ns) if abs(error_ns) >= self._tolerance_ns else 0
            start_ns = self._next_ns + max(-max_ns, min(error_ns, max_ns))
        self._next_ns = start_ns + duration_ns
        return start_ns
