"""The player on a domain where other nodes publish the time, TF or joint states."""

import numpy as np
import pytest
from driver import ARRAY
from interfaces.build import get_session_with_interfaces
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Float32MultiArray

from doa_ros.core.stream.poses import Orientation
from doa_ros.core.stream.rigid import RigidTransform
from doa_ros.core.stream.transforms import Transform
from doa_ros.messages.joint_state import make_pan_joint_state
from doa_ros.messages.tf import make_tf_message
from doa_ros.ros import EXIT_MISCONFIGURED
from doa_ros.ros.launch.replay import plan_replay


@pytest.fixture
def bag(tmp_path):
    """A bag with half a second of audio, a transform and a joint state."""
    from bag_files import START_NS, BagBuilder

    bags, pose = BagBuilder(), Transform("odom", "mic_array", START_NS, RigidTransform((0, 0, 0), (0, 0, 0, 1)), False)
    messages = [
        (START_NS, "/tf", make_tf_message([pose], bags.make_message)),
        (
            START_NS,
            "/joint_states",
            make_pan_joint_state(Orientation(START_NS, (0, 0, 0, 1)), "pan", bags.make_message),
        ),
        *bags.make_audio_entries(np.zeros((16 * 512, 6), np.float32)),
    ]
    return bags.write_ros2(tmp_path / "bag", messages)


def start_replay(ros, bag, remap=(), discovery_s=20, **arguments):
    """Start the player as replay.launch.py does. A refusal ends the wait of `discovery_s`, which allows for load."""
    _, plan = plan_replay({"bag": str(bag), "array": str(ARRAY)} | arguments)
    parameters = plan.parameters | {"player.discovery_s": discovery_s}
    return ros.start_node("player", parameters, [*remap, *(":=".join(rule) for rule in plan.remappings)])


def wait_for_exit(ros, process):
    """Return the exit status. Unlike `spin_until`, this accepts one that is not zero."""
    status = process.wait(30)
    ros.processes.remove(process)
    ros.spin_for(0.1)
    assert "Traceback" not in process.output, process.output
    return status


@pytest.mark.parametrize(("head_joint", "expected"), [("pan", "pan"), ("absent", None)])
def test_a_replay_takes_the_heads_pan_joint_if_the_bag_has_it(bag, tmp_path, head_joint, expected):
    (tmp_path / "robot.yaml").write_text(f"head: {{array_on: head, pan_joint: {head_joint}}}")
    plans = plan_replay({"bag": str(bag), "array": str(ARRAY), "params": str(tmp_path / "robot.yaml")})
    assert [plan.parameters.get("pan_joint") for plan in plans] == [expected, expected]


@pytest.mark.parametrize(("message_type", "topic"), [(Clock, "/clock"), (JointState, "/joint_states")])
def test_replay_publishes_nothing_if_a_topic_has_another_publisher(ros, bag, message_type, topic):
    ros.node.create_publisher(message_type, topic, 1)
    received = [ros.collect_messages(Float32MultiArray, "audio"), ros.collect_messages(message_type, topic)]
    player = start_replay(ros, bag, pan_joint="pan")
    assert wait_for_exit(ros, player) == EXIT_MISCONFIGURED
    assert f"{topic} is also published by /observer" in player.output and "ROS_DOMAIN_ID" in player.output
    assert received == [[], []]


def test_a_replay_stops_when_another_publisher_appears(ros, bag):
    ros.node.create_publisher(JointState, "joint_states", 1)  # no conflict: this replay has no pan_joint
    audio = ros.collect_messages(Float32MultiArray, "audio")
    player = ros.start_node(
        "player", {"player.file": bag, "player.clock": True, "player.loop": True, "player.discovery_s": 0}
    )
    ros.spin_until(lambda: audio)
    ros.node.create_publisher(Clock, "/clock", 1)
    assert wait_for_exit(ros, player) == EXIT_MISCONFIGURED


def test_tf_in_its_compiled_type_is_refused_dropped_or_moved_to_the_namespace(request, monkeypatch, bag):
    ros = get_session_with_interfaces(request, monkeypatch, "tf2")
    ros.start_node("player", {"player.file": bag}, ["__node:=robot", "audio:=unused"])  # it advertises /tf, and waits
    ros.spin_until(lambda: ros.node.count_publishers("/tf"))
    audio = [ros.collect_messages(Float32MultiArray, topic) for topic in ("/audio", "/replay/audio")]

    refused = start_replay(ros, bag)
    assert wait_for_exit(ros, refused) == EXIT_MISCONFIGURED and not audio[0], refused.output
    assert "/tf is also published by /robot" in refused.output

    audio_only = ros.start_node("player", {"player.file": bag, "player.discovery_s": 20})
    assert wait_for_exit(ros, audio_only) == 0 and audio[0]
    assert "TF is not played" in audio_only.output

    namespaced = start_replay(ros, bag, ["__ns:=/replay"], discovery_s=4, namespace="replay", tf_namespace="true")
    ros.spin_until(lambda: ros.node.count_publishers("/replay/tf") and ros.node.count_publishers("/replay/tf_static"))
    assert wait_for_exit(ros, namespaced) == 0 and audio[1]
