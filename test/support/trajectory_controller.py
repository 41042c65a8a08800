"""A model of ros2_controllers' joint_trajectory_controller for one joint, written from its source.

It follows `update`, `blend_with_active_trajectory` and `Trajectory::sample`. "lyrical" is the branch master.
"""

from itertools import pairwise


class TrajectoryController:
    """Drives an ideal position servo, whose state is read one cycle after it was commanded.

    `encoder` maps the true position to the state interface's value, which `joint_states` carries too.
    """

    def __init__(self, release="jazzy", rate_hz=31.25, interpolation="splines", encoder=lambda position: position):
        self.period_ns = round(1e9 / rate_hz)
        self._lookahead_ns = 0 if release == "humble" else self.period_ns  # later releases sample for the next cycle
        self._blends = release == "lyrical"
        self._interpolates = interpolation != "none"
        self._encoder = encoder
        self.state = self.command = 0.0
        self.is_blocked = False
        self._pending_goal = None
        self._points = []  # (absolute time in ns, position); blending can leave them unsorted
        self._point_before = None
        self._search_index = 0

    def receive_goal(self, start_ns, points):
        """`points` are positions by nanoseconds from `start_ns`, which is None for a goal with no stamp."""
        assert all(earlier < later for earlier, later in pairwise(points)), "validate_trajectory_msg rejects this"
        self._pending_goal = start_ns, points

    def run_cycle(self, now_ns):
        self.state = self.state if self.is_blocked else self.command
        if self._pending_goal:
            (start_ns, points), self._pending_goal = self._pending_goal, None
            self._install_goal(now_ns, start_ns or now_ns, points)
        if self._points:
            _, self._search_index = self._sample_trajectory(now_ns)
            self.command, _ = self._sample_trajectory(now_ns + self._lookahead_ns)

    def _install_goal(self, now_ns, start_ns, points):
        prefix = []
        if self._blends and len(self._points) > 1:
            start_ns = max(start_ns, now_ns)
            prefix = [point for point in self._points if now_ns < point[0] < start_ns]
            if min(points) > 0:
                prefix.append((start_ns, self._sample_trajectory(start_ns)[0]))
        self._points = prefix + [(start_ns + offset_ns, position) for offset_ns, position in points.items()]
        self._point_before, self._search_index = (now_ns, self._encoder(self.state)), 0

    def _sample_trajectory(self, time_ns):
        """Return the position, and the index of the segment that holds `time_ns`."""
        if time_ns < self._points[0][0]:
            before = self._point_before
            return _interpolate_position(before, self._points[0], time_ns) if self._interpolates else before[1], 0
        for index in range(self._search_index, len(self._points) - 1):
            start, end = self._points[index : index + 2]
            if start[0] <= time_ns < end[0]:
                return _interpolate_position(start, end, time_ns) if self._interpolates else end[1], index
        return self._points[-1][1], len(self._points) - 1


def _interpolate_position(start, end, time_ns):
    return start[1] + (end[1] - start[1]) * (time_ns - start[0]) / (end[0] - start[0])
