"""The localizer's topics, service and parameters."""

import math
import signal
import sys
import time

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, KeyValue
from driver import (
    ARRAY,
    CLIP,
    SINGLE_TALKER_CLIP,
    START_NS,
    get_azimuth_difference_deg,
    get_azimuths_by_id,
    get_pipeline_azimuths,
)
from geometry_msgs.msg import PoseArray, PoseStamped
from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import JointState, LaserScan
from std_msgs.msg import Bool, Int16MultiArray, UInt32
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from doa_ros.core.estimators import ESTIMATORS
from doa_ros.core.separation import SEPARATORS
from doa_ros.messages.audio.base import make_header
from doa_ros.messages.audio.multi_array import parse_label_fields
from doa_ros.messages.tracks import read_tracks
from doa_ros.ros import EXIT_MISCONFIGURED
from doa_ros.ros.launch.plan import STATE_FILE_VARIABLE
from doa_ros.ros.message_types import make_message


def get_yaw_deg(pose):
    return math.degrees(2 * math.atan2(pose.orientation.z, pose.orientation.w))


def publish_to_topic(ros, message, topic):
    publisher = ros.node.create_publisher(type(message), topic, 1)
    ros.spin_until(publisher.get_subscription_count)
    publisher.publish(message)
    publisher.wait_for_all_acked()


def test_every_output_agrees_with_the_core_and_carries_capture_time(ros, localizer):
    kinds = {"directions": PoseArray, "psi": LaserScan, "markers": MarkerArray, "focus/direction": PoseStamped}
    received = {topic: ros.collect_messages(kind, f"doa/{topic}") for topic, kind in kinds.items()}
    focus_audio = ros.collect_messages(Int16MultiArray, "doa/focus/audio")
    node = localizer({"array.frame_id": "ears"}).wait_for_discovery()

    tracks = node.process_audio(SINGLE_TALKER_CLIP)
    ros.spin_until(lambda: len(received["psi"]) == len(received["directions"]) == 64 and len(focus_audio) >= 60)

    assert tracks == get_pipeline_azimuths(SINGLE_TALKER_CLIP)
    assert node.stamps == [START_NS + 32_000_000 * count for count in range(1, 65)]
    ((track_id, azimuth),) = tracks[-1].items()
    directions, scan = received["directions"][-1], received["psi"][-1]
    assert directions.header == scan.header == node.clouds[-1].header
    assert scan.header.frame_id == "ears"
    assert [get_yaw_deg(pose) for pose in directions.poses] == pytest.approx([azimuth], abs=0.1)
    assert get_azimuth_difference_deg(get_yaw_deg(received["focus/direction"][-1].pose), 30) < 5
    assert (
        get_azimuth_difference_deg(math.degrees(scan.angle_min + scan.angle_increment * np.argmax(scan.ranges)), 30) < 8
    )
    assert [marker.text for marker in received["markers"][-1].markers if marker.ns == "ids"] == [str(track_id)]
    assert {len(message.data) for message in focus_audio} == {512}
    assert parse_label_fields(focus_audio[-1])["frame_id"] == f"voice_{track_id}"
    assert node.wait_for_status(sample_rate_hz=16000, channels=6, gaps=0, shed_s=0.0)["source"] == "topic /audio"


def test_a_period_may_be_set_while_it_runs_and_changes_no_result(ros, localizer):
    node = localizer({"period_s": 0.128, "use_sim_time": True}).wait_for_discovery()
    node.publish_audio(SINGLE_TALKER_CLIP[: 32 * 512])
    assert ros.set_parameters("doa", {"period_s": 0.032}) == ""
    node.publish_audio(SINGLE_TALKER_CLIP[32 * 512 :])
    ros.spin_until(lambda: len(node.clouds) == 64)
    assert [get_azimuths_by_id(read_tracks(cloud)) for cloud in node.clouds] == get_pipeline_azimuths(
        SINGLE_TALKER_CLIP
    )


def test_mute_reset_and_pin(ros, localizer):
    focus = ros.collect_messages(PoseStamped, "doa/focus/direction")
    node = localizer().wait_for_discovery()
    publish_to_topic(ros, Bool(data=True), "doa/mute")
    node.wait_for_status(muted=True)
    assert not any(node.process_audio(SINGLE_TALKER_CLIP))

    publish_to_topic(ros, Bool(data=False), "doa/mute")
    node.wait_for_status(muted=False)
    two = node.process_audio(CLIP[: 150 * 512])[-1]
    for track_id, azimuth in two.items():
        publish_to_topic(ros, UInt32(data=track_id), "doa/focus/pin")
        ros.call_service(
            ListParameters, "doa/list_parameters", ListParameters.Request()
        )  # answered after the pin is read
        node.process_audio(CLIP[150 * 512 : 154 * 512])
        ros.spin_until(lambda: focus[-1].header == node.clouds[-1].header)
        assert get_azimuth_difference_deg(get_yaw_deg(focus[-1].pose), azimuth) < 5
    assert len(two) == 2

    assert ros.set_parameters("doa", {"mute_timeout_s": 0.1}) == ""
    publish_to_topic(ros, Bool(data=True), "doa/mute")
    assert node.wait_for_status("mute has ended, 0.1 s after the last true", muted=False)["level"] == b"\1"

    assert ros.call_service(Trigger, "doa/reset", Trigger.Request()).success
    assert node.process_audio(np.zeros_like(CLIP[:512])) == [{}]


