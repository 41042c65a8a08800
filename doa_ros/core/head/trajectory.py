"""Goals for a joint trajectory controller, sampled from a commanded path per joint.

A goal is a chain of closely spaced points from now on, because one distant point fails once it is replaced many
times a second: Humble's controller commands no motion in the cycle in which such a goal arrives, and with
`interpolation_method: none` no release moves before the point is due. The points lie on ticks of the clock, so that
each goal continues the last exactly, whenever it arrives.

Two more rules of the controller shape a goal:

- With `allow_trajectory_replacement` (Lyrical), a goal that is stamped in the past is delayed until its arrival. So the
  stamp lies after the controller's next cycle, and the points before the stamp have a negative `time_from_start`.
- Before the first point, the controller interpolates from the reported position, which may lag or be off by 2π. Lyrical
  puts the previous goal's remaining points first, so the points are at most one controller cycle apart.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

TICK_NS = 20_000_000  # a controller that does not interpolate steps from one tick's point to the next
GOAL_TICKS = 10  # a goal's horizon; short, since the controller finishes a goal even if this node dies
GOAL_NS = GOAL_TICKS * TICK_NS
MIN_POINT_SPACING_NS = 1_000_000  # one cycle of a controller at 1 kHz


class Path(NamedTuple):
    """A joint's commanded position in radians at each tick (TICK_NS) from `first_tick` on, constant after the last."""

    first_tick: int
    positions: tuple[float, ...]

    @property
    def last_tick(self) -> int:
        return self.first_tick + len(self.positions) - 1

    def get_position(self, tick: int) -> float:
        """Return the position at `tick`, clamped to the path's ends."""
        return self.positions[max(min(tick, self.last_tick) - self.first_tick, 0)]

    def interpolate_position(self, time_ns: int) -> float:
        """Return the position at `time_ns`, interpolated linearly between ticks."""
        tick, remainder_ns = divmod(time_ns, TICK_NS)
        start = self.get_position(tick)
        return start + (self.get_position(tick + 1) - start) * remainder_ns / TICK_NS

    def redirect_to(self, first_tick: int, branch_tick: int, end: float, max_step: float) -> "Path":
        """Return this path from `first_tick` to `branch_tick`, then a ramp to `end` of `max_step` rad per tick."""
        prefix = [self.get_position(tick) for tick in range(first_tick, branch_tick + 1)]
        n_steps = math.ceil(abs(end - prefix[-1]) / max_step - 1e-9)
        ramp = [prefix[-1] + math.copysign(count * max_step, end - prefix[-1]) for count in range(1, n_steps)]
        return Path(first_tick, (*prefix, *ramp, end))


class Goal(NamedTuple):
    """Timed target positions in radians for `joints`: the content of one JointTrajectory message to the controller."""

    joints: tuple[str, ...]
    start_ns: int | None  # on the joint states' clock; None for "on arrival"
    points: dict[int, tuple[float, ...]]  # every joint's position, by nanoseconds from the start, also negative


def sample_goal(paths: Mapping[str, Path], ticks: range, start_tick: int, max_spacing_ns: int) -> Goal:
    """Sample `paths` over `ticks`, at most `max_spacing_ns` apart, into a goal that is stamped at `start_tick`."""
    points_per_tick = math.ceil(TICK_NS / max(max_spacing_ns, MIN_POINT_SPACING_NS))
    indices = range(ticks[0] * points_per_tick, ticks[-1] * points_per_tick + 1)
    start_ns = start_tick * TICK_NS
    points = {
        time_ns - start_ns: tuple(path.interpolate_position(time_ns) for path in paths.values())
        for time_ns in (index * TICK_NS // points_per_tick for index in indices)
    }
    return Goal(tuple(paths), start_ns, points)


def clip_value(value: float, low: float, high: float) -> float:
    """Return `value` limited to [`low`, `high`]."""
    return max(low, min(value, high))
