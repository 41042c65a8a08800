"""The `head_follower` node: turns the head, and optionally the base, towards the talker in focus."""

import math
import sys
import time
from contextlib import suppress

from geometry_msgs.msg import Point, PointStamped, PoseStamped, Quaternion, Twist, TwistStamped, Vector3
from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.time import Time
from sensor_msgs.msg import JointState, PointCloud2
from std_msgs.msg import Header
from std_srvs.srv import SetBool
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from doa_ros.core.errors import InputError
from doa_ros.core.head.follower import Command, Follower
from doa_ros.core.head.trajectory import Goal
from doa_ros.messages.audio.base import get_header_stamp_ns
from doa_ros.messages.tracks import read_tracks
from doa_ros.ros.inputs.polling import take_queued_messages
from doa_ros.ros.managed_node import ManagedNode
from doa_ros.ros.node import run_node
from doa_ros.ros.outputs.diagnostics import EVENT_S, Diagnostics
from doa_ros.ros.state_file import StateFile
from doa_ros.ros.talker_points import SPEAKING_THRESHOLD, TalkerPointResolver

WATCHDOG_PERIOD_S = 0.05
MAX_TRACK_DISTANCE = 2 * math.sin(math.radians(20) / 2)  # between unit vectors
BASE_TYPES = {"twist": Twist, "twist_stamped": TwistStamped}