def get_voice_times_s(messages, start_ns):
    """The capture times of the messages that are not silent, from `start_ns`."""
    return np.array([int(parse_label_fields(m)["stamp_ns"]) - start_ns for m in messages if any(m.data)]) / 1e9


def test_mute_applies_to_late_audio_at_its_capture_time(ros, localizer):
    voices = ros.collect_messages(Int16MultiArray, "doa/separated/slot_0")
    publisher = ros.node.create_publisher(Bool, "doa/mute", 10)
    node = localizer().wait_for_discovery()
    ros.spin_until(publisher.get_subscription_count)
    start_ns = node.next_ns = time.time_ns() - 1_200_000_000
    publisher.publish(Bool(data=True))
    ros.spin_for(1.0)
    publisher.publish(Bool(data=False))
    publisher.wait_for_all_acked()
    node.process_audio(SINGLE_TALKER_CLIP)
    ros.spin_until(lambda: voices and int(parse_label_fields(voices[-1])["stamp_ns"]) > start_ns + 1_800_000_000)
    times_s = get_voice_times_s(voices, start_ns)
    assert times_s.min() < 1.0 and times_s.max() < 1.5


def test_a_node_that_starts_under_a_latched_mute_processes_no_audio_until_any_publisher_ends_it(ros, localizer):
    latched_qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    ros.node.create_publisher(Bool, "doa/mute", latched_qos).publish(Bool(data=True))
    node = localizer()
    ros.spin_until(node.audio.get_subscription_count)
    node.publish_audio(SINGLE_TALKER_CLIP)
    ros.spin_until(lambda: len(node.clouds) == 64)
    assert not any(cloud.width for cloud in node.clouds)

    publish_to_topic(ros, Bool(data=False), "doa/mute")
    node.wait_for_status(muted=False)
    assert node.process_audio(SINGLE_TALKER_CLIP)[-1]


def test_a_volatile_mute_survives_a_respawn(ros, localizer, tmp_path, monkeypatch):
    monkeypatch.setenv(STATE_FILE_VARIABLE, str(tmp_path / "memory"))
    first = localizer(namespace="/first").wait_for_discovery()
    publish_to_topic(ros, Bool(data=True), "first/doa/mute")
    first.wait_for_status(muted=True)
    first.process.kill()
    assert not any(localizer().wait_for_discovery().process_audio(SINGLE_TALKER_CLIP))


def test_a_long_mute_gives_a_warning_and_stays_on(ros):
    """The node runs in a process whose monotonic clock can be advanced by a signal."""
    program = (
        "import signal, time; from doa_ros.ros.localizer import main; clock = time.monotonic; "
        "signal.signal(signal.SIGALRM, lambda *_: setattr(time, 'monotonic', lambda: clock() + 61)); "
        "signal.set_wakeup_fd = lambda _: None; main()"
    )
    reports = ros.collect_messages(DiagnosticArray, "/diagnostics")
    process = ros.start_process(
        [sys.executable, "-c", program, "--ros-args", "-p", f"array.file:={ARRAY}", "-p", "source:=topic"]
    )

    def is_muted():
        return reports and KeyValue(key="muted", value="True") in reports[-1].status[0].values

    publish_to_topic(ros, Bool(data=True), "doa/mute")
    ros.spin_until(is_muted)
    process.send_signal(signal.SIGALRM)
    ros.spin_until(lambda: "muted for over 60 s" in reports[-1].status[0].message)
    assert is_muted()
    process.kill()


def test_every_method_can_be_chosen_while_it_runs(ros, localizer):
    voices = ros.collect_messages(Int16MultiArray, "doa/separated/slot_0")
    node = localizer().wait_for_discovery()
    (track_id,) = node.process_audio(SINGLE_TALKER_CLIP)[-1]
    speech = SINGLE_TALKER_CLIP[-24 * 512 :]
    for name, method in [("estimator", name) for name in ESTIMATORS] + [("separator", name) for name in SEPARATORS]:
        assert ros.set_parameters("doa", {"estimator": "onset_mixture", name: method}) == ""
        before = len(voices)
        assert get_azimuth_difference_deg(node.process_audio(speech)[-1][track_id], 30) < 10, method
        ros.spin_until(lambda before=before: len(voices) > before)


