import math
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from doa_ros import Listen, Orientation, People
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.transforms import Transform
from doa_ros.messages.commands import decode_command, encode_command
from doa_ros.messages.steering import LISTEN_TOPIC, PEOPLE_TOPIC, SteeringDecoder

SECOND_NS = 10**9


def make_transform(yaw, translation=(0.0, 0.0, 0.0)):
    return RigidTransform(translation, Orientation.from_yaw(0, yaw).quaternion)


def make_pose_array(frame_id, poses, seconds=0):
    header = SimpleNamespace(frame_id=frame_id, stamp=SimpleNamespace(sec=seconds, nanosec=0))
    rows = [[SimpleNamespace(**dict(zip("xyzw", values, strict=False))) for values in pose] for pose in poses]
    return SimpleNamespace(header=header, poses=[SimpleNamespace(position=a, orientation=b) for a, b in rows])


@given(st.floats(-1.5, 1.5), st.floats(-1.5, 1.5))
def test_poses_are_transformed_at_their_stamp_and_survive_recording(yaw, azimuth):
    commands = []
    for topic in (LISTEN_TOPIC, PEOPLE_TOPIC):
        decoder = SteeringDecoder(topic, "mic")
        decoder.add_message(make_pose_array("/camera", [make_transform(azimuth, (1.0, 0.0, 0.0))], 10), 10 * SECOND_NS)
        assert decoder.pop_command(10 * SECOND_NS) is None and "TF has no frame 'camera'" in decoder.problem
        decoder.add_transform(Transform("base", "camera", 0, make_transform(0, (1.0, 0.0, 0.0)), is_static=True))
        decoder.add_transform(Transform("base", "mic", 10 * SECOND_NS, make_transform(yaw)))
        decoder.add_transform(Transform("base", "mic", 11 * SECOND_NS, make_transform(yaw + 1)))
        commands.append(decoder.pop_command(11 * SECOND_NS))
        assert not decoder.problem and decoder.pop_command(11 * SECOND_NS) is None
        assert decode_command(encode_command(commands[-1], 5)) == (commands[-1], 5)
    assert commands[0].directions[0] == pytest.approx((azimuth - yaw, 0), abs=1e-6)
    assert commands[1].positions[0] == pytest.approx((2 * math.cos(yaw), -2 * math.sin(yaw), 0), abs=1e-6)


def test_an_empty_array_needs_no_transform():
    for topic, expected in ((LISTEN_TOPIC, Listen()), (PEOPLE_TOPIC, People(frame_id="unknown"))):
        decoder = SteeringDecoder(topic, "mic")
        decoder.add_message(make_pose_array("unknown", []), 0)
        assert decoder.pop_command(0) == expected and not decoder.needs_transforms


@pytest.mark.parametrize(
    ("topic", "poses", "expected_text"),
    [
        (LISTEN_TOPIC, [make_transform(math.nan)], "orientation of pose 0"),
        (LISTEN_TOPIC, [RigidTransform(quaternion=(0, 0, 0, 0))], "not a unit quaternion"),
        (PEOPLE_TOPIC, [make_transform(0)] * 5000, "5000 people were given"),
    ],
)
def test_an_invalid_message_gives_a_problem_and_no_command(topic, poses, expected_text):
    decoder = SteeringDecoder(topic, "mic")
    decoder.add_message(make_pose_array("", poses), 0)
    assert decoder.pop_command(0) is None and expected_text in decoder.problem