class HeadFollower(ManagedNode):
    """It follows only while it is both active and enabled. `~/enable` is independent of the lifecycle state."""

    def __init__(self) -> None:
        super().__init__("head_follower", uses=("head.", "array.file"))
        self._settings = settings = self.configuration.head
        self._follower = Follower(settings, self.configuration.array)
        self._cloud: PointCloud2 | None = None
        self._track_id = 0
        # Restore `enabled` after a respawn, so that a crash cannot re-enable a disabled follower.
        self._state_file = StateFile()
        saved_value = self._state_file.read_value()
        self._is_enabled = settings.enabled if saved_value is None else saved_value == "True"
        self._follower.enabled = False

        self._look_at_publisher = self.add_publisher(PointStamped, "~/look_at")
        has_joints = settings.pan_joint and not settings.missing
        self._head_publisher = (
            self._create_command_publisher(JointTrajectory, settings.trajectory_topic) if has_joints else None
        )
        self._base_publisher = (
            self._create_command_publisher(BASE_TYPES[settings.base], settings.base_topic)
            if settings.base != "none"
            else None
        )
        # Several nodes may publish joint_states, some at 1 kHz. Polling them in batches avoids a wake-up per message.
        states_qos = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._states = self.add_subscription(JointState, "joint_states", None, states_qos)
        self._tracks = self.add_subscription(PointCloud2, "doa/tracks", None, 1)
        self._points = TalkerPointResolver(self)
        self._focus = self.add_subscription(PoseStamped, "doa/focus/direction", self._on_focus, 1)
        self.create_service(SetBool, "~/enable", self._on_enable)
        self.create_steady_timer(WATCHDOG_PERIOD_S, self._run_watchdog)
        self._diagnostics = Diagnostics(self, self._get_diagnostics)

    def start_processing(self) -> None:
        self._follower.enabled = self._is_enabled

    def stop_processing(self) -> None:
        self._follower.enabled = False
        self._run_watchdog()

    def close(self) -> None:
        self._publish_command(self._follower.stop_motion(self._poll_joint_states()))
        for publisher in filter(None, (self._head_publisher, self._base_publisher)):
            publisher.wait_for_all_acked(Duration(seconds=1))

    def _create_command_publisher(self, message_type: type, topic: str) -> Publisher:
        try:
            return self.add_publisher(message_type, topic, 1)
        except InvalidTopicNameException:
            raise InputError(
                f"'{topic}' is an invalid topic name: check head.trajectory_topic and head.base_topic"
            ) from None

    def _on_focus(self, focus: PoseStamped) -> None:
        now_ns, stamp_ns = self._poll_joint_states(), get_header_stamp_ns(focus.header)
        direction = _rotate_x_axis(focus.pose.orientation)
        if stamp_ns is None or not self._follower.is_fresh(stamp_ns, now_ns):
            advice = "check that all nodes share one clock (use_sim_time, NTP), and the localizer's load"
            self._diagnostics.report_warning("stale", f"directions are too old, or from the future: {advice}", EVENT_S)
        elif direction and self._follower.enabled:
            self._publish_command(
                self._follower.follow_direction(stamp_ns, direction, now_ns, self._is_new_measurement(direction))
            )
            if self._look_at_publisher.get_subscription_count():
                x, y, z = self._points.get_point(self._track_id, direction, stamp_ns)
                self._look_at_publisher.publish(PointStamped(header=focus.header, point=Point(x=x, y=y, z=z)))

    def _is_new_measurement(self, direction: tuple[float, float, float]) -> bool:
        """Return whether the track nearest to the unit vector `direction` is speaking, or differs from the last one.

        A silent track's direction is only a prediction, and may not include the head's latest rotation.
        """
        self._cloud = next(iter(take_queued_messages(self._tracks)), self._cloud)
        try:
            tracks = read_tracks(self._cloud) if self._cloud else ()
        except InputError as error:
            self._diagnostics.report_warning("tracks", str(error), EVENT_S)
            return True
        track = min(tracks, key=lambda track: math.dist(direction, (track.x, track.y, track.z)), default=None)
        if track is None or math.dist(direction, (track.x, track.y, track.z)) > MAX_TRACK_DISTANCE:
            self._track_id = 0  # the focus is a pinned sound
            return True
        previous_id, self._track_id = self._track_id, track.id
        return bool(track.activity >= SPEAKING_THRESHOLD or track.id != previous_id)

    def _run_watchdog(self) -> None:
        now_ns = self._poll_joint_states()
        self._publish_command(self._follower.check_inputs(now_ns))
        self._publish_command(self._follower.check_clock(now_ns, time.monotonic()))
        for joint, problem in self._follower.joint_faults.items():
            advice = "check its limits, its units, and that one node alone publishes it"
            self._diagnostics.report_error(f"doubt {joint}", f"the head is held: {joint} {problem}: {advice}", EVENT_S)

    def _on_enable(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        self._is_enabled, self._follower.enabled = request.data, request.data and self.is_active
        self._run_watchdog()
        with suppress(OSError):  # a full disk must not terminate the node
            self._state_file.write_value(str(request.data))
        response.success, response.message = True, "following is on" if request.data else "following is off"
        if request.data and not self.is_active:
            response.message += f" once the node is activated: it is {self.state.value}"
        return response

    def _poll_joint_states(self) -> int:
        """Pass the received joint states to the follower, and return the ROS time in ns."""
        states, now_ns = take_queued_messages(self._states), self.now_ns()
        for state in states:
            self._follower.add_joint_state(
                get_header_stamp_ns(state.header) or now_ns, dict(zip(state.name, state.position, strict=False))
            )
        return now_ns

    def _publish_command(self, command: Command) -> None:
        if self._head_publisher and command.goal:
            self._head_publisher.publish(_make_trajectory(command.goal))
        if self._base_publisher and command.turn_rate is not None:
            twist = Twist(angular=Vector3(z=command.turn_rate))
            header = Header(stamp=self.get_clock().now().to_msg())
            self._base_publisher.publish(
                twist if self._settings.base == "twist" else TwistStamped(header=header, twist=twist)
            )

    def _get_diagnostics(self) -> dict[str, object]:
        self._diagnostics.set_warning("setup", self._find_setup_problem() if self.is_active else "")
        if self._settings.tilt_joint and not self._follower.can_tilt:
            text = "the head does not tilt: an array on it must be described to this node, and must not be flat"
            self._diagnostics.report_warning("tilt", text)
        return {"enabled": self._is_enabled, "following": self._follower.is_following}

    def _find_setup_problem(self) -> str:
        """Return a warning that says why the robot cannot move, or '' if it can."""
        if missing := self._settings.missing:
            return f"only ~/look_at is published: to move the robot, set {', '.join(missing)}"
        if self._follower.is_clock_stopped:
            return "the robot is held: the clock stands still, so check /clock and use_sim_time"
        if stale_joints := [
            joint
            for joint in self._follower.get_stale_joints(self._poll_joint_states())
            if joint not in self._follower.joint_faults
        ]:
            return f"the head is held: {self._states.topic_name} has no fresh position of {', '.join(stale_joints)}"
        if not self.count_publishers(self._focus.topic_name):
            return f"nothing publishes {self._focus.topic_name}: start the localizer, or remap the topic"
        for publisher in filter(None, (self._head_publisher, self._base_publisher)):
            if not publisher.get_subscription_count():
                return f"no controller listens to {publisher.topic_name}: check its name and message type"
        if stuck := self._follower.stuck_joints:
            advice = "check that nothing blocks it, and that its controller is active and has just the head's joints"
            return f"{', '.join(stuck)} is commanded and does not move: {advice}"
        return ""


def _make_trajectory(goal: Goal) -> JointTrajectory:
    """Convert `goal` to a JointTrajectory with positions only, which the controller interpolates linearly."""
    points = [JointTrajectoryPoint(positions=positions) for positions in goal.points.values()]
    for point, time_ns in zip(points, goal.points, strict=True):
        point.time_from_start.sec, point.time_from_start.nanosec = divmod(time_ns, 1_000_000_000)
    header = Header(stamp=Time(nanoseconds=goal.start_ns or 0).to_msg())
    return JointTrajectory(header=header, joint_names=list(goal.joints), points=points)


def _rotate_x_axis(rotation: Quaternion) -> tuple[float, float, float] | None:
    """Return the unit x axis rotated by `rotation`, or None if the quaternion's norm is far from 1."""
    x, y, z, w = rotation.x, rotation.y, rotation.z, rotation.w
    squared_norm = x * x + y * y + z * z + w * w
    if not 0.5 < squared_norm < 2:
        return None
    return (
        1 - 2 * (y * y + z * z) / squared_norm,
        2 * (x * y + z * w) / squared_norm,
        2 * (x * z - y * w) / squared_norm,
    )


def main() -> int:
    return run_node(HeadFollower)


if __name__ == "__main__":
    sys.exit(main())
