"""From the direction of the talker in focus to commands for the head and the base."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from doa_ros.core.array.geometry import MicArray, find_spanned_axes, wrap_angle
from doa_ros.core.head.joint import Joint
from doa_ros.core.head.settings import HeadSettings
from doa_ros.core.head.trajectory import GOAL_TICKS, MIN_POINT_SPACING_NS, TICK_NS, Goal, sample_goal

BASE_GAIN = 1.5  # 1/s; low enough not to overshoot with 0.5 s of latency
BASE_STOP_ANGLE = math.radians(5)  # the base stops once the talker's azimuth is below this
BASE_KEEP_DIRECTION_ANGLE = math.radians(150)  # beyond this azimuth, a turning base does not reverse


class Command(NamedTuple):
    """What to publish. A field is None if there is nothing to send."""

    goal: Goal | None = None
    turn_rate: float | None = None  # of the base, rad/s counter-clockwise


class Follower:
    """The control law. Pass it every joint state and direction, and publish each Command that it returns.

    Call `check_inputs` and `check_clock` many times per second. Times ending in `_ns` are on the ROS clock.
    """

    def __init__(self, settings: HeadSettings, array: MicArray):
        self._settings = settings
        self.enabled = settings.enabled
        self._stale_ns = round(settings.stale_s * 1e9)
        joint_limits = [(settings.pan_joint, settings.pan_limits_deg), (settings.tilt_joint, settings.tilt_limits_deg)]
        self._joints = [
            Joint(name, limits, settings.speed_deg_s, settings.dead_band_deg, self._stale_ns)
            for name, limits in joint_limits
            if name and not settings.missing
        ]
        self._n_array_joints = {"head": 2, "neck": 1}.get(settings.array_on, 0)  # the joints that move the array
        self._signs = (-1 if settings.pan_clockwise else 1, 1 if settings.tilt_upward else -1)
        # A planar array cannot tell up from down, so on a tilting head it would drive the tilt ever further up.
        self.can_tilt = settings.array_on != "head" or (bool(array.x) and len(find_spanned_axes(array.positions)) == 3)
        # Azimuth and elevation in the body's frame; None during a hold.
        self._talker_direction: tuple[float, float] | None = None
        self._direction_ns = self._last_control_ns = 0
        self._turn_rate = 0.0
        self._last_clock_change = 0, math.inf  # the clock's latest value, and the steady time of its first reading
        self.is_clock_stopped = False

    @property
    def is_following(self) -> bool:
        return self._talker_direction is not None

    @property
    def joint_faults(self) -> dict[str, str]:
        """A description of the implausible reading of each faulty joint, by joint name."""
        return {joint.name: joint.readings.fault for joint in self._joints if joint.readings.fault}

    @property
    def stuck_joints(self) -> list[str]:
        return [joint.name for joint in self._joints if joint.is_stuck]

    def add_joint_state(self, stamp_ns: int, positions: Mapping[str, float]) -> None:
        """Store a joint state. `positions` are radians by joint name; unknown and non-finite ones are ignored."""
        for joint in self._joints:
            if math.isfinite(positions.get(joint.name, math.nan)):
                is_head_wrapped = any(other.readings.is_wrapped for other in self._joints if other is not joint)
                joint.readings.add_reading(stamp_ns, positions[joint.name], is_head_wrapped)

    def get_stale_joints(self, now_ns: int) -> list[str]:
        """Return the names of the joints that have no valid state within head.stale_s of `now_ns`."""
        return [joint.name for joint in self._joints if not self.is_fresh(joint.readings.valid_stamp_ns, now_ns)]

    def is_fresh(self, stamp_ns: int | None, now_ns: int) -> bool:
        return stamp_ns is not None and abs(now_ns - stamp_ns) <= self._stale_ns

    def follow_direction(
        self, stamp_ns: int, direction: Sequence[float], now_ns: int, is_new_measurement: bool = True
    ) -> Command:
        """Return the command that turns towards `direction`, a unit vector in the array's frame at `stamp_ns`.

        If not `is_new_measurement`, as for a talker who has paused, the previous target is kept.
        """
        is_frozen = self.is_clock_stopped and now_ns == self._last_clock_change[0]
        is_ready = self.enabled and not (self._settings.missing or self.get_stale_joints(now_ns) or is_frozen)
        if not (is_ready and self.is_fresh(stamp_ns, now_ns)):
            return self.check_inputs(now_ns)
        (azimuth, elevation), since_ns = self._to_body_frame(stamp_ns, direction), stamp_ns
        if self._talker_direction and not (
            is_new_measurement and self._has_talker_moved(self._talker_direction, azimuth, elevation, stamp_ns)
        ):
            (azimuth, elevation), since_ns = self._talker_direction, self._last_control_ns
        azimuth = wrap_angle(azimuth - self._turn_rate * (now_ns - since_ns) / 1e9)
        self._talker_direction, self._direction_ns, self._last_control_ns = (azimuth, elevation), stamp_ns, now_ns

        targets = (self._signs[0] * azimuth, self._signs[1] * elevation if self.can_tilt else None)
        is_due = [joint.track_target(target, now_ns) for joint, target in zip(self._joints, targets, strict=False)]
        return Command(self._build_goal(now_ns) if any(is_due) else None, self._steer_base(azimuth))

    def check_inputs(self, now_ns: int) -> Command:
        """Return a stop command if an input is stale or motion is disabled, and otherwise an empty command."""
        is_safe = self.enabled and self.is_fresh(self._direction_ns, now_ns) and not self.get_stale_joints(now_ns)
        return Command() if is_safe else self.stop_motion(now_ns)

    def check_clock(self, now_ns: int, steady_s: float) -> Command:
        """Stop the base if the ROS clock has stopped, since no input goes stale then.

        `steady_s` is a monotonic time in seconds. The head needs no command, because its goal is short.
        """
        if now_ns != self._last_clock_change[0]:
            self._last_clock_change = now_ns, steady_s
        self.is_clock_stopped = steady_s - self._last_clock_change[1] > self._settings.stale_s
        return Command(None, self._steer_base(0.0)) if self.is_clock_stopped else Command()

    def stop_motion(self, now_ns: int) -> Command:
        """Return a command that stops the head and the base.

        Later calls return empty commands, so that other nodes can control them.
        """
        if self._talker_direction is None:
            return Command()
        hold = self._build_hold(now_ns) if self._joints else None
        self._talker_direction, self._turn_rate = None, 0.0
        return Command(hold, None if self._settings.base == "none" else 0.0)

    def _build_hold(self, now_ns: int) -> Goal | None:
        """Return a goal that stops the head, or None if no such goal is safe. The last goal then ends by itself."""
        stale_joints = self.get_stale_joints(now_ns)
        rests, times_ns = zip(*(j.start_hold(now_ns, j.name not in stale_joints) for j in self._joints), strict=True)
        if not any(joint.may_wrap for joint in self._joints):
            # It has no stamp, so that a controller takes it whatever has happened to the clocks.
            return Goal(tuple(joint.name for joint in self._joints), None, {max(times_ns): rests})
        # The controller would approach a single point from the wrapped reading, through a whole revolution.
        if stale_joints:
            return None
        for joint, rest in zip(self._joints, rests, strict=True):
            joint.stop_path(now_ns, rest)
        return self._build_goal(now_ns)

    def _build_goal(self, now_ns: int) -> Goal:
        joints, now_tick = self._joints, now_ns // TICK_NS
        if any(joint.readings.is_wrapped for joint in joints):  # the first point must not lie in the future
            for joint in joints:
                joint.clip_path_to_limits()
        first = max(now_tick, *(joint.first_tick_within_limits for joint in joints))
        last = max(now_tick + GOAL_TICKS, *(joint.path.last_tick for joint in joints))
        start_tick = min(joint.get_branch_tick(now_ns) for joint in joints)
        # Joint states can be slower than the controller, which only a wrapped reading makes harmful.
        spacing_ns = min(MIN_POINT_SPACING_NS if joint.may_wrap else joint.cycle_ns for joint in joints)
        paths = {joint.name: joint.path for joint in joints}
        return sample_goal(paths, range(first, last + 1), start_tick, spacing_ns)

    def _to_body_frame(self, stamp_ns: int, direction: Sequence[float]) -> tuple[float, float]:
        """Return the azimuth and elevation of `direction` in the body's frame.

        It uses the joint positions at `stamp_ns`, the capture time. The current ones would cause overshoot.
        """
        angles = [
            sign * joint.readings.estimate_position(stamp_ns)
            for joint, sign in zip(self._joints, self._signs, strict=False)
        ]
        pan, tilt, *_ = *angles[: self._n_array_joints], 0.0, 0.0
        x, y, z = direction
        x, z = x * math.cos(tilt) - z * math.sin(tilt), x * math.sin(tilt) + z * math.cos(tilt)
        return pan + math.atan2(y, x), math.atan2(z, math.hypot(x, y))

    def _has_talker_moved(self, talker: tuple[float, float], azimuth: float, elevation: float, stamp_ns: int) -> bool:
        """Return whether the talker's direction has changed by more than the joints' position uncertainty.

        Following a smaller change would cause oscillation.
        """
        uncertainty = max(
            (joint.get_position_uncertainty(stamp_ns) for joint in self._joints[: self._n_array_joints]), default=0.0
        )
        return max(abs(wrap_angle(azimuth - talker[0])), abs(elevation - talker[1])) >= uncertainty

    def _steer_base(self, azimuth: float) -> float | None:
        """Return the base's turn rate in rad/s for a talker at `azimuth`, or None if the base stays at rest."""
        before = self._turn_rate
        start = BASE_STOP_ANGLE if before else math.radians(self._settings.base_start_deg)
        if self._settings.base == "none" or abs(azimuth) <= start:
            self._turn_rate = 0.0
            return 0.0 if before else None
        side = before if before and abs(azimuth) > BASE_KEEP_DIRECTION_ANGLE else azimuth
        self._turn_rate = math.copysign(
            min(BASE_GAIN * abs(azimuth), math.radians(self._settings.base_speed_deg_s)), side
        )
        return self._turn_rate
