"""`~/listen`, `~/people`, `~/sound_events` and a pinned sound, across processes."""

import math
import sys
import time

import numpy as np
import pytest
from driver import ARRAY, SINGLE_TALKER_CLIP, get_azimuth_difference_deg
from geometry_msgs.msg import Point, Pose, PoseArray, PoseStamped
from interfaces.build import get_session_with_interfaces
from listening import make_bang, simulate_scene
from rclpy.serialization import serialize_message
from std_msgs.msg import Header, Int16MultiArray, UInt32

from doa_ros import load_configuration, read_tracks, read_utterance
from doa_ros.evaluation.simulation import Noise
from doa_ros.messages.audio.multi_array import parse_label_fields
from doa_ros.messages.steering import read_pose_count
from doa_ros.ros.outputs.result_messages import set_pose_direction

MICS = load_configuration(ARRAY).array
NOISE = np.random.default_rng(0).normal(0, 1e-4, (512, SINGLE_TALKER_CLIP.shape[1])).astype(np.float32)
# The camera is at the array, turned 90° to the left.
TF_PROGRAM = f"""
import rclpy
from doa_ros import Orientation
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.transforms import Transform
from doa_ros.messages.tf import make_tf_message
from doa_ros.ros.inputs.poses import STATIC_QOS
from doa_ros.ros.message_types import make_message
rclpy.init()
node, pose = rclpy.create_node("tf"), RigidTransform(quaternion=Orientation.from_yaw(0, {math.pi / 2}).quaternion)
message = make_tf_message([Transform("{MICS.frame_id}", "camera", 0, pose, True)], make_message)
node.create_publisher(type(message), "/tf_static", STATIC_QOS).publish(message)
try:
    rclpy.spin(node)
except BaseException:
    pass
"""


def make_people(frame_id, *azimuths_deg):
    points = [Point(x=2 * math.cos(azimuth), y=2 * math.sin(azimuth)) for azimuth in np.radians(azimuths_deg)]
    return PoseArray(header=Header(frame_id=frame_id), poses=[Pose(position=point) for point in points])


def process_until(node, condition):
    """Process background noise until `condition()` holds. Commands apply only as audio arrives."""
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, node.process.output
        node.process_audio(NOISE)


def test_listen_and_people_steer_the_node_and_bad_messages_are_reported(request, monkeypatch):
    ros = get_session_with_interfaces(request, monkeypatch, "tf2")
    ros.start_process([sys.executable, "-c", TF_PROGRAM])
    listen, people = (ros.node.create_publisher(PoseArray, f"doa/{topic}", 1) for topic in ("listen", "people"))
    persons = ros.collect_messages(PoseStamped, "doa/focus/person")
    node = request.getfixturevalue("localizer")({"attention.require_person": True, "listen_timeout_s": 0.0})
    node.wait_for_discovery().process_audio(NOISE)
    ros.spin_until(lambda: listen.get_subscription_count() and people.get_subscription_count())
    assert not ros.node.count_subscribers("/tf")

    for message, expected_text in (
        (make_people("nowhere", 0), "TF has no frame 'nowhere'"),
        (make_people("", *range(3000)), "3000 people were given"),
        (make_people("", math.nan), "entry 0 of the people"),
    ):

        def is_reported(message=message, expected_text=expected_text):
            people.publish(message)
            ros.spin_for(0.1)
            return expected_text in node.process.output

        process_until(node, is_reported)

    direction = PoseArray(header=Header(frame_id="camera"), poses=[set_pose_direction(Pose(), math.radians(45))])

    def is_listening():
        listen.publish(direction)
        return node.clouds[-1].width

    process_until(node, is_listening)
    (track,) = read_tracks(node.clouds[-1])
    assert math.degrees(track.azimuth) == pytest.approx(135) and (track.listen_index, track.slot) == (0, 0)
    listen.publish(PoseArray())
    process_until(node, lambda: not node.clouds[-1].width)

    node.process_audio(SINGLE_TALKER_CLIP, lambda _: people.publish(make_people("camera", 100, -60)))
    (track,) = read_tracks(node.clouds[-1])
    assert track.person == 1 and -60 < track.level_db < 0 and track.snr_db > 10
    assert persons[-1].header.frame_id == "camera" and persons[-1].pose == make_people("", -60).poses[0]


@pytest.mark.parametrize("frame_id", ["", "a", "map", "odom"])
def test_poses_are_counted_without_deserialising_them(frame_id):
    assert read_pose_count(serialize_message(make_people(frame_id, 1, 2, 3))) == 3


def test_a_sound_is_published_and_can_be_pinned_after_it_has_ended(ros, localizer):
    knocks = Noise(sound=make_bang(0.08)[:4000], azimuth_deg=-70, start_s=0.5, end_s=1.2)
    events = ros.collect_messages(Int16MultiArray, "doa/sound_events")
    directions = ros.collect_messages(PoseStamped, "doa/focus/direction")
    pin = ros.node.create_publisher(UInt32, "doa/focus/pin", 1)
    node = localizer().wait_for_discovery()
    ros.spin_until(lambda: pin.get_subscription_count() and ros.node.count_publishers("doa/sound_events"))
    node.process_audio(simulate_scene(noises=[knocks], array=MICS, seconds=2.5).mixture)
    ros.spin_until(lambda: events)
    event = read_utterance(events[0])
    assert parse_label_fields(events[0])["frame_id"] == f"sound_{event.id}" and not directions
    assert get_azimuth_difference_deg(math.degrees(event.azimuth), -70) < 5 and 0.7 < len(event.samples) / 16000 < 2

    pin.publish(UInt32(data=event.id))
    process_until(node, lambda: directions)
    orientation = directions[-1].pose.orientation
    assert get_azimuth_difference_deg(math.degrees(2 * math.atan2(orientation.z, orientation.w)), -70) < 5
