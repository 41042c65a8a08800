"""The poses of `~/focus/goal`. This module imports no ROS."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from doa_ros.core.array.geometry import wrap_angle
from doa_ros.core.results import Track

# The defaults of Nav2's SimpleGoalChecker: a smaller change would not move a robot that has arrived.
POSITION_TOLERANCE_M = 0.25
YAW_TOLERANCE_RAD = 0.25
MIN_INTERVAL_S = 1.0  # between two goals for one talker, since each makes the planner start again


class PlanarPose(NamedTuple):
    x: float  # m, in the fixed frame
    y: float
    yaw: float  # rad


class NavigationGoalFilter:
    """Computes a pose in front of the talker in focus, and returns it when it has changed enough to replan."""

    def __init__(self) -> None:
        self._last_goal: PlanarPose | None = None
        self._track_id = 0
        self._last_goal_time_s = 0.0

    def update_goal(
        self, focus: Track | None, array_xy: Sequence[float] | None, standoff_m: float, time_s: float
    ) -> PlanarPose | None:
        """Return the goal to publish now, if any. A new focus gets one as soon as it has a position.

        The goal lies `standoff_m` from the talker, on the line through `array_xy`, the array's position in m.
        """
        if (track_id := focus.id if focus else 0) != self._track_id:
            self._track_id, self._last_goal = track_id, None
        if not (focus and focus.position and array_xy):
            return None
        x, y = float(focus.position.x), float(focus.position.y)
        yaw = math.atan2(y - array_xy[1], x - array_xy[0])
        goal = PlanarPose(x - standoff_m * math.cos(yaw), y - standoff_m * math.sin(yaw), yaw)
        if self._last_goal and (
            abs(time_s - self._last_goal_time_s) < MIN_INTERVAL_S or _is_within_tolerance(goal, self._last_goal)
        ):
            return None
        self._last_goal, self._last_goal_time_s = goal, time_s
        return goal


def _is_within_tolerance(first: PlanarPose, second: PlanarPose) -> bool:
    is_near = math.dist(first[:2], second[:2]) <= POSITION_TOLERANCE_M
    return is_near and abs(wrap_angle(first.yaw - second.yaw)) <= YAW_TOLERANCE_RAD
