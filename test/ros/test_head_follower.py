import math
import sys
from types import SimpleNamespace

import pytest
from diagnostic_msgs.msg import DiagnosticArray, KeyValue
from geometry_msgs.msg import PointStamped, Pose, PoseStamped, Quaternion, Twist, TwistStamped
from needs import CHECKOUT
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState, PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import SetBool
from trajectory_msgs.msg import JointTrajectory

from doa_ros.core.results import Position, Track
from doa_ros.ros.launch.plan import STATE_FILE_VARIABLE
from doa_ros.ros.outputs.result_messages import ResultMessages

ROBOT_YAML = """
/**:
  ros__parameters:
    array: {file: respeaker_usb}
head_follower:
  head: {array_on: body, pan_joint: pan, pan_limits_deg: [-90, 90.0], base: twist_stamped, stale_s: 2}
"""


def simulate_talker_on_the_left(ros):
    """Publish /clock, joint states and a focus at 90°. Return the robot's state, which the test can modify."""
    robot = SimpleNamespace(pan=0.0, stopped_at=None)
    focus = ros.node.create_publisher(PoseStamped, "doa/focus/direction", 1)
    states = ros.node.create_publisher(JointState, "joint_states", 1)
    clock = ros.node.create_publisher(Clock, "/clock", 1)

    def publish_inputs():
        header = Header(stamp=robot.stopped_at or ros.node.get_clock().now().to_msg(), frame_id="mic_array")
        clock.publish(Clock(clock=header.stamp))
        states.publish(JointState(header=header, name=["wheel", "pan"], position=[math.nan, robot.pan]))
        focus.publish(PoseStamped(header=header, pose=Pose(orientation=Quaternion(z=0.5**0.5, w=0.5**0.5))))

    ros.node.create_timer(0.03, publish_inputs)
    return robot


def test_default_publishes_only_look_at_and_uses_the_position_if_known(ros):
    points = ros.collect_messages(PointStamped, "head_follower/look_at")
    follower = ros.start_node("head_follower")
    simulate_talker_on_the_left(ros)
    ros.spin_until(lambda: points and "head.pan_joint" in follower.output)
    assert (points[0].point.x, points[0].point.y, points[0].header.frame_id) == (
        pytest.approx(0),
        pytest.approx(1.5),
        "mic_array",
    )
    ros.spin_until(lambda: "head_follower" in ros.node.get_node_names())
    published = [topic for topic, _ in ros.node.get_publisher_names_and_types_by_node("head_follower", "/")]
    assert not [topic for topic in published if "trajectory" in topic or "cmd_vel" in topic]

    messages = ResultMessages("mic_array", "odom")
    talker = Track(3, math.pi / 2, 0.0, 0.0, 0.1, 1.0, 0.0, 0.0, position=Position(1.0, 4.0, (0.01, 0.0, 0.01)))
    tracks, positions = (ros.node.create_publisher(PointCloud2, f"doa/{name}", 1) for name in ("tracks", "positions"))

    def publish_results():
        messages.set_stamp(ros.node.get_clock().now().nanoseconds)
        tracks.publish(messages.fill_tracks([talker]))
        positions.publish(messages.fill_positions([talker], (1.0, 1.0)))

    ros.node.create_timer(0.03, publish_results)
    ros.spin_until(lambda: points[-1].point.y == pytest.approx(3))

    talker = talker._replace(azimuth=0.0)  # so the focus is not this talker, but a pinned sound
    ros.spin_until(lambda: points[-1].point.y == pytest.approx(1.5))


def test_disabling_deactivation_and_shutdown_hold_the_head_and_stop_the_base(ros, tmp_path):
    (tmp_path / "robot.yaml").write_text(ROBOT_YAML)
    goals, twists = (
        ros.collect_messages(JointTrajectory, "head_controller/joint_trajectory"),
        ros.collect_messages(TwistStamped, "cmd_vel"),
    )
    follower = ros.start_node("head_follower", {"params": tmp_path / "robot.yaml"})
    simulate_talker_on_the_left(ros)

    def is_moving():
        return goals and twists and goals[-1].points[-1].positions[0] > 0 and twists[-1].twist.angular.z > 0

    def is_held():
        return [list(point.positions) for point in goals[-1].points] == [[0]] and twists[-1].twist == Twist()

    ros.spin_until(is_moving)
    assert goals[-1].joint_names == ["pan"]
    assert ros.call_service(SetBool, "head_follower/enable", SetBool.Request(data=False)).success
    ros.spin_until(is_held)
    ros.spin_for(0.2)
    assert is_held()
    ros.call_service(SetBool, "head_follower/enable", SetBool.Request(data=True))
    ros.spin_until(is_moving)

    assert ros.change_state("head_follower", "deactivate")
    ros.spin_until(is_held)
    assert (
        "once the node is activated"
        in ros.call_service(SetBool, "head_follower/enable", SetBool.Request(data=True)).message
    )
    ros.spin_for(0.2)
    assert is_held()
    assert ros.change_state("head_follower", "activate")
    ros.spin_until(is_moving)
    assert follower.stop() == 0
    ros.spin_until(is_held)


def test_faults_are_reported_and_a_stopped_clock_stops_the_base(ros, tmp_path):
    (tmp_path / "robot.yaml").write_text(ROBOT_YAML.replace("stale_s: 2", "stale_s: 1"))
    twists = ros.collect_messages(TwistStamped, "cmd_vel")
    ros.collect_messages(JointTrajectory, "head_controller/joint_trajectory")
    reports = ros.collect_messages(DiagnosticArray, "/diagnostics")
    ros.start_node("head_follower", {"params": tmp_path / "robot.yaml", "use_sim_time": True})
    robot = simulate_talker_on_the_left(ros)

    def has_status(text):
        return reports and text in reports[-1].status[0].message

    ros.spin_until(
        lambda: has_status("pan is commanded and does not move") and twists and twists[-1].twist.angular.z > 0
    )
    robot.stopped_at = ros.node.get_clock().now().to_msg()
    ros.spin_until(lambda: has_status("clock stands still") and twists[-1].twist == Twist())
    robot.pan = 3.0
    ros.spin_until(lambda: has_status("pan reads 171.9°"))


def test_disabled_state_persists_across_a_respawn(ros, tmp_path, monkeypatch):
    monkeypatch.setenv(STATE_FILE_VARIABLE, str(tmp_path / "memory"))
    first = ros.start_node("head_follower")
    ros.call_service(SetBool, "head_follower/enable", SetBool.Request(data=False))
    first.kill()
    reports = ros.collect_messages(DiagnosticArray, "/diagnostics")
    ros.start_node("head_follower")
    ros.spin_until(lambda: reports)
    assert KeyValue(key="enabled", value="False") in reports[-1].status[0].values


def test_documented_subscriber_example_prints_the_talker(ros):
    code = (CHECKOUT / "docs" / "head-turning.md").read_text().split("```python")[1].split("```")[0]
    tracks = ros.node.create_publisher(PointCloud2, "doa/tracks", 1)
    message = ResultMessages("", "").fill_tracks([Track(3, math.radians(40), 0.0, 0.0, 0.1, 1.0, 0.0, 0.0)])
    ros.node.create_timer(0.05, lambda: tracks.publish(message))
    listener = ros.start_process([sys.executable, "-u", "-c", code])
    ros.spin_until(lambda: "talker 3 speaks at 40" in listener.output)
    listener.kill()
