"""`~/save_recording` of a running localizer."""

import json
import math
import resource
import sys
from pathlib import Path

import numpy as np
import pytest
from driver import CLIP, FLOAT32, RATE, SINGLE_TALKER_CLIP, START_NS
from geometry_msgs.msg import Point, Pose, PoseArray, Quaternion
from interfaces.build import get_session_with_interfaces
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float32MultiArray, String, UInt32
from std_srvs.srv import Trigger

from doa_ros import AudioBlock, load_configuration
from doa_ros.audio.bag_reader import BagReader
from doa_ros.audio.inputs import open_input
from doa_ros.cli.main import main
from doa_ros.core.stream.commands import Configure, Listen, Mute, People, Pin
from doa_ros.core.stream.poses import Orientation
from doa_ros.messages.audio import CODECS
from doa_ros.messages.audio.base import make_header
from doa_ros.messages.commands import decode_command
from doa_ros.messages.tracks import read_tracks
from doa_ros.ros.message_types import make_message

TF_PUBLISHER = f"""
import rclpy
from tf2_msgs.msg import TFMessage
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.transforms import Transform
from doa_ros.messages.tf import make_tf_message
from doa_ros.ros.inputs.poses import STATIC_QOS
from doa_ros.ros.message_types import make_message
rclpy.init()
node = rclpy.create_node("robot")
mount = Transform("base_link", "mic_array", 0, RigidTransform((0.0, 0.0, 1.5)))
odometry = Transform("odom", "base_link", {START_NS + 10**9}, RigidTransform((2.0, 3.0, 0.0)))
node.create_publisher(TFMessage, "/tf_static", STATIC_QOS).publish(make_tf_message([mount], make_message))
publisher = node.create_publisher(TFMessage, "/tf", 10)
node.create_timer(0.02, lambda: publisher.publish(make_tf_message([odometry], make_message)))
rclpy.spin(node)
"""


def save_recording(ros, node):
    return ros.call_service(Trigger, f"{node.name}/save_recording", Trigger.Request())


def read_topic(bag, topic):
    return [message for _, _, message in BagReader(bag).read_messages([topic])]


def read_samples(bag, topic):
    return np.concatenate([message.data for message in read_topic(bag, topic)])


def publish_and_wait(publisher, message):
    publisher.publish(message)
    publisher.wait_for_all_acked()


def test_a_recording_gives_the_nodes_results_again_and_holds_no_muted_audio(ros, localizer, tmp_path, capsys):
    types = {"doa/mute": Bool, "doa/focus/pin": UInt32, "joint_states": JointState, "playback": Float32MultiArray}
    mute, pin, joints, playback = (ros.node.create_publisher(types[topic], f"/robot/{topic}", 100) for topic in types)
    listen, people = (ros.node.create_publisher(PoseArray, f"/robot/doa/{topic}", 1) for topic in ("listen", "people"))
    parameters = {"recorder.duration_s": 600, "recorder.directory": tmp_path, "pan_joint": "pan", "array.yaw_deg": 20}
    node = localizer(parameters, namespace="/robot")
    publishers = mute, pin, joints, playback, listen, people
    ros.spin_until(lambda: all(publisher.get_subscription_count() for publisher in publishers))
    node.wait_for_discovery()

    def process_updates(start, end):
        def publish_pan(end_ns):
            header, angle = make_header(end_ns, "", make_message), 0.2 * math.sin((end_ns - START_NS) / 1e9)
            joints.publish(JointState(header=header, name=["pan"], position=[angle]))

        return node.process_audio(CLIP[start * 512 : end * 512], publish_pan)

    (talker_id,) = process_updates(0, 64)[-1]
    publish_and_wait(pin, UInt32(data=talker_id))
    publish_and_wait(mute, Bool(data=True))
    process_updates(64, 80)
    publish_and_wait(mute, Bool(data=False))
    process_updates(80, 100)
    header = make_header(node.next_ns, "mic_array", make_message)
    people.publish(PoseArray(header=header, poses=[Pose(position=Point(x=1.0, y=1.2))]))  # the talker, at 50 degrees
    publish_and_wait(listen, PoseArray(header=header, poses=[Pose(orientation=Quaternion(z=-(0.5**0.5), w=0.5**0.5))]))
    process_updates(100, 120)
    assert ros.set_parameters(node.name, {"estimator": "srp_phat", "prior.exclude_deg": [170.0, 180.0]}) == ""
    process_updates(120, 150)
    beep = AudioBlock(np.full((800, 1), 0.25, np.float32), RATE, node.next_ns)
    publish_and_wait(playback, CODECS[FLOAT32].encode(beep, "", make_message))
    node.wait_for_status(recording=True)
    response = save_recording(ros, node)
    bag = Path(response.message)
    assert response.success and list(tmp_path.iterdir()) == [bag] and bag.stat().st_mode & 0o077 == 0

    samples = read_samples(bag, "/robot/audio").reshape(-1, 6)
    assert np.array_equal(samples[: 64 * 512], CLIP[: 64 * 512]) and not samples[65 * 512 : 80 * 512].any()
    assert np.array_equal(samples[81 * 512 :], CLIP[81 * 512 : 150 * 512])
    assert np.array_equal(read_samples(bag, "/robot/playback"), beep.samples[:, 0])
    assert read_topic(bag, "/robot/joint_states") and read_topic(bag, "/diagnostics")
    clouds = node.clouds[:150]
    assert [bytes(cloud.data) for cloud in read_topic(bag, "/robot/doa/tracks")] == [bytes(c.data) for c in clouds]
    texts = [message.data for message in read_topic(bag, "/robot/doa/commands")]
    commands = [decode_command(text)[0] for text in texts]
    assert commands[:3] == [Pin(talker_id), Mute(True), Mute(False)]
    assert {type(command) for command in commands[3:]} == {People, Listen, Configure}
    assert read_topic(bag, "/robot/doa/focus/person")
    latched_texts = [
        text for text, command in zip(texts, commands, strict=True) if not isinstance(command, People | Listen)
    ]
    published = []
    latched_qos = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    ros.node.create_subscription(String, "/robot/doa/commands", lambda text: published.append(text.data), latched_qos)
    ros.spin_until(lambda: published == latched_texts)

    assert load_configuration(params=[bag / "parameters.yaml"]).pipeline.estimator == "onset_mixture"
    assert main(["track", str(bag), "--json"]) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    for line, cloud in zip(lines, clouds, strict=True):
        expected = {track.id: math.degrees(track.azimuth) for track in read_tracks(cloud)}
        assert {track["id"]: track["azimuth_deg"] for track in line["tracks"]} == pytest.approx(expected, abs=0.02)


