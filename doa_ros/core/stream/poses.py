"""The array's pose over time, for tracking while the head turns or the robot drives."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from doa_ros.core.errors import InputError
from doa_ros.core.results import Direction
from doa_ros.core.stream.rigid import RigidTransform

MAX_POSE_COUNT = 4096  # poses newer than the audio: four seconds of a 1 kHz joint state
MAX_EXTRAPOLATION_NS = 100_000_000  # past the newest pose, at constant velocity


class Orientation(NamedTuple):
    """The pose of the array's frame in any fixed frame, at `stamp_ns`.

    Two poses 1 ns apart encode a discontinuity of the fixed frame, such as a `map` correction, not array motion.
    """

    stamp_ns: int
    quaternion: Sequence[float]  # x, y, z, w
    position: Sequence[float] | None = None  # x, y, z of the array in that frame, in m, where it is known

    @classmethod
    def from_yaw(cls, stamp_ns: int, yaw: float) -> "Orientation":
        """Return the pose of an array rotated counter-clockwise by `yaw` radians, such as by a pan joint."""
        return cls(stamp_ns, (0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2)))


class EgoMotionState(NamedTuple):
    """The array's pose at one 32 ms block. The room frame is the fixed frame with its discontinuities removed."""

    moved: RigidTransform | None = None  # from the previous update's array frame to the current one; None if static
    in_room: RigidTransform = RigidTransform()  # from the array's frame to the room's
    room_in_fixed: RigidTransform = RigidTransform()
    has_position: bool = False

    @property
    def turn(self) -> float:
        """Radians that the array has turned counter-clockwise about its own z axis."""
        return 0.0 if self.moved is None else -get_yaw(self.moved)


class EgoMotion:
    """Interpolates poses to the times of the audio."""

    def __init__(self) -> None:
        self._states: deque[tuple[int, EgoMotionState]] = deque(maxlen=MAX_POSE_COUNT)
        self._fixed_in_room = RigidTransform()
        self._previous_pose: RigidTransform | None = None

    def add_pose(self, orientation: Orientation) -> None:
        pose, stamp_ns = _validate_pose(orientation), orientation.stamp_ns
        # A stamp that steps back, as in a looping bag, invalidates the later poses.
        while self._states and self._states[-1][0] >= stamp_ns:
            self._states.pop()
        if self._states and self._states[-1][0] == stamp_ns - 1:
            self._fixed_in_room = self._states.pop()[1].in_room @ pose.get_inverse()
        motion_state = EgoMotionState(
            None, self._fixed_in_room @ pose, self._fixed_in_room.get_inverse(), orientation.position is not None
        )
        self._states.append((stamp_ns, motion_state))

    def interpolate_state(self, stamp_ns: int) -> EgoMotionState:
        """Return the array's pose at the capture time `stamp_ns`, with its motion since the previous call."""
        if not self._states:
            return _UNKNOWN_STATE
        while len(self._states) > 2 and self._states[1][0] <= stamp_ns:
            self._states.popleft()
        (start_ns, start), (end_ns, end) = self._states[0], self._states[min(1, len(self._states) - 1)]
        pose = end.in_room
        if start.in_room != pose and stamp_ns <= end_ns + MAX_EXTRAPOLATION_NS:
            pose = start.in_room.interpolate_to(pose, max(stamp_ns - start_ns, 0) / (end_ns - start_ns))
        previous, self._previous_pose = self._previous_pose, pose
        moved = None if previous is None or previous == pose else pose.get_inverse() @ previous
        return EgoMotionState(moved, pose, *(end if stamp_ns >= end_ns else start)[2:])


_UNKNOWN_STATE = EgoMotionState()


def get_yaw(motion: RigidTransform) -> float:
    """Return the rotation of `motion` about the z axis, in radians."""
    _, _, z, w = motion.quaternion
    return math.remainder(2 * math.atan2(z, w), math.tau)


def rotate_direction(direction: Direction, transform: RigidTransform) -> Direction:
    """Apply the rotation of `transform` to `direction`. A NaN elevation counts as 0, and stays NaN."""
    azimuth, has_elevation = direction.azimuth, not math.isnan(direction.elevation)
    elevation = direction.elevation if has_elevation else 0.0
    vector = math.cos(azimuth) * math.cos(elevation), math.sin(azimuth) * math.cos(elevation), math.sin(elevation)
    x, y, z = RigidTransform(quaternion=transform.quaternion).apply(vector)
    return Direction(math.atan2(y, x), math.atan2(z, math.hypot(x, y)) if has_elevation else math.nan)


def _validate_pose(orientation: Orientation) -> RigidTransform:
    norm = math.hypot(*orientation.quaternion)
    if len(orientation.quaternion) != 4 or not 0.5 < norm < 2:
        raise InputError(f"an orientation must be a unit quaternion, not {orientation.quaternion}")
    position = (0, 0, 0) if orientation.position is None else orientation.position
    if len(position) != 3 or not math.isfinite(math.hypot(*position)):
        raise InputError(f"a position must be x, y and z in metres, not {orientation.position}")
    (x, y, z), (qx, qy, qz, qw) = map(float, position), (float(part) / norm for part in orientation.quaternion)
    return RigidTransform((x, y, z), (qx, qy, qz, qw))
