import math

import pytest

from doa_ros import InputError
from doa_ros.core.stream.poses import EgoMotion, Orientation

MS = 10**6


def get_azimuth_change_deg(ego_motion, until_ms):
    """Return the change in a stationary talker's azimuth since the previous call."""
    x, y, _ = ego_motion.interpolate_state(until_ms * MS).moved.apply((1, 0, 0))
    return math.degrees(math.atan2(y, x))


def test_orientations_are_interpolated_through_the_wrap_and_briefly_extrapolated():
    ego_motion = EgoMotion()
    for stamp_ms, yaw_deg in ((0, 170), (100, -170)):
        ego_motion.add_pose(Orientation.from_yaw(stamp_ms * MS, math.radians(yaw_deg)))
    assert ego_motion.interpolate_state(0).moved is None
    assert [get_azimuth_change_deg(ego_motion, stamp_ms) for stamp_ms in (50, 100, 125)] == pytest.approx(
        [-10, -10, -5], abs=0.1
    )
    assert get_azimuth_change_deg(ego_motion, 5000) == pytest.approx(5, abs=0.1)  # the extrapolation has timed out
    assert ego_motion.interpolate_state(6000 * MS).moved is None


def test_a_quaternion_that_is_no_rotation_is_refused():
    with pytest.raises(InputError, match="unit quaternion"):
        EgoMotion().add_pose(Orientation(0, (0, 0, math.nan, 1)))
    with pytest.raises(InputError, match="position"):
        EgoMotion().add_pose(Orientation(0, (0, 0, 0, 1), (0, math.inf, 0)))


def test_a_jump_of_the_fixed_frame_is_no_motion_of_the_array():
    ego_motion, turned = EgoMotion(), Orientation.from_yaw(0, 1.0).quaternion
    ego_motion.add_pose(Orientation(0, (0, 0, 0, 1), (1, 0, 0)))
    ego_motion.interpolate_state(0)
    ego_motion.add_pose(Orientation(32 * MS - 1, (0, 0, 0, 1), (1.01, 0, 0)))
    ego_motion.add_pose(Orientation(32 * MS, turned, (5, 5, 0)))
    motion_state = ego_motion.interpolate_state(32 * MS)
    assert (motion_state.turn, *motion_state.moved.translation) == pytest.approx((0, -0.01, 0, 0), abs=1e-9)
    assert (motion_state.room_in_fixed @ motion_state.in_room).translation == pytest.approx((5, 5, 0))
