import pytest

from doa_ros.core.attention.pin import FocusPin
from doa_ros.core.attention.pose_history import PoseHistory
from doa_ros.core.results import Track
from doa_ros.core.stream.poses import EgoMotionState, Orientation
from doa_ros.core.stream.rigid import RigidTransform


@pytest.mark.parametrize(("age_s", "expected_id"), [(5.0, 1), (0.0, 2), (None, 2)])
def test_age_tells_a_silent_talker_from_one_who_is_now_at_the_same_azimuth(age_s, expected_id):
    poses = PoseHistory(None)
    pin = FocusPin(poses)
    for track_id, time, yaw in ((1, 1.0, 0.0), (2, 6.0, 1.0)):
        pose = RigidTransform(quaternion=Orientation.from_yaw(0, yaw).quaternion)
        poses.add_state(round(time * 1e9), EgoMotionState(in_room=pose))
        pin.process([Track(track_id, 0.5, 0, 0, 0.01, 1, 0, 0)], [], time, 30.0)
    pin.pin_nearest(0.5, age_s)
    assert pin.effective_id == expected_id
