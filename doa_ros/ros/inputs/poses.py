"""The array's pose, from TF or from a pan joint."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import JointState

from doa_ros.core.errors import InputError
from doa_ros.core.stream.block import AudioBlock
from doa_ros.core.stream.poses import Orientation
from doa_ros.core.stream.transforms import STALE_NS, TransformTree
from doa_ros.messages.joint_state import read_pan_orientation
from doa_ros.messages.tf import STATIC_TF_TOPIC, TF_MESSAGE, TF_TOPIC, read_transforms
from doa_ros.ros.inputs.polling import take_queued_messages
from doa_ros.ros.message_types import get_message_class
from doa_ros.ros.node import ConfiguredNode
from doa_ros.ros.recorder.service import FlightRecorder

STARTUP_TIMEOUT_S = 2.0
QUEUE_DEPTH = 1000
MAX_JOINT_STATES = 4096  # that wait for audio
STATIC_QOS = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)  # as tf2_ros listens


class PoseInput(ABC):
    def __init__(self, node: ConfiguredNode, subscriptions: Sequence[Subscription]):
        self._node, self._subscriptions = node, subscriptions
        self._latest_poses: list[Orientation] = []  # the last returned
        self._audio_ns: int | None = None
        self._started_at = time.monotonic()

    @abstractmethod
    def collect_messages(self, recorder: FlightRecorder) -> None:
        """Read the queued messages, and pass them to `recorder`. Call it regularly, after collecting the audio."""

    def close(self) -> None:
        """Destroy the subscriptions."""
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)

    def get_poses_during(self, block: AudioBlock) -> list[Orientation]:
        """Return the poses for `Pipeline.orient` before `block`."""
        self._audio_ns = (block.stamp_ns or 0) + block.duration_ns
        if orientations := self._get_poses(block):
            self._latest_poses = orientations
        return orientations

    def get_position_at(self, stamp_ns: int) -> Sequence[float] | None:
        """The array's x and y in the fixed frame, at a time within the last block."""
        nearest = min(self._latest_poses, key=lambda orientation: abs(orientation.stamp_ns - stamp_ns), default=None)
        return nearest.position[:2] if nearest and nearest.position else None

    @property
    def problem(self) -> str:
        if self._audio_ns is None or time.monotonic() - self._started_at < STARTUP_TIMEOUT_S:
            return ""
        cause = self._describe_cause(self._audio_ns)
        return cause and f"the array's turning is not known at the time of the audio: {cause}"

    @abstractmethod
    def _get_poses(self, block: AudioBlock) -> list[Orientation]: ...

    @abstractmethod
    def _describe_cause(self, audio_ns: int) -> str:
        """Why the pose is not known at this time, and the fix; empty if it is."""


class PanJointInput(PoseInput):
    def __init__(self, node: ConfiguredNode):
        self._joint = node.configuration.pan_joint
        qos = QoSProfile(depth=QUEUE_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._states = node.add_subscription(JointState, "joint_states", None, qos)
        self._pending_poses: deque[Orientation] = deque(maxlen=MAX_JOINT_STATES)
        super().__init__(node, [self._states])

    def collect_messages(self, recorder: FlightRecorder) -> None:
        if states := take_queued_messages(self._states):
            for state in states if recorder.is_enabled else ():
                recorder.add_message(self._states.topic_name, state)
            now_ns = self._node.now_ns()
            self._pending_poses.extend(
                filter(None, (read_pan_orientation(state, self._joint, now_ns) for state in states))
            )

    def _get_poses(self, block: AudioBlock) -> list[Orientation]:
        return [self._pending_poses.popleft() for _ in range(len(self._pending_poses))]

    def _describe_cause(self, audio_ns: int) -> str:
        if self._latest_poses and abs(audio_ns - self._latest_poses[-1].stamp_ns) < STALE_NS:
            return ""
        return f"check that {self._states.topic_name} has '{self._joint}', on the audio's clock"


class TransformInput(PoseInput):
    def __init__(self, node: ConfiguredNode):
        try:
            message_type = get_message_class(TF_MESSAGE)
        except InputError:
            raise InputError("fixed_frame needs tf2_msgs: install ros-$ROS_DISTRO-tf2-msgs, or use pan_joint") from None
        self._tree = TransformTree(node.configuration.fixed_frame, node.configuration.array.frame_id)
        self._static = node.add_subscription(message_type, STATIC_TF_TOPIC, None, STATIC_QOS)
        self._dynamic = node.add_subscription(message_type, TF_TOPIC, None, QUEUE_DEPTH)
        super().__init__(node, [self._static, self._dynamic])

    def collect_messages(self, recorder: FlightRecorder) -> None:
        now_ns = self._node.now_ns()
        for subscription in self._subscriptions:
            for message in take_queued_messages(subscription):
                if is_static := subscription is self._static:
                    children = frozenset(transform.child_frame_id for transform in message.transforms)
                    recorder.add_message(STATIC_TF_TOPIC, message, state_key=children)
                else:
                    recorder.add_message(TF_TOPIC, message)
                for transform in read_transforms(message, is_static, now_ns):
                    self._tree.add_transform(transform)

    def _get_poses(self, block: AudioBlock) -> list[Orientation]:
        return self._tree.get_poses_during(block)

    def _describe_cause(self, audio_ns: int) -> str:
        return self._tree.problem


def create_pose_input(node: ConfiguredNode) -> PoseInput | None:
    """Return the configured input, or None. TF takes precedence, since it includes the base's motion."""
    if node.configuration.fixed_frame:
        return TransformInput(node)
    return PanJointInput(node) if node.configuration.pan_joint else None
