"""Path planning for one joint. Positions are in radians, with the joint's own sign. A tick is TICK_NS of ROS time."""

import math
from collections.abc import Sequence

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.head.readings import MAX_LIMIT_ERROR, JointStateBuffer
from doa_ros.core.head.trajectory import GOAL_NS, GOAL_TICKS, TICK_NS, Path, clip_value

DEAD_BAND_DELAY_NS = 1_000_000_000  # no dead band for this long after a move, so a new track can converge
MAX_CYCLE_NS = 100_000_000  # the longest supported controller period
GOAL_LATENCY_NS = 10_000_000  # from publishing a goal to its arrival at the controller
FEEDBACK_TICKS = 3 * MAX_CYCLE_NS // TICK_NS  # until the joint states show that a path has been followed
STUCK_TIMEOUT_NS = 1_500_000_000  # a joint that is commanded but does not move for this long is reported
SERVO_ERROR = math.radians(3)  # a joint that rests this close to its setpoint is not stuck
SAME_TALKER_ANGLE = math.radians(45)  # a target within this angle of the previous one is the same talker
REVERSAL_PENALTY = math.radians(20)  # the pointing error that turning the other way round must save


class Joint:
    """Plans a path within the joint's limits and speed.

    Each path continues the previous one, so wrong readings can slow the joint but never speed it up.
    """

    def __init__(
        self, name: str, limits_deg: Sequence[float], speed_deg_s: float, dead_band_deg: float, timeout_ns: int
    ):
        self.name = name
        self._low, self._high = map(math.radians, limits_deg)
        self._max_step, self._dead_band = math.radians(speed_deg_s) * TICK_NS / 1e9, math.radians(dead_band_deg)
        self.readings = JointStateBuffer(self._low, self._high, math.radians(speed_deg_s), timeout_ns)
        self.path = Path(0, (0.0,))  # valid after the first call to `track_target`
        self.is_stuck = False
        self._target: float | None = None  # the talker's angle, unwrapped and not clipped to the limits
        self._setpoint: float | None = None  # the position at which to come to rest; None during a hold
        self._last_transit_ns = -math.inf
        self._progress = 0, 0.0  # the time and position at which the joint last moved or was at its setpoint

    @property
    def first_tick_within_limits(self) -> int:
        """The first tick at which `path` is within the joint's limits; later than its start if it began outside."""
        return self.path.first_tick + sum(not self._low <= position <= self._high for position in self.path.positions)

    @property
    def may_wrap(self) -> bool:
        """Whether the reported position may be off by 2π somewhere on `path`."""
        return self.readings.may_wrap(self.path.positions)

    @property
    def cycle_ns(self) -> int:
        """The controller's period, estimated from the joint states."""
        return min(self.readings.interval_ns, MAX_CYCLE_NS)

    def get_branch_tick(self, now_ns: int) -> int:
        """Return the first tick by which the controller has installed a goal that is sent at `now_ns`.

        The path must not change before it, or the joint would jump to catch up.
        """
        return -(-self._predict_install_time_ns(now_ns) // TICK_NS)

    def clip_path_to_limits(self) -> None:
        self.path = Path(self.path.first_tick, tuple(map(self._clip_to_limits, self.path.positions)))

    def get_position_uncertainty(self, stamp_ns: int) -> float:
        """Return the maximum error of the reported position at `stamp_ns`: one cycle's travel if moving, else 0."""
        cycle_ticks = self.cycle_ns / TICK_NS
        is_moving = stamp_ns / TICK_NS < self.path.last_tick + 3 * cycle_ticks
        return self._max_step * cycle_ticks if is_moving else 0.0

    def track_target(self, target: float | None, now_ns: int) -> bool:
        """Plan `path` towards `target`, or keep the setpoint if it is None. Return whether a new goal is needed."""
        position, is_first = self.readings.latest, self._setpoint is None
        if self._setpoint is None:
            self._setpoint, self._progress = self._clip_to_limits(self.readings.median), (now_ns, position)
        is_in_transit = abs(self._setpoint - position) > self._dead_band
        if is_in_transit:
            self._last_transit_ns = now_ns
        if target is not None:
            setpoint = self._clip_to_limits(self._unwrap_target(target, position))
            if (
                abs(now_ns - self._last_transit_ns) < DEAD_BAND_DELAY_NS
                or abs(setpoint - self._setpoint) > self._dead_band
            ):
                self._setpoint = setpoint
        self._check_progress(abs(self._setpoint - position), now_ns)
        return self._plan_path(self._setpoint, now_ns, is_first, is_in_transit)

    def start_hold(self, now_ns: int, is_state_valid: bool) -> tuple[float, int]:
        """Stop tracking. Return the position (radians) at which to stop, and the time in ns allowed to reach it."""
        self._setpoint = self._target = None
        self.is_stuck = False
        now_tick = now_ns // TICK_NS
        end = self.path.positions[-1]
        if self.readings.fault:  # the position is unknown, so allow the travel time from the further limit
            return end, self._get_travel_time_ns(max(end - self._low, self._high - end) + MAX_LIMIT_ERROR)
        if not is_state_valid:  # an outdated reading would send the joint back, so it finishes its path
            return end, max(GOAL_NS, (self.path.last_tick - now_tick) * TICK_NS + MAX_CYCLE_NS)
        position = clip_value(
            self.readings.estimate_position(now_ns),
            *sorted((self.readings.median, self.path.get_position(now_tick + 1))),
        )
        rest = self._clip_to_limits(position)
        return rest, self._get_travel_time_ns(abs(rest - position))

    def stop_path(self, now_ns: int, rest: float) -> None:
        """Replan `path` to stop the joint as early as a goal sent at `now_ns` can take effect.

        A moving joint stops at its commanded position at that time. For a stationary joint, the path ends at the
        position `rest` (radians).
        """
        now_tick, branch_tick = now_ns // TICK_NS, self.get_branch_tick(now_ns)
        if self._is_path_over(now_tick):
            self.path = Path(now_tick, (rest,))
        else:
            end = self.path.get_position(branch_tick) if self._is_moving else rest
            self.path = self.path.redirect_to(now_tick, branch_tick, end, self._max_step)

    @property
    def _is_moving(self) -> bool:
        earlier = self.readings.estimate_position(self.readings.latest_ns - FEEDBACK_TICKS * TICK_NS)
        return abs(self.readings.latest - earlier) > self._max_step / 2

    def _is_path_over(self, now_tick: int) -> bool:
        return not self.path.first_tick <= now_tick <= self.path.last_tick + FEEDBACK_TICKS

    def _predict_install_time_ns(self, now_ns: int) -> int:
        """Return the time of the first controller cycle that a goal sent at `now_ns` can reach."""
        arrival_ns = now_ns + GOAL_LATENCY_NS
        return arrival_ns + (min(self.readings.latest_ns, now_ns) - arrival_ns) % self.cycle_ns

    def _get_travel_time_ns(self, distance: float) -> int:
        return max(GOAL_NS, math.ceil(distance / self._max_step) * TICK_NS)

    def _plan_path(self, setpoint: float, now_ns: int, is_first: bool, is_in_transit: bool) -> bool:
        now_tick, branch_tick = now_ns // TICK_NS, self.get_branch_tick(now_ns)
        # After a path has ended, the joint may have stuck or another node may have moved it: start from where it is.
        is_over = is_first or self._is_path_over(now_tick)
        path = (
            Path(now_tick, (self.readings.extrapolate_median(self._predict_install_time_ns(now_ns)),))
            if is_over
            else self.path
        )
        if not is_over and now_tick < self.first_tick_within_limits:
            return False

        end = clip_value(setpoint, *self._get_end_range(path))
        max_travel = self._max_step * (now_tick + GOAL_TICKS - branch_tick)
        end = self._clip_to_limits(
            clip_value(end, path.get_position(branch_tick) - max_travel, path.get_position(branch_tick) + max_travel)
        )
        if is_first:
            self.path = Path(now_tick, (self._clip_to_limits(path.get_position(now_tick)),))
        # Noise in the readings is no reason for a new goal.
        is_same = abs(end - self.path.positions[-1]) <= (0 if end == setpoint else self._max_step / 2)
        if is_same and not (is_over and is_in_transit):
            return False
        self.path = path.redirect_to(now_tick, branch_tick, end, self._max_step)
        return True

    def _get_end_range(self, path: Path) -> tuple[float, float]:
        """Return the (min, max) final position of a new path, in radians, which bounds the joint's following error.

        The range is the reported position ± about GOAL_TICKS of travel, extended to include the end of `path`. It is
        wider for a moving joint, whose states arrive late.
        """
        position, cycle_ticks = self.readings.latest, math.ceil(self.cycle_ns / TICK_NS)
        lead = self._max_step * (GOAL_TICKS + (2 * cycle_ticks if self._is_moving else -1 - cycle_ticks))
        return min(position - lead, path.positions[-1]), max(position + lead, path.positions[-1])

    def _check_progress(self, error: float, now_ns: int) -> None:
        since_ns, before = self._progress
        has_moved = abs(self.readings.latest - before) > min(self._max_step * GOAL_TICKS, SERVO_ERROR) / 2
        if has_moved or error <= max(self._dead_band, SERVO_ERROR):
            self._progress = since_ns, _ = now_ns, self.readings.latest
        self.is_stuck = now_ns - since_ns > STUCK_TIMEOUT_NS

    def _unwrap_target(self, target: float, position: float) -> float:
        """Return `target` plus the multiple of 2π that minimises the pointing error within the limits.

        REVERSAL_PENALTY adds hysteresis, so that a talker behind the robot does not make the head oscillate.
        """
        previous = self._target

        def compute_cost(angle: float) -> float:
            is_reversal = previous is not None and abs(wrap_angle(angle - previous)) < SAME_TALKER_ANGLE < abs(
                angle - previous
            )
            return abs(angle - self._clip_to_limits(angle)) + REVERSAL_PENALTY * is_reversal

        nearest = position + wrap_angle(target - position)
        self._target = min((nearest, nearest - math.tau, nearest + math.tau), key=compute_cost)
        return self._target

    def _clip_to_limits(self, angle: float) -> float:
        return clip_value(angle, self._low, self._high)
