"""The `simulated_head` node: a pan joint that follows trajectories, and the rendered audio of an array on it."""

import math
import sys
import time
from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PointStamped, PoseStamped
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState, PointCloud2
from trajectory_msgs.msg import JointTrajectory

from doa_ros.core.stream.block import RATE, UPDATE_S, UPDATE_SAMPLES, AudioBlock
from doa_ros.demo.head_scene import JOINT, SimulatedJoint, make_conversation_scene
from doa_ros.evaluation.simulation import Renderer
from doa_ros.messages.audio.base import get_header_stamp_ns, make_header
from doa_ros.ros.inputs.polling import take_queued_messages
from doa_ros.ros.message_types import make_message
from doa_ros.ros.node import ConfiguredNode, run_node
from doa_ros.ros.outputs.audio_publisher import AudioPublisher
from doa_ros.ros.player import FILE_START_NS

RESPONSE_TIMEOUT_S = 3.5  # after which lockstep with a silent node ends; discovery can take 3 s
STARTUP_STEP_S = 0.1
# Keeps the whole run for a subscriber that is discovered late.
FULL_HISTORY_QOS = QoSProfile(depth=4000, durability=DurabilityPolicy.TRANSIENT_LOCAL)
POLL_PERIOD_S = 0.004
CYCLES_PER_UPDATE = 4  # a controller rate of 125 Hz


class SimulatedHead(ConfiguredNode):
    """Publishes /clock in lockstep with the other nodes' outputs, so that the results do not depend on CPU load.

    It starts when the localizer and the follower are ready, and exits at the end of the scene.
    """

    def __init__(self) -> None:
        super().__init__("simulated_head", uses=("head.trajectory_topic", "player.rate", "player.audio_type"))
        self._renderer, self._joint = Renderer(make_conversation_scene()), SimulatedJoint()
        self._states = self.create_publisher(JointState, "joint_states", FULL_HISTORY_QOS)
        self._clock_publisher = self.add_publisher(Clock, "/clock")
        # Created last, so that a localizer that has discovered the audio has discovered the other topics too.
        self._audio = AudioPublisher(self, "audio", self.configuration.player.audio_type)
        self._reports = self.add_subscription(DiagnosticArray, "/diagnostics", None)
        self._goals = self.add_subscription(JointTrajectory, self.configuration.head.trajectory_topic, None)
        self._get_tracks_stamp_ns = self._create_stamp_reader(PointCloud2, "doa/tracks")
        self._get_focus_stamp_ns = self._create_stamp_reader(PoseStamped, "doa/focus/direction")
        self._get_look_at_stamp_ns = self._create_stamp_reader(PointStamped, "head_follower/look_at")
        # The simulated time, and the end of the audio published so far.
        self._now_ns = self._audio_end_ns = FILE_START_NS
        self._next_step_s = 0.0
        self._has_started, self._is_in_lockstep = False, True
        self.create_steady_timer(POLL_PERIOD_S, self._on_timer)

    def _create_stamp_reader(self, message_type: type, topic: str) -> Callable[[], int]:
        """Subscribe to `topic`, and return a function that gives the stamp in ns of its latest message."""
        subscription, latest_ns = self.add_subscription(message_type, topic, None, 1), FILE_START_NS

        def get_latest_stamp_ns() -> int:
            nonlocal latest_ns
            for message in take_queued_messages(subscription):
                latest_ns = get_header_stamp_ns(message.header) or 0
            return latest_ns

        return get_latest_stamp_ns

    def _on_timer(self) -> None:
        now = time.monotonic()
        if now < self._next_step_s:
            return
        if not self._has_started:
            # The follower is ready only while the clock advances. Steps of 1 ns leave the scene's timing unchanged.
            self._now_ns += 1
            self._publish_time()
            self._publish_state()
            self._has_started, self._next_step_s = (
                self._is_follower_ready() and self._audio.has_subscribers,
                now + STARTUP_STEP_S,
            )
            return
        lag_ns = max(
            self._audio_end_ns - self._get_tracks_stamp_ns(), self._get_focus_stamp_ns() - self._get_look_at_stamp_ns()
        )
        if lag_ns > 0 and self._is_in_lockstep and now < self._next_step_s + RESPONSE_TIMEOUT_S:
            return
        self._is_in_lockstep = lag_ns <= (0 if self._is_in_lockstep else 2e9 * UPDATE_S)
        # After a node stops responding, run in real time, so that the follower's watchdog has time to fire.
        period_s = UPDATE_S / (self.configuration.player.rate if self._is_in_lockstep else 1)
        self._next_step_s = max(self._next_step_s + period_s, now)
        self._simulate_update()

    def _is_follower_ready(self) -> bool:
        statuses = [status for report in take_queued_messages(self._reports) for status in report.status]
        return any(status.name.endswith("/head_follower") and status.level == status.OK for status in statuses)

    def _simulate_update(self) -> None:
        for goal in take_queued_messages(self._goals):
            self._apply_trajectory(goal)
        self._now_ns = self._audio_end_ns
        for _ in range(CYCLES_PER_UPDATE):
            self._joint.advance_time(self._now_ns / 1e9, UPDATE_S / CYCLES_PER_UPDATE)
            self._now_ns += round(UPDATE_S * 1e9 / CYCLES_PER_UPDATE)
            self._publish_state()
        self._publish_time()
        samples, _ = self._renderer.render(UPDATE_SAMPLES, math.degrees(self._joint.position))
        block, self._audio_end_ns = AudioBlock(samples, RATE, self._audio_end_ns), self._now_ns
        self._audio.publish(block, self._renderer.scene.array.frame_id)
        self.finished = self._now_ns - FILE_START_NS >= self._renderer.duration_s * 1e9

    def _publish_time(self) -> None:
        self._clock_publisher.publish(Clock(clock=make_header(self._now_ns, "", make_message).stamp))

    def _publish_state(self) -> None:
        header = make_header(self._now_ns, "", make_message)
        self._states.publish(JointState(header=header, name=[JOINT], position=[self._joint.position]))

    def _apply_trajectory(self, goal: JointTrajectory) -> None:
        if JOINT in goal.joint_names and goal.points:
            start_ns, joint_index = get_header_stamp_ns(goal.header) or self._now_ns, goal.joint_names.index(JOINT)
            times = [(start_ns + Duration.from_msg(point.time_from_start).nanoseconds) / 1e9 for point in goal.points]
            positions = [point.positions[joint_index] for point in goal.points]
            self._joint.set_trajectory(self._now_ns / 1e9, list(zip(times, positions, strict=True)))


def main() -> int:
    return run_node(SimulatedHead)


if __name__ == "__main__":
    sys.exit(main())