def test_parameters_are_described_and_checked(ros, localizer):
    node = localizer({"prior.favour_weight": 5, "robot_name": "ignored"}).wait_for_discovery()
    names = ros.call_service(ListParameters, "doa/list_parameters", ListParameters.Request()).result.names
    ours = sorted(set(names) - {"use_sim_time", "start_type_description_service"})
    described = ros.call_service(DescribeParameters, "doa/describe_parameters", DescribeParameters.Request(names=ours))
    assert {"estimator", "vem.alpha0", "array.x", "output.slots"} < set(ours)
    assert all(descriptor.description for descriptor in described.descriptors)
    request = GetParameters.Request(names=["array.x", "prior.favour_weight"])
    x, weight = ros.call_service(GetParameters, "doa/get_parameters", request).values
    assert (len(x.double_array_value), weight.double_value) == (6, 5.0)

    for values, expected_text in [
        ({"estimater": "vem"}, "did you mean 'estimator'"),
        ({"estimator": "best"}, "choose from"),
        ({"prior.favour_weight": 0}, "at least 1"),
        ({"prior.exclude_deg": [10.0]}, "odd number"),
        ({"array.yaw_deg": 90.0}, "read-only"),
        ({"player.loop": True}, "another node"),
    ]:
        assert expected_text in ros.set_parameters("doa", values)
    assert ros.set_parameters("doa", {"prior.exclude_deg": [0, 60]}) == ""
    assert all(
        get_azimuth_difference_deg(azimuth, 30) > 25
        for tracks in node.process_audio(SINGLE_TALKER_CLIP)
        for azimuth in tracks.values()
    )


def test_a_file_as_people_type_it_reaches_the_node(ros, tmp_path):
    typed = tmp_path / "typed.yaml"
    typed.write_text("use_sim_time: true\narray:\n  x: [0, 0]\n  y: [0, 8e-2]\n", "utf-8-sig", newline="\r\n")
    ros.start_node("localizer", {"params": typed, "source": "topic"})
    y, sim_time = ros.call_service(
        GetParameters, "doa/get_parameters", GetParameters.Request(names=["array.y", "use_sim_time"])
    ).values
    assert (list(y.double_array_value), sim_time.bool_value) == ([0, 0.08], True)

    ros.start_node("localizer", {"params": typed, "source": "topic", "use_sim_time": False}, ["__ns:=/overruled"])
    request = GetParameters.Request(names=["use_sim_time"])
    assert not ros.call_service(GetParameters, "overruled/doa/get_parameters", request).values[0].bool_value


@pytest.mark.parametrize(
    ("parameters", "expected_text"),
    [
        ({"array.file": ARRAY, "estimater": "vem"}, "did you mean 'estimator'"),
        ({"source": "topic"}, "array:="),
        ({"array.x": [0.0, 0.0], "array.y": [-40.0, 40.0]}, "millimetres"),
        ({"array.file": ARRAY, "output.audio_type": "std_msgs/String"}, "not a supported audio type"),
    ],
)
def test_a_mistake_at_the_start_is_one_line(ros, parameters, expected_text):
    process = ros.start_node("localizer", parameters)
    assert process.wait(30) == EXIT_MISCONFIGURED
    (line,) = process.output.splitlines()
    assert expected_text in line


def test_two_namespaces_do_not_interfere_and_ctrl_c_ends_both(localizer):
    left, right = localizer(namespace="/left"), localizer({"array.yaw_deg": 90}, namespace="/right")
    left.wait_for_discovery(), right.wait_for_discovery()
    assert list(left.process_audio(SINGLE_TALKER_CLIP)[-1].values()) == pytest.approx([30], abs=5)
    assert not right.clouds
    assert list(right.process_audio(SINGLE_TALKER_CLIP)[-1].values()) == pytest.approx([120], abs=5)
    assert len(left.clouds) == 64

    left.process.send_signal(signal.SIGINT)
    while right.process.poll() is None:
        right.process.send_signal(signal.SIGINT)
        time.sleep(0.005)
    assert (left.process.wait(30), right.process.returncode) == (0, 0)


def test_a_pan_joint_turns_the_tracks(ros, localizer):
    joints = ros.node.create_publisher(JointState, "joint_states", 10)

    def publish_pan(stamp_ns, degrees):
        header = make_header(stamp_ns, "", make_message)
        joints.publish(JointState(header=header, name=["wheel", "pan"], position=[1.0, math.radians(degrees)]))

    node = localizer({"pan_joint": "pan"})
    ros.spin_until(joints.get_subscription_count)
    check_turning(node.wait_for_discovery(), publish_pan)


def check_turning(node, publish_pan):
    """The array turns 40 degrees to the left while its talker pauses."""
    before = node.process_audio(SINGLE_TALKER_CLIP, lambda end_ns: publish_pan(end_ns, 0))[-1]
    start_ns = node.next_ns
    after = node.process_audio(
        np.zeros_like(CLIP[: 15 * 512]), lambda end_ns: publish_pan(end_ns, min((end_ns - start_ns) / 8e6, 40))
    )
    ((track_id, azimuth),) = before.items()
    assert after[-1] == pytest.approx({track_id: azimuth - 40}, abs=3)
    assert read_tracks(node.clouds[-1])[0].x == pytest.approx(math.cos(math.radians(azimuth - 40)), abs=0.3)

    node.next_ns += 5 * 10**9
    node.process_audio(CLIP[:512])
    node.wait_for_status("turning is not known")
