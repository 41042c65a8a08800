"""Validation, unwrapping and interpolation of one joint's reported positions."""

import math
from collections import deque
from collections.abc import Sequence

HISTORY_NS = 2_500_000_000  # longer than the maximum of head.stale_s
MAX_EXTRAPOLATION_NS = 100_000_000
STAMP_ERROR_NS = 50_000_000  # unstamped states are stamped on arrival, in batches
RECOVERY_NS = 1_000_000_000  # of consistent readings that clear a fault
MAX_LIMIT_ERROR = math.radians(15)  # sag, overshoot or a push past a limit: the largest recoverable excess
# The same for a head that reports wrapped positions: its goals start at the limit, with a step up to this size.
MAX_WRAPPED_LIMIT_ERROR = math.radians(3)
MAX_PLAUSIBLE_SPEED = math.radians(360)  # rad/s; twice the commanded speed limit if that is more


class JointStateBuffer:
    """The recent valid positions of a joint, in the range of its limits even if the joint reports 0 to 2π.

    `low` and `high` are the limits in radians, and `speed` the speed limit in rad/s. A gap of more than `timeout_ns`
    clears the buffer.
    """

    def __init__(self, low: float, high: float, speed: float, timeout_ns: int):
        self._timeout_ns = timeout_ns
        self._low, self._high = low - MAX_LIMIT_ERROR, high + MAX_LIMIT_ERROR
        self._max_speed = max(MAX_PLAUSIBLE_SPEED, 2 * speed)
        self._states: deque[tuple[int, float]] = deque(maxlen=16384)
        self.fault = ""  # why the readings are invalid at present; empty if they are valid
        self.is_wrapped = False  # the latest reading differs from its position by 2π
        self._has_wrapped = False
        self._min_reading, self._max_reading = math.inf, -math.inf

    @property
    def valid_stamp_ns(self) -> int | None:
        """The newest state's stamp; None during a fault, or with too few states to reject an outlier."""
        return self.latest_ns if len(self._states) >= 3 and not self.fault else None

    @property
    def latest_ns(self) -> int:
        return self._states[-1][0]

    @property
    def interval_ns(self) -> int:
        """The time between the last two states, which is normally the controller's period."""
        return self.latest_ns - self._states[-2][0]

    @property
    def latest(self) -> float:
        return self._states[-1][1]

    @property
    def median(self) -> float:
        """The median of the last three positions, which rejects a single outlier."""
        return sorted(self._states[index][1] for index in (-1, -2, -3))[1]

    def may_wrap(self, positions: Sequence[float]) -> bool:
        """Return whether the joint may report one of `positions` (radians) with an offset of 2π.

        It may if it has done so before, or if a position is past a multiple of π that no reading has crossed.
        """
        return (
            self._has_wrapped
            or any(min(positions) < boundary <= self._min_reading for boundary in (0, -math.pi))
            or any(self._max_reading <= boundary < max(positions) for boundary in (math.pi, math.tau))
        )

    def add_reading(self, stamp_ns: int, reading: float, is_head_wrapped: bool = False) -> None:
        """Store `reading` (radians), or set `fault` if it is implausible.

        `is_head_wrapped` tells that another joint of the same controller reports a wrapped position.
        """
        turns = (0, -1, 1) if abs(reading) < math.tau + MAX_LIMIT_ERROR else ()
        candidates = [
            candidate for turn in turns if self._low <= (candidate := reading + turn * math.tau) <= self._high
        ]
        if not candidates:
            return self._reject_reading(f"reads {math.degrees(reading):.4g}°, far outside its limits")
        before_ns, before = self._states[-1] if self._states else (stamp_ns, candidates[0])
        position = min(candidates, key=lambda candidate: abs(candidate - before))
        if abs(position - before) > self._max_speed * (abs(stamp_ns - before_ns) + STAMP_ERROR_NS) / 1e9:
            return self._reject_reading(f"jumped from {math.degrees(before):.0f}° to {math.degrees(position):.0f}°")
        self.is_wrapped = position != reading
        self._has_wrapped |= self.is_wrapped
        self._min_reading, self._max_reading = min(self._min_reading, reading), max(self._max_reading, reading)
        limit_error = MAX_LIMIT_ERROR - min(position - self._low, self._high - position)
        if (self.is_wrapped or is_head_wrapped) and limit_error > MAX_WRAPPED_LIMIT_ERROR:
            return self._reject_reading(
                f"reads {math.degrees(reading):.4g}°, {math.degrees(limit_error):.0f}° past a limit"
            )

        if stamp_ns - before_ns > self._timeout_ns:  # states from before a gap must not enter the median
            self._states.clear()
        while self._states and self._states[-1][0] >= stamp_ns:  # the clock has jumped back
            self._states.pop()
        self._states.append((stamp_ns, position))
        if stamp_ns - self._states[0][0] >= RECOVERY_NS:
            self.fault = ""
        while self._states[0][0] < stamp_ns - HISTORY_NS:
            self._states.popleft()

    def estimate_position(self, stamp_ns: int) -> float:
        """Return the position at `stamp_ns`, interpolated, or extrapolated by at most MAX_EXTRAPOLATION_NS."""
        end_ns, end = self._states[-1]
        stamp_ns = min(stamp_ns, end_ns + MAX_EXTRAPOLATION_NS)
        for start_ns, start in reversed(self._states):
            if start_ns < min(stamp_ns, end_ns):
                return start + (end - start) * (stamp_ns - start_ns) / (end_ns - start_ns)
            end_ns, end = start_ns, start
        return end

    def extrapolate_median(self, stamp_ns: int) -> float:
        """Extrapolate `median` to `stamp_ns`.

        The speed is the median of 0 and the last two speeds, so that a single outlier adds none.
        """
        (first_ns, first), (middle_ns, middle), (last_ns, last) = (self._states[index] for index in (-3, -2, -1))
        speed = sorted((0.0, (middle - first) / (middle_ns - first_ns), (last - middle) / (last_ns - middle_ns)))[1]
        return self.median + speed * (min(max(stamp_ns, last_ns), last_ns + MAX_EXTRAPOLATION_NS) - middle_ns)

    def _reject_reading(self, reason: str) -> None:
        self._states.clear()
        self.fault = reason