def test_recording_starts_at_run_time_survives_a_full_disk_and_ends_on_deactivation(ros, localizer, tmp_path):
    directory = tmp_path / "recordings"
    node = localizer({"recorder.directory": directory, "period_s": 0.064, "use_sim_time": True}).wait_for_discovery()
    assert "set recorder.duration_s" in save_recording(ros, node).message
    assert ros.set_parameters("doa", {"recorder.duration_s": 600.0}) == ""
    assert "no audio has arrived" in save_recording(ros, node).message
    node.publish_audio(SINGLE_TALKER_CLIP)
    ros.spin_until(lambda: len(node.clouds) == 64)

    limits = resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (100_000, limits[1]))  # the writer inherits it
    response = save_recording(ros, node)
    assert not response.success and f"{directory}: cannot write there" in response.message
    assert not directory.exists()
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, limits)

    # Nothing waits for the writer: the node answers while it runs, and the save outlives a deactivation.
    client = ros.node.create_client(Trigger, "doa/save_recording")
    ros.spin_until(client.service_is_ready)
    first, second = (client.call_async(Trigger.Request()) for _ in range(2))
    ros.spin_until(second.done)
    assert "still being written" in second.result().message
    assert ros.change_state("doa", "deactivate")
    ros.spin_until(first.done)
    assert np.array_equal(read_samples(Path(first.result().message), "/audio"), SINGLE_TALKER_CLIP.ravel())

    assert "inactive" in save_recording(ros, node).message
    assert ros.change_state("doa", "activate")
    assert "no audio has arrived" in save_recording(ros, node).message

    mute = ros.node.create_publisher(Bool, "doa/mute", 1)
    ros.spin_until(mute.get_subscription_count)
    publish_and_wait(mute, Bool(data=True))
    node.wait_for_discovery().process_audio(SINGLE_TALKER_CLIP[:1024])
    assert ros.change_state("doa", "deactivate")
    ros.spin_until(lambda: not node.audio.get_subscription_count())
    assert ros.change_state("doa", "activate")
    node.wait_for_discovery().process_audio(SINGLE_TALKER_CLIP[-2048:])
    samples = read_samples(Path(save_recording(ros, node).message), "/audio")
    assert samples.size == 2048 * 6 and not samples.any()  # the mute is still in force


def test_a_recording_has_the_earlier_static_transforms_in_the_compiled_type(request, monkeypatch, tmp_path):
    ros = get_session_with_interfaces(request, monkeypatch, "tf2")
    robot = ros.start_process([sys.executable, "-c", TF_PUBLISHER])
    node = request.getfixturevalue("localizer")({"fixed_frame": "odom", "recorder.directory": tmp_path})
    ros.spin_until(lambda: ros.node.count_publishers("/tf"))
    node.wait_for_discovery().process_audio(SINGLE_TALKER_CLIP[: 16 * 512])
    assert ros.set_parameters("doa", {"recorder.duration_s": 600.0}) == ""
    node.wait_for_status(recording=True)
    node.process_audio(SINGLE_TALKER_CLIP[16 * 512 : 48 * 512])
    bag = Path(save_recording(ros, node).message)
    robot.kill()

    events = list(open_input(bag, load_configuration(params=[bag / "parameters.yaml"])).read_events())
    assert {event.position for event in events if isinstance(event, Orientation)} == {(2.0, 3.0, 1.5)}
    assert np.array_equal(read_samples(bag, "/audio"), SINGLE_TALKER_CLIP[16 * 512 : 48 * 512].ravel())
    assert len(read_topic(bag, "/doa/positions")) == 32
